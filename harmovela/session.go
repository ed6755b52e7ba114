package harmovela

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/fxharbor/harbor/consumer"
	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/listener"
)

// A State is how far a session has come. It only moves forward.
type State int32

// The states. The last two are final.
const (
	StateCreated State = iota // It is joining its group.
	StateOpened               // It has been assigned partitions, of its topics or their retry topics.
	StateReady                // It has consumed an event.
	StateClosed               // It has left its group gracefully.
	StateError                // The group dropped it, as after the session timeout, or it stopped with an error.
)

func (s State) String() string {
	if s < StateCreated || s > StateError {
		return fmt.Sprintf("State(%d)", int32(s))
	}
	return [...]string{"CREATED", "OPENED", "READY", "CLOSED", "ERROR"}[s]
}

// SessionConfig describes a session.
type SessionConfig struct {
	// ID names the consumer group, <prefix>-<ID>. Agents that give one ID split its events, so they give the same Filters.
	ID string
	// Filters are its subscriptions. An event is handled once, however many of them match.
	Filters []Filter
	Handle  listener.Func[Event]
	// Tag holds any keys of a harbor tag, such as retry=5s|1m, but those that say what to read and how to decode it.
	Tag string
}

// A Session is one agent's place in a consumer group. It is safe for many goroutines.
type Session struct {
	name   string
	agent  *Agent
	engine *consumer.Engine
	state  atomic.Int32 // Set under mu.

	mu      sync.Mutex
	changed chan struct{} // Closed, and replaced, when the state moves.
	err     error

	added    chan struct{} // Closed when Open returns.
	removed  chan struct{} // Closed when its name is free again.
	leave    sync.Once
	leaveErr error
}

var errDropped = errors.New("its group dropped it, as after the session timeout; open it again")

// Open starts a session on the running engine, and returns it while it joins its group.
// It runs until [Session.Close], or until the app drains. A filter that is refused gives an [*Error].
// If an earlier session of that id has ended, Open waits for it to finish leaving.
func (a *Agent) Open(ctx context.Context, c SessionConfig) (*Session, error) {
	s := &Session{
		name: a.router.Group(c.ID), agent: a, engine: a.engine.Load(),
		changed: make(chan struct{}), added: make(chan struct{}), removed: make(chan struct{}),
	}
	if s.engine == nil {
		return nil, errors.New("harmovela: the agent has no engine; open sessions once the app has started, or call Attach")
	}
	defer close(s.added)
	err := a.outwait(ctx, s.name)
	if err == nil {
		err = s.engine.Add(ctx, a.binding(s.name, c, s).Seal())
	}
	if err != nil {
		s.leave.Do(func() {}) // The name is not its own to remove.
		return nil, fmt.Errorf("harmovela: cannot open the session: %w", err)
	}
	a.sessions.Store(s.name, s)
	return s, nil
}

// outwait returns once no ended session holds the name.
func (a *Agent) outwait(ctx context.Context, name string) error {
	held, _ := a.sessions.Load(name)
	earlier, ok := held.(*Session)
	if !ok || earlier.State() < StateClosed {
		return nil
	}
	go earlier.retire()
	select {
	case <-earlier.removed:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the last %s is still leaving: %w", name, context.Cause(ctx))
	}
}

// State returns the present state.
func (s *Session) State() State { return State(s.state.Load()) }

// Err says why the session is in [StateError], or is nil.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Await waits until the session is in a state or past it. It fails if the session ends otherwise.
func (s *Session) Await(ctx context.Context, want State) error {
	for {
		s.mu.Lock()
		state, changed, err := s.State(), s.changed, s.err
		s.mu.Unlock()
		switch {
		case state == want || want < state && state < StateClosed:
			return nil
		case state == StateError:
			return err
		case state == StateClosed:
			return fmt.Errorf("harmovela: session %s is closed", s.name)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("harmovela: session %s is still %s: %w", s.name, state, context.Cause(ctx))
		}
	}
}

// Close cancels the subscriptions, drains, commits and leaves the group. It waits for running
// handlers, so one of the session's own must call it on another goroutine. A second Close waits for the first.
func (s *Session) Close(ctx context.Context) error {
	s.leave.Do(func() {
		s.leaveErr = s.engine.Remove(ctx, s.name)
		s.agent.sessions.CompareAndDelete(s.name, s)
		close(s.removed)
	})
	return s.leaveErr
}

// retire frees the name of a session that has ended.
func (s *Session) retire() {
	<-s.added
	_ = s.Close(context.Background()) // The app's own Close returns the error.
}

// watch hears from the engine, under its lock.
func (s *Session) watch(e event.Event) {
	switch e := e.(type) {
	case event.Assigned:
		s.move(StateOpened, nil)
	case event.Revoked:
		if e.Lost && s.move(StateError, errDropped) {
			go s.retire()
		}
	case event.Stopped:
		if e.Err != nil && s.move(StateError, e.Err) {
			go s.retire()
		}
		s.move(StateClosed, nil)
	}
}

func (s *Session) move(to State, cause error) (moved bool) {
	if s.State() >= to {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if from := s.State(); from >= to || from >= StateClosed {
		return false
	}
	if s.state.Store(int32(to)); cause != nil {
		s.err = fmt.Errorf("harmovela: session %s: %w", s.name, cause)
	}
	close(s.changed)
	s.changed = make(chan struct{})
	return true
}

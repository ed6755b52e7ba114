package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/internal/together"
	"github.com/fxharbor/harbor/lifecycle"
)

const (
	closeTimeout = 5 * time.Second
	// abandonGrace lets cancelled handlers return before their dependencies stop.
	abandonGrace = 250 * time.Millisecond
)

// An ending is the stages of a subscription's stop. Each context ends when its stage must.
type ending struct {
	draining, polling, closing       context.Context
	endDraining, endPolling, endLast context.CancelFunc

	opening *sync.RWMutex // Read-locked while a member's clients are made.
	done    chan struct{}

	// Read once done is closed.
	abandoned int
	err       error
}

func newEnding() ending {
	e := ending{opening: new(sync.RWMutex), done: make(chan struct{})}
	e.closing, e.endLast = context.WithCancel(context.Background())
	e.polling, e.endPolling = context.WithCancel(e.closing)
	e.draining, e.endDraining = context.WithCancel(e.polling)
	return e
}

// Stop drains: it starts no more handlers, lets running ones finish, commits, and leaves the groups.
// It returns before ctx's deadline. Its error holds a [*lifecycle.TimeoutError] if it had to abandon
// handlers, any commit that failed, and the reason of any listener that had aborted.
// A second Stop waits for the first, and returns nil.
func (e *Engine) Stop(ctx context.Context) (err error) {
	e.stop.Do(func() {
		e.mu.Lock()
		e.end()
		e.mu.Unlock()
		ctx, cancel := lifecycle.Within(ctx, e.opts.Config.ShutdownTimeout+commitTimeout+closeTimeout)
		defer cancel()
		err = e.drain(ctx, e.all())
		e.watching.Wait()
		e.hops.close(ctx)
		_ = e.clusters.Close(ctx) // An admin client holds nothing that could be lost.
		flush, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		e.opts.Events.Flush(flush)
	})
	return err
}

// Remove drains one listener, as Stop does all of them, and forgets it.
func (e *Engine) Remove(ctx context.Context, name string) error {
	s, err := e.find(name)
	if err != nil {
		return err
	}
	return e.remove(ctx, []*subscription{s})
}

func (e *Engine) remove(ctx context.Context, subscriptions []*subscription) error {
	err := e.drain(ctx, subscriptions)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.subscriptions = slices.DeleteFunc(e.subscriptions, func(s *subscription) bool { return slices.Contains(subscriptions, s) })
	return err
}

func (e *Engine) drain(ctx context.Context, subscriptions []*subscription) error {
	began := time.Now()
	draining, cancel := lifecycle.Within(ctx, e.opts.Config.ShutdownTimeout)
	defer cancel()
	err := together.Each(subscriptions, func(s *subscription) error {
		defer context.AfterFunc(draining, s.ending.endDraining)()
		defer context.AfterFunc(ctx, s.ending.endLast)()
		s.mu.Lock()
		s.beginStop()
		s.mu.Unlock()
		<-s.ending.done
		return s.ending.err
	})
	timeout := &lifecycle.TimeoutError{}
	for _, s := range subscriptions {
		timeout.Abandoned += s.ending.abandoned
	}
	if timeout.Abandoned == 0 {
		return err
	}
	deadline, _ := draining.Deadline()
	timeout.After = min(deadline.Sub(began), time.Since(began))
	return errors.Join(timeout, err)
}

// abort stops the listener for good, loudly. It needs mu.
func (s *subscription) abort(err error) {
	if s.aborted != nil {
		return
	}
	s.aborted = fmt.Errorf("harbor: listener %s stopped: %w", s.name, err)
	s.engine.opts.Log.Error("listener stopped, and stays so until a restart", zap.String("listener", s.name), zap.Error(err))
	if s.stopping {
		return
	}
	s.beginStop()
	go func() {
		_ = s.engine.drain(context.Background(), []*subscription{s}) // The engine's Stop returns it.
		if onAbort := s.engine.opts.OnAbort; onAbort != nil && s.engine.life.Err() == nil {
			onAbort(s.ending.err)
		}
	}()
}

// beginStop needs mu. From here on no handler starts.
func (s *subscription) beginStop() {
	if s.stopping {
		return
	}
	s.stopping = true
	if s.alarm != nil {
		s.alarm.Stop()
	}
	for _, m := range s.members {
		for _, p := range m.partitions {
			p.Close()
		}
		m.interrupt()
	}
	go s.wind()
}

// wind takes a subscription through its ending.
func (s *subscription) wind() {
	defer close(s.ending.done)
	defer s.ending.endLast()

	s.mu.Lock()
	s.await(s.ending.draining, func() bool { return s.running == 0 && s.busy() == 0 })
	s.ending.abandoned = max(s.running, s.busy())
	var joined []*member
	for _, m := range s.members {
		for _, p := range m.partitions {
			m.abandon(p)
		}
		if m.joined {
			joined = append(joined, m)
		}
	}
	s.mu.Unlock()

	uncommitted := together.Each(joined, (*member).commitLast)
	s.ending.endPolling()
	s.ending.opening.Lock()
	_ = together.Each(s.members, func(m *member) error { m.leave(); return nil })
	s.ending.opening.Unlock()

	grace, cancel := context.WithTimeout(s.ending.closing, abandonGrace)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.await(grace, func() bool { return s.running == 0 })
	s.ending.err = errors.Join(s.aborted, uncommitted)
	s.reportStopped()
}

// busy needs mu.
func (s *subscription) busy() (jobs int) {
	for _, m := range s.members {
		for _, p := range m.partitions {
			jobs += p.busy
		}
	}
	return jobs
}

func (m *member) commitLast() error {
	err := m.commitAll()
	m.dropAll()
	if err != nil {
		return fmt.Errorf("harbor: listener %s: the last commit of group %s failed, so finished messages will be delivered again: %w", m.name, m.group, err)
	}
	return nil
}

// leave closes the member's clients. Failing to say goodbye loses nothing: the group only waits
// out the session timeout.
func (m *member) leave() {
	if m.client == nil {
		return
	}
	m.loops.Wait()
	ctx, cancel := context.WithTimeout(m.ending.closing, closeTimeout)
	defer cancel()
	closers := []func(context.Context) error{m.settler.close, m.client.Close} // Neither may use up the other's time.
	if err := together.Each(closers, func(shut func(context.Context) error) error { return shut(ctx) }); err != nil {
		m.engine.opts.Log.Warn("did not leave the group cleanly", zap.String("listener", m.name), zap.String("group", m.group), zap.Error(err))
	}
	m.dropAll() // Those assigned while it was closing.
}

// Package consumer is Harbor's engine: it fetches, schedules, runs, settles and commits.
// Apps that use fx get one from fxharbor; others call [New], Start and Stop themselves.
//
// A record travels one way:
//
//	member.poll → admit → schedule → subscription.work → route's stages → conclude → settler → commit
//
// A subscription is one listener, or the fields of a controller that share topics. It has a member
// in each of its groups, and a member reads a source together with its retry levels.
//
// Invariants:
//   - subscription.mu guards everything that changes in a subscription, its members and its
//     partitions. No client call and no handler runs under it.
//   - A partition value lasts for one assignment. Once it is abandoned, no result of its work
//     hops or commits, even if the same partition comes back.
//   - A rebalance returns to the driver only when no commit is in flight, so that no commit
//     outlives the assignment that it was made for.
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/internal/suggest"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/naming"
)

// Options are an engine's parts. Only Config and Driver are required.
type Options struct {
	Config config.Config
	Driver driver.Driver
	Log    *zap.Logger
	Codecs *codec.Set
	Naming naming.Scheme // In place of Config.Naming.
	Events *event.Bus

	Middleware []listener.Middleware          // Around every handler, the first outermost.
	Named      map[string]listener.Middleware // For use=, inside the global ones.
	Policies   Policies

	// Redact gives the text of a handler's error for logs, headers, spans, events and status.
	Redact func(error) string
	// OnAbort hears, once it has stopped, of a listener that was aborted or fenced.
	OnAbort func(error)
	// Pace shortens retry delays, backoffs, holds and batch waits, for tests.
	Pace func(time.Duration) time.Duration
}

// Policies back the tag keys that need more than the engine. A key whose policy is nil is refused.
type Policies struct {
	Telemetry   Policy // From package otel.
	Breaker     Policy // From package breaker.
	Idempotency Policy // From package idempotency.
	SQL         Policy // From package outbox, for tx=sql.
}

// A Policy adds one behaviour to listeners. Harbor's own packages implement it.
type Policy = pipeline.Policy

// An Engine runs a service's listeners. It starts once and stops once.
type Engine struct {
	opts     Options
	clusters *clusters.Set
	memory   budget
	hops     hopProducers
	log      *zap.Logger // Sampled, so that an outage does not flood it.
	epoch    time.Time

	life     context.Context // Ends when the stop begins.
	end      context.CancelFunc
	watching sync.WaitGroup
	stop     sync.Once

	mu            sync.Mutex
	subscriptions []*subscription
	started       bool
}

// New checks the configuration and every endpoint, and reports all their mistakes at once. It does no I/O.
func New(opts Options, endpoints ...listener.Endpoint) (*Engine, error) {
	mistakes := []error{opts.Config.Check()}
	if opts.Driver == nil {
		mistakes = append(mistakes, errors.New("harbor: no driver; provide confluent.New or franz.New"))
	}
	opts.fill()
	set := &clusters.Set{Config: opts.Config, Driver: opts.Driver, Log: opts.Log}
	e := &Engine{opts: opts, clusters: set, log: sampled(opts.Log), epoch: time.Now()}
	e.hops.clusters, e.hops.linger, e.hops.producers = set, opts.Pace(hopLinger), map[outlet]*clusters.Producer{}
	e.memory.total = int64(opts.Config.Memory)
	var err error
	e.subscriptions, err = e.plan(endpoints)
	if err := errors.Join(append(mistakes, err, clashes(e.subscriptions))...); err != nil {
		return nil, err
	}
	e.warnOfTypos(endpoints)
	e.life, e.end = context.WithCancel(context.Background())
	return e, nil
}

func (o *Options) fill() {
	o.Config = o.Config.WithDefaults()
	o.Log = cmp.Or(o.Log, zap.NewNop())
	o.Events = cmp.Or(o.Events, &event.Bus{})
	if o.Naming == nil {
		o.Naming = naming.Of(o.Config.Naming)
	}
	o.Redact = safeRedact(o.Redact)
	if o.Pace == nil {
		o.Pace = func(d time.Duration) time.Duration { return d }
	}
	if o.Codecs == nil {
		o.Codecs, _ = codec.NewSet(nil) // Only extra codecs can make it fail.
	}
}

// safeRedact keeps an error that cannot be put into words, such as a nil pointer, from ending the process.
func safeRedact(redact func(error) string) func(error) string {
	if redact == nil {
		redact = error.Error
	}
	return func(err error) (text string) {
		defer func() {
			if recover() != nil {
				text = fmt.Sprintf("an error of type %T, which panicked when asked for its text", err)
			}
		}()
		return redact(err)
	}
}

// Pause keeps a listener from starting handlers until Resume. Running ones finish, and it stays in
// its group. Fields of a controller that share a subscription pause together, to keep their order.
func (e *Engine) Pause(name string) error { return e.setPaused(name, true) }

// Resume undoes Pause.
func (e *Engine) Resume(name string) error { return e.setPaused(name, false) }

func (e *Engine) setPaused(name string, paused bool) error {
	s, err := e.find(name)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scheduler.Paused = paused
	s.dispatch(e.now())
	return nil
}

// Err returns why listeners have stopped for good, or nil. Only a restart brings them back.
func (e *Engine) Err() error {
	var errs []error
	for _, s := range e.all() {
		s.mu.Lock()
		errs = append(errs, s.aborted)
		s.mu.Unlock()
	}
	return errors.Join(errs...)
}

// Ready reports whether the engine has started and not begun to stop.
func (e *Engine) Ready() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.started && e.life.Err() == nil
}

func (e *Engine) all() []*subscription {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.subscriptions)
}

func (e *Engine) find(name string) (*subscription, error) {
	var names []string
	for _, s := range e.all() {
		for _, r := range s.routes {
			if config.EnvName(r.Name) == config.EnvName(name) {
				return s, nil
			}
			names = append(names, r.Name)
		}
	}
	return nil, fmt.Errorf("harbor: no listener is named %q; %s", name, suggest.Hint(name, names))
}

// now is the scheduler's clock. It is monotonic.
func (e *Engine) now() time.Duration { return time.Since(e.epoch) }

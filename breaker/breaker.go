// Package breaker keeps an outage out of the dead letters, with circuit breakers on sony/gobreaker.
//
// While a listener's breaker is open, its partitions hold: no handler runs and no attempt is spent.
// Then one message goes through as a probe. If that fails, it makes way for another.
package breaker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
	"go.uber.org/zap"

	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/tags"
)

// ErrOpen is wrapped by the error of a call that a breaker did not let through.
// Returned from a handler, that error holds the message and spends no attempt.
var ErrOpen = errors.New("open")

const (
	buckets = 10
	// probeCheck is how often those that wait look whether the probe is back.
	probeCheck = 50 * time.Millisecond
)

// How a call counts. gobreaker takes an error for it.
var (
	errFailed     = errors.New("failed")
	errNotCounted = errors.New("not counted")
)

// A Breaker guards one dependency.
type Breaker struct {
	name string
	set  *Set
	open error

	// Fixed by the first call, since tags are read after handlers are built.
	settings tags.Breaker
	fixed    bool
	givenBy  map[string]string // The listener that gave each key.
	circuit  func() *gobreaker.TwoStepCircuitBreaker[struct{}]

	// gobreaker forgets failures as its window moves, which on a quiet topic is before there are enough.
	inARow atomic.Int64
	// Those of them that were first attempts. Bad messages come back from the ladder in a row too.
	newInARow atomic.Int64
	closed    atomic.Bool

	mu      sync.Mutex
	probeAt time.Time      // When it turns, or turned, half-open.
	probes  int            // Failed in this outage.
	probed  map[string]int // For each message that failed as a probe, which one it was.
}

func (s *Set) newBreaker(name string) *Breaker {
	defaults, _ := tags.Parse("") // Only its defaults matter.
	b := &Breaker{name: name, set: s, open: fmt.Errorf("breaker %s is %w", name, ErrOpen), settings: defaults.Breaker, givenBy: map[string]string{}}
	b.closed.Store(true)
	b.circuit = sync.OnceValue(func() *gobreaker.TwoStepCircuitBreaker[struct{}] {
		s.mu.Lock()
		defer s.mu.Unlock()
		b.fixed = true
		settings := b.settings
		settings.Open = s.pace(settings.Open)
		return gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
			Name: name, Interval: settings.Window, BucketPeriod: settings.Window / buckets, Timeout: settings.Open,
			IsExcluded:    func(err error) bool { return errors.Is(err, errNotCounted) },
			OnStateChange: func(_ string, from, to gobreaker.State) { b.changed(from, to, settings.Open) },
			ReadyToTrip: func(c gobreaker.Counts) bool {
				calls, least := int64(c.TotalFailures+c.TotalSuccesses), int64(settings.Min)
				return calls >= least && float64(c.TotalFailures) >= settings.Ratio*float64(calls) ||
					b.newInARow.Load() >= least || b.inARow.Load() >= least && c.TotalSuccesses == 0
			},
		})
	})
	return b
}

// State is "closed", "open" or "half-open".
func (b *Breaker) State() string {
	if b.closed.Load() {
		return gobreaker.StateClosed.String()
	}
	return b.circuit().State().String()
}

// Do runs fn unless the breaker is open. Errors marked Permanent, Hold or Abort do not count against it.
func (b *Breaker) Do(ctx context.Context, fn func(context.Context) error) error {
	if ctx.Value(b) != nil {
		return fn(ctx) // The listener's own breaker has let this handler through, perhaps as the probe.
	}
	done, err := b.circuit().Allow()
	if err != nil {
		return &outcome.Error{Outcome: b.hold()}
	}
	verdict := errFailed // If fn panics.
	defer func() { b.report(done, verdict, true) }()
	err = fn(ctx)
	switch {
	case err == nil:
		verdict = nil
	case outcome.Of(err).Verb != outcome.Fail || errors.Is(ctx.Err(), context.Canceled):
		verdict = errNotCounted
	}
	return err
}

// Call is [Breaker.Do] for a function with a result.
func Call[T any](ctx context.Context, b *Breaker, fn func(context.Context) (T, error)) (result T, err error) {
	err = b.Do(ctx, func(ctx context.Context) error {
		result, err = fn(ctx)
		return err
	})
	return result, err
}

func (b *Breaker) report(done func(error), verdict error, firstAttempt bool) {
	switch {
	case errors.Is(verdict, errFailed):
		if b.inARow.Add(1); firstAttempt {
			b.newInARow.Add(1)
		}
	case verdict == nil && b.inARow.Load() != 0:
		b.inARow.Store(0)
		b.newInARow.Store(0)
	}
	done(verdict)
}

// hold waits for the next chance of a probe.
func (b *Breaker) hold() outcome.Outcome {
	b.mu.Lock()
	defer b.mu.Unlock()
	wait := time.Until(b.probeAt)
	if wait <= 0 {
		wait = probeCheck
	}
	return outcome.Outcome{Verb: outcome.Hold, Wide: true, Delay: wait, Err: b.open}
}

// changed runs under gobreaker's lock.
func (b *Breaker) changed(from, to gobreaker.State, openFor time.Duration) {
	b.closed.Store(to == gobreaker.StateClosed)
	b.mu.Lock()
	switch to {
	case gobreaker.StateOpen:
		b.probeAt = time.Now().Add(openFor)
		time.AfterFunc(openFor+time.Millisecond, func() { b.State() }) // It turns half-open only when asked.
	case gobreaker.StateClosed:
		b.probes, b.probed = 0, nil
	case gobreaker.StateHalfOpen:
	}
	b.mu.Unlock()

	b.set.events.Publish(event.BreakerChanged{Breaker: b.name, From: from.String(), To: to.String()})
	switch {
	case from == gobreaker.StateClosed:
		b.set.log.Warn("breaker opened; holding its messages", zap.String("breaker", b.name), zap.Duration("probe_every", openFor))
	case to == gobreaker.StateClosed:
		b.set.log.Info("breaker closed", zap.String("breaker", b.name))
	}
}

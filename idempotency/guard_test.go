package idempotency_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/franz"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/harbortest"
	"github.com/fxharbor/harbor/idempotency"
	"github.com/fxharbor/harbor/idempotency/storetest"
	"github.com/fxharbor/harbor/internal/testdrivers"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/producer"
)

func TestMemoryKeepsTheContract(t *testing.T) {
	t.Parallel()
	storetest.Run(t, idempotency.NewMemory())
}

func TestOnlySuccessesAreRemembered(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		var j journal
		app := harbortest.Start(t, options(d, idempotency.NewMemory(), "idempotent=key", single(func(ctx context.Context, m *message) error {
			switch m.Value.Name {
			case "fails":
				return errors.New("no")
			case "panics":
				panic("no")
			case "exits":
				runtime.Goexit()
			}
			return j.handle(ctx, m)
		}))...)
		app.PublishRecords(event("k", "fails"), event("k", "panics"), event("k", "exits"), event("k", "works"))
		app.Drain()
		app.Restart()
		app.PublishRecords(event("k", "repeats"))
		app.Drain()
		j.want(t, "works")
		if dead := app.DeadLetters("L"); len(dead) != 3 {
			t.Errorf("%d dead letters, want 3", len(dead))
		}
	})
}

func TestASuccessExpires(t *testing.T) {
	t.Parallel()
	var j journal
	app := harbortest.Start(t, options(franz.New(), idempotency.NewMemory(), "idempotent.ttl=1s", single(j.handle))...)
	app.Await("a second run", func() bool {
		app.PublishRecords(event("k", "a"))
		return strings.HasPrefix(j.String(), "a a")
	})
}

func TestAConcurrentDuplicateWaitsForTheOutcome(t *testing.T) {
	t.Parallel()
	for want, result := range map[string]error{"": nil, "second": errors.New("no")} {
		t.Run("then runs "+want, func(t *testing.T) {
			t.Parallel()
			testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
				var j journal
				var running atomic.Bool
				release := make(chan error)
				app := harbortest.Start(t, options(d, idempotency.NewMemory(), "order=none", single(func(ctx context.Context, m *message) error {
					if m.Value.Name == "first" {
						running.Store(true)
						return <-release
					}
					return j.handle(ctx, m)
				}))...)
				app.PublishRecords(event("k", "first"))
				app.Await("the first to run", running.Load)
				app.PublishRecords(event("k", "second"))
				awaitHold(app, "same identity")
				release <- result
				app.Drain()
				j.want(t, want)
			})
		})
	}
}

// rival is another instance of the group, on a broker of its own. Its handler has key k until it is cancelled or released.
func rival(t *testing.T, store idempotency.Store, release <-chan struct{}, more ...fx.Option) *harbortest.App {
	t.Helper()
	var running atomic.Bool
	app := harbortest.Start(t, options(franz.New(), store, "idempotent=key", fx.Options(more...), single(func(ctx context.Context, _ *message) error {
		running.Store(true)
		select {
		case <-release:
			return errors.New("gave up")
		case <-ctx.Done():
			return ctx.Err()
		}
	}))...)
	app.PublishRecords(event("k", "rival"))
	app.Await("the rival to run", running.Load)
	return app
}

func TestALongHandlerKeepsItsClaimAndADeadOneLosesIt(t *testing.T) {
	t.Parallel()
	var j journal
	store, release := newSpy(t), make(chan struct{})
	theirs := &spy{Session: store.Session}
	rival(t, theirs, release, fx.Supply(idempotency.Options{Lease: 4 * time.Second}))
	defer close(release)
	app := harbortest.Start(t, options(franz.New(), store, "idempotent=key", single(j.handle))...)
	app.PublishRecords(event("k", "ours"))
	app.Await("renewals past the first lease", func() bool { return theirs.claims.Load() > 4 })
	j.want(t, "")

	theirs.down.Store(true)
	defer theirs.down.Store(false)
	app.Drain()
	j.want(t, "ours")
}

func TestACancelledHandlerReleasesItsClaim(t *testing.T) {
	t.Parallel()
	var j journal
	store := idempotency.NewMemory()
	rival(t, store, nil, fx.Supply(idempotency.Options{Lease: time.Hour})).Crash()
	app := harbortest.Start(t, options(franz.New(), store, "idempotent=key", single(j.handle))...)
	app.PublishRecords(event("k", "ours"))
	app.Drain()
	j.want(t, "ours")
}

func (j *journal) handleBatch(ctx context.Context, b *batch) error {
	for i, m := range b.Messages {
		if m.Value.Name == "bad" {
			b.Fail(i, errors.New("no"))
		} else {
			b.Fail(i, j.handle(ctx, m))
		}
	}
	return nil
}

func TestABatchKeepsItsOrderBehindAHeldMessage(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		var j journal
		store, release := newSpy(t), make(chan struct{})
		rival(t, store, release)
		app := harbortest.Start(t, options(d, store, "batch=5", batched(j.handleBatch),
			harbortest.PreloadRecords(event("a", "a"), event("k", "k"), event("b", "b"), event("a", "copy"), event("c", "c")))...)
		app.Await("several tries", func() bool { return store.busy.Load() > 3 })
		j.want(t, "a")
		close(release)
		app.Drain()
		j.want(t, "a k b c")
	})
}

func TestDuplicatesInOneBatch(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		var j journal
		app := harbortest.Start(t, options(d, idempotency.NewMemory(), "batch=5", batched(j.handleBatch),
			harbortest.PreloadRecords(event("a", "a"), event("a", "copy"), event("b", "bad"), event("b", "b"), event("b", "copy")))...)
		app.Drain()
		j.want(t, "a b")
	})
}

var refuseForged = listener.Guard(func(_ context.Context, m *listener.Message[any]) (bool, error) {
	return m.Headers.Get("token") != "forged", nil
})

func TestWhatAGuardTurnsDownIsNoSuccess(t *testing.T) {
	t.Parallel()
	guard := fxharbor.Middleware(refuseForged)
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		for _, tag := range []string{"", "batch=4", "batch=4,tx"} {
			var j journal
			l := batched(j.handleBatch)
			if tag == "" {
				l = single(j.handle)
			}
			harbortest.Start(t, options(d, idempotency.NewMemory(), tag, l, guard,
				harbortest.PreloadRecords(event("a", "a"), event("b", "forged", "token", "forged"), event("b", "b"), event("b", "copy")))...).Drain()
			j.want(t, "a b")
		}
	})
}

func TestWhatAListenersOwnGuardTurnsDownIsNoSuccess(t *testing.T) {
	t.Parallel()
	var j journal
	guarded := fxharbor.Bind([]any{func() *Single { return &Single{handle: j.handle} }}, func(_ fx.Lifecycle, l *Single) listener.Endpoint {
		return listener.Use(listener.Bind(l), refuseForged)
	})
	idle := fxharbor.Middleware(func(next listener.Handler) listener.Handler { return next })
	harbortest.Start(t, options(franz.New(), idempotency.NewMemory(), "", guarded, idle,
		harbortest.PreloadRecords(event("b", "forged", "token", "forged"), event("b", "b"), event("b", "copy")))...).Drain()
	j.want(t, "b")
}

func TestUnderTxASuccessIsRememberedOnlyOnceCommitted(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		var p *producer.Producer
		var calls atomic.Int64
		store := newSpy(t)
		app := harbortest.Start(t, options(d, store, "tx,batch=3,wait=1m", harbortest.RealDelays(), harbortest.Topic("out", 1), fx.Populate(&p),
			batched(func(ctx context.Context, b *batch) (err error) {
				defer calls.Add(1)
				for _, m := range b.Messages {
					err = errors.Join(err, producer.For[string](p, "out").Send(ctx, "", m.Value.Name))
				}
				return err
			}))...)
		heal := app.Broker().RefuseCommits()
		app.PublishRecords(event("a", "a"), event("b", "b"), event("a", "copy"))
		app.Await("a transaction to abort", func() bool { return app.Status().Listeners[0].Groups[0].AbortedTransactions > 0 })
		app.Crash()
		if n := store.remembers.Load(); n != 0 {
			t.Errorf("%d successes were remembered with no commit", n)
		}
		heal()
		app.Restart()
		app.Drain()
		app.Restart()
		app.PublishRecords(event("a", "copy"), event("b", "copy"), event("c", "c"))
		app.Drain()
		if got := strings.Join(harbortest.Read[string](app, "out"), " "); got != "a b c" {
			t.Errorf("outputs = %q, want a b c", got)
		}
	})
}

// The first may be unable to commit until the copy has made way for the rest of its key.
func TestUnderTxACopyDoesNotWaitForItsFirstToCommit(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		var j journal
		app := harbortest.Start(t, options(d, idempotency.NewMemory(), "tx", single(j.handle), fx.Supply(idempotency.Options{Lease: time.Second}))...)
		heal := app.Broker().RefuseCommits()
		app.PublishRecords(event("a", "a"), event("a", "copy"), event("b", "b"))
		app.Await("the message behind the copy", func() bool { return j.String() == "a b" })
		app.Crash()
		heal()
		app.Restart()
		app.Drain()
		j.want(t, "a b a b")
	})
}

func TestAnOutageHoldsAndUndoesNoSuccess(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		var j journal
		store := newSpy(t)
		app := harbortest.Start(t, options(d, store, "idempotent=key", single(func(ctx context.Context, m *message) error {
			if m.Attempt != 1 {
				t.Errorf("%s is on attempt %d", m.Value.Name, m.Attempt)
			}
			store.down.Store(m.Value.Name != "b")
			return j.handle(ctx, m)
		}))...)
		app.PublishRecords(event("a", "a"), event("a", "copy"), event("b", "b"))
		awaitHold(app, "the store is down")
		j.want(t, "a")
		store.down.Store(false)
		app.Drain()
		j.want(t, "a b")

		app.PublishRecords(event("c", "c"))
		app.Drain()
		refused := store.refused.Load()
		stopped := make(chan error)
		go func() { stopped <- app.Stop() }()
		for store.refused.Load() < refused+2 {
			time.Sleep(time.Millisecond)
		}
		store.down.Store(false)
		if err := <-stopped; err != nil || store.remembers.Load() != 3 {
			t.Errorf("the stop returned %v with %d successes remembered, want all 3", err, store.remembers.Load())
		}
	})
}

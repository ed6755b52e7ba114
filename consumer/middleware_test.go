package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.uber.org/fx"

	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/listener"
)

func noting(name string, log *tape[string]) listener.Middleware {
	return func(next listener.Handler) listener.Handler {
		return func(ctx context.Context, call *listener.Call) error {
			log.add(name)
			err := next(ctx, call)
			log.add(fmt.Sprint(name, " saw ", err))
			return err
		}
	}
}

func TestMiddlewareRunsInItsStatedOrder(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 1, 0)
		var log tape[string]
		w.start("use=d|c", failing(&log, errBoom, "0/0"), fx.Supply(&log),
			fxharbor.NamedMiddleware("c", noting("c", &log)), fxharbor.NamedMiddleware("unused", noting("unused", &log)),
			fxharbor.NamedMiddleware("d", listener.Reclassify(func(err error) error { return fmt.Errorf("d: %w", err) })),
			fxharbor.Middleware(noting("a", &log), func(log *tape[string]) listener.Middleware { return noting("b", log) }))
		equal(w, "reason", header(w.expect(w.dlq(), 1)[0], "x-last-error"), "d: boom")
		same(w, "order", log.all(), "a", "b", "c", "0/0#1", "c saw boom", "b saw d: boom", "a saw d: boom")
	})
}

func TestMiddlewareSkipsAndReclassifiesSingleMessages(t *testing.T) {
	t.Parallel()
	errForgiven := errors.New("forgiven")
	result := func(m *message) error { return map[string]error{"fatal": errBoom, "forgiven": errForgiven}[m.Value.ID] }
	middleware := fxharbor.Middleware(
		listener.Reclassify(func(err error) error {
			if errors.Is(err, errForgiven) {
				return nil
			}
			return listener.Permanent(err)
		}),
		listener.Guard(func(_ context.Context, m *listener.Message[any]) (bool, error) {
			id := m.Value.(*order).ID
			if id == "refused" {
				return false, errors.New("guarded")
			}
			return id != "skipped", nil
		}),
	)
	for _, tag := range []string{"retry=1h", "retry=1h,batch=5"} {
		t.Run(tag, func(t *testing.T) {
			each(t, func(w *world) {
				w.create(w.topic, 1)
				w.send(orderRecord("skipped"), orderRecord("fatal"), orderRecord("refused"), orderRecord("forgiven"), orderRecord("fine"))
				var seen tape[string]
				listen := handle(func(_ context.Context, m *message) error { seen.add(m.Value.ID); return result(m) })
				if strings.Contains(tag, "batch") {
					listen = handleBatch(func(_ context.Context, b *batch) error {
						for i, m := range b.Messages {
							seen.add(m.Value.ID)
							b.Fail(i, result(m))
						}
						return nil
					})
				}
				w.start(tag, listen, middleware)
				w.awaitCommit(0, 5)
				same(w, "handled", seen.all(), "fatal", "forgiven", "fine")
				letters := w.expect(w.dlq(), 2)
				equal(w, "reasons", header(letters[0], "x-last-error")+" "+header(letters[1], "x-last-error"), "boom guarded")
				w.expect(w.retry(1), 0)
			})
		})
	}
}

func TestAGuardsFailureKeepsABlockingBatchInOrder(t *testing.T) {
	guard := listener.Guard(func(_ context.Context, m *listener.Message[any]) (bool, error) {
		if m.Offset == 1 && m.Attempt == 1 {
			return false, errBoom
		}
		return true, nil
	})
	idle := func(next listener.Handler) listener.Handler { return next }
	for name, layers := range map[string]struct{ global, own listener.Middleware }{"global": {guard, idle}, "own": {idle, guard}} {
		t.Run(name, func(t *testing.T) {
			each(t, func(w *world) {
				w.source(1, 5, 0)
				var seen tape[int64]
				l := &batched{handle: func(_ context.Context, b *batch) error {
					for _, m := range b.Messages {
						seen.add(m.Offset)
					}
					return nil
				}}
				w.start("onfail=block,batch=5,backoff=1ms", fxharbor.Middleware(layers.global),
					fxharbor.Bind([]any{func() *batched { return l }}, func(_ fx.Lifecycle, l *batched) listener.Endpoint {
						return listener.Use(listener.Bind(l), layers.own)
					}))
				w.awaitCommit(0, 5)
				same(w, "handled", seen.all(), 0, 1, 2, 3, 4)
			})
		})
	}
}

func inPairs(next listener.Handler) listener.Handler {
	return func(ctx context.Context, call *listener.Call) (err error) {
		for call.Messages = range slices.Chunk(call.Messages, 2) {
			err = errors.Join(err, next(ctx, call))
		}
		return err
	}
}

func TestReclassifyFailsAllThatItPassedOn(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 4, 0)
		w.start("batch=4", fxharbor.Middleware(listener.Reclassify(listener.Permanent), inPairs), handleBatch(func(_ context.Context, b *batch) error {
			if b.Messages[0].Offset == 0 {
				return errBoom
			}
			return nil
		}))
		w.awaitCommit(0, 4)
		equal(w, "dead letters", len(w.read(w.dlq())), 4)
	})
}

func TestAMessageThatIsPutOffHoldsBackLaterCallsOfNext(t *testing.T) {
	refuseFirst := listener.Guard(func(_ context.Context, m *listener.Message[any]) (bool, error) {
		if m.Offset == 0 {
			return false, errBoom
		}
		return true, nil
	})
	each(t, func(w *world) {
		w.source(1, 4, 0)
		var seen tape[int64]
		w.start("onfail=block,batch=4", fxharbor.Middleware(inPairs, listener.Reclassify(func(error) error { return nil }), refuseFirst),
			handleBatch(func(_ context.Context, b *batch) error {
				for _, m := range b.Messages {
					seen.add(m.Offset)
				}
				return nil
			}))
		same(w, "handled", seen.await(w, 3), 1, 2, 3)
	})
}

func TestMiddlewareThatSplitsABatchLosesNothingBehindAFailure(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 6, 0)
		var seen tape[int64]
		w.start("onfail=block,batch=6,backoff=1ms", fxharbor.Middleware(inPairs), handleBatch(func(_ context.Context, b *batch) error {
			for i, m := range b.Messages {
				if m.Offset == 1 && m.Attempt == 1 {
					b.Fail(i, errBoom)
				} else {
					seen.add(m.Offset)
				}
			}
			return nil
		}))
		w.awaitCommit(0, 6)
		same(w, "handled", seen.all(), 0, 1, 2, 3, 4, 5)
	})
}

func TestMiddlewareMayReturnWhileTheHandlerRunsOn(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 2, 0)
		began, release, late := newGate(), newGate(), make(chan error, 1)
		w.start("batch=2", fxharbor.Middleware(func(next listener.Handler) listener.Handler {
			return func(ctx context.Context, call *listener.Call) error {
				go func() { late <- next(ctx, call) }()
				<-began.opened
				return errBoom
			}
		}), handleBatch(func(_ context.Context, b *batch) error {
			began.open()
			<-release.opened
			b.Fail(0, errors.New("too late"))
			return nil
		}))
		letters := w.expect(w.dlq(), 2)
		release.open()
		w.check(<-late)
		equal(w, "reason", header(letters[0], "x-last-error"), "boom")
	})
}

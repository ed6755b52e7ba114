package harmovela_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/harbortest"
	"github.com/fxharbor/harbor/harmovela"
	"github.com/fxharbor/harbor/internal/testdrivers"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/record"
)

func (r *rig) reaches(in *inbox, want harmovela.State) {
	r.Helper()
	if err := in.Await(r.ctx(), want); err != nil || in.State() != want {
		r.Fatalf("the session is %v, want %v: %v", in.State(), want, err)
	}
}

func TestSessionStates(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		in := r.open("s1", "", nil, types("task.*"))
		r.reaches(in, harmovela.StateOpened)
		r.publish(task("a"))
		r.reaches(in, harmovela.StateReady)
		r.must(in.Close(r.ctx()))
		r.reaches(in, harmovela.StateClosed)
		r.must(in.Close(r.ctx()))

		evicted := r.open("s1", "", nil, types("task.*"))
		r.publish(task("b"))
		r.Drain()
		same(r, "handled after reopening", evicted.ids(), "b")
		r.Evict()
		r.reaches(evicted, harmovela.StateError)
		mentions(r, evicted.Await(r.ctx(), harmovela.StateClosed), "session timeout")
		r.Await("the session to leave", func() bool { return len(r.Status().Listeners) == 0 })

		aborted := r.open("s2", "", func(*harmovela.Message) error { return listener.Abort(errors.New("enough")) }, types("task.*"))
		r.reaches(aborted, harmovela.StateError)
		mentions(r, aborted.Close(r.ctx()), "enough")

		drained := r.open("s3", "", nil, types("task.*"))
		r.must(r.Stop())
		r.reaches(drained, harmovela.StateClosed)
	})
}

func TestASessionWithNoTopicYetStaysCreated(t *testing.T) {
	each(t, harmovela.Options{Routing: harmovela.ByType}, func(r *rig) {
		in := r.open("s1", "", nil, types("task.*"))
		r.reaches(in, harmovela.StateCreated)
		r.publish(task("a"))
		r.reaches(in, harmovela.StateReady)
	}, harbortest.Configure(func(c *fxharbor.Config) { c.Refresh = 100 * time.Millisecond }))
}

func TestAgentsSplitASessionAndOtherSessionsSeeAll(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		twin := *r
		twin.App = r.Alongside(r.options("agent:twin", harmovela.Options{}, &twin.agent)...)
		first, second := r.open("shared", "", nil, types("task.*")), twin.open("shared", "", nil, types("task.*"))
		other := r.open("other", "", nil, types("task.progress"), types("*.progress"))
		var sent []string
		r.Await("both agents to get a share", func() bool {
			e := task(fmt.Sprintf("%05d", len(sent)))
			e.TaskID, sent = e.ID, append(sent, e.ID)
			r.publish(e)
			return len(first.all()) > 0 && len(second.all()) > 0
		})
		r.Drain()
		same(r, "the shared session", slices.Sorted(slices.Values(append(first.ids(), second.ids()...))), sent...)
		same(r, "the other session", slices.Sorted(slices.Values(other.ids())), sent...)
	}, harbortest.Topic(events, 4))
}

func TestReplayFromACursor(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		r.publish(task("a"), task("b"), task("c"))
		var afterA string
		filter := harmovela.Filter{Types: []string{"task.*"}, DeliveryMode: harmovela.Replayable}
		in := r.open("s1", "", func(m *harmovela.Message) error {
			if m.Value.ID == "a" {
				afterA = r.agent.CursorAfter("s1", m).String()
			}
			return nil
		}, filter)
		r.Drain()
		r.must(in.Close(r.ctx()))

		filter.FromCursor = afterA
		in = r.open("s1", "", nil, filter)
		r.reaches(in, harmovela.StateReady)
		r.publish(task("live"))
		r.Drain()
		r.Rebalance() // It seeks only once.
		r.publish(task("later"))
		r.Drain()
		same(r, "replayed", in.ids(), "b", "c", "live", "later")
		same(r, "receipts", r.receipts(events), "a", "b", "b", "c", "c", "later", "live")

		r.expire(2)
		for cursor, want := range map[string]string{
			afterA: "retention", "g:aep.events:0:999": "retention", "g:aep.events:7:0": "does not read", "g:other:0:0": "does not read", "stream_01:2": "malformed",
		} {
			filter.FromCursor = cursor
			_, err := r.agent.Open(r.ctx(), harmovela.SessionConfig{ID: "s2", Filters: []harmovela.Filter{filter}, Handle: in.handle})
			mentions(r, err, want)
		}
	})
}

func TestAReplayUnderTxLandsWithNothingNewAfterIt(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		r.publish(task("a"))
		filter := harmovela.Filter{Types: []string{"task.*"}, DeliveryMode: harmovela.Replayable}
		in := r.open("s1", "tx", nil, filter)
		r.Drain()
		filter.FromCursor = "g:aep.events:0:0"
		for replays := 1; replays <= 3; replays++ { // A commit that happens to fall before the fetch would hide a fault.
			r.must(in.Close(r.ctx()))
			in = r.open("s1", "tx", nil, filter)
			r.Await("the replay's receipt", func() bool { return len(r.receipts(events)) == 1+replays })
		}
	})
}

type mistyped struct {
	harmovela.Listener `harmovela:"session=s1,typse=task.*"`
}

type meddling struct {
	harmovela.Listener `harmovela:"session=s 1" harbor:"topic=mine"`
}

func (*mistyped) Handle(context.Context, *harmovela.Message) error { return nil }
func (*meddling) Handle(context.Context, *harmovela.Message) error { return nil }

func TestMistakesFailTheStart(t *testing.T) {
	t.Parallel()
	_, err := harbortest.TryStart(t, harmovela.Module, fx.Supply(harmovela.Options{Source: "agent:test"}), harmovela.Listen[*mistyped](), harmovela.Listen[*meddling]())
	for _, want := range []string{`mistyped: unknown key "typse" in the harmovela tag; did you mean "types"?`, "session's id", "selects nothing", `"topic" follows from`} {
		mentions(t, err, want)
	}
	_, err = harbortest.TryStart(t, harmovela.Module, fx.Supply(harmovela.Options{Routing: "kind", Types: []string{"Own"}}))
	for _, want := range []string{"no source", "unknown routing", "cannot be an event type"} {
		mentions(t, err, want)
	}
}

func TestATaggedListenerAnswers(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		r.publish(harmovela.Event{ID: "a", Type: "task.submitted", Source: "agent:planner", Target: "agent:crawler"})
		r.Drain()
		var got []string
		for _, e := range harbortest.Read[harmovela.Event](r.App, events) {
			got = append(got, e.Type+">"+e.Target)
		}
		same(r, "events", got, "task.submitted>agent:crawler", "task.completed>agent:planner", "event.acknowledged>agent:planner")
	}, harmovela.Listen[*Crawler](NewCrawler))
}

func TestAnEndedSessionOpensAgainAtOnce(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		r.publish(task("a"))
		aborted := r.open("s1", "", func(*harmovela.Message) error { return listener.Abort(errors.New("enough")) }, types("task.*"))
		r.reaches(aborted, harmovela.StateError)
		evicted := r.open("s1", "", nil, types("task.*"))
		r.Drain()
		same(r, "handled after the abort", evicted.ids(), "a")
		r.Evict()
		r.reaches(evicted, harmovela.StateError)
		last := r.open("s1", "", nil, types("task.*"))
		mentions(r, aborted.Close(r.ctx()), "enough") // It leaves its successor alone.
		r.publish(task("b"))
		r.Drain()
		same(r, "handled after the eviction", last.ids(), "b")
	})
}

func TestACursorPassesTheCommitOnlyInPartitionOrder(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		wants := map[string][]string{"partition": {"c"}, "key": {"b", "c"}, "none": {"b", "c"}}
		filter := harmovela.Filter{Types: []string{"task.*"}, DeliveryMode: harmovela.BestEffort} // No receipts, which take offsets.
		r.publish(task("a"))
		var first []*inbox
		for order := range wants {
			first = append(first, r.open(order, "", nil, filter))
		}
		r.Drain()
		for _, in := range first {
			r.must(in.Close(r.ctx()))
		}
		r.publish(task("b"), task("c"))
		filter.FromCursor = "g:aep.events:0:2"
		for order, want := range wants {
			in := r.open(order, "order="+order, nil, filter)
			r.Drain()
			same(r, "order="+order, slices.Sorted(slices.Values(in.ids())), want...)
		}
	}, harbortest.Topic(events, 1))
}

type resumed struct {
	harmovela.Listener `harmovela:"session=s1,types=task.*,from_cursor=g:aep.events:0:1"`
}

func (*resumed) Handle(context.Context, *harmovela.Message) error { return nil }

func TestATagsCursorAppliesOnlyBeforeTheFirstCommit(t *testing.T) {
	value := func(id string) record.Record {
		return record.Record{Topic: events, Value: []byte(envelope(`"id":"` + id + `"`))}
	}
	each(t, harmovela.Options{}, func(r *rig) {
		r.Drain()
		r.Restart()
		r.PublishRecords(value("c"))
		r.Drain()
		same(r, "receipts", r.receipts(events), "b", "c")

		r.expire(2)
		r.Restart() // It fails the test if the cursor is judged again.
	}, harbortest.Topic(events, 1), harbortest.PreloadRecords(value("a"), value("b")), harmovela.Listen[*resumed]())
}

func TestAnEventThatItsValueRulesOutCountsAsSkipped(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		r.open("s1", "", nil, harmovela.Filter{Target: []string{"agent:test"}, DeliveryMode: harmovela.BestEffort})
		r.raw(events, envelope(`"target":"agent:other"`))
		r.raw(events, envelope(`"target":"agent:test"`))
		r.Drain()
		status := r.Status().Listeners[0]
		if handled, skipped := status.Handlers["aep-s1"].Handled, status.Groups[0].Skipped; handled != 1 || skipped != 1 {
			r.Errorf("%d handled and %d skipped, want one of each", handled, skipped)
		}
	})
}

// expire deletes the events below an offset, as retention would.
func (r *rig) expire(below int64) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Broker().Addrs()...))
	r.must(err)
	defer client.Close()
	var expired kadm.Offsets
	expired.AddOffset(events, 0, below, -1)
	_, err = kadm.NewClient(client).DeleteRecords(r.ctx(), expired)
	r.must(err)
}

func TestTheDrainFinishesAndAcknowledgesARunningEventInItsTrace(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		r, spans := &rig{T: t, driver: d}, tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		r.App = harbortest.Start(t, append(r.options("agent:test", harmovela.Options{}, &r.agent), fx.Supply(provider))...)
		stopping := make(chan struct{})
		in := r.open("s1", "", func(*harmovela.Message) error { <-stopping; return nil }, types("task.*"))
		ctx, root := provider.Tracer("test").Start(r.ctx(), "request")
		r.must(r.agent.Publish(ctx, task("a")))
		root.End()
		r.Await("the handler to run", func() bool { return r.Status().Listeners[0].Running == 1 })

		engine, stopped := r.Engine(), make(chan error, 1)
		go func() { stopped <- engine.Stop(r.ctx()) }()
		for engine.Status(ctx).Ready && ctx.Err() == nil {
			runtime.Gosched()
		}
		close(stopping)
		r.must(<-stopped)
		same(r, "handled", in.ids(), "a")
		same(r, "receipts", r.receipts(events), "a")
		if !slices.ContainsFunc(spans.Ended(), func(s sdktrace.ReadOnlySpan) bool {
			return s.SpanKind() == trace.SpanKindConsumer && s.SpanContext().TraceID() == root.SpanContext().TraceID()
		}) {
			t.Error("no process span continues the publisher's trace")
		}
	})
}

func TestABreakerEndsWithItsSessionAndKeepsItsSettingsOnceInUse(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		r.publish(task("a"))
		own := r.open("own", "retry=1s,breaker,breaker.open=30s", nil, types("task.*"))
		r.open("first", "retry=1s,breaker=shared", nil, types("task.*"))
		r.Drain()
		r.must(own.Close(r.ctx()))
		r.open("own", "retry=1s,breaker,breaker.open=10s", nil, types("task.*"))
		_, err := r.agent.Open(r.ctx(), harmovela.SessionConfig{
			ID: "second", Tag: "retry=1s,breaker=shared,breaker.ratio=0.2", Filters: []harmovela.Filter{types("task.*")}, Handle: own.handle,
		})
		mentions(r, err, "already in use")
	})
}

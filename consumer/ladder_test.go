package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/fx"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/internal/testdrivers"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/record"
)

// failing records "id#attempt", and fails the ids given.
func failing(seen *tape[string], err error, ids ...string) fx.Option {
	return handle(func(_ context.Context, m *message) error {
		if seen.add(fmt.Sprint(m.Value.ID, "#", m.Attempt)); slices.Contains(ids, m.Value.ID) {
			return err
		}
		return nil
	})
}

func TestTheTrailTellsTheWholeStory(t *testing.T) {
	each(t, func(w *world) {
		w.create(w.topic, 3)
		written := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
		r := orderRecord("a", "tenant=1", "tenant=2", "x-correlation-id=c-1")
		r.Partition, r.Timestamp = 2, written
		w.send(r)
		var seen tape[*message]
		a := w.start("retry=10ms|20ms,attempts=2,backoff=1ms", handle(func(_ context.Context, m *message) error {
			seen.add(m)
			return errBoom
		}))
		letter := w.expect(w.dlq(), 1)[0]
		equal(w, "attempts", len(seen.all()), 6)
		for i, m := range seen.all() {
			equal(w, "message", fmt.Sprint(m.Attempt, m.Topic, m.Partition, m.Offset, m.Timestamp.UnixMilli(), m.CorrelationID),
				fmt.Sprint(i+1, w.topic, 2, 0, written.UnixMilli(), "c-1"))
		}
		for key, want := range map[string]string{
			"tenant": "1|2", "x-retry-count": "3", "x-original-topic": w.topic, "x-original-partition": "2", "x-original-offset": "0",
			"x-original-timestamp": written.UTC().Format(record.TimeLayout), "x-consumer-group": w.group(),
			"x-last-error": "boom", "x-failure-kind": "handler",
			"x-first-failure-at": header(w.expect(w.retry(1), 1)[0], "x-first-failure-at"),
		} {
			equal(w, key, header(letter, key), want)
		}
		equal(w, "count on level 1", header(w.read(w.retry(1))[0], "x-retry-count"), "1")
		equal(w, "fresh timestamp", time.Since(letter.Timestamp) < time.Minute, true)
		equal(w, "dead-lettered just now", time.Since(must(time.Parse(record.TimeLayout, header(letter, "x-dead-lettered-at")))) < time.Minute, true)
		dead := awaitEvent[event.DeadLettered](a)
		equal(w, "event", fmt.Sprint(dead.To, dead.Attempt, dead.CorrelationID), fmt.Sprint(w.dlq(), 6, "c-1"))
		w.awaitDrained(w.group())
	})
}

func TestF14GroupsDoNotShareRetries(t *testing.T) {
	t.Parallel()
	for _, naming := range []config.Naming{config.NamingOwned, config.NamingShared} {
		t.Run(string(naming), func(t *testing.T) {
			each(t, func(w *world) {
				w.source(1, 1, 0)
				named := setting(func(c *config.Config) { c.Naming = naming })
				var billing, audit tape[string]
				b := w.start("retry=10ms,group=billing"+w.service, named, failing(&billing, errBoom, "0/0"))
				a := w.start("retry=10ms,group=audit"+w.service, named, failing(&audit, nil))
				dead := awaitEvent[event.DeadLettered](b)
				w.awaitDrained("audit"+w.service, a.status().Groups[0].Topics...)
				same(w, "billing saw", billing.all(), "0/0#1", "0/0#2")
				same(w, "audit saw", audit.all(), "0/0#1")
				equal(w, "the letter's group", header(w.expect(dead.To, 1)[0], "x-consumer-group"), "billing"+w.service)
			})
		})
	}
}

func TestF15Delays(t *testing.T) {
	t.Parallel()
	for _, busy := range []bool{false, true} {
		t.Run(fmt.Sprint("busy=", busy), func(t *testing.T) {
			each(t, func(w *world) {
				w.source(1, 0, 0)
				var at tape[time.Time]
				a := w.start("retry=1s|3s", handle(func(_ context.Context, m *message) error {
					if m.Value.ID != "bad" {
						time.Sleep(2 * time.Millisecond)
						return nil
					}
					at.add(time.Now())
					return errBoom
				}))
				w.until("it has all its partitions", func() bool { return len(a.status().Groups[0].Partitions) == 3 })
				if w.send(orderRecord("bad")); busy {
					w.fill(1, 3000, 0)
				}
				awaitEvent[event.DeadLettered](a)
				times := at.all()
				equal(w, "attempts", len(times), 3)
				for i, delay := range []time.Duration{time.Second, 3 * time.Second} {
					if gap := times[i+1].Sub(times[i]); gap < delay || gap > delay+time.Second {
						w.Errorf("retry %d came after %v, want %v", i+1, gap, delay)
					}
				}
				w.expect(w.dlq(), 1)
			})
		})
	}
}

func TestAParkedRetryBlocksNothingAndIsNotCommitted(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 3, 0)
		var seen tape[string]
		a := w.start("retry=1h", failing(&seen, errBoom, "0/0"))
		w.awaitCommit(0, 3)
		a.awaitWhy(1, 0, "not due until")
		a.stop()
		same(w, "attempts", seen.all(), "0/0#1", "0/1#1", "0/2#1")
		equal(w, "committed past it", w.commitOf(w.group(), w.retry(1), 0).At > 0, false)
	})
}

func TestAWrongClockDoesNotStretchADelay(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 0, 0)
		w.create(w.retry(1), 1)
		r := orderRecord("a", "x-retry-count=1")
		r.Timestamp = time.Now().Add(50 * time.Minute)
		w.send(to(w.retry(1), r))
		var seen tape[string]
		w.start("retry=200ms", failing(&seen, nil))
		same(w, "attempts", seen.await(w, 1), "a#2")
	})
}

func TestF16AFailedHopHoldsItsPartition(t *testing.T) {
	t.Parallel()
	for _, tag := range []string{"", "tx"} {
		t.Run(tag, func(t *testing.T) {
			eachWithFaults(t, func(w *world) {
				w.source(2, 8, 0)
				fault := w.fault(kmsg.Produce, kfake.Fault{Topic: w.dlq(), Err: kerr.TopicAuthorizationFailed, Count: -1})
				var seen tape[string]
				a := w.start(tag, failing(&seen, errBoom, "0/7"))
				mentions(w, awaitEvent[event.Held](a).Reason, w.dlq(), "grant the service Write")
				a.awaitWhy(0, 0, "refused")
				w.fill(2, 1, 0)
				w.awaitCommit(1, 9)
				w.awaitHits(fault, 2)
				w.awaitCommit(0, 7)
				equal(w, "handled while it holds", len(seen.all()), 17)
				equal(w, "it backs off", fault.Hits() < 30, true)
				fault.Remove()
				w.awaitCommit(0, 9)
				w.expect(w.dlq(), 1)
				awaitEvent[event.Resumed](a)
				equal(w, "handled in all", len(seen.all()), 18)
			})
		})
	}
}

func TestABrokenHopProducerIsReplaced(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 2, 0)
		w.driver = &testdrivers.FatalOnce{Driver: w.driver}
		a := w.start("", failing(&tape[string]{}, errBoom, "0/0"))
		w.awaitCommit(0, 2)
		w.expect(w.dlq(), 1)
		w.check(a.engine.Err())
	})
}

func TestF17TimeoutsAndPanicsTakeTheLadder(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		kind string
		fail func(context.Context) error
	}{
		"timeout": {"timeout", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }},
		"panic":   {"panic", func(context.Context) error { panic("boom") }},
		"goexit":  {"panic", func(context.Context) error { runtime.Goexit(); return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(w *world) {
				w.source(1, 2, 0)
				var deadlines tape[time.Time]
				w.start("retry=10ms,timeout=100ms", handle(func(ctx context.Context, m *message) error {
					if deadline, _ := ctx.Deadline(); m.Offset == 0 {
						deadlines.add(deadline)
						return tc.fail(ctx)
					}
					return nil
				}))
				letter := w.expect(w.dlq(), 1)[0]
				equal(w, "kind", header(letter, "x-failure-kind"), tc.kind)
				equal(w, "has the handler's stack", strings.Contains(header(letter, "x-stacktrace"), "ladder_test.go"), tc.kind == "panic")
				equal(w, "each attempt has its own deadline", deadlines.all()[1].After(deadlines.all()[0]), true)
				w.awaitCommit(0, 2)
			})
		})
	}
}

func TestPermanentSkipsTheLadderAndErrorsAreRedacted(t *testing.T) {
	t.Parallel()
	for _, tag := range []string{"retry=1h,attempts=3", "onfail=block"} {
		t.Run(tag, func(t *testing.T) {
			each(t, func(w *world) {
				w.source(1, 1, 0)
				var seen tape[string]
				a := w.start(tag, failing(&seen, listener.Permanent(errors.New("card 4242")), "0/0"),
					fxharbor.Redact(func(err error) string { return strings.ReplaceAll(err.Error(), "4242", "****") }))
				letter := w.expect(w.dlq(), 1)[0]
				equal(w, "reason", header(letter, "x-failure-kind")+" "+header(letter, "x-last-error"), "permanent card ****")
				same(w, "attempts", seen.all(), "0/0#1")
				awaitEvent[event.DeadLettered](a)
				equal(w, "logged", a.logs.FilterMessageSnippet("dead-lettered").All()[0].ContextMap()["error"], "card ****")
			})
		})
	}
}

func TestAnErrorWhoseTextPanicsIsStillAFailure(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 2, 0)
		var broken *strconv.NumError
		w.start("", handle(func(_ context.Context, m *message) error {
			return []error{broken, listener.Permanent(broken)}[m.Offset]
		}))
		for _, letter := range w.expect(w.dlq(), 2) {
			mentions(w, header(letter, "x-last-error"), "panic")
		}
	})
}

func TestHoldSpendsNoAttemptAndKeepsOrder(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 2, 0)
		var seen tape[string]
		var at tape[time.Time]
		w.start("", handle(func(_ context.Context, m *message) error {
			at.add(time.Now())
			if seen.add(fmt.Sprint(m.Offset, "#", m.Attempt)); len(seen.all()) < 3 {
				return listener.Hold(errBoom, 50*time.Millisecond)
			}
			return nil
		}))
		w.awaitCommit(0, 2)
		same(w, "attempts", seen.all(), "0#1", "0#1", "0#1", "1#1")
		equal(w, "it waited", at.all()[2].Sub(at.all()[0]) >= 100*time.Millisecond, true)
	})
}

func TestF23HeadersAreNotTrusted(t *testing.T) {
	each(t, func(w *world) {
		w.create(w.topic, 1)
		w.create(w.retry(1), 1)
		w.send(orderRecord("source", "x-retry-count=2", "x-original-topic=other", "x-original-partition=0", "x-original-offset=99", "x-consumer-group=other"))
		for _, count := range []string{"abc", "-1", "", "99999999999999999999", "7"} {
			w.send(to(w.retry(1), orderRecord("count="+count, "x-retry-count="+count, "x-original-offset=x", "x-first-failure-at=soon")))
		}
		w.send(to(w.retry(1), orderRecord("bare")), to(w.retry(1), orderRecord("redriven", "x-retry-count=0")))
		var seen tape[string]
		w.start("retry=10ms|10ms", handle(func(_ context.Context, m *message) error {
			seen.add(fmt.Sprint(m.Value.ID, "#", m.Attempt))
			return errBoom
		}))
		for _, letter := range w.expect(w.dlq(), 8) {
			equal(w, "count", header(letter, "x-retry-count"), "3")
			if strings.Contains(string(letter.Value), "source") {
				equal(w, "origin", header(letter, "x-original-topic")+header(letter, "x-original-offset"), w.topic+"0")
			}
		}
		firsts := slices.DeleteFunc(seen.all(), func(s string) bool { return !strings.HasSuffix(s, "#1") })
		same(w, "first attempts", sorted(firsts), "redriven#1", "source#1")
		equal(w, "attempts", len(seen.all()), 2*3+6*2)
	})
}

func TestALevelBeyondTheLadderIsReadOn(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 0, 0)
		w.create(w.retry(3), 2)
		w.send(to(w.retry(3), orderRecord("left", "x-retry-count=3", "x-consumer-group="+w.group())))
		var seen tape[string]
		w.start("retry=10ms", failing(&seen, errBoom, "left"))
		w.expect(w.dlq(), 1)
		same(w, "attempts", seen.all(), "left#4")
	})
}

func TestWhateverCouldBeConsumedCanHop(t *testing.T) {
	t.Parallel()
	for _, tag := range []string{"", "tx"} {
		t.Run(tag, func(t *testing.T) {
			each(t, func(w *world) {
				w.create(w.topic, 1)
				writer := must(kgo.NewClient(kgo.SeedBrokers(w.brokers...), kgo.ProducerBatchMaxBytes(10<<20), kgo.ProducerBatchCompression(kgo.SnappyCompression())))
				defer writer.Close()
				large := to(w.topic, orderRecord(strings.Repeat("a", 3<<20)))
				w.check(writer.ProduceSync(w.Context(), large).FirstErr())
				w.start(tag, handle(func(context.Context, *message) error { return errBoom }))
				equal(w, "the value is whole", string(w.expect(w.dlq(), 1)[0].Value) == string(large.Value), true)
			})
		})
	}
}

// As after a rollback, or on an old instance during a deploy.
func TestARetryThatNoListenerTakesAnyMoreIsDeadLettered(t *testing.T) {
	each(t, func(w *world) {
		w.create(w.topic, 1)
		w.send(orderRecord("a", "type=closed"))
		newer := w.start("when=type:closed|opened,retry=1h", handle(func(context.Context, *message) error { return errBoom }))
		w.expect(w.retry(1), 1)
		newer.stop()
		var seen tape[string]
		w.start("when=type:opened,retry=1ms", idsInto(&seen))
		mentions(w, header(w.expect(w.dlq(), 1)[0], "x-last-error"), "no listener takes it any more")
		same(w, "handled", seen.all())
	})
}

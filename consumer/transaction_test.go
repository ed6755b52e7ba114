package consumer_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/fx"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/transaction"
)

// forward sends each order on, and then lets result decide.
func (w *world) forward(result func(context.Context, *message) error) fx.Option {
	return w.handleAndSend(func(ctx context.Context, m *message, out *producer.Sender[order]) error {
		return errors.Join(out.Send(ctx, string(m.Key), order{ID: m.Value.ID, Qty: m.Attempt}), result(ctx, m))
	})
}

func succeed(context.Context, *message) error { return nil }

// outputs returns "id#attempt" for each output that a read-committed reader sees.
func (w *world) outputs(n int) (outputs []string) {
	w.Helper()
	for _, r := range w.expect(w.output(), n) {
		var o order
		w.check(json.Unmarshal(r.Value, &o))
		outputs = append(outputs, fmt.Sprint(o.ID, "#", o.Qty))
	}
	return outputs
}

// exactlyOnce checks that each of n orders has one output.
func (w *world) exactlyOnce(n int) {
	w.Helper()
	ids := map[string]bool{}
	for _, output := range w.outputs(n) {
		id, _, _ := strings.Cut(output, "#")
		ids[id] = true
	}
	equal(w, "orders with an output", len(ids), n)
}

func (w *world) pipe(partitions int32, n, keys int) {
	w.source(partitions, n, keys)
	w.create(w.output(), 1)
}

func TestF27AFailedAttemptsOutputIsNeverSeen(t *testing.T) {
	each(t, func(w *world) {
		w.pipe(1, 3, 0)
		var runs atomic.Int64
		w.start("tx,retry=10ms", w.forward(func(_ context.Context, m *message) error {
			if runs.Add(1); m.Offset == 1 && m.Attempt == 1 {
				return errBoom
			}
			return nil
		}))
		same(w, "outputs", w.outputs(3), "0/0#1", "0/2#1", "0/1#2")
		w.awaitDrained(w.group())
		w.expect(w.retry(1), 1)
		equal(w, "runs", runs.Load(), 4)
	})
}

func TestF27TheHopAndItsOffsetCommitTogether(t *testing.T) {
	eachWithFaults(t, func(w *world) {
		w.pipe(1, 1, 0)
		fault := w.fault(kmsg.TxnOffsetCommit, kfake.Fault{Err: kerr.IllegalGeneration, Count: -1})
		w.start("tx,retry=1h", w.forward(func(context.Context, *message) error { return errBoom }))
		w.awaitHits(fault, 2)
		w.expect(w.retry(1), 0)
		equal(w, "committed", w.committed(0), -1)
		fault.Remove()
		w.awaitCommit(0, 1)
		w.expect(w.retry(1), 1)
	})
}

func TestF28NothingIsSkippedOrDoubledAfterAnAbort(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		key kmsg.Key
		err *kerr.Error
	}{
		"the group moved on":             {kmsg.TxnOffsetCommit, kerr.IllegalGeneration},
		"the commit was refused":         {kmsg.EndTxn, kerr.TransactionAbortable},
		"it committed without an answer": {kmsg.EndTxn, kerr.RequestTimedOut},
		"the outcome is a mystery":       {kmsg.EndTxn, kerr.UnknownServerError},
	} {
		t.Run(name, func(t *testing.T) {
			eachWithFaults(t, func(w *world) {
				w.pipe(1, 5, 0)
				fault := w.fault(tc.key, kfake.Fault{Err: tc.err})
				a := w.start("tx", w.forward(succeed))
				w.awaitHits(fault, 1)
				w.send(orderRecord("later"))
				w.awaitCommit(0, 6)
				a.stop()
				same(w, "outputs", w.outputs(6), "0/0#1", "0/1#1", "0/2#1", "0/3#1", "0/4#1", "later#1")
			})
		})
	}
}

// meddling is a driver whose transactions go through a test's function.
type meddling struct {
	driver.Driver
	transact func(tx driver.Transaction, really func() error) error
}

func (d meddling) Transactor(c driver.Client, o driver.TransactorOptions) (driver.Transactor, error) {
	t, err := d.Driver.Transactor(c, o)
	return meddlingTransactor{t, d}, err
}

type meddlingTransactor struct {
	driver.Transactor
	of meddling
}

func (t meddlingTransactor) Transact(ctx context.Context, tx driver.Transaction) error {
	return t.of.transact(tx, func() error { return t.Transactor.Transact(ctx, tx) })
}

func TestAnUnknownOutcomeIsResolvedFromTheCommittedOffsets(t *testing.T) {
	t.Parallel()
	for _, lands := range []bool{true, false} {
		t.Run(fmt.Sprint("landed=", lands), func(t *testing.T) {
			each(t, func(w *world) {
				w.pipe(1, 5, 0)
				var doubted atomic.Bool
				w.driver = meddling{w.driver, func(tx driver.Transaction, really func() error) error {
					if len(tx.Records) == 0 || doubted.Load() {
						return really()
					}
					if lands {
						if err := really(); err != nil {
							return err
						}
					}
					doubted.Store(true)
					return driver.ErrUnknownOutcome
				}}
				a := w.start("tx", w.forward(succeed))
				w.until("all are handled", func() bool { return a.status().Handlers["orders"].Handled == 5 })
				a.stop()
				w.awaitCommit(0, 5)
				w.exactlyOnce(5)
			})
		})
	}
}

func TestBatchesUnderTxKeepEachKeysOutputsInOrder(t *testing.T) {
	each(t, func(w *world) {
		w.pipe(1, 0, 0)
		var records []*kgo.Record
		for i, key := range []byte("aabcc") { // Called as [a0 b2] [c3] [a1 c4].
			records = append(records, orderRecord(fmt.Sprintf("%c%d", key, i)))
			records[i].Key = []byte{key}
		}
		w.send(records...)
		w.start("tx,order=key,batch=2,wait=300ms", setting(func(c *config.Config) { c.Consumer.CommitInterval = time.Second }),
			fxharbor.Listen[*batched](func(p *producer.Producer) *batched {
				return &batched{handle: func(ctx context.Context, b *batch) (err error) {
					for _, m := range b.Messages {
						err = errors.Join(err, producer.For[order](p, w.output()).Send(ctx, string(m.Key), m.Value))
					}
					return err
				}}
			}))
		outputs := w.expect(w.output(), 5)
		same(w, "key a", idsOf(outputs, "a"), "a0", "a1")
		same(w, "key c", idsOf(outputs, "c"), "c3", "c4")
	})
}

func TestF28AFencedInstanceStopsAndDeadLettersNothing(t *testing.T) {
	each(t, func(w *world) {
		w.pipe(1, 2, 0)
		var seen tape[int64]
		release := newGate()
		instance := setting(func(c *config.Config) { c.Instance = "pod-0" })
		a := w.start("tx", instance, w.forward(func(ctx context.Context, m *message) error {
			if seen.add(m.Offset); m.Offset == 1 {
				return errors.Join(release.wait(ctx), errBoom)
			}
			return nil
		}))
		w.awaitCommit(0, 1)
		w.start("tx", instance, w.forward(succeed))
		release.open()
		mentions(w, awaitEvent[event.Stopped](a).Err, "fenced", "HARBOR_INSTANCE")
		w.awaitCommit(0, 2)
		w.exactlyOnce(2)
		w.expect(w.dlq(), 0)
	})
}

func TestF29OneOutputWhenAPartitionMovesInMidWork(t *testing.T) {
	each(t, func(w *world) {
		w.pipe(4, 5, 0)
		var stuck tape[int32]
		release := newGate()
		defer release.open()
		a := w.start("tx", revokeWait(50*time.Millisecond), w.forward(func(_ context.Context, m *message) error {
			if m.Offset == 2 {
				stuck.add(m.Partition)
				<-release.opened
			}
			return nil
		}))
		stuck.await(w, 4)
		b := w.start("tx", w.forward(succeed))
		w.awaitCommit(a.awaitRevoke(4), 5)
		release.open()
		w.awaitDrained(w.group())
		a.stop() // Neither has fenced the other.
		b.stop()
		w.exactlyOnce(20)
	})
}

func TestARefusedSendFailsOnlyItsOwnMessage(t *testing.T) {
	each(t, func(w *world) {
		w.source(1, 5, 0)
		w.create(w.output(), 1, "max.message.bytes=20000")
		var runs atomic.Int64
		w.start("tx", w.handleAndSend(func(ctx context.Context, m *message, out *producer.Sender[order]) error {
			if runs.Add(1); m.Offset == 2 {
				return out.Send(ctx, "", m.Value, producer.Header("noise", noise(100_000)))
			}
			return out.Send(ctx, "", m.Value)
		}))
		w.awaitCommit(0, 5)
		same(w, "outputs", w.outputs(4), "0/0#1", "0/1#1", "0/3#1", "0/4#1")
		mentions(w, header(w.expect(w.dlq(), 1)[0], "x-last-error"), "too large")
		equal(w, "runs", runs.Load(), 5)
	})
}

func TestAFailureInABatchDiscardsTheCallsSends(t *testing.T) {
	each(t, func(w *world) {
		w.pipe(1, 4, 0)
		var sizes tape[int]
		w.start("tx,batch=4,wait=1h", fxharbor.Listen[*batched](func(p *producer.Producer) *batched {
			out := producer.For[order](p, w.output())
			return &batched{handle: func(ctx context.Context, b *batch) (err error) {
				sizes.add(len(b.Messages))
				for i, m := range b.Messages {
					if err = errors.Join(err, out.Send(ctx, "", order{ID: m.Value.ID, Qty: m.Attempt})); m.Offset == 1 {
						b.Fail(i, errBoom)
					}
				}
				return err
			}}
		}))
		w.awaitCommit(0, 4)
		same(w, "outputs", w.outputs(3), "0/0#1", "0/2#1", "0/3#1")
		same(w, "calls", sizes.all(), 4, 3)
		w.expect(w.dlq(), 1)
	})
}

func TestNoRangeIsDroppedUnderTx(t *testing.T) {
	each(t, func(w *world) {
		const n = 30_000
		w.pipe(1, n, 2) // More ranges behind offset 0 than a commit can hold.
		var runs atomic.Int64
		a := w.start("tx,order=key", shortDrain, w.forward(func(ctx context.Context, m *message) error {
			if runs.Add(1); m.Offset == 0 {
				<-ctx.Done()
			}
			return ctx.Err()
		}))
		w.until("the other key is through", func() bool { return runs.Load() == n/2+1 })
		a.abandon(1)
		w.until("the last transaction has its markers", func() bool {
			stable, end := must(w.admin.ListCommittedOffsets(w.Context(), w.output())), must(w.admin.ListEndOffsets(w.Context(), w.output()))
			return stable[w.output()][0].Offset == end[w.output()][0].Offset
		})
		if early := len(w.read(w.output())); early < 1000 || early >= n/2 {
			w.Errorf("%d outputs before the restart", early)
		}
		w.start("tx,order=key", w.forward(succeed))
		w.awaitCommit(0, n)
		w.exactlyOnce(n)
	})
}

// The hot key gets one record into each batch while the rest race ahead, and a batch lands whole.
func TestAHotKeyCannotWedgeBatchesUnderTx(t *testing.T) {
	each(t, func(w *world) {
		const n = 36_000
		w.pipe(1, 0, 0)
		records := make([]*kgo.Record, n)
		for i := range records {
			if records[i] = orderRecord(fmt.Sprint(i)); i%3 == 0 {
				records[i].Key = []byte("hot")
			}
		}
		w.send(records...)
		w.start("tx,order=key,batch=500", setting(func(c *config.Config) { c.Memory = 48 * config.MiB }),
			fxharbor.Listen[*batched](func(p *producer.Producer) *batched {
				out := producer.For[order](p, w.output())
				return &batched{handle: func(ctx context.Context, b *batch) (err error) {
					for _, m := range b.Messages {
						err = errors.Join(err, out.Send(ctx, strings.Repeat("k", 1000), m.Value))
					}
					return err
				}}
			}))
		w.awaitCommit(0, n)
		w.exactlyOnce(n)
	})
}

// Only the key that is behind can free the memory, so it must not wait for a commit after each record.
func TestAKeyCatchesUpThoughKeptOutcomesFillTheMemory(t *testing.T) {
	each(t, func(w *world) {
		const n, large = 30_000, 20
		w.pipe(1, n, 2) // More ranges behind offset 0 than a commit can hold.
		var runs atomic.Int64
		behind := newGate()
		a := w.start("tx,order=key", setting(func(c *config.Config) { c.Memory = 32 * config.MiB }),
			w.handleAndSend(func(ctx context.Context, m *message, out *producer.Sender[order]) (err error) {
				defer runs.Add(1)
				switch m.Offset {
				case 0:
					return behind.wait(ctx)
				case n - 1:
					for range large {
						err = errors.Join(err, out.Send(ctx, strings.Repeat("k", 900<<10), m.Value))
					}
				}
				return err
			}))
		w.until("the other key is through", func() bool { return runs.Load() == n/2 && a.status().Running == 1 })
		behind.open()
		w.awaitCommit(0, n)
		w.expect(w.output(), large)
	})
}

func TestTheStopCommitsWhatIsFinishedUnderTx(t *testing.T) {
	each(t, func(w *world) {
		w.pipe(1, 3, 0)
		var seen tape[int64]
		release := newGate()
		a := w.start("tx", w.forward(func(ctx context.Context, m *message) error { seen.add(m.Offset); return release.wait(ctx) }))
		seen.await(w, 1)
		w.check(a.stopThen(release.open))
		w.awaitCommit(0, 1)
		w.exactlyOnce(1)
	})
}

func TestRunJoinsATxHandlerAndRefusesAnyOther(t *testing.T) {
	t.Parallel()
	for _, tag := range []string{"tx", ""} {
		t.Run(tag, func(t *testing.T) {
			each(t, func(w *world) {
				w.pipe(1, 1, 0)
				var p *producer.Producer
				w.start(tag, fx.Populate(&p), w.handleAndSend(func(ctx context.Context, m *message, out *producer.Sender[order]) error {
					return transaction.Run(ctx, p, func(ctx context.Context) error { return out.Send(ctx, "", m.Value) })
				}))
				if w.awaitCommit(0, 1); tag == "tx" {
					w.exactlyOnce(1)
					return
				}
				equal(w, "the error names tx", slices.Contains(strings.FieldsFunc(header(w.expect(w.dlq(), 1)[0], "x-last-error"), notLetter), "tx"), true)
				w.expect(w.output(), 0)
			})
		})
	}
}

func notLetter(r rune) bool { return r < 'a' || r > 'z' }

func TestAFailedTransactionIsEndedEvenWithNothingLeftToCommit(t *testing.T) {
	eachWithFaults(t, func(w *world) {
		w.pipe(1, 1, 0)
		var open atomic.Bool // Each transaction fails, and stays open until an empty one follows.
		w.driver = meddling{w.driver, func(tx driver.Transaction, _ func() error) error {
			if open.Store(len(tx.Offsets) > 0); len(tx.Offsets) > 0 {
				return errBoom
			}
			return nil
		}}
		a := w.start("tx", w.forward(succeed))
		w.until("a transaction is open", open.Load)
		w.fault(kmsg.JoinGroup, kfake.Fault{Err: kerr.CoordinatorLoadInProgress, Count: -1})
		w.fault(kmsg.Heartbeat, kfake.Fault{Err: kerr.UnknownMemberID, Count: -1})
		w.until("it has lost its partition", func() bool { return len(a.partitions(0)) == 0 })
		w.until("the transaction is ended", func() bool { return !open.Load() })
	})
}

package postgres_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/fxharbor/harbor/driver/franz"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/harbortest"
	"github.com/fxharbor/harbor/harmovela"
	"github.com/fxharbor/harbor/internal/nest"
	"github.com/fxharbor/harbor/internal/scope"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/outbox"
	"github.com/fxharbor/harbor/store/postgres"
	"github.com/fxharbor/harbor/transaction"
)

func TestContentionInRunSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	type Plain struct {
		L listener.Func[string] `harbor:"topic=in"`
	}
	plain := func(handle handler) func(*service) []fx.Option {
		return func(s *service) []fx.Option {
			return []fx.Option{fxharbor.Controller[*Plain](func() *Plain {
				return &Plain{func(ctx context.Context, m *message) error { return handle(ctx, s, m) }}
			})}
		}
	}
	savepoint := func(handle handler) func(*service) []fx.Option { return single("tx=sql", handle) }
	for name, listen := range map[string]func(handler) func(*service) []fx.Option{"plain": plain, "savepoint": savepoint} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSchema(t)
			var calls atomic.Int64
			svc := s.start(franz.New(), s.Pool, listen(func(ctx context.Context, s *service, m *message) error {
				return s.box.Run(ctx, func(ctx context.Context) error {
					if calls.Add(1) > 1 && m.Attempt == 1 {
						return s.note(ctx, m.Value)
					}
					_, err := postgres.Tx(ctx).Exec(ctx, `do $$ begin raise serialization_failure; end $$`)
					return err
				})
			}))
			svc.PublishRecords(inputs("a")...)
			svc.wantBoth("a")
		})
	}
}

func TestRunWaitsForAConnectionUntilItsContextEnds(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	svc := s.start(franz.New(), openPool(t, withParameter(t, s.url, "pool_max_conns", "2")), nil)
	check(t, svc.box.Run(t.Context(), func(context.Context) error {
		ctx, cancel := context.WithTimeout(t.Context(), 3500*time.Millisecond) // Longer than a listener waits.
		defer cancel()
		if err := svc.box.Run(ctx, func(context.Context) error { return nil }); !errors.Is(err, outbox.ErrContended) || ctx.Err() == nil {
			t.Errorf("error = %v with the context at %v, want ErrContended at its end", err, ctx.Err())
		}
		return nil
	}))
}

func TestNestedRunsKeepTheirSendsWithTheirWrites(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	svc := s.start(franz.New(), s.Pool, nil)
	errUndo := errors.New("undo")
	// around notes two names with a Run between them, and returns result.
	around := func(ctx context.Context, before, inner, after string, result error) error {
		check(t, svc.note(ctx, before))
		check(t, svc.box.Run(ctx, func(ctx context.Context) error { return svc.note(ctx, inner) }))
		check(t, svc.note(ctx, after))
		return result
	}
	check(t, svc.box.Run(t.Context(), func(ctx context.Context) error {
		if err := svc.box.Run(ctx, func(ctx context.Context) error { return around(ctx, "x", "y", "z", errUndo) }); !errors.Is(err, errUndo) {
			t.Errorf("error = %v, want the function's", err)
		}
		return around(ctx, "a", "b", "c", nil)
	}))
	svc.wantBoth("a b c")
}

func TestANestedRunThatKeepsItsWritesButNotItsSendsFailsTheWhole(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	svc := s.start(franz.New(), s.Pool, nil)
	err := svc.box.Run(t.Context(), func(ctx context.Context) error {
		check(t, svc.note(ctx, "outer"))
		_ = svc.box.Run(ctx, func(ctx context.Context) error {
			_, err := postgres.Tx(ctx).Exec(ctx, `insert into notes (name) values ('inner')`)
			return errors.Join(err, scope.SinkOf(ctx).Keep(ctx, "other", inputs("inner")))
		})
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), `cannot send to cluster "other"`) {
		t.Errorf("error = %v, want the other cluster refused", err)
	}
	svc.wantBoth("")
}

func TestRunRefusesToEscapeATransaction(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	svc := s.start(franz.New(), s.Pool, nil)
	run := func(ctx context.Context) error {
		return svc.box.Run(ctx, func(ctx context.Context) error { return svc.note(ctx, "escaped") })
	}
	kafka := func(ctx context.Context) error { return transaction.Run(ctx, svc.producer, run) }
	for _, err := range []error{svc.transactions()["WithTx"](run), kafka(t.Context()), svc.box.Run(t.Context(), kafka)} {
		if err == nil || !strings.Contains(err.Error(), "cannot join") {
			t.Errorf("error = %v, want a refusal", err)
		}
	}
	s.want(allNotes, "")
}

func TestFailedRowsDoNotCrowdOutTheRest(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	s.exec(`insert into harbor_outbox (service, topic, key, failures, retry_at) select 'test', 'out', n::text::bytea, 1, now() from generate_series(1, 2100) as n`)
	s.exec(`insert into harbor_outbox (service, topic, key) values ('test', 'out', '1'), ('test', 'out', '2100'), ('test', 'out', 'free')`)
	db, err := postgres.NewDatabase(s.Pool)
	check(t, err)
	queue, err := db.Open(t.Context(), "test", func() {})
	check(t, err)
	defer queue.Close()
	var got []outbox.Row
	check(t, queue.Relay(t.Context(), nil, func(rows []outbox.Row) outbox.Receipt { got = rows; return outbox.Receipt{} }))
	if len(got) != 201 || string(got[200].Record.Key) != "free" {
		t.Errorf("%d rows, want 200 that failed and the free one", len(got))
	}
}

func TestAReplyGoesThroughTheOutbox(t *testing.T) {
	t.Parallel()
	type Controller struct {
		L listener.ReplyFunc[string, string] `harbor:"topic=in,tx=sql"`
	}
	s := newSchema(t)
	svc := s.start(franz.New(), s.Pool, func(s *service) []fx.Option {
		return []fx.Option{harbortest.Topic("in.reply", 1), fxharbor.Controller[*Controller](func() *Controller {
			return &Controller{func(ctx context.Context, m *message) (string, error) { return "answer", s.note(ctx, m.Value) }}
		})}
	})
	requests := inputs("a")
	requests[0].Headers.Add("kafka_correlationId", "c-1")
	requests[0].Headers.Add("kafka_replyTopic", "in.reply")
	requests[0].Headers.Add("kafka_replyPartition", "0")
	svc.PublishRecords(requests...)
	svc.wantBoth("a")
	s.want(`select nextval(pg_get_serial_sequence('harbor_outbox', 'id')) - 1`, "2")
	if got := svc.Records("in.reply"); len(got) != 1 || string(got[0].Value) != "answer" || nest.IDOf(&got[0]) != "c-1" {
		t.Errorf("replies = %v, want one answer to c-1", got)
	}
}

func TestAHarmovelaEventAndItsRepeatAreAcknowledged(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	var agent *harmovela.Agent
	svc := s.start(franz.New(), s.Pool, nil, harmovela.Module, fx.Supply(harmovela.Options{Source: "agent:test"}), fx.Populate(&agent))
	for range 2 { // A new session remembers nothing, so it is the inbox that skips the repeat.
		session, err := agent.Open(t.Context(), harmovela.SessionConfig{
			ID: "s", Tag: "tx=sql", Filters: []harmovela.Filter{{Types: []string{"task.*"}}},
			Handle: func(ctx context.Context, m *harmovela.Message) error { return svc.note(ctx, m.Value.ID) },
		})
		check(t, err)
		check(t, agent.Publish(t.Context(), harmovela.Event{ID: "a", Type: "task.progress", Source: "agent:peer", TaskID: "t"}))
		svc.wantBoth("a")
		check(t, session.Close(t.Context()))
	}
	acks := 0
	for _, r := range svc.Records("aep.events") {
		if r.Headers.Get("aep-type") == harmovela.TypeAcknowledged {
			acks++
		}
	}
	if acks != 2 {
		t.Errorf("%d acknowledgements, want 2", acks)
	}
}

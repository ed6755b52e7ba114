package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/fx"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/franz"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/harbortest"
	"github.com/fxharbor/harbor/internal/testdrivers"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/store/postgres"
)

func noteValue(ctx context.Context, s *service, m *message) error { return s.note(ctx, m.Value) }

func ignore[T any](T, error) error { return nil }

func TestAFailureUndoesWritesAndSends(t *testing.T) {
	t.Parallel()
	slow := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		_, err := postgres.Tx(ctx).Exec(ctx, `select pg_sleep(30)`)
		return err
	}
	// Each is named by what its dead letter says.
	failures := map[string]func(context.Context) error{
		"plain":             func(context.Context) error { return errors.New("plain") },
		"panic":             func(context.Context) error { panic("no") },
		"Goexit":            func(context.Context) error { runtime.Goexit(); return nil },
		"error was ignored": func(ctx context.Context) error { return ignore(postgres.Tx(ctx).Exec(ctx, `select 1/0`)) },
		"cannot commit":     func(ctx context.Context) error { return ignore(postgres.SQLTx(ctx).ExecContext(ctx, `select 1/0`)) },
		"left open":         func(ctx context.Context) error { return ignore(postgres.Tx(ctx).Query(ctx, `select 1`)) },
		"Harbor's to":       func(ctx context.Context) error { return postgres.Tx(ctx).Commit(ctx) },
		"return nil or":     func(ctx context.Context) error { return ignore(0, postgres.SQLTx(ctx).Rollback()) },
		"deadline exceeded": slow,
		"deadline passed":   func(ctx context.Context) error { return ignore(0, slow(ctx)) },
		"commit: ERROR: duplicate key": func(ctx context.Context) error {
			_, err := postgres.Tx(ctx).Exec(ctx, `insert into notes (name) values ('first')`)
			return err
		},
	}
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		s := newSchema(t)
		svc := s.start(d, s.Pool, single("tx=sql", func(ctx context.Context, s *service, m *message) error {
			if err := s.note(ctx, m.Value); err != nil || failures[m.Value] == nil {
				return err
			}
			return failures[m.Value](ctx)
		}))
		names := []string{"first"}
		for name := range failures {
			names = append(names, name)
		}
		svc.PublishRecords(inputs(append(names, "first", "last")...)...)
		svc.wantBoth("first last")
		s.want(`select count(*) from harbor_inbox`, "2")
		dead := svc.DeadLetters("L")
		for _, letter := range dead {
			if !strings.Contains(letter.Trail.Error, string(letter.Value)) {
				t.Errorf("dead letter says %q, want %q", letter.Trail.Error, letter.Value)
			}
		}
		if len(dead) != len(failures) {
			t.Errorf("%d dead letters, want %d", len(dead), len(failures))
		}
	})
}

func TestPgxAndDatabaseSQLShareTheTransaction(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	var kept context.Context
	svc := s.start(franz.New(), s.Pool, single("retry=1s", func(ctx context.Context, s *service, m *message) error {
		kept = context.WithoutCancel(ctx)                                                                 //nolint:fatcontext // As a stray goroutine would.
		statement, err := postgres.SQLTx(ctx).PrepareContext(ctx, `insert into notes (name) values ($1)`) //nolint:sqlclosecheck // Harbor closes it.
		if err != nil {
			return err
		}
		if _, err = statement.ExecContext(ctx, "sql"); err != nil {
			return err
		}
		_ = pgx.BeginFunc(ctx, postgres.Tx(ctx), func(tx pgx.Tx) error { _, err := tx.Exec(ctx, `select 1/0`); return err })
		_ = s.box.Run(ctx, func(ctx context.Context) error { return errors.Join(s.note(ctx, "undone"), errors.New("no")) })
		err = errors.Join(s.send(ctx, "key", "sql"), s.box.Run(ctx, func(ctx context.Context) error { return s.note(ctx, "nested") }))
		var count int
		if err = errors.Join(err, postgres.SQLTx(ctx).QueryRowContext(ctx, `select count(*) from notes`).Scan(&count)); count != 2 || m.Attempt == 1 {
			return fmt.Errorf("%d notes on attempt %d: %w", count, m.Attempt, err)
		}
		return err
	}))
	svc.PublishRecords(inputs("a")...)
	svc.wantBoth("sql nested")
	_, viaSQL := postgres.SQLTx(kept).ExecContext(kept, `select`)
	if viaPgx, sent := svc.note(kept, "late"), svc.send(kept, "", "late"); viaPgx == nil || viaSQL == nil || sent == nil {
		t.Errorf("after the end: pgx %v, database/sql %v, send %v; want three errors", viaPgx, viaSQL, sent)
	}
}

func TestABatchRunsAgainWithoutItsFailure(t *testing.T) {
	t.Parallel()
	type Controller struct {
		L listener.BatchFunc[string] `harbor:"topic=in,tx=sql,batch=6"`
	}
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		s := newSchema(t)
		svc := s.start(d, s.Pool, func(s *service) []fx.Option {
			return []fx.Option{fxharbor.Controller[*Controller](func() *Controller {
				return &Controller{func(ctx context.Context, b *listener.Batch[string]) error {
					for i, m := range b.Messages {
						if b.Fail(i, s.note(ctx, m.Value)); m.Value == "bad" || m.Attempt > 1 {
							b.Fail(i, errors.New("no"))
						}
					}
					return nil
				}}
			})}
		}, harbortest.PreloadRecords(inputs("a", "bad", "b", "a", "c", "bad", "c", "d")...))
		svc.wantBoth("a b c d")
		if dead := svc.DeadLetters("L"); len(dead) != 2 {
			t.Errorf("%d dead letters, want 2", len(dead))
		}
	})
}

func TestTheInboxUsesTheIdempotentKeys(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	svc := s.start(franz.New(), s.Pool, single("idempotent=key,idempotent.ttl=2h", noteValue))
	harbortest.Publish(svc.App, "in", "k", "a")
	harbortest.Publish(svc.App, "in", "k", "copy")
	if got := harbortest.Publish(svc.App, "in", "", "keyless").Outcome(); got != harbortest.DeadLettered {
		t.Errorf("a record with no key was %s", got)
	}
	s.want(`select round(extract(epoch from expires_at - now()) / 3600) from harbor_inbox`, "2")
	s.exec(`update harbor_inbox set expires_at = now()`)
	harbortest.Publish(svc.App, "in", "k", "b")
	svc.wantBoth("a b")
}

func TestWhatAGuardTurnsDownLeavesNoInboxRow(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	svc := s.start(franz.New(), s.Pool, single("idempotent=key", noteValue),
		fxharbor.Middleware(listener.Guard(func(_ context.Context, m *listener.Message[any]) (bool, error) {
			return *m.Value.(*string) != "forged", nil
		})))
	for _, value := range []string{"forged", "a", "copy"} {
		harbortest.Publish(svc.App, "in", "k", value).Outcome()
	}
	svc.wantBoth("a")
}

func TestAConcurrentDuplicateRunsOnlyIfTheOtherFails(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	release := make(chan error)
	var calls atomic.Int64
	svc := s.start(franz.New(), s.Pool, single("order=none", func(ctx context.Context, s *service, m *message) error {
		if calls.Add(1) == 1 {
			return <-release
		}
		return s.note(ctx, m.Value)
	}))
	svc.PublishRecords(inputs("a", "a", "a")...)
	svc.Await("the copies to wait", func() bool {
		return s.text(`select count(*) from pg_locks where relation = 'harbor_inbox'::regclass and mode = 'RowExclusiveLock'`) >= "3"
	})
	release <- errors.New("no")
	svc.wantBoth("a")
	if calls.Load() != 2 {
		t.Errorf("%d calls, want 2", calls.Load())
	}
}

func TestHandlersThatAlsoUseASmallPoolDoNotDeadlock(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	pool := openPool(t, withParameter(t, s.url, "pool_max_conns", "2"))
	svc := s.start(franz.New(), pool, single("order=key,concurrency=32", func(ctx context.Context, s *service, m *message) error {
		return errors.Join(pool.Ping(ctx), s.note(ctx, m.Value))
	}))
	svc.PublishRecords(inputs(strings.Split("abcdefghijklmnopqrstuvwxyz", "")...)...)
	svc.Drain()
	s.want(`select count(*) from notes`, "26")
}

func TestADeadlockSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	s := newSchema(t)
	s.exec(`insert into notes (name) values ('a'), ('b')`)
	var calls atomic.Int64
	var locked sync.WaitGroup
	locked.Add(2)
	svc := s.start(franz.New(), s.Pool, single("order=key", func(ctx context.Context, _ *service, m *message) error {
		_, err := postgres.Tx(ctx).Exec(ctx, `select from notes where name = $1 for update`, m.Value)
		if calls.Add(1) <= 2 {
			locked.Done()
			locked.Wait()
		}
		if err == nil {
			_, err = postgres.Tx(ctx).Exec(ctx, `select from notes for update`)
		}
		return err
	}))
	svc.PublishRecords(inputs("a", "b")...)
	svc.Drain()
	if dead := svc.DeadLetters("L"); len(dead) > 0 || calls.Load() < 3 {
		t.Errorf("%d calls and dead letters %v, want a rerun and none", calls.Load(), dead)
	}
}

func TestALostConnectionHolds(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		s := newSchema(t)
		pool, proxy := s.proxied()
		cut := make(chan struct{}, 1)
		var seen sync.Map
		svc := s.start(d, pool, single("tx=sql", func(ctx context.Context, s *service, m *message) error {
			if _, again := seen.LoadOrStore(m.Value, true); again {
				return s.note(ctx, m.Value)
			}
			proxy.Cut()
			cut <- struct{}{}
			switch m.Value {
			case "returned":
				return listener.Permanent(s.note(ctx, m.Value))
			case "swallowed":
				return ignore(0, s.note(ctx, m.Value))
			}
			return nil
		}), harbortest.RealDelays())
		svc.PublishRecords(inputs("returned", "swallowed", "committing")...)
		for range 3 {
			<-cut
			awaitHold(svc.App, "the database is unavailable")
			proxy.Heal()
		}
		svc.Drain()
		svc.awaitRelay()
		s.want(allNotes, "returned swallowed committing")
		if dead := svc.DeadLetters("L"); len(dead) > 0 {
			t.Errorf("dead letters: %v", dead)
		}
	})
}

func TestATransactionMayIdleOnlyALittlePastItsTimeout(t *testing.T) {
	t.Parallel()
	for timeout, want := range map[string]string{"1m": "90s", "9000h": "2147483647ms"} {
		s := newSchema(t)
		svc := s.start(franz.New(), s.Pool, single("timeout="+timeout, func(ctx context.Context, s *service, _ *message) error {
			var limit string
			err := postgres.Tx(ctx).QueryRow(ctx, `show idle_in_transaction_session_timeout`).Scan(&limit)
			return errors.Join(err, s.note(ctx, limit))
		}))
		svc.PublishRecords(inputs("a")...)
		svc.wantBoth(want)
		s.want(`current_setting('idle_in_transaction_session_timeout')`, "0")
	}
}

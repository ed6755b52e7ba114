// Package outbox makes SQL writes and Kafka sends land together or not at all. It backs tx=sql.
//
// Sends become rows of the transaction that makes them, and a relay publishes the rows afterwards.
//
// Invariants:
//   - A message's writes, its inbox row and its sends commit together or roll back together.
//   - A row is deleted only once the broker has acknowledged it, and the earlier rows of its key.
//   - A row that cannot be sent holds up only its own key.
//   - A key waits while a send that the relay stopped waiting for may still land.
//   - A relay sends only the rows of its own service.
package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/scope"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/transaction"
)

// An Outbox opens transactions, and relays what they send. It is also the engine's policy for tx=sql.
// Start it after the producer and before the engine, and stop it between the two.
type Outbox struct {
	service string
	db      Database
	relay   *relay
}

// New returns the outbox of the service that p and cfg belong to. It does no I/O, and log may be nil.
func New(cfg config.Config, db Database, p *producer.Producer, log *zap.Logger) *Outbox {
	return &Outbox{service: cfg.Service, db: db, relay: newRelay(p, cfg.WithDefaults().Producer.Timeout, cmp.Or(log, zap.NewNop()))}
}

// Service is the name on the rows that this outbox writes and relays.
func (o *Outbox) Service() string { return o.service }

// Start checks the database and starts the relay.
func (o *Outbox) Start(ctx context.Context) error {
	queue, err := o.db.Open(ctx, o.service, o.relay.wake)
	if err != nil {
		return fmt.Errorf("outbox: %w", err)
	}
	o.relay.start(queue)
	return nil
}

// Stop relays what is waiting, for 2 s or half of ctx's time if that is less, and then waits for what is in
// flight until ctx ends. What is left stays for another instance or the next start.
func (o *Outbox) Stop(ctx context.Context) { o.relay.stop(ctx) }

// Run calls fn in a new SQL transaction, which fn takes from its context. Sends made with that
// context become outbox rows; the first picks the cluster. If fn returns an error or panics, or one
// of its asynchronous sends fails, all is rolled back.
//
// In a tx=sql handler or another Run, it joins that transaction under a savepoint. In any other
// transaction it fails. Returned by a handler, [ErrUnavailable] and [ErrContended] spend no attempt.
func (o *Outbox) Run(ctx context.Context, fn func(ctx context.Context) error) error {
	if outer, _ := ctx.Value(o).(level); outer.sink != scope.SinkOf(ctx) {
		return errEnclosed
	} else if outer.unit != nil {
		return outer.unit.nest(ctx, fn)
	}
	u, _, err := o.begin(ctx, Inbox{})
	if err != nil {
		return own(err)
	}
	defer u.abandon()
	if err := transaction.Run(u.enter(ctx), o.relay.producer, func(ctx context.Context) error { return fn(u.joinable(ctx)) }); err != nil {
		blame := u.Rollback(err)
		if outcome.Of(err).Verb == outcome.Abort {
			return errors.Join(err, blame)
		}
		return errors.Join(own(blame), err) // The first outcome wins.
	}
	return own(u.commit(ctx))
}

var errEnclosed = errors.New("outbox: Run is inside a transaction that it cannot join, and would commit even if that one failed; " +
	"send with the context that you have, or use tx=sql or Run for the outer one")

// own words an error of Run's own, if there is one, so that a listener treats it as tx=sql would.
func own(err error) error {
	if err == nil {
		return nil
	}
	return &outcome.Error{Outcome: outcomeOf("outbox", err)}
}

// A unit is a transaction and its sends. They are written last, when the transaction holds its
// locks, so that transactions that wait for one another number their rows in the order of their commits.
type unit struct {
	Tx
	outbox *Outbox

	mu    sync.Mutex
	rows  []Row
	ended bool
}

func (o *Outbox) begin(ctx context.Context, inbox Inbox) (*unit, []bool, error) {
	tx, fresh, err := o.db.Begin(ctx, inbox)
	return &unit{Tx: tx, outbox: o}, fresh, err
}

func (u *unit) enter(ctx context.Context) context.Context {
	return u.joinable(scope.WithSink(u.Attach(ctx), u))
}

// A level is a transaction or a savepoint in it, with the sink whose sends are undone along with it.
type level struct {
	unit *unit
	sink scope.Sink
}

func (u *unit) joinable(ctx context.Context) context.Context {
	return context.WithValue(ctx, u.outbox, level{u, scope.SinkOf(ctx)})
}

// nest runs fn under a savepoint, and then adds its sends to those of the level around it.
func (u *unit) nest(ctx context.Context, fn func(ctx context.Context) error) error {
	written := false
	err := transaction.Run(ctx, u.outbox.relay.producer, func(ctx context.Context) error {
		err := u.Nest(ctx, func() error { return cmp.Or(fn(u.joinable(ctx)), scope.CallOf(ctx).Await(ctx)) })
		written = err == nil
		return err
	})
	if written && err != nil { // Only the level around it can still undo the writes.
		if fail := scope.CallOf(ctx).Track(); fail != nil {
			fail(err)
		}
	}
	return err
}

// Keep implements [scope.Sink].
func (u *unit) Keep(_ context.Context, cluster string, records []record.Record) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ended {
		return scope.ErrEnded
	}
	for _, r := range records {
		u.rows = append(u.rows, Row{Cluster: cluster, Record: r})
	}
	return nil
}

func (u *unit) seal() []Row {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ended = true
	return u.rows
}

func (u *unit) commit(ctx context.Context) error {
	rows := u.seal()
	if len(rows) > 0 {
		defer u.outbox.relay.wake()
	}
	return u.Commit(ctx, u.outbox.service, rows)
}

// abandon ends the transaction, unless something has.
func (u *unit) abandon() {
	u.seal()
	_ = u.Rollback(nil) // Whatever becomes of it, nothing is committed.
}

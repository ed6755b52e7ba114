package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/outbox"
)

// What the server says of a connection's transaction.
const (
	statusIdle   = 'I'
	statusFailed = 'E'
)

var (
	errSwallowed = errors.New("a statement failed and its error was ignored, so the transaction cannot commit; return the error, or run the statement under a savepoint")
	errLeftOpen  = errors.New("a query's rows were left open, so the transaction cannot commit; close them")
	errNotYours  = errors.New("the transaction is Harbor's to commit or roll back; return nil or an error instead")
	errTimedOut  = errors.New("a statement's deadline passed, which ended the transaction; return its error")
	errClosed    = errors.New("the connection was lost")
)

// A transaction is Harbor's side of one.
type transaction struct {
	db   *database
	conn *pgconn.PgConn
	lent loan

	group   string
	omitted [][16]byte
}

func (t *transaction) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, txKey{}, &t.lent)
}

func (t *transaction) Nest(ctx context.Context, fn func() error) error {
	if _, err := t.lent.Exec(ctx, "savepoint harbor"); err != nil {
		return err
	}
	kept := false
	defer func() {
		if !kept { // If this fails, so does the transaction.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statementTimeout)
			defer cancel()
			_, _ = t.lent.Tx.Exec(ctx, "rollback to savepoint harbor; release savepoint harbor")
		}
	}()
	if err := fn(); err != nil {
		return err
	}
	_, err := t.lent.Exec(ctx, "release savepoint harbor")
	kept = err == nil
	return err
}

func (t *transaction) Omit(id [16]byte) { t.omitted = append(t.omitted, id) }

func (t *transaction) Commit(ctx context.Context, service string, rows []outbox.Row) error {
	if !t.lent.recall() {
		return pgx.ErrTxClosed
	}
	defer t.release()
	if err := t.misuse(); err != nil {
		return cmp.Or(t.rollBack(err), err)
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	var err error
	if len(t.omitted) > 0 {
		_, err = t.lent.Tx.Exec(ctx, omit, t.group, uuids(t.omitted))
	}
	if err == nil && len(rows) > 0 {
		_, err = t.lent.Tx.Exec(ctx, insertRows, columnsOf(service, rows)...)
	}
	if err != nil {
		_ = t.rollBack(nil) // err says more.
		return commitFailure(err, true)
	}
	if err := t.lent.Tx.Commit(ctx); err != nil {
		return commitFailure(err, t.conn.IsClosed() || ctx.Err() != nil || passes(err))
	}
	return nil
}

func commitFailure(err error, blameless bool) error {
	if blameless && !outstayed(err) {
		return unavailable(err)
	}
	return fmt.Errorf("commit: %w", err)
}

// passes reports whether err comes from the database's state, and not from the statement.
func passes(err error) bool {
	return hasCode(err, serializationFailure, deadlockDetected, diskFull, readOnlyTransaction)
}

// outstayed reports whether the server ended a transaction for taking too long.
func outstayed(err error) bool { return hasCode(err, idleTransactionEnded, transactionTimedOut) }

// misuse finds what the application did to the transaction without saying so.
func (t *transaction) misuse() error {
	switch conn := t.conn; {
	case t.lent.meddled.Load():
		return errNotYours
	case conn.IsClosed() && t.lent.overran():
		return errTimedOut
	case conn.IsClosed():
		return errClosed
	case conn.IsBusy():
		return errLeftOpen
	case conn.TxStatus() == statusFailed:
		return errSwallowed
	case conn.TxStatus() == statusIdle:
		// The inbox row may be committed without the sends, and another try would be skipped in silence.
		return &outcome.Error{Outcome: outcome.Outcome{Verb: outcome.Dead, Kind: outcome.Permanent, Err: errNotYours}}
	}
	return nil
}

func (t *transaction) Rollback(cause error) error {
	if !t.lent.recall() {
		return nil
	}
	defer t.release()
	return t.rollBack(cause)
}

// rollBack returns an error if the database, and not the application, is to blame for cause.
func (t *transaction) rollBack(cause error) error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	lost := t.conn.IsClosed()
	busy := !lost && t.conn.IsBusy() // Then the rollback fails, and pgx closes the connection.
	err := t.lent.Tx.Rollback(ctx)
	switch {
	case err == nil && passes(cause): // Under a savepoint, it leaves no mark on the transaction.
		return unavailable(stateOf(cause))
	case err == nil || busy || cause == nil:
		return nil
	case lost:
		err = errClosed
	}

	// The connection is gone. Slow handlers end theirs too: pgx closes it when a statement's
	// context ends, and the server when a transaction outstays its limit.
	switch {
	case outstayed(cause) || outstayed(err):
		return nil
	case t.lent.overran() || errors.Is(cause, context.DeadlineExceeded) || errors.Is(cause, context.Canceled):
		if err = t.db.reach(); err == nil {
			return nil
		}
	}
	return unavailable(err)
}

// stateOf leaves out the handler's own words, which only the app's Redact may show.
func stateOf(cause error) error {
	refusal, _ := errors.AsType[*pgconn.PgError](cause)
	return refusal
}

func (t *transaction) release() {
	_ = t.lent.pooled.Close() // It only returns the connection to the pool.
	<-t.db.slots
}

// reach fails unless the database takes a new connection. The pool's may all be busy.
func (db *database) reach() error {
	ctx, cancel := context.WithTimeout(context.Background(), slotTimeout)
	defer cancel()
	pool, err := connect(ctx, db.pool, 1, "select")
	if err == nil {
		pool.Close()
	}
	return err
}

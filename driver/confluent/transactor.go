//go:build cgo

package confluent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/semaphore"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/failover"
)

// initSlice bounds one wait for the id, which cannot be cancelled. librdkafka carries on meanwhile.
const initSlice = 250 * time.Millisecond

const (
	// stuckAfter is the age at which a transaction's abort is given up, unless it times out sooner.
	stuckAfter = 10 * time.Second
	// handOverLinger spares the broker a request for every few records of a large transaction.
	handOverLinger = 25 * time.Millisecond
	// overdueGrace is the least wait for an abort.
	overdueGrace = time.Second
)

// A transactor replaces its sender whenever librdkafka cannot start another transaction on it.
type transactor struct {
	open    func() (*sender, error)
	timeout time.Duration
	life    context.Context
	end     context.CancelFunc
	closing sync.Once
	retired sync.WaitGroup // Senders that are being freed.

	turn      *semaphore.Weighted // Guards the rest.
	sender    *sender             // Nil once retired.
	claimed   bool                // The sender holds the id.
	reused    bool                // It has committed a transaction, and so would use that epoch again.
	barred    error               // Why Transact fails until Init is called.
	ending    <-chan error        // The outcome of an abort that is under way.
	undecided <-chan error        // The outcome of a commit that Transact did not wait for.
	began     time.Time           // When the last transaction did.
	strayed   time.Time           // When a sender was last retired that may yet claim the id.
}

func (o *opener) Transactor(c driver.Client, options driver.TransactorOptions) (driver.Transactor, error) {
	// A transaction's records linger only while they are handed over, and cannot outlive it.
	options.Linger, options.Timeout = handOverLinger, min(options.Timeout, options.TransactionTimeout)
	t := &transactor{
		timeout: options.TransactionTimeout,
		turn:    semaphore.NewWeighted(1),
		barred:  errors.New("the transactional id is not claimed; call Init first"),
	}
	t.open = func() (*sender, error) {
		settings := producerSettings(options.Producer)
		settings["transactional.id"] = options.ID
		settings["transaction.timeout.ms"] = millis(options.TransactionTimeout)
		// The broker turns a transaction away until the last one's markers are written.
		settings["retry.backoff.ms"] = 5
		// A failed look-up of a group's coordinator is tried again only when some connection opens or closes.
		settings["connections.max.idle.ms"] = millis(3 * min(options.TransactionTimeout, stuckAfter))
		return o.sender(c, options.Producer, settings)
	}
	var err error
	if t.sender, err = t.open(); err != nil {
		return nil, err
	}
	t.life, t.end = context.WithCancel(context.Background())
	return t, nil
}

// inTurn runs call alone, with a context that also ends on Close.
func (t *transactor) inTurn(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.life, func() { cancel(driver.ErrClosed) })()
	if t.turn.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer t.turn.Release(1)
	if t.life.Err() != nil {
		return driver.ErrClosed
	}
	return call(ctx)
}

func (t *transactor) Init(ctx context.Context) error {
	return during("claim the transactional id", t.inTurn(ctx, func(ctx context.Context) error {
		if t.undecided != nil {
			// Any answer will do: the claim settles the rest.
			if err := t.wait(ctx, t.undecided); err != nil && ctx.Err() != nil {
				return fmt.Errorf("finish the last commit: %w", err)
			}
		}
		if t.claimed {
			t.retire() // librdkafka claims once in a client's life.
		}
		err := t.claim(ctx)
		if err == nil {
			t.barred = nil
		}
		return err
	}))
}

func (t *transactor) claim(ctx context.Context) (err error) {
	if t.sender == nil {
		if t.sender, err = t.open(); err != nil {
			return err
		}
	}
	s := t.sender
	_, err = ask(ctx, s.client, func(context.Context) (struct{}, error) {
		// Asking for the coordinator before any broker is known costs half a second.
		if _, err := s.producer.GetMetadata(nil, false, millis(lookUpTimeout)); err != nil {
			return struct{}{}, err
		}
		slice, cancel := context.WithTimeout(context.Background(), initSlice)
		defer cancel()
		return struct{}{}, s.producer.InitTransactions(slice)
	})
	if t.claimed = err == nil; !t.claimed {
		t.strayed = time.Now()
		t.retire()
	}
	return err
}

// retire frees the sender in the background. Claiming the id again decides its open transaction.
func (t *transactor) retire() {
	if s := t.sender; s != nil {
		s.abandon(driver.ErrClosed)
		t.retired.Go(func() { _ = s.close(context.Background()) }) // It fails only when its context ends.
	}
	t.sender, t.claimed, t.reused, t.ending, t.undecided = nil, false, false, nil, nil
}

func (t *transactor) Transact(ctx context.Context, tx driver.Transaction) error {
	return during("transaction", t.inTurn(ctx, func(ctx context.Context) error {
		member, ok := tx.Member.(*consumer)
		if len(tx.Offsets) > 0 && !ok {
			return errors.New("its offsets need a Member that this driver opened")
		}
		return t.transact(ctx, tx, member)
	}))
}

// prepare readies the sender for a new transaction.
func (t *transactor) prepare(ctx context.Context) error {
	if err := t.awaitAbort(ctx); err != nil {
		return err
	}
	if t.barred != nil || t.claimed {
		return t.barred
	}
	return t.claim(ctx)
}

// step runs one of librdkafka's transaction calls. They heed a deadline, but no cancellation.
func (t *transactor) step(call func(context.Context) error) <-chan error {
	outcome := make(chan error, 1)
	started := t.sender.spawn(func() {
		ctx, cancel := context.WithTimeout(context.Background(), t.timeout)
		defer cancel()
		outcome <- classify(call(ctx))
		close(outcome)
	})
	if !started {
		outcome <- driver.ErrClosed
		close(outcome)
	}
	return outcome
}

func (t *transactor) wait(ctx context.Context, outcome <-chan error) error {
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return t.sender.explain(context.Cause(ctx))
	}
}

// abort starts to end the open transaction, once its running step has returned.
func (t *transactor) abort(running <-chan struct{}) {
	producer := t.sender.producer
	t.ending = t.step(func(ctx context.Context) error {
		<-running
		return producer.AbortTransaction(ctx)
	})
}

// awaitAbort waits for the abort that is under way, if any. It fails if ctx ends or the id is lost.
func (t *transactor) awaitAbort(ctx context.Context) error {
	if t.ending == nil {
		return nil
	}
	select {
	case err := <-t.ending:
		if t.ending = nil; err != nil {
			return t.replace(err)
		}
		return nil
	case <-time.After(max(time.Until(t.began.Add(min(t.timeout, stuckAfter))), overdueGrace)):
		t.disown()
		return nil
	case <-ctx.Done():
		return t.sender.explain(context.Cause(ctx))
	}
}

// disown retires a sender whose transaction does not move. When a coordinator dies, librdkafka can
// stay in SendOffsetsToTransaction whatever its deadline, until an idle connection closes.
// So not even Close waits for this one.
func (t *transactor) disown() {
	s := t.sender
	s.abandon(driver.ErrClosed)
	go s.close(context.Background()) // It fails only when its context ends.
	t.sender, t.strayed = nil, time.Now()
	t.retire()
}

// replace retires a sender that err has left unusable, and returns an error if another holds its id.
//
// The broker fences a transaction that has timed out just as it fences a second holder of the id.
// Only the transaction's age tells them apart. A retired sender's last request for an epoch also
// fences its successor, so for a while after one that proves nothing either.
func (t *transactor) replace(err error) error {
	fenced := codeOf(err) == kafka.ErrFenced || codeOf(err) == kafka.ErrProducerFenced
	if fatal := t.sender.producer.GetFatalError(); codeOf(fatal) == kafka.ErrFenced {
		fenced, err = true, fatal
	}
	t.retire()
	if !fenced {
		t.strayed = time.Now()
	}
	if time.Since(t.began) >= t.timeout || time.Since(t.strayed) < failover.LateClaim {
		return nil
	}
	t.barred = wrap(driver.ErrFenced, err)
	return t.barred
}

func (t *transactor) Close(ctx context.Context) (err error) {
	t.closing.Do(func() {
		t.end()
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			_ = t.turn.Acquire(context.Background(), 1) // It fails only when its context ends.
			t.retire()
			t.turn.Release(1)
			t.retired.Wait()
		}()
		select {
		case <-closed:
		case <-ctx.Done():
			err = fmt.Errorf("confluent: close: %w", ctx.Err())
		}
	})
	return err
}

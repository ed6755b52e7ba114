package franz

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/failover"
)

// superseded reports whether the coordinator has moved past our epoch: either another instance
// claimed the id, or the transaction timed out. Kafka answers both alike.
func superseded(err error) bool {
	return isAny(err, kerr.ProducerFenced, kerr.InvalidProducerEpoch)
}

// decide commits or aborts the open transaction. With an error, unsure says that some attempt may
// have taken effect.
func (t *transactor) decide(ctx context.Context, commit bool) (unsure bool, err error) {
	ctx, cancel := t.stage(ctx)
	defer cancel()
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = t.options.ID, t.writer.id, t.writer.epoch, commit
	err = t.client.retry(ctx, func() error {
		resp, err := req.RequestWith(ctx, t.client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			// A coordinator that moves or times out may have logged the decision first.
			unsure = unsure || !answered(err) || kerr.IsRetriable(err) || errors.Is(err, kerr.UnknownServerError)
			return err
		}
		if resp.Version >= 5 && resp.ProducerID >= 0 {
			t.writer.become(identity{resp.ProducerID, resp.ProducerEpoch})
		}
		return nil
	})
	return unsure, err
}

func (t *transactor) commit(ctx context.Context) error {
	switch unsure, err := t.decide(ctx, true); {
	case err == nil:
		t.began, t.reused = time.Time{}, true
		return nil
	case unsure:
		t.unusable, t.undecided = errNeedsInit, true
		return fmt.Errorf("commit: %w: %w", driver.ErrUnknownOutcome, err)
	case errors.Is(err, kerr.InvalidTxnState):
		// The transaction was aborted under us, and our commit read as a repeat of that.
		return fmt.Errorf("commit: %w", marked{err, kerr.ProducerFenced})
	default:
		return fmt.Errorf("commit: %w", err)
	}
}

// endLater carries on with a transaction whose caller has given up. Left open, it would hold its readers back.
func (t *transactor) endLater(ctx context.Context) {
	if ctx.Err() == nil || t.began.IsZero() || t.life.Err() != nil {
		return
	}
	t.ending.Go(func() {
		_ = t.call(t.life, "end transaction", func(ctx context.Context) error { // The next call tries again.
			if t.unusable != nil {
				return t.finishCommit(ctx)
			}
			return t.abort(ctx, nil)
		})
	})
}

// finishCommit repeats a commit that went unanswered. Any answer will do: the claim that follows settles the rest.
func (t *transactor) finishCommit(ctx context.Context) error {
	if !t.undecided {
		return nil
	}
	ctx, cancel := t.stage(ctx)
	defer cancel()
	if _, err := t.decide(ctx, true); err != nil && ctx.Err() != nil {
		return fmt.Errorf("finish the last commit: %w", err)
	}
	t.undecided = false
	return nil
}

// abort ends the transaction that failed with cause, if one may be open. It leaves a new epoch, so
// that no write still on its way can join the next transaction.
func (t *transactor) abort(ctx context.Context, cause error) error {
	if t.began.IsZero() {
		return nil
	}
	ctx, cancel := t.stage(ctx)
	defer cancel()
	err := cause
	if !superseded(cause) {
		_, err = t.decide(ctx, false)
		// Under the first protocol, there is nothing to abort if nothing was enlisted.
		if t.explicit && (err == nil || errors.Is(err, kerr.InvalidTxnState)) {
			err = t.claim(ctx, t.writer.identity)
		}
	}
	switch {
	case errors.Is(err, kerr.InvalidProducerIDMapping): // The id was idle for so long that it expired.
		err = t.claim(ctx, nobody)
	case superseded(err), errors.Is(err, kerr.InvalidTxnState):
		err = t.reclaim(ctx, err)
	}
	if err == nil {
		t.began = time.Time{}
	}
	return err
}

// reclaim takes the id again if it was only a timeout that ended our epoch. That needs a transaction
// old enough, and moves the epoch by one; a claim after it moves the epoch further.
func (t *transactor) reclaim(ctx context.Context, cause error) error {
	fenced := time.Since(t.began) < t.options.TransactionTimeout
	if !fenced {
		holder, err := t.holder(ctx)
		if err != nil {
			return err
		}
		fenced = holder.id == t.writer.id && holder.epoch > t.writer.epoch+1
	}
	if fenced && t.strayed.Before(t.began) && time.Since(t.strayed) > failover.LateClaim { // Else our own claim may have come late.
		t.unusable = fmt.Errorf("%w: %w", driver.ErrFenced, cause)
		return t.unusable
	}
	return t.claim(ctx, nobody)
}

// holder asks the coordinator who has the id. Brokers before Kafka 3.0 cannot say.
func (t *transactor) holder(ctx context.Context) (identity, error) {
	holder := nobody
	err := t.client.retry(ctx, func() error {
		if !t.describes {
			return nil
		}
		req := kmsg.NewPtrDescribeTransactionsRequest()
		req.TransactionalIDs = []string{t.options.ID}
		resp, err := req.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		for _, state := range resp.TransactionStates {
			if state.ErrorCode != 0 && state.ErrorCode != kerr.TransactionalIDNotFound.Code {
				return kerr.ErrorForCode(state.ErrorCode)
			}
			holder = identity{state.ProducerID, state.ProducerEpoch}
		}
		return nil
	})
	return holder, err
}

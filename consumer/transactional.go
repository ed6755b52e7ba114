package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/consumer/internal/schedule"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/failover"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/record"
)

const (
	transactionInterval = 100 * time.Millisecond
	// transactionSize is the most, in bytes held, that one transaction takes on, so that it ends well inside its timeout.
	transactionSize = 16 << 20
)

// transactional settles exactly once. Outcomes stay in memory until a commit writes their sends
// and their offsets in one short transaction. If that aborts, the same outcomes go into the next
// one, so no handler runs again and no offset is passed over.
type transactional struct {
	*member
	connection  driver.Client
	transactor  driver.Transactor
	compression config.Compression

	// Guarded by mu.
	settled  int64 // Outcomes so far.
	gathered int64 // Bytes settled since the last commit began.

	claimed bool  // Init has succeeded since the last unknown outcome.
	failed  bool  // The last transaction did, and may still be open.
	doubt   *plan // A transaction whose outcome is unknown.
}

// A plan is one transaction.
type plan struct {
	driver.Transaction
	senders []*job // For each record.
	shares  []share
}

func (m *member) newTransactional(client driver.Client) (*transactional, error) {
	t := &transactional{member: m, connection: client}
	return t, t.connect(m.engine.opts.Config.Producer.Compression)
}

func (t *transactional) connect(compression config.Compression) error {
	cfg := t.engine.opts.Config
	transactor, err := t.engine.opts.Driver.Transactor(t.connection, driver.TransactorOptions{
		Producer:           hopSettings(cfg.Producer, compression),
		ID:                 fmt.Sprintf("%s.%s.%s.%s", cfg.Service, cfg.Instance, t.id(), t.group),
		TransactionTimeout: failover.TransactionTimeout,
	})
	if err == nil {
		t.transactor, t.compression, t.claimed = transactor, compression, false
	}
	return err
}

// compress goes over to compressing if a refused hop needs that, as one that arrived compressed may.
// Until then outputs are written as the app chose: not every reader knows every compression.
func (t *transactional) compress(ctx context.Context, tx *plan, refusal *driver.RefusedError) bool {
	for i, err := range refusal.Records {
		needed := errors.Is(err, driver.ErrTooLarge) && tx.senders[i].Item.hop() != ""
		if old := t.transactor; needed && t.compression == config.Uncompressed && t.connect(config.Gzip) == nil {
			_ = old.Close(ctx) // Its transaction is aborted.
			return true
		}
	}
	return false
}

func (t *transactional) settle(j *job) func() {
	p := j.Item.partition
	size := deliveryOverhead
	for i := range j.Item.Sends {
		size += sizeOf(&j.Item.Sends[i])
	}
	p.Release(j)
	t.grow(j, size)
	t.settled++
	p.kept, j.Item.Sequence = p.kept+1, t.settled
	if t.gathered += j.Size; t.gathered > min(transactionSize, t.engine.memory.readAhead())/2 {
		signal(t.commitNow)
	}
	return nil
}

func (t *transactional) commit(ctx context.Context) (more bool, err error) {
	if err := t.resolve(ctx); err != nil {
		return false, err
	}
	tx, more := t.plan()
	if len(tx.shares) == 0 && !t.mustEnd() {
		return false, nil
	}
	err = t.transactor.Transact(ctx, tx.Transaction)
	if t.failed = err != nil; len(tx.shares) == 0 {
		return false, err
	}
	refusal, refused := errors.AsType[*driver.RefusedError](err)
	switch {
	case err == nil:
		t.land(tx.shares)
		return more, nil
	case errors.Is(err, driver.ErrUnknownOutcome):
		t.doubt, t.claimed = tx, false
	case refused:
		if err = nil; !t.compress(ctx, tx, refusal) {
			t.blame(tx, refusal)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.AbortedTransactions++
	return refused, err
}

// mustEnd reports whether a failed transaction may be open, which keeps whoever has its partitions
// next, this member too, from reading their offsets. In a stop, closing the transactor sees to it.
func (t *transactional) mustEnd() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failed && !t.stopping
}

// resolve claims the transactional id, which decides any transaction left open, and then learns
// from the committed offsets which way a doubtful one went.
func (t *transactional) resolve(ctx context.Context) error {
	if !t.claimed {
		if err := t.transactor.Init(ctx); err != nil {
			return err
		}
		t.claimed = true
	}
	if t.doubt == nil {
		return nil
	}
	var partitions []record.TopicPartition
	for _, s := range t.doubt.shares {
		partitions = append(partitions, s.partition.id)
	}
	committed, err := t.admin.Committed(ctx, t.group, partitions)
	if err != nil {
		return err
	}
	landed := slices.DeleteFunc(t.doubt.shares, func(s share) bool { return committed[s.partition.id] != s.offset })
	if t.doubt = nil; len(landed) > 0 {
		t.land(landed)
	}
	return nil
}

func (t *transactional) plan() (tx *plan, more bool) {
	tx = &plan{Transaction: driver.Transaction{Offsets: driver.Offsets{}, Member: t.client}}
	room, now := int64(transactionSize), t.engine.now()
	t.mu.Lock()
	t.gathered = 0
	for tp, p := range t.partitions {
		s, fits := shareOf(p, now, room)
		if len(s.jobs) > 0 && !p.moved(s.offset) {
			// A replay has come back to the old commit. Offsets show whether a transaction landed, so the rewind goes first.
			s, fits = shareOf(p, now, 0)
			more = true
		}
		if p.Cramp(s.cramped) {
			t.dispatch(now)
		}
		if fits && p.moved(s.offset) {
			for _, j := range s.jobs {
				room -= j.Size
			}
			tx.Offsets[tp], tx.shares = s.offset, append(tx.shares, s)
			more = more || len(s.jobs) > 0 && len(s.jobs) < p.kept
		}
	}
	t.mu.Unlock()
	for _, s := range tx.shares {
		// A batch's sends all hang on its first message, so offsets do not give a key's order.
		slices.SortFunc(s.jobs, func(a, b *job) int { return cmp.Compare(a.Item.Sequence, b.Item.Sequence) })
		for _, j := range s.jobs {
			for _, r := range j.Item.Sends {
				tx.Records, tx.senders = append(tx.Records, r), append(tx.senders, j)
			}
		}
	}
	return tx, more || room <= 0
}

func (t *transactional) land(shares []share) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Commits++
	t.counts.Transactions++
	for _, s := range shares {
		if s.partition.forgotten {
			continue
		}
		s.partition.committed = s.offset
		s.partition.kept -= len(s.jobs)
		for _, j := range s.jobs {
			t.finish(j)
		}
	}
	t.progress(t.engine.now())
}

// blame fails the messages whose sends were refused. Where no hop is left to try, the partition holds.
func (t *transactional) blame(tx *plan, refusal *driver.RefusedError) {
	causes, bundles := map[*job]error{}, map[*pipeline.Bundle]error{}
	for i, err := range refusal.Records {
		if j := tx.senders[i]; t.giveUp(j, &tx.Records[i], err) {
			j.Item.Sends = slices.DeleteFunc(j.Item.Sends, func(r record.Record) bool { return j.Item.isReply(&r) })
		} else {
			causes[j], bundles[j.Item.Bundle] = err, err
		}
	}
	delete(bundles, nil)
	for _, s := range tx.shares {
		var notBefore schedule.Time
		for _, j := range s.jobs {
			err := cmp.Or(causes[j], bundles[j.Item.Bundle])
			if err == nil {
				continue
			}
			if j.Item.mayHop() {
				t.fail(j, fmt.Errorf("the broker refused a send: %w", err))
				continue
			}
			t.mu.Lock()
			if t.stall(j, err); notBefore == 0 {
				notBefore = t.engine.now() + s.partition.patience()
			}
			j.Item.setback.notBefore = notBefore
			t.mu.Unlock()
		}
	}
}

func (t *transactional) open(ctx context.Context) error  { return t.resolve(ctx) }
func (t *transactional) close(ctx context.Context) error { return t.transactor.Close(ctx) }

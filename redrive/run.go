package redrive

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/internal/failover"
	"github.com/fxharbor/harbor/internal/scan"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/record"
)

// A transaction ends at whichever of these comes first. Apache Kafka takes some 20 ms between two.
const (
	mostLetters = 10_000
	mostBytes   = int(8 * config.MiB)
	longestWait = time.Second
	// pacesPerSecond is how many transactions share a second's letters under a rate.
	pacesPerSecond = 10
)

// Run puts back the letters of a dead-letter topic. With an error, the result still counts what has
// been put back, and a later run carries on from there.
func (r *Redriver) Run(ctx context.Context, topic string, o Options) (Result, error) {
	run := run{Options: o, matches: o.filter(), size: mostLetters, limiter: rate.NewLimiter(rate.Inf, 0)}
	err := about(topic, func() error {
		if err := o.check(); err != nil {
			return err
		}
		box, err := r.look(ctx, place{o.Cluster, topic})
		if err != nil {
			return err
		}
		if err := r.prepare(ctx, box, &run); err != nil {
			return err
		}
		if !o.DryRun {
			if run.transactor, err = r.transactor(box); err != nil {
				return err
			}
			defer run.close(ctx)
			// First, so that the ledger holds all that an earlier run will ever write.
			if err := run.transactor.Init(ctx); err != nil {
				return explain(err)
			}
		}
		if run.ledger, err = box.readLedger(ctx, nil); err != nil {
			return err
		}
		if err := box.walk(ctx, run.ledger, o, func(letter *record.Record) error { return run.take(ctx, letter) }); err != nil {
			return err
		}
		return run.flush(ctx)
	})
	return run.result, err
}

// prepare finds the way back, and sees to it that there is a ledger which forgets nothing.
func (r *Redriver) prepare(ctx context.Context, box *letterbox, run *run) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	topics, err := box.admin.Topics(ctx)
	if err != nil {
		return err
	}
	if run.route, err = r.findRoute(box.topic, run.Options, topics); err != nil {
		return err
	}
	if err := run.route.check(ctx, box.admin); err != nil {
		return err
	}
	run.result.Target = run.route.to
	if run.Rate > 0 && !math.IsInf(run.Rate, 1) {
		run.size = int(min(max(run.Rate/pacesPerSecond, 1), mostLetters))
		run.limiter = rate.NewLimiter(rate.Limit(run.Rate), run.size)
	}

	name := topicrules.Ledger(box.topic)
	if _, exists := topics[name]; exists {
		settings, err := box.admin.Settings(ctx, name)
		if err == nil && strings.Contains(settings["cleanup.policy"], "delete") && (settings["retention.ms"] != "-1" || settings["retention.bytes"] != "-1") {
			err = fmt.Errorf("its ledger %q lets entries expire, after which letters would be sent twice; set cleanup.policy=compact on it", name)
		}
		return err
	}
	if r.clusters.Config.CreateTopics == config.CreateNone {
		return fmt.Errorf("its ledger %q is missing; create it with one partition and cleanup.policy=compact, or unset HARBOR_CREATE_TOPICS", name)
	}
	if run.DryRun {
		return nil
	}
	settings, err := box.admin.Settings(ctx, box.topic)
	if err != nil {
		return err
	}
	return box.admin.Create(ctx, driver.NewTopic{
		Name:     name,
		Topic:    driver.Topic{Partitions: 1, Replicas: box.shape.Replicas},
		Settings: topicrules.LedgerSettings(settings),
	})
}

func (r *Redriver) transactor(box *letterbox) (driver.Transactor, error) {
	settings := r.clusters.Config.Producer
	settings.MaxRecordSize = max(settings.MaxRecordSize, clusters.LargestRecord)
	return box.Driver.Transactor(box.Client, driver.TransactorOptions{
		Producer: settings, ID: topicrules.Ledger(box.topic), TransactionTimeout: failover.TransactionTimeout,
	})
}

// A run is one redrive under way.
type run struct {
	Options
	matches    func(*record.Record) bool
	route      route
	ledger     *ledger
	transactor driver.Transactor // Nil in a dry run.
	limiter    *rate.Limiter
	size       int // The most letters in a transaction.
	result     Result

	// The next transaction.
	records []record.Record
	letters []position // Where each of the records came from.
	bytes   int
	began   time.Time
}

// take decides what becomes of one letter.
func (r *run) take(ctx context.Context, letter *record.Record) error {
	now := time.Now()
	if err := r.flushIfDue(ctx, now); err != nil {
		return err
	}
	if !r.matches(letter) {
		r.result.Skipped++
		return nil
	}
	at := position{letter.Partition, letter.Offset}
	back, err := r.route.back(letter, now)
	switch {
	case err != nil:
		r.result.leave(at, err)
		return nil
	case r.Max > 0 && r.result.Redriven == r.Max:
		r.result.More = true
		return scan.Stop
	case r.DryRun:
		r.result.Redriven++
	default:
		if len(r.records) == 0 {
			r.began = now
		}
		r.records, r.letters, r.bytes = append(r.records, back), append(r.letters, at), r.bytes+back.Size()
	}
	r.result.address(back.Headers.Get(record.HeaderConsumerGroup))
	return nil
}

func (r *run) flushIfDue(ctx context.Context, now time.Time) error {
	n := len(r.records)
	if n > 0 && (n >= r.size || r.bytes >= mostBytes || r.result.Redriven+int64(n) == r.Max || now.Sub(r.began) > longestWait) {
		return r.flush(ctx)
	}
	return nil
}

// flush lands the gathered letters, and the ledger entries that mark them, in one transaction.
func (r *run) flush(ctx context.Context) error {
	if r.DryRun {
		return nil
	}
	if err := r.pace(ctx); err != nil {
		return err
	}
	repeats := map[position]bool{}
	for _, at := range r.letters {
		if r.ledger.settled(at.partition, at.offset) {
			repeats[at] = true
		}
		r.ledger.set(at, true)
	}
	// A transaction that has begun is seen to its end, so that the count is true and none is left open.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	for len(r.records)+len(r.ledger.changed) > 0 {
		err := r.transactor.Transact(ctx, driver.Transaction{Records: append(r.records, r.ledger.entries()...)})
		if err == nil {
			clear(r.ledger.changed)
			break
		}
		if !r.leaveRefused(err, repeats) {
			return explain(err)
		}
	}
	r.result.Redriven += int64(len(r.records))
	clear(r.records)
	r.records, r.letters, r.bytes = r.records[:0], r.letters[:0], 0
	return nil
}

// pace waits for the rate. The limiter's own Wait gives up early on a deadline, with an error of its own.
func (r *run) pace(ctx context.Context) error {
	select {
	case <-time.After(r.limiter.ReserveN(time.Now(), len(r.records)).Delay()):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// leaveRefused takes letters out of the transaction if they, and not their target, are what was refused.
// Repeats, which an earlier run put back, keep their marks.
func (r *run) leaveRefused(err error, repeats map[position]bool) bool {
	refused, ok := errors.AsType[*driver.RefusedError](err)
	if !ok {
		return false
	}
	for i, cause := range refused.Records {
		if i >= len(r.records) || errors.Is(cause, driver.ErrDenied) || errors.Is(cause, driver.ErrUnknownTopic) {
			return false
		}
	}
	for i, at := range slices.Backward(r.letters) {
		if cause, isRefused := refused.Records[i]; isRefused {
			r.ledger.set(at, repeats[at])
			r.result.leave(at, cause)
			r.records, r.letters = slices.Delete(r.records, i, i+1), slices.Delete(r.letters, i, i+1)
		}
	}
	return true
}

func (r *run) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), failover.TransactionTimeout)
	defer cancel()
	_ = r.transactor.Close(ctx) // Every transaction has had its answer.
}

func explain(err error) error {
	switch {
	case errors.Is(err, driver.ErrFenced):
		return ErrSuperseded
	case errors.Is(err, driver.ErrUnknownOutcome):
		return fmt.Errorf("%w; the last letters may have gone back uncounted, and running again sends none twice unless it ignores the ledger", err)
	}
	return err
}

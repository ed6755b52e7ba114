package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fxharbor/harbor/bench/internal/peer"
	"github.com/fxharbor/harbor/bench/internal/trial"
	"github.com/fxharbor/harbor/bench/internal/workload"
	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/naming"
	"github.com/fxharbor/harbor/redrive"
)

func init() { jobs = append(jobs, redriveJob()) }

// A redriver puts letters back until ctx ends or none is left. It calls begin to start the clock,
// and done for each letter that the broker has acknowledged and that it will not send again.
type redriver func(ctx context.Context, t *trial.Trial, dead, target string, begin, done func()) error

func redriveJob() job {
	rival := contender{name: "commit-each", about: "franz-go: send, wait, commit", untracked: true,
		run: withLetters(func(ctx context.Context, t *trial.Trial, dead, target string, begin, done func()) error {
			return peer.RedriveEach(ctx, t, dead, target, func() { begin(); done() }) // Its joining does not count.
		})}
	j := job{
		name: "redrive", title: "Dead letters back to the first retry level (target: 50,000 letters/s)",
		workload: workload.Workload{Messages: 300_000, Partitions: 12}, cap: 10 * time.Second, contenders: []contender{rival},
	}
	for _, d := range storeDrivers {
		c := contender{name: "harbor-" + d.name, about: "Redriver.Run, connecting included", untracked: true, run: withLetters(harborRedriver(d.open))}
		j.contenders, j.targets = append(j.contenders, c), append(j.targets, target{of: c.name, against: []contender{rival}, ratio: 20})
	}
	return j
}

func harborRedriver(open func() driver.Driver) redriver {
	return func(ctx context.Context, t *trial.Trial, dead, target string, begin, done func()) error {
		r, err := redrive.New(config.Config{Service: "bench", Brokers: t.Brokers}, watchedDriver{open(), target, done})
		if err != nil {
			return err
		}
		begin()
		if _, err = r.Run(ctx, dead, redrive.Options{}); ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = nil // The cap.
		}
		return errors.Join(err, r.Close(context.WithoutCancel(ctx)))
	}
}

// A watchedDriver counts the records that committed transactions wrote to one topic.
type watchedDriver struct {
	driver.Driver
	topic string
	done  func()
}

type watchedTransactor struct {
	driver.Transactor
	watch watchedDriver
}

func (w watchedDriver) Transactor(c driver.Client, o driver.TransactorOptions) (driver.Transactor, error) {
	t, err := w.Driver.Transactor(c, o)
	return watchedTransactor{t, w}, err
}

func (w watchedTransactor) Transact(ctx context.Context, tx driver.Transaction) error {
	if err := w.Transactor.Transact(ctx, tx); err != nil {
		return err
	}
	for i := range tx.Records {
		if tx.Records[i].Topic == w.watch.topic {
			w.watch.done()
		}
	}
	return nil
}

// withLetters gives a redriver failure topics of its own, and holds its count against the broker's.
func withLetters(run redriver) trial.Contender {
	return func(ctx context.Context, t *trial.Trial) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(t.Brokers...), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(100*time.Millisecond))
		if err != nil {
			return err
		}
		defer client.Close()
		admin, scheme, owner := kadm.NewClient(client), naming.Of(config.NamingOwned), strings.TrimPrefix(t.Group, t.Topic+"-")
		dead, target, whole := scheme.Dead(owner, t.Topic), scheme.Retry(owner, t.Topic, 1), context.WithoutCancel(ctx)
		if created, err := admin.CreateTopics(ctx, int32(t.Partitions), -1, nil, dead, target); err != nil || created.Error() != nil {
			return errors.Join(err, created.Error())
		}
		defer admin.DeleteTopics(whole, dead, target, topicrules.Ledger(dead)) //nolint:errcheck // The job's end tries again.
		if err := postLetters(ctx, t, client, dead); err != nil {
			return err
		}

		// The trial's clock starts at its first message, so one stands for the start and is no letter.
		counted := 0
		count := func() { t.HandleRetry(&workload.Order{Seq: counted}); counted++ }
		begin := func() {
			if counted == 0 {
				count()
			}
		}
		if err := run(ctx, t, dead, target, begin, count); err != nil {
			return err
		}
		ends, err := admin.ListEndOffsets(whole, target)
		written := 0
		ends.Each(func(end kadm.ListedOffset) { written += int(end.Offset) })
		if err == nil && written < counted-1 {
			err = fmt.Errorf("%d letters were counted, and the target ends at %d", counted-1, written)
		}
		return err
	}
}

func postLetters(ctx context.Context, t *trial.Trial, client *kgo.Client, dead string) error {
	sent, now := kgo.AbortingFirstErrPromise(client), time.Now()
	for order := range t.Orders() {
		if order.Seq == 0 {
			continue
		}
		value, err := json.Marshal(order)
		if err != nil {
			return err
		}
		letter := &kgo.Record{Topic: dead, Key: []byte(order.Key()), Value: value}
		for _, h := range trail.Stamp(nil, trail.Trail{
			Count: 3, Topic: t.Topic, Offset: int64(order.Seq), Timestamp: now, Group: t.Group,
			FirstFailure: now, Error: "reserve stock: status 503", Kind: "handler", DeadLetteredAt: now,
		}) {
			letter.Headers = append(letter.Headers, kgo.RecordHeader(h))
		}
		client.Produce(ctx, letter, sent.Promise())
	}
	return sent.Err()
}

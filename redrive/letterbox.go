package redrive

import (
	"context"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/scan"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/record"
)

// A place is a dead-letter topic on a cluster.
type place struct{ cluster, topic string }

// A letterbox is a dead-letter topic as it was at one moment.
type letterbox struct {
	scan.Scanner
	admin driver.Admin

	topic string
	id    [16]byte
	shape driver.Topic
	spans scan.Spans
}

func (r *Redriver) look(ctx context.Context, at place) (_ *letterbox, err error) {
	if err := topicrules.Check(at.topic); err != nil {
		return nil, err
	}
	box := &letterbox{Scanner: scan.Scanner{Driver: r.clusters.Driver, Patience: patience}, topic: at.topic}
	if box.Client, err = r.clusters.Client(at.cluster); err != nil {
		return nil, err
	}
	if box.admin, err = r.clusters.Admin(at.cluster); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if box.id, err = box.admin.TopicID(ctx, at.topic); err != nil {
		return nil, err
	}
	box.shape, box.spans, err = box.extent(ctx, at.topic)
	return box, err
}

// extent returns a topic's shape and what it holds. Both are empty if it does not exist.
func (b *letterbox) extent(ctx context.Context, topic string) (driver.Topic, scan.Spans, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found, err := b.admin.Topics(ctx, topic)
	if err != nil || len(found) == 0 {
		return driver.Topic{}, nil, err
	}
	spans, err := b.admin.Bounds(ctx, driver.Partitions(found))
	return found[topic], spans, err
}

// readLedger brings an earlier reading of the ledger up to date or, given nil, makes a new one.
func (b *letterbox) readLedger(ctx context.Context, l *ledger) (*ledger, error) {
	topic := topicrules.Ledger(b.topic)
	_, spans, err := b.extent(ctx, topic)
	if err != nil {
		return nil, err
	}
	if l == nil || !l.continues(b.id, spans) {
		l = newLedger(topic, b.id)
	}
	for tp, span := range spans {
		spans[tp] = driver.Bounds{Start: max(span.Start, l.read[tp]), End: span.End}
	}
	return l, b.Scan(ctx, spans, l.load)
}

// walk visits the letters that are not settled, or with Again all, and settles the offsets that hold no letter.
func (b *letterbox) walk(ctx context.Context, l *ledger, o Options, visit func(*record.Record) error) error {
	spans := b.spans
	if !o.Again {
		spans = l.unsettled(spans)
	}
	done, total := int64(0), scan.Size(spans)
	return b.Scan(ctx, spans, func(run scan.Run) error {
		l.settleGaps(run)
		for i := range run.Records {
			letter := &run.Records[i]
			if !o.Again && l.settled(letter.Partition, letter.Offset) {
				continue
			}
			if err := visit(letter); err != nil {
				return err
			}
			if o.Progress != nil {
				o.Progress(done+letter.Offset+1-run.Start, total)
			}
		}
		done += run.End - run.Start
		return nil
	})
}

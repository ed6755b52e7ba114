package producer

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/record"
)

// SendRecords sends records that are already encoded to the named cluster; "" is the main one.
// Otherwise it is like [KeyedSender.SendBatch]: it adds the send headers that a record lacks, and
// goes through middleware and transactions. Set Partition to [record.AnyPartition] to go by the key.
// It refuses records that share a topic and a message id, unless they have the same key and value.
func (p *Producer) SendRecords(ctx context.Context, cluster string, records ...record.Record) error {
	return p.sendCopies(ctx, cluster, records, false)
}

// SendAtMostOnce is [Producer.SendRecords] with acks=0, on a client of its own: success does not
// mean that the broker has the records. It is for protocols that ask for best effort.
// In a transaction, the records join it like any others.
func (p *Producer) SendAtMostOnce(ctx context.Context, cluster string, records ...record.Record) error {
	return p.sendCopies(ctx, cluster, records, true)
}

func (p *Producer) sendCopies(ctx context.Context, cluster string, records []record.Record, unacknowledged bool) error {
	if len(records) == 0 {
		return nil
	}
	c, err := p.cluster(cluster)
	if err != nil {
		return sendFailure(records[0].Topic, ErrNotSent, err)
	}
	if err := checkIDs(records); err != nil {
		return err
	}
	records = deepCopy(records)
	for i := range records {
		p.stamp(ctx, &records[i])
	}
	return p.send(ctx, delivery{cluster: c, unacknowledged: unacknowledged}, records)
}

// checkIDs finds different records that an idempotent listener would take for one. True copies pass,
// as a topic that is being replayed may hold some.
func checkIDs(records []record.Record) error {
	if len(records) == 1 {
		return nil
	}
	same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	firsts := map[[2]string]int{}
	for i := range records {
		r := &records[i]
		id := [2]string{r.Topic, r.Headers.Get(record.HeaderMessageID)}
		if id[1] == "" {
			continue
		}
		if first, seen := firsts[id]; !seen {
			firsts[id] = i
		} else if !same(r.Key, records[first].Key) || !same(r.Value, records[first].Value) {
			return sendFailure(r.Topic, ErrNotSent, fmt.Errorf(
				"records %d and %d differ but have one %s, which makes them duplicates; give each its own, or none", first, i, record.HeaderMessageID))
		}
	}
	return nil
}

// Forward delivers records that went through a send before and were stored, as an outbox does.
// It adds no header, runs no middleware and joins no transaction. It returns one result for each
// record: one that is refused stops no other.
func (p *Producer) Forward(ctx context.Context, cluster string, records []record.Record) []error {
	errs := make([]error, len(records))
	c, clusterErr := p.cluster(cluster)
	ctx, cancel := p.bound(ctx)
	defer cancel()

	var admitted []record.Record
	var positions []int
	absent := map[record.TopicPartition]error{} // So that a thousand records of a missing topic ask once.
	for i := range records {
		r := &records[i]
		err := clusterErr
		if err == nil {
			err = clusters.CheckSize(r, p.config.Producer.MaxRecordSize)
		}
		if err == nil {
			if err = absent[r.TopicPartition()]; err == nil {
				err = c.checkTopic(ctx, r, false)
				absent[r.TopicPartition()] = err
			}
		}
		if err != nil {
			errs[i] = sendFailure(r.Topic, ErrNotSent, err)
			continue
		}
		admitted, positions = append(admitted, *r), append(positions, i)
	}
	if len(admitted) > 0 {
		flight := delivery{cluster: c}.launch(ctx, deepCopy(admitted))
		for j, err := range flight.results(ctx) {
			errs[positions[j]] = err
		}
	}
	return errs
}

// deepCopy is needed because a client may hold a record long after its sender has given up.
func deepCopy(records []record.Record) []record.Record {
	records = slices.Clone(records)
	for i := range records {
		r := &records[i]
		r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), r.Headers.Clone()
	}
	return records
}

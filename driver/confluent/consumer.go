//go:build cgo

package confluent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/semaphore"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/confluent/internal/native"
	"github.com/fxharbor/harbor/record"
)

const (
	// errorPause is the least time between two errors from Poll.
	errorPause = time.Second
	// idleWait is the longest sleep in the queue. Records, events and an ended context cut it short.
	idleWait = time.Minute
	// seekRetry is how soon a seek is tried again on a partition that librdkafka has not started yet.
	seekRetry = 10 * time.Millisecond
)

type consumer struct {
	*client
	member     *kafka.Consumer
	queue      *native.Queue
	rebalancer driver.Rebalancer
	committing *semaphore.Weighted
	wanted     chan []string // Topics for watchTopics. Nil if librdkafka is left to watch them.
	missed     chan struct{} // Tells it to subscribe again.
	static     bool
	joins      bool                      // watchTopics has set it off to join. Read once that has ended.
	joinBy     atomic.Pointer[time.Time] // Until when Close may wait for a join.

	// The rest belongs to the goroutine that polls.
	topics     []string
	owned      map[record.TopicPartition]*partition
	unsought   map[record.TopicPartition]bool // Resumed, but not yet moved to their next offset.
	rebalance  kafka.Event                    // Taken from the queue, and not yet answered.
	committed  chan committedResult           // The running look-up for an assignment.
	probation  map[record.TopicPartition]bool // Assigned, but not yet told. Nil under the classic protocol.
	confirming chan committedResult           // The running look-ups for those.
	problem    error                          // Not yet returned.
	fatal      error
	lastError  time.Time
	records    []record.Record
	fetches    []driver.Fetch
}

// A partition is the state of one that the member owns.
type partition struct {
	next   int64 // After what Poll last returned. NoOffset means the earliest record.
	paused bool
}

func (o *opener) Consumer(c driver.Client, options driver.ConsumerOptions) (driver.Consumer, error) {
	opened, err := o.consumer(c, options)
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (o *opener) consumer(c driver.Client, options driver.ConsumerOptions) (*consumer, error) {
	kind, err := consumerSettings(options)
	if err != nil {
		return nil, err
	}
	settings, err := o.settings(c, kind)
	if err != nil {
		return nil, err
	}
	member, err := kafka.NewConsumer(settings)
	if err != nil {
		return nil, openError(err)
	}
	opened := &consumer{
		member:     member,
		queue:      native.ConsumerQueue(member, max(options.Memory/4, 1)),
		rebalancer: options.Rebalancer,
		committing: semaphore.NewWeighted(1),
		static:     options.InstanceID != "",
		owned:      map[record.TopicPartition]*partition{},
		unsought:   map[record.TopicPartition]bool{},
	}
	opened.client = newClient(member, c, opened.leaveGroup)
	if options.Protocol == config.ProtocolConsumer {
		opened.probation = map[record.TopicPartition]bool{}
	}
	if watchesTopics(options) {
		opened.wanted, opened.missed = make(chan []string, 1), make(chan struct{}, 1)
		opened.spawn(func() { opened.watchTopics(refreshOf(c)) })
	}
	return opened, nil
}

func (c *consumer) Poll(ctx context.Context) ([]driver.Fetch, error) {
	if !c.enter() {
		return nil, errClosed
	}
	defer c.leave()
	if c.fatal != nil {
		if sleep(ctx, errorPause) != nil {
			return nil, nil //nolint:nilerr // An ended context is no error to Poll.
		}
		return nil, c.fatal
	}

	clear(c.records) // Or the spare capacity would keep old records alive.
	c.records, c.fetches = c.records[:0], c.fetches[:0]
	for ctx.Err() == nil {
		if c.rebalance != nil {
			c.serveRebalance(ctx)
		} else {
			confirmed := c.confirmed()
			if c.gather(ctx); confirmed != nil && c.rebalance == nil && c.fatal == nil {
				c.endProbation(confirmed)
			}
		}
		if c.fatal != nil {
			c.takeAway(slices.Collect(maps.Keys(c.owned)), c.rebalancer.Lost) // librdkafka sends no revoke.
			return nil, c.fatal
		}
		if err := c.dueProblem(); err != nil || len(c.fetches) > 0 {
			return c.fetches, err
		}
	}
	return nil, nil
}

// gather takes one run of records from the queue, and the event after it. A rebalance is kept until
// those records have been returned.
func (c *consumer) gather(ctx context.Context) {
	wait := idleWait
	if c.seek(); len(c.unsought) > 0 || len(c.probation) > 0 {
		wait = seekRetry
	} else if c.problem != nil {
		wait = errorPause
	}
	var event kafka.Event
	if c.records, event = c.queue.Poll(c.records[:0], 0); len(c.records) == 0 && event == nil {
		stop := context.AfterFunc(ctx, c.wake)
		c.records, event = c.queue.Poll(c.records, wait)
		stop()
	}

	for rest := c.records; len(rest) > 0; {
		tp, n := rest[0].TopicPartition(), 1
		for n < len(rest) && rest[n].TopicPartition() == tp {
			n++
		}
		c.deliver(tp, rest[:n:n], rest[n-1].Offset+1)
		rest = rest[n:]
	}

	switch event := event.(type) {
	case kafka.AssignedPartitions, kafka.RevokedPartitions:
		c.rebalance = event
	case kafka.PartitionEOF:
		// Transaction markers never reach the queue: only this says that reading has passed them.
		tp, end := partitionOf(kafka.TopicPartition(event)), int64(event.Offset)
		if p := c.owned[tp]; p != nil && end != max(p.next, 0) {
			c.deliver(tp, nil, end)
		}
	case kafka.Error:
		c.notice(event)
		c.noticeMissing(event)
		switch err := during("consume", event); {
		case event.IsFatal():
			c.fatal = err
		case event.Code() == kafka.ErrAllBrokersDown:
			c.problem = c.explain(err)
		default:
			c.problem = err
		}
	}
}

func (c *consumer) wake() {
	if c.enter() {
		defer c.leave()
		c.queue.Wake()
	}
}

// deliver adds a run of records to what Poll returns. A run that it drops is read again after a seek.
func (c *consumer) deliver(tp record.TopicPartition, records []record.Record, next int64) {
	p := c.owned[tp]
	if p == nil || p.paused || c.unsought[tp] {
		return
	}
	p.next = next
	// Appending to the partition's earlier run is rare: it takes two fetches within one Poll.
	for i := range c.fetches {
		if f := &c.fetches[i]; f.TopicPartition == tp {
			f.Records, f.Next = append(f.Records, records...), next
			return
		}
	}
	fetch := driver.Fetch{TopicPartition: tp, Records: records, Next: next, Start: driver.NoOffset, End: driver.NoOffset}
	if start, end, err := c.member.GetWatermarkOffsets(tp.Topic, tp.Partition); err == nil {
		fetch.Start, fetch.End = max(start, driver.NoOffset), max(end, driver.NoOffset)
	}
	c.fetches = append(c.fetches, fetch)
}

func (c *consumer) dueProblem() error {
	problem := c.problem
	if problem == nil || time.Since(c.lastError) < errorPause {
		return nil
	}
	c.problem, c.lastError = nil, time.Now()
	return problem
}

func (c *consumer) Pause(partitions []record.TopicPartition) error {
	if !c.enter() {
		return errClosed
	}
	defer c.leave()
	return during("pause", c.setPaused(partitions, true))
}

func (c *consumer) Resume(from map[record.TopicPartition]int64) error {
	if !c.enter() {
		return errClosed
	}
	defer c.leave()
	for tp, offset := range from {
		p := c.owned[tp]
		if p == nil || (!p.paused && offset == driver.Continue) {
			continue
		}
		if offset != driver.Continue {
			p.next = offset
		}
		// Always seek: librdkafka's own place may be past records that the pause dropped,
		// and without a seek its fetcher sleeps on for up to a second.
		c.unsought[tp] = true
	}
	defer c.seek()
	return during("resume", c.setPaused(slices.Collect(maps.Keys(from)), false))
}

// setPaused tells librdkafka only of real changes: resuming a running partition drops its queued records.
func (c *consumer) setPaused(partitions []record.TopicPartition, paused bool) error {
	var changed []record.TopicPartition
	for _, tp := range partitions {
		if p := c.owned[tp]; p != nil && p.paused != paused {
			p.paused, changed = paused, append(changed, tp)
		}
	}
	switch {
	case len(changed) == 0:
		return nil
	case paused:
		return c.member.Pause(partitionList(changed))
	default:
		return c.member.Resume(partitionList(changed))
	}
}

// seek moves resumed partitions to their next offsets. One that fails stays due: librdkafka refuses
// until it has started the partition, which waits for any commit in flight.
func (c *consumer) seek() {
	if len(c.unsought) == 0 {
		return
	}
	var positions []kafka.TopicPartition
	for tp := range c.unsought {
		positions = append(positions, position(tp, c.owned[tp].next))
	}
	results, err := c.member.SeekPartitions(positions)
	if err != nil {
		c.problem = during("seek", err)
	}
	for _, p := range results {
		if p.Error == nil {
			delete(c.unsought, partitionOf(p))
		}
	}
}

func (c *consumer) Commit(ctx context.Context, offsets driver.Offsets) error {
	if c.life.Err() != nil {
		return errClosed
	}
	if len(offsets) == 0 {
		return nil
	}
	list := offsetList(offsets)
	err := c.do(ctx, func() error {
		// One at a time, so that an abandoned commit neither overtakes a later one nor piles up threads.
		if err := c.committing.Acquire(ctx, 1); err != nil {
			return err
		}
		defer c.committing.Release(1)
		if c.life.Err() != nil {
			return driver.ErrClosed
		}
		results, err := c.member.CommitOffsets(list)
		return errors.Join(err, firstError(results))
	})
	if err != nil {
		return fmt.Errorf("confluent: commit: %w", err)
	}
	c.reached()
	return nil
}

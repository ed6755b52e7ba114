package franz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/internal/sending"
	"github.com/fxharbor/harbor/record"
)

// A producer keeps the queue's bound itself: franz-go ties its wait to a context that goes on to
// cancel the record, and with it the rest of the batch.
type producer struct {
	client  *client
	options driver.ProducerOptions
	open    func(...kgo.Opt) (*client, error) // Makes another client like the first.
	pacer   *pacer                            // Nil if the settings fix a linger.
	room    sending.Room
	traffic traffic
	pending sync.WaitGroup // Records whose done has not returned, and lanes that are running.

	mu     sync.Mutex
	lanes  map[string]*lane
	closed bool
}

// A send is one record on its way.
type send struct {
	wire   kgo.Record
	record *record.Record
	done   func(error)
	lane   *lane
	size   int
	queued time.Time
	before trafficCount // As it stood when the record was last handed to a client.
}

func (f *franz) Producer(c driver.Client, o driver.ProducerOptions) (driver.Producer, error) {
	compression, err := codec(o.Compression)
	if err != nil {
		return nil, err
	}
	partitioner, err := newPartitioner(o.Partitioner)
	if err != nil {
		return nil, err
	}
	p := &producer{options: o, room: sending.NewRoom(), lanes: map[string]*lane{}}
	// franz-go looks at a record's age only between requests, so those must end well within it.
	step := min(max(o.Timeout/3, 500*time.Millisecond), 10*time.Second)
	defaults := []kgo.Opt{
		kgo.ProduceRequestTimeout(step),
		kgo.RequestTimeoutOverhead(step),
		kgo.DialTimeout(step),
		kgo.RetryTimeout(step),
		kgo.ProducerBatchCompression(compression),
	}
	defaults = slices.DeleteFunc(defaults, func(opt kgo.Opt) bool { return f.hasOption(optionName(opt)) })
	opts := append(defaults,
		kgo.RecordPartitioner(partitioner),
		kgo.RecordDeliveryTimeout(max(o.Timeout, time.Second)), // franz-go's least.
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.WithHooks(&p.traffic),
	)
	if o.Unacknowledged {
		opts = append(opts, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	} else {
		// Otherwise a record that was written and never answered would wait for ever.
		opts = append(opts, kgo.AllowIdempotentProduceCancellation())
	}
	p.open = func(own ...kgo.Opt) (*client, error) { return f.open(c, slices.Concat(opts, own)...) }
	if p.client, err = p.open(kgo.ProducerLinger(cmp.Or(o.Linger, pacedLinger)), kgo.ProducerBatchMaxBytes(maxBatch)); err != nil {
		return nil, err
	}
	if o.Linger == 0 {
		p.pacer = newPacer(p.client)
	}
	return p, nil
}

func (p *producer) Produce(ctx context.Context, r *record.Record, done func(error)) {
	refuse := func(err error) { done(fmt.Errorf("franz: send to %s: %w: %w", r.Topic, driver.ErrNotSent, err)) }
	if err := checkRecord(r, p.options.MaxRecordSize); err != nil {
		refuse(err)
		return
	}
	if !p.begin() {
		refuse(driver.ErrClosed)
		return
	}
	s := &send{wire: toKgo(r), record: r, done: done, size: wireSize(r)}
	if err := p.room.Enter(ctx, s.size); err != nil {
		refuse(fmt.Errorf("the queue is full: %w", err))
		p.pending.Done()
	} else if p.admit(s) {
		p.hand(p.client, s, s.settle)
		p.pacer.count(+1)
	}
}

// begin has Close wait for a send, unless it is too late.
func (p *producer) begin() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.pending.Add(1)
	}
	return !p.closed
}

// admit reports whether s may go straight to the shared client.
func (p *producer) admit(s *send) (direct bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.queued = time.Now()
	if s.wire.Timestamp.IsZero() {
		s.wire.Timestamp = s.queued
	}
	if s.lane = p.lanes[s.wire.Topic]; s.lane == nil {
		s.lane = &lane{producer: p}
		p.lanes[s.wire.Topic] = s.lane
	}
	return s.lane.enter(s)
}

func (p *producer) hand(cl *client, s *send, promise func(*kgo.Record, error)) {
	s.before = p.traffic.count()
	cl.Produce(context.Background(), &s.wire, promise)
}

// finish reports a record's outcome. A failure must already say whether the record may have landed.
func (p *producer) finish(s *send, err error) {
	p.room.Leave(s.size)
	if err == nil {
		s.record.Partition, s.record.Offset = s.wire.Partition, s.wire.Offset
	}
	s.done(err)
	p.pending.Done()
}

// outcome words the error with which cl gave a record back.
func (p *producer) outcome(cl *client, s *send, err error) error {
	if err == nil {
		return nil
	}
	kind := driver.ErrUnknownOutcome
	switch {
	case s.wire.Partition == record.AnyPartition, // It never joined a batch.
		badBatch(err),
		(badTopic(err) || denied(err)) && p.allAnswered(s),
		cl.lastOutage() != nil && p.traffic.written.Load() == s.before.written:
		kind = driver.ErrNotSent
	}
	return cl.explain("send to "+s.wire.Topic+": "+kind.Error(), marked{err, kind})
}

// allAnswered reports whether every request that may have carried s got its answer.
func (p *producer) allAnswered(s *send) bool {
	return p.traffic.unanswered.Load() == s.before.unanswered
}

func (p *producer) Close(ctx context.Context) error {
	p.mu.Lock()
	again := p.closed
	p.closed = true
	p.mu.Unlock()
	if again {
		p.pending.Wait()
		return nil
	}
	giveUp := context.AfterFunc(ctx, func() {
		p.client.kill() // Lanes follow it.
		p.client.Close()
	})
	unfinished := !p.room.Empty()
	_ = p.client.Flush(ctx) // Cuts any linger short. The wait that counts is the next one.
	p.pending.Wait()
	gaveUp := !giveUp()
	p.client.close(ctx)
	for _, l := range p.lanes {
		if l.client != nil {
			l.client.close(ctx)
		}
	}
	if gaveUp && unfinished {
		return fmt.Errorf("franz: close the producer: gave up on queued records: %w", errors.Join(ctx.Err(), p.client.lastOutage()))
	}
	return nil
}

// marked is an error that also matches kind, without saying so.
type marked struct {
	error
	kind error
}

func (m marked) Unwrap() []error { return []error{m.error, m.kind} }

// traffic counts produce requests, which is how a failed record is known never to have left.
type traffic struct {
	written, unanswered atomic.Int64
}

type trafficCount struct {
	written, unanswered int64
}

func (t *traffic) count() trafficCount {
	return trafficCount{t.written.Load(), t.unanswered.Load()}
}

func (t *traffic) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, bytes int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() && bytes > 0 {
		t.written.Add(1)
	}
}

func (t *traffic) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == kmsg.Produce.Int16() && e2e.BytesWritten > 0 && e2e.Err() != nil {
		t.unanswered.Add(1)
	}
}

package producer

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/fxharbor/harbor/internal/scope"
	"github.com/fxharbor/harbor/record"
)

// A delivery says how a send's finished records leave.
type delivery struct {
	cluster        *cluster
	unacknowledged bool
	named          SendFunc   // The sender's own middleware around the delivery, or nil.
	sink           scope.Sink // Takes them in place of the broker.
}

func (d delivery) intercepted() bool { return d.cluster.p.chain != nil || d.named != nil }

// send takes over finished records, of which there is at least one, and waits for the result.
func (p *Producer) send(ctx context.Context, d delivery, records []record.Record) error {
	if d.sink = scope.SinkOf(ctx); d.sink == nil && !d.intercepted() && ctx.Done() == nil {
		ctx = p.sharedTimeout() // Nothing from here on reads ctx's values.
	} else {
		var cancel context.CancelFunc
		ctx, cancel = p.bound(ctx)
		defer cancel()
	}
	if d.intercepted() {
		return p.intercept(ctx, &Outgoing{Records: records, delivery: d})
	}
	if err := d.admit(ctx, records); err != nil {
		return err
	}
	if d.sink != nil {
		return d.keep(ctx, records)
	}
	return d.launch(ctx, records).outcome(ctx)
}

func (d delivery) admit(ctx context.Context, records []record.Record) error {
	if d.cluster.p.closed.Load() {
		return sendFailure(records[0].Topic, ErrNotSent, errClosed)
	}
	if ctx.Err() != nil {
		return sendFailure(records[0].Topic, ErrNotSent, context.Cause(ctx))
	}
	return d.cluster.admit(ctx, records, d.sink != nil)
}

func (d delivery) keep(ctx context.Context, records []record.Record) error {
	topic := records[0].Topic
	if err := d.sink.Keep(ctx, d.cluster.name, records); err != nil {
		return sendFailure(topic, ErrNotSent, err)
	}
	return nil
}

// produce queues r. It calls done once, under the rules of [driver.Producer].
func (d delivery) produce(ctx context.Context, r *record.Record, done func(error)) {
	client, topic := &d.cluster.acked, r.Topic
	if d.unacknowledged {
		client = &d.cluster.unacked
	}
	client.Produce(ctx, r, func(err error) {
		if err == nil {
			done(nil)
			return
		}
		if errors.Is(err, ErrUnknownTopic) {
			d.cluster.outputs.Forget(topic)
		}
		done(sendFailure(topic, ErrUnknownOutcome, withFix(err)))
	})
}

// A flight is records that a client holds. It outlives a caller who gives up.
type flight struct {
	records []record.Record
	landed  chan struct{} // Closed when every record has its result.

	mu      sync.Mutex
	errs    []error // errPending until a record has its result.
	one     [1]error
	pending int
}

var errPending = errors.New("pending")

func (d delivery) launch(ctx context.Context, records []record.Record) *flight {
	f := &flight{records: records, landed: make(chan struct{}), pending: len(records)}
	f.errs = f.one[:0]
	for range records {
		f.errs = append(f.errs, errPending)
	}
	for i := range records {
		d.produce(ctx, &records[i], func(err error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.errs[i] = err
			if f.pending--; f.pending == 0 {
				close(f.landed)
			}
		})
	}
	return f
}

// results waits, until ctx ends, and returns each record's result.
func (f *flight) results(ctx context.Context) []error {
	if await(ctx, f.landed) {
		return f.errs
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	errs := slices.Clone(f.errs)
	for i, err := range errs {
		if errors.Is(err, errPending) {
			errs[i] = sendFailure(f.records[i].Topic, ErrUnknownOutcome, gaveUp(ctx))
		}
	}
	return errs
}

// outcome is results as one error.
func (f *flight) outcome(ctx context.Context) error { return combine(f.results(ctx)) }

func combine(errs []error) error {
	if len(errs) == 1 {
		return errs[0]
	}
	if slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		return &BatchError{Errs: errs}
	}
	return nil
}

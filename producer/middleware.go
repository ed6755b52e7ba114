package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fxharbor/harbor/internal/suggest"
	"github.com/fxharbor/harbor/record"
)

// A Middleware wraps every send, after encoding. It may change the records, refuse them by
// returning an error without calling next, and look at or replace the result.
type Middleware func(next SendFunc) SendFunc

// A SendFunc sends out's records and returns the result, of an asynchronous send too.
type SendFunc func(ctx context.Context, out *Outgoing) error

// Outgoing is one send on its way through the middleware. Pass the same one on to next.
type Outgoing struct {
	// Records carry their send headers. Replace a key's or a value's bytes rather than write into
	// them. After next, those that the broker acknowledged have their Partition and Offset.
	Records []record.Record
	Cluster string // Empty for the main one. Changing it has no effect.
	Kept    bool   // A transaction or the outbox takes the records, and lands them later or never.

	delivery delivery
	topic    string // As first addressed, for errors.
	reached  bool   // The records may have left.
	queued   func() // Lets an asynchronous caller go on.
}

// Use adds middleware outside all that the producer has. Call it before the first send.
func (p *Producer) Use(m Middleware) {
	inner := p.chain
	if inner == nil {
		inner = deliverNamed
	}
	p.chain = m(func(ctx context.Context, out *Outgoing) error { return out.tell(inner(ctx, out)) })
}

// intercept runs the middleware.
func (p *Producer) intercept(ctx context.Context, out *Outgoing) error {
	out.Cluster, out.Kept, out.topic = out.delivery.cluster.name, out.delivery.sink != nil, out.Records[0].Topic
	chain := p.chain
	if chain == nil {
		chain = deliverNamed
	}
	return out.tell(chain(ctx, out))
}

// tell makes sure that a middleware's own errors tell the outcome too.
func (out *Outgoing) tell(err error) error {
	if out.reached && errors.Is(err, ErrNotSent) {
		err = fmt.Errorf("a middleware tried more than once, and another try than this may have arrived: %w", withoutOutcome{err})
	}
	if err == nil || hasOutcome(err) {
		return err
	}
	if out.reached {
		return sendFailure(out.topic, ErrUnknownOutcome, err)
	}
	return sendFailure(out.topic, ErrNotSent, err)
}

// chainOf puts the named middleware around the delivery. It returns nil for no names.
func (p *Producer) chainOf(names []string) (SendFunc, error) {
	if len(names) == 0 {
		return nil, nil
	}
	chain := SendFunc(deliver)
	for _, name := range slices.Backward(names) {
		if m := p.named[name]; m != nil {
			chain = m(chain)
			continue
		}
		return nil, fmt.Errorf("no producer middleware is named %q; %s", name, suggest.Registered(name, p.named, "fxharbor.NamedProducerMiddleware"))
	}
	return chain, nil
}

func deliverNamed(ctx context.Context, out *Outgoing) error {
	if named := out.delivery.named; named != nil {
		return named(ctx, out)
	}
	return deliver(ctx, out)
}

// deliver is the innermost SendFunc.
func deliver(ctx context.Context, out *Outgoing) error {
	d := out.delivery
	if d.cluster == nil {
		return errors.New("a middleware made an Outgoing of its own; change and pass on the one that it is given")
	}
	if len(out.Records) == 0 {
		return nil
	}
	if err := d.admit(ctx, out.Records); err != nil {
		return err
	}
	// The middleware still has its records, while the client or the sink may hold these for longer.
	records := slices.Clone(out.Records)
	for i := range records {
		records[i].Headers = slices.Clone(records[i].Headers)
	}
	if d.sink != nil {
		err := d.keep(ctx, records)
		out.reached = out.reached || err == nil
		return err
	}
	flight := d.launch(ctx, records)
	if out.queued != nil {
		out.queued()
	}
	errs := flight.results(ctx)
	for i, err := range errs {
		out.reached = out.reached || !errors.Is(err, ErrNotSent)
		if err == nil {
			out.Records[i].Partition, out.Records[i].Offset = records[i].Partition, records[i].Offset
		}
	}
	return combine(errs)
}

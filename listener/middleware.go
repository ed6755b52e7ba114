package listener

import (
	"context"
	"slices"

	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/tags"
)

// Middleware wraps handlers of any type, single or batch. It runs after decoding and validation,
// inside the timeout and any transaction.
//
// It can wrap (pass next another context), skip (take messages out of the call, or return without
// calling next), and reclassify (return another error, or Fail a message anew).
type Middleware func(next Handler) Handler

// A Handler is the rest of the chain. Its error fails each message that has not failed already.
type Handler func(ctx context.Context, call *Call) error

// A Call is one run of a handler, with one message unless the listener takes batches.
// Each message's Value points to the value that the handler will get; its other fields are copies.
type Call struct {
	Listener string
	Batch[any]

	passages []passage // In offset order.
}

// Guard makes middleware that lets through only the messages that allow accepts.
// One that it turns down without an error is finished, unhandled: idempotent does not remember it.
func Guard(allow func(ctx context.Context, m *Message[any]) (bool, error)) Middleware {
	return func(next Handler) Handler {
		return func(ctx context.Context, call *Call) error {
			allowed := make([]*Message[any], 0, len(call.Messages))
			for i, m := range call.Messages {
				if ok, err := allow(ctx, m); err != nil {
					call.Fail(i, err)
				} else if ok {
					allowed = append(allowed, m)
				}
			}
			if len(allowed) == len(call.Messages) {
				return next(ctx, call)
			}
			call.pass(ctx, next, allowed)
			return call.lift()
		}
	}
}

// Reclassify makes middleware that passes every failure through filter, which may return nil to forgive it.
func Reclassify(filter func(error) error) Middleware {
	return func(next Handler) Handler {
		return func(ctx context.Context, call *Call) error {
			call.pass(ctx, next, call.Messages)
			for i := range call.Messages {
				if err := call.Err(i); err != nil {
					call.Fail(i, filter(err))
				}
			}
			return call.lift()
		}
	}
}

// lift turns a lone message's failure into the call's error, where outer middleware looks for it.
func (c *Call) lift() error {
	if len(c.Messages) != 1 {
		return nil
	}
	defer c.Fail(0, nil)
	return c.Err(0)
}

// pass calls next with some messages. Its error fails them all, whatever next has done to the list.
func (c *Call) pass(ctx context.Context, next Handler, messages []*Message[any]) {
	all := c.Messages
	c.Messages = slices.Clone(messages)
	err := next(ctx, c)
	c.Messages = all
	for _, m := range messages {
		if c.errOf(m) == nil {
			c.fail(m, err)
		}
	}
}

// Use returns the endpoint with middleware around its handler, the first outermost.
// It is how an app without fx gives one listener middleware that has no name.
func Use(e Endpoint, middleware ...Middleware) Endpoint {
	b := pipeline.Open(e)
	if len(middleware) == 0 || b.Err != nil {
		return e
	}
	build := b.Build
	b.Build = func(route *pipeline.Route) (pipeline.Handler, error) {
		handler, err := build(route)
		chain := innermost(route.Tag, handler.Handle)
		for _, wrap := range slices.Backward(middleware) {
			chain = wrap(chain)
		}
		handler.Handle = outermost(route.Name, chain)
		return handler, err
	}
	return b.Seal()
}

// A passage is one message's way through a call.
type passage struct {
	message *Message[any]
	// A copy, since middleware may return while the handler runs on, and the engine's is used again.
	delivery pipeline.Delivery
	sends    []record.Record // What the handler has left in the copy. Guarded by the call's lock.
	reached  int             // Likewise. How often the handler got it.
	deferred bool            // Likewise. It was kept from the handler, behind an earlier failure.
}

// hear takes in what became of a copy that was passed on. It may have met another layer of middleware.
func (p *passage) hear(d *pipeline.Delivery) {
	p.sends, p.deferred = d.Sends, d.Outcome == outcome.Again
	if !d.Ran {
		p.reached--
	}
}

func outermost(name string, chain Handler) func(context.Context, []*pipeline.Delivery) error {
	return func(ctx context.Context, deliveries []*pipeline.Delivery) error {
		call := &Call{Listener: name, passages: make([]passage, len(deliveries))}
		call.Messages = make([]*Message[any], len(deliveries))
		for i, d := range deliveries {
			m := &wrap[any](d).Message
			m.Value = d.Message.Decoded()
			call.Messages[i], call.passages[i] = m, passage{message: m, delivery: *d}
		}
		defer func() {
			call.mu.Lock()
			defer call.mu.Unlock()
			for i, d := range deliveries {
				p := &call.passages[i]
				if d.Outcome, d.Sends, d.Ran = outcome.Of(call.failed[p.message]), p.sends, p.reached > 0; p.deferred {
					d.Outcome = outcome.Again
				}
			}
		}()
		return chain(ctx, call)
	}
}

func innermost(tag tags.Tag, handle func(context.Context, []*pipeline.Delivery) error) Handler {
	return func(ctx context.Context, call *Call) error {
		passages := call.admitted(tag)
		if len(passages) == 0 {
			return nil
		}
		deliveries := make([]*pipeline.Delivery, len(passages))
		for i, p := range passages {
			deliveries[i] = new(p.delivery)
		}
		defer func() {
			for i, d := range deliveries {
				if d.Outcome.Err != nil {
					call.fail(passages[i].message, d.Outcome.Err)
				}
				call.mu.Lock()
				passages[i].hear(d)
				call.mu.Unlock()
			}
		}()
		return handle(ctx, deliveries)
	}
}

// admitted returns the messages that middleware has neither taken out nor failed. In partition order
// it stops at a failed one that will be tried in place: the handler cannot know to wait for it.
func (c *Call) admitted(tag tags.Tag) (passages []*passage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	present := make(map[*Message[any]]bool, len(c.Messages))
	for _, m := range c.Messages {
		present[m] = true
	}
	behind := false
	for i := range c.passages {
		p := &c.passages[i]
		o := outcome.Of(c.failed[p.message])
		if present[p.message] { // One that an earlier call of next put off stays so.
			if p.deferred = behind && o.Err == nil; !behind && o.Err == nil {
				passages = append(passages, p)
				p.reached++
			}
		}
		stays := p.deferred || o.Verb == outcome.Hold || o.Verb == outcome.Fail && (tag.Block || tag.Attempts > 1)
		behind = behind || stays && tag.Order == tags.ByPartition
	}
	return passages
}

// Package pipeline is the seam between the engine, its policies and the typed listeners.
//
// A call's deliveries pass through stages: trace, breaker, decode, idempotency, transaction,
// middleware, handler. A stage gives each delivery an outcome, or leaves that to the next stage.
package pipeline

import (
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/record"
)

// A Delivery is one record on its way through the stages. Once it is settled the engine
// uses it for another record, so nothing may keep it past its After hooks.
type Delivery struct {
	Record  record.Record // As fetched. Nothing changes it, or its bytes.
	Trail   *trail.Trail  // Nil on the source topic, or if the record's trail is not valid.
	Route   *Route
	Source  string // The source topic, also on a retry.
	Attempt int

	Received time.Time // When it was fetched.

	Trace   Trace   // Set by telemetry.
	Message Message // Set by decoding.
	Skipped bool    // Set by decoding: the value shows that it is for others, so it does not count as handled.
	Ran     bool    // This attempt has reached the handler: no stage or middleware kept it back.
	Outcome outcome.Outcome
	Sends   []record.Record // Land with the outcome, before the offset or together with it.
	Bundle  *Bundle         // Nil unless it shares its Sends with others.
	Pending *Pending        // Nil unless asynchronous sends outlived the handler.

	Sequence int64 // The engine's own: its place among a transaction's outcomes.

	after func(Settlement)
}

// A Trace ties log lines and hops to the span of an attempt.
type Trace interface {
	LogFields() []zap.Field
	// Hop hears of a hop before it is sent, and may add headers to it. It returns a function
	// for [Delivery.After], or nil.
	Hop(d *Delivery, hop *record.Record) func(Settlement)
}

// LogFields are the ids of the attempt's span, if it has one.
func (d *Delivery) LogFields() []zap.Field {
	if d.Trace == nil {
		return nil
	}
	return d.Trace.LogFields()
}

// A Message is a decoded record. Each attempt has a new one.
type Message interface {
	// Decoded points to the value.
	Decoded() any
	// Context is for the call that it leads. The two share an allocation: a handler may keep either.
	Context() *Context
}

// A Bundle ties together a batch whose sends cannot be told apart: a transaction takes all of it or none.
type Bundle struct {
	Last int64 // Its highest offset.
}

// An Origin is a record's place on its source topic.
type Origin struct {
	record.TopicPartition
	Offset    int64
	Timestamp time.Time
}

// String reads "orders/3/42". It identifies a message that has no id.
func (o Origin) String() string {
	return o.Topic + "/" + strconv.Itoa(int(o.Partition)) + "/" + strconv.FormatInt(o.Offset, 10)
}

// Origin is the same on every hop and redrive.
func (d *Delivery) Origin() Origin {
	if t := d.Trail; t != nil {
		return Origin{record.TopicPartition{Topic: t.Topic, Partition: t.Partition}, t.Offset, t.Timestamp}
	}
	return Origin{d.Record.TopicPartition(), d.Record.Offset, d.Record.Timestamp}
}

// A Cause is what identifies a message to the sends that follow from it. It may outlive its delivery.
type Cause struct {
	record.TopicPartition
	offset  int64
	headers record.Headers
}

// Cause is the same on every hop and redrive.
func (d *Delivery) Cause() Cause {
	origin := d.Origin()
	return Cause{origin.TopicPartition, origin.Offset, d.Record.Headers}
}

// MessageID is the record's x-message-id, else its origin.
func (c Cause) MessageID() string {
	if id := c.headers.Get(record.HeaderMessageID); id != "" {
		return id
	}
	return Origin{TopicPartition: c.TopicPartition, Offset: c.offset}.String()
}

// CorrelationID is the record's x-correlation-id, else its message id: the message begins a chain.
func (c Cause) CorrelationID() string {
	if id := c.headers.Get(record.HeaderCorrelationID); id != "" {
		return id
	}
	return c.MessageID()
}

// MessageID is its [Cause]'s.
func (d *Delivery) MessageID() string { return d.Cause().MessageID() }

// CorrelationID is its [Cause]'s.
func (d *Delivery) CorrelationID() string { return d.Cause().CorrelationID() }

// A Settlement is what became of an attempt's outcome.
type Settlement struct {
	// Landed is true once the outcome is safe: its sends or its hop are acknowledged, and its
	// transaction is committed. It is false for an attempt that is to be repeated, here or elsewhere.
	Landed bool
	Hop    string // The topic that the message hopped to, if it did.
}

// After has fn called once, when this attempt is settled. fn must not block.
func (d *Delivery) After(fn func(Settlement)) {
	earlier := d.after
	if earlier == nil {
		d.after = fn
		return
	}
	d.after = func(s Settlement) { earlier(s); fn(s) }
}

// Settle ends an attempt. Only the engine calls it.
func (d *Delivery) Settle(s Settlement) {
	if fn := d.after; fn != nil {
		d.after = nil
		fn(s)
	}
}

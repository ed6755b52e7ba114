package pipeline

import (
	"context"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/tags"
)

// A Stage runs one call: deliveries of one route and one partition, in offset order. A single
// message is a call of one. Outcomes start as Done. ctx ends when the partition's work is abandoned.
type Stage func(ctx context.Context, call []*Delivery)

// A Policy adds one behaviour to routes.
type Policy interface {
	// Wrap runs at start-up. Its error is a mistake in the route's tag or type.
	Wrap(route *Route, next Stage) (Stage, error)
}

// A Handler is the typed end of a route.
type Handler struct {
	// Decode sets the delivery's Message.
	Decode func(ctx context.Context, d *Delivery) error
	// Handle may fail single deliveries through their Outcome. Its error fails the others.
	Handle func(ctx context.Context, call []*Delivery) error
	// Around, unless nil, is a stage between decoding and idempotency.
	Around func(next Stage) Stage
}

// A Route is one listener, or one field of a controller.
type Route struct {
	Name    string
	Service string
	Tag     tags.Tag
	Batch   bool
	Type    reflect.Type // Of the value.
	Codecs  *codec.Set
	Log     *zap.Logger
	Redact  func(error) string                // The text of a handler's error, as it may be shown.
	Pace    func(time.Duration) time.Duration // Shortens waits in tests.
	// CheckSend says why the broker would refuse a record, so that it can be kept out of Sends.
	// It wraps codec.ErrUnavailable if the cluster does not answer.
	CheckSend func(context.Context, *record.Record) error

	// A handler or a policy may set these while the route is built.

	// Accept skips records before they are decoded.
	Accept func(*record.Record) bool
	// Match picks a pattern's topics, in place of the expression and the rule on failure topics.
	Match func(topic string) bool
	// Seek gives offsets at which partitions start, the first time that they are assigned.
	// Only under order=partition does one pass the group's commit.
	Seek map[record.TopicPartition]int64
	// SeekOnlyNew keeps Seek to partitions that have no commit.
	SeekOnlyNew bool
	// OnDead gives records that land along with a dead letter.
	OnDead func(*Delivery) []record.Record
	// IsReply picks the Sends that a caller waits for. One that cannot be sent fails its message, as
	// the handler's own send would, or is given up if it goes with a dead letter.
	IsReply func(*record.Record) bool
	// Watch hears of Assigned, Revoked and Stopped, in order and with none missed. It must not block.
	Watch func(event.Event)
}

// Group is the consumer group that reads a source topic for this route.
func (r *Route) Group(source string) string { return r.Tag.GroupFor(r.Service, r.Name, source) }

// Conclude gives o to each delivery that has not failed already.
func Conclude(call []*Delivery, o outcome.Outcome) {
	for _, d := range call {
		if d.Outcome.Verb == outcome.Done {
			d.Outcome = o
		}
	}
}

// Undecided returns, in a new slice, the deliveries that no stage has failed or held.
func Undecided(call []*Delivery) []*Delivery {
	return slices.DeleteFunc(slices.Clone(call), func(d *Delivery) bool { return d.Outcome.Verb != outcome.Done })
}

// AllOrAgain reports whether a whole call succeeded. If it did not, its transaction is void, so
// those that did succeed run again.
func AllOrAgain(call []*Delivery) bool {
	for _, d := range call {
		if d.Outcome.Verb != outcome.Done {
			Conclude(call, outcome.Again)
			return false
		}
	}
	return true
}

package producer

import (
	"context"
	"time"

	"github.com/fxharbor/harbor/internal/scope"
	"github.com/fxharbor/harbor/internal/stamp"
	"github.com/fxharbor/harbor/record"
)

// An Option changes one record of a send.
type Option func(*record.Record)

// Header adds a header. A key may repeat.
func Header(key, value string) Option {
	return func(r *record.Record) { r.Headers.Add(key, value) }
}

// MessageID sets x-message-id in place of a random UUID. Idempotent listeners run once for each id.
func MessageID(id string) Option { return idOption(record.HeaderMessageID, id) }

// CorrelationID sets x-correlation-id in place of the context's.
func CorrelationID(id string) Option { return idOption(record.HeaderCorrelationID, id) }

func idOption(key, id string) Option {
	return func(r *record.Record) {
		if id != "" {
			r.Headers.Set(key, id)
		}
	}
}

// Partition sends to this partition, whatever the key.
func Partition(partition int32) Option {
	return func(r *record.Record) { r.Partition = partition }
}

// Timestamp sets the record's timestamp in place of the time of the send.
func Timestamp(t time.Time) Option {
	return func(r *record.Record) { r.Timestamp = t }
}

type correlationKey struct{}

// WithCorrelationID makes the sends that use the returned context carry id, such as a request's.
func WithCorrelationID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, correlationKey{}, id)
}

// CorrelationIDFrom returns the id that a send with ctx would inherit: that of [WithCorrelationID],
// else that of the message being handled, else "".
func CorrelationIDFrom(ctx context.Context) string {
	correlation, _ := cause(ctx)
	return correlation
}

func cause(ctx context.Context) (correlation, causation string) {
	if call := scope.CallOf(ctx); call != nil {
		correlation, causation = call.Cause()
	}
	if id, _ := ctx.Value(correlationKey{}).(string); id != "" {
		correlation = id
	}
	return correlation, causation
}

func (p *Producer) stamp(ctx context.Context, r *record.Record) {
	correlation, causation := cause(ctx)
	stamp.Add(r, p.config.Service, correlation, causation)
}

package listener

import (
	"bytes"
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/record"
)

// A Message is one decoded, validated record. It is the handler's own, to change or to keep:
// a retry starts from the original bytes. A kept one may keep those, and its call's context, in memory.
// A literal one works in a unit test.
type Message[T any] struct {
	Value   T
	Key     []byte
	Headers record.Headers

	// As on the source topic, also on a retry.
	Topic     string
	Partition int32
	Offset    int64
	Timestamp time.Time

	Attempt       int    // From 1. It counts tries in place and on every level, and starts again after a redrive.
	CorrelationID string // Empty if the record carries none.
	Tombstone     bool   // The record has no value, and Value is zero.

	log   *zap.Logger
	trace pipeline.Trace
}

// Logger returns the listener's logger, with the message's place and ids. A literal message logs nothing.
func (m *Message[T]) Logger() *zap.Logger {
	if m.log == nil {
		return zap.NewNop()
	}
	fields := []zap.Field{
		zap.String("topic", m.Topic), zap.Int32("partition", m.Partition), zap.Int64("offset", m.Offset), zap.Int("attempt", m.Attempt),
	}
	if m.CorrelationID != "" {
		fields = append(fields, zap.String("correlation_id", m.CorrelationID))
	}
	if m.trace != nil {
		fields = append(fields, m.trace.LogFields()...)
	}
	return m.log.With(fields...)
}

// A parcel is a message with room for a short key and a context, so that one allocation serves all three.
type parcel[T any] struct {
	Message[T]
	context pipeline.Context
	key     [40]byte
}

func (p *parcel[T]) Decoded() any               { return &p.Value }
func (p *parcel[T]) Context() *pipeline.Context { return &p.context }

func messageOf[T any](d *pipeline.Delivery) *Message[T] { return &d.Message.(*parcel[T]).Message }

// wrap copies what the handler could change: the record's own bytes must stay whole for a hop.
func wrap[T any](d *pipeline.Delivery) *parcel[T] {
	r, origin := &d.Record, d.Origin()
	p := &parcel[T]{Message: Message[T]{
		Headers: r.Headers.Clone(),
		Topic:   d.Source, Partition: origin.Partition, Offset: origin.Offset, Timestamp: origin.Timestamp,
		Attempt: d.Attempt, CorrelationID: r.Headers.Get(record.HeaderCorrelationID), Tombstone: r.Value == nil,
		log: d.Route.Log, trace: d.Trace,
	}}
	if r.Key != nil && len(r.Key) <= len(p.key) {
		p.Key = append(p.key[:0], r.Key...)
	} else {
		p.Key = bytes.Clone(r.Key)
	}
	return p
}

func decoder[T any](route *pipeline.Route) (func(context.Context, *pipeline.Delivery) error, error) {
	values, err := codec.ForDecoding[T](route.Codecs, route.Tag.Codec)
	return func(ctx context.Context, d *pipeline.Delivery) error {
		p := wrap[T](d)
		d.Message = p
		if p.Tombstone {
			return nil
		}
		return values.Decode(ctx, codec.Payload{Topic: d.Source, Data: d.Record.Value, Headers: d.Record.Headers, Received: d.Received}, &p.Value)
	}, err
}

package producer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/record"
)

// A SenderOption changes how a sender encodes, or where it sends.
type SenderOption func(*senderOptions)

type senderOptions struct {
	codec, keyCodec, cluster string
	use                      []string
}

// Codec names the values' codec. The default is json, or raw for []byte and string.
func Codec(name string) SenderOption { return func(o *senderOptions) { o.codec = name } }

// KeyCodec names the keys' codec, with the same default.
func KeyCodec(name string) SenderOption { return func(o *senderOptions) { o.keyCodec = name } }

// Cluster sends to the cluster set in HARBOR_CLUSTER_<NAME>_* instead of the main one.
func Cluster(name string) SenderOption { return func(o *senderOptions) { o.cluster = name } }

// Use adds named middleware to this sender, in the order given and inside the producer's own.
func Use(names ...string) SenderOption {
	return func(o *senderOptions) { o.use = append(o.use, names...) }
}

func settle(opts []SenderOption) senderOptions {
	var o senderOptions
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// A Sender sends values of one type to one topic, under string keys. An empty key means no key.
type Sender[T any] struct{ KeyedSender[string, T] }

// For returns a sender. A mistake in it fails [Producer.Start], and every send.
func For[T any](p *Producer, topic string, opts ...SenderOption) *Sender[T] {
	s := &Sender[T]{*ForKeyed[string, T](p, topic, opts...)}
	encode, plain := s.encodeKey, settle(opts).keyCodec == ""
	s.encodeKey = func(ctx context.Context, r *record.Record, key string) error {
		switch {
		case key == "":
		case plain:
			r.Key = []byte(key)
		default:
			return encode(ctx, r, key)
		}
		return nil
	}
	return s
}

// A KeyedSender sends values of one type to one topic, under keys that have a codec of their own.
// It is safe for many goroutines.
type KeyedSender[K, T any] struct {
	p         *Producer
	topic     string
	delivery  delivery
	values    *codec.Typed[T]
	encodeKey func(context.Context, *record.Record, K) error
	mistake   error
}

// ForKeyed is [For] with typed keys, which are validated and encoded like values.
func ForKeyed[K, T any](p *Producer, topic string, opts ...SenderOption) *KeyedSender[K, T] {
	o := settle(opts)
	values, valueErr := codec.ForEncoding[T](p.codecs, o.codec)
	keys, keyErr := codec.ForEncoding[K](p.codecs, o.keyCodec)
	if keyErr != nil {
		keyErr = fmt.Errorf("key: %w", keyErr)
	}
	cluster, clusterErr := p.cluster(o.cluster)
	named, useErr := p.chainOf(o.use)
	s := &KeyedSender[K, T]{p: p, topic: topic, delivery: delivery{cluster: cluster, named: named}, values: values}
	s.encodeKey = func(ctx context.Context, r *record.Record, key K) (err error) {
		if r.Key, err = encode(ctx, keys, r, &key, true); err != nil {
			return fmt.Errorf("key: %w", err)
		}
		return nil
	}
	if err := errors.Join(topicrules.Check(topic), clusterErr, useErr, valueErr, keyErr); err != nil {
		s.mistake = fmt.Errorf("sender of %s to %q: %w", reflect.TypeFor[T](), topic, err)
	}
	p.declare(o.cluster, topic, s.mistake)
	return s
}

func encode[V any](ctx context.Context, c *codec.Typed[V], r *record.Record, v *V, isKey bool) ([]byte, error) {
	payload := codec.Payload{Topic: r.Topic, IsKey: isKey, Headers: r.Headers}
	err := c.Encode(ctx, &payload, v)
	r.Headers = payload.Headers
	return payload.Data, err
}

// Send returns once the broker has acknowledged the record or, in a transaction, once the record
// has joined it. If ctx has no deadline, it gives up after the send timeout, 30 s by default.
func (s *KeyedSender[K, T]) Send(ctx context.Context, key K, v T, opts ...Option) error {
	return s.sendOne(ctx, key, &v, opts)
}

// Tombstone sends a record with no value, which deletes its key from a compacted topic.
func (s *KeyedSender[K, T]) Tombstone(ctx context.Context, key K, opts ...Option) error {
	return s.sendOne(ctx, key, nil, opts)
}

func (s *KeyedSender[K, T]) sendOne(ctx context.Context, key K, v *T, opts []Option) error {
	records := make([]record.Record, 1)
	if err := s.build(ctx, &records[0], key, v, opts); err != nil {
		return sendFailure(s.topic, ErrNotSent, err)
	}
	return s.p.send(ctx, s.delivery, records)
}

// SendAsync returns once the record is queued; ctx bounds only that.
//
// In a handler, the message is finished only when the record is acknowledged, and fails if the
// send does; likewise a transaction. Elsewhere, a failure that nobody waits for is logged, and
// reported by [Producer.Close].
func (s *KeyedSender[K, T]) SendAsync(ctx context.Context, key K, v T, opts ...Option) *Result {
	result := s.p.newResult(ctx)
	records := make([]record.Record, 1)
	if err := s.build(ctx, &records[0], key, &v, opts); err != nil {
		result.finish(sendFailure(s.topic, ErrNotSent, err))
	} else {
		s.p.sendAsync(ctx, s.delivery, records, result)
	}
	return result
}

// An Item is one record of a batch.
type Item[K, T any] struct {
	Key     K
	Value   T
	Options []Option // Applied after those of the whole batch.
}

// SendBatch sends the items in order and waits for all of them. If one is invalid or too large,
// none is sent. Past that point each fares alone, as a [*BatchError] tells, unless in a transaction.
func (s *KeyedSender[K, T]) SendBatch(ctx context.Context, items []Item[K, T], opts ...Option) error {
	var shared record.Record
	for _, opt := range opts {
		opt(&shared)
	}
	if _, ok := shared.Headers.Lookup(record.HeaderMessageID); ok && len(items) > 1 {
		return sendFailure(s.topic, ErrNotSent,
			errors.New("one message id for a whole batch makes its records duplicates; put MessageID in each item's Options"))
	}
	if len(items) == 0 {
		return nil
	}
	records := make([]record.Record, len(items))
	for i := range items {
		item := &items[i]
		if err := s.build(ctx, &records[i], item.Key, &item.Value, slices.Concat(opts, item.Options)); err != nil {
			return sendFailure(s.topic, ErrNotSent, fmt.Errorf("item %d: %w", i, err))
		}
	}
	return s.p.send(ctx, s.delivery, records)
}

// build fills in r. A nil v makes a tombstone.
func (s *KeyedSender[K, T]) build(ctx context.Context, r *record.Record, key K, v *T, opts []Option) (err error) {
	if s.mistake != nil {
		return s.mistake
	}
	r.Topic, r.Partition = s.topic, record.AnyPartition
	for _, opt := range opts {
		opt(r)
	}
	if err = s.encodeKey(ctx, r, key); err != nil {
		return err
	}
	if v != nil {
		if r.Value, err = encode(ctx, s.values, r, v, false); err != nil {
			return err
		}
		if r.Value == nil {
			r.Value = []byte{} // Only Tombstone deletes.
		}
	}
	s.p.stamp(ctx, r)
	return nil
}

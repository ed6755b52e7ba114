package listener

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/tags"
)

// KeyedOf marks a struct whose Handle takes one *[KeyedMessage][K, T]. It carries the `harbor` tag,
// in which codec.key= names the key's codec.
type KeyedOf[K, T any] struct{}

// KeyedBatchOf marks a struct whose Handle takes a *[KeyedBatch][K, T]. It carries the `harbor` tag.
type KeyedBatchOf[K, T any] struct{}

// KeyedFunc is a controller's tagged field that handles one message with a typed key.
type KeyedFunc[K, T any] func(ctx context.Context, m *KeyedMessage[K, T]) error

// KeyedBatchFunc is a controller's tagged field that handles a batch with typed keys.
type KeyedBatchFunc[K, T any] func(ctx context.Context, b *KeyedBatch[K, T]) error

// A KeyedMessage is a [Message] whose key is decoded and validated too, also on a tombstone.
// The key's bytes, which are what middleware sees, stay in Message.Key.
type KeyedMessage[K, T any] struct {
	Message[T]
	Key   K
	NoKey bool // The record has no key, and Key is zero.
}

// A KeyedBatch is a [Batch] of messages with typed keys. A literal one works in a unit test.
type KeyedBatch[K, T any] struct {
	// The handler may sort or filter Messages: an index means the message that stands there at the time.
	Messages []*KeyedMessage[K, T]

	failures Batch[T]
}

// Fail fails Messages[i] alone, as [Batch.Fail] does.
func (b *KeyedBatch[K, T]) Fail(i int, err error) { b.failures.fail(&b.Messages[i].Message, err) }

// Err returns the error that Messages[i] was failed with, or nil.
func (b *KeyedBatch[K, T]) Err(i int) error { return b.failures.errOf(&b.Messages[i].Message) }

func (KeyedOf[K, T]) expects(handle func(context.Context, *KeyedMessage[K, T]) error) pipeline.Binding {
	return KeyedFunc[K, T](handle).binding()
}

func (KeyedBatchOf[K, T]) expects(handle func(context.Context, *KeyedBatch[K, T]) error) pipeline.Binding {
	return KeyedBatchFunc[K, T](handle).binding()
}

func (handle KeyedFunc[K, T]) binding() pipeline.Binding {
	return keyed[K, T](tags.Shape{Keyed: true}, func(ctx context.Context, call []*pipeline.Delivery) error {
		return handle(ctx, keyedMessageOf[K, T](call[0]))
	})
}

func (handle KeyedBatchFunc[K, T]) binding() pipeline.Binding {
	return keyed[K, T](tags.Shape{Keyed: true, Batch: true}, func(ctx context.Context, call []*pipeline.Delivery) error {
		b := &KeyedBatch[K, T]{Messages: make([]*KeyedMessage[K, T], len(call))}
		for i, d := range call {
			b.Messages[i] = keyedMessageOf[K, T](d)
		}
		defer b.failures.report(call, func(i int) *Message[T] { return &keyedMessageOf[K, T](call[i]).Message })
		return handle(ctx, b)
	})
}

// A keyedParcel keeps the engine's methods out of those that handlers see.
type keyedParcel[K, T any] struct {
	KeyedMessage[K, T]
	context *pipeline.Context
}

func (p *keyedParcel[K, T]) Decoded() any               { return &p.Value }
func (p *keyedParcel[K, T]) Context() *pipeline.Context { return p.context }

func keyedMessageOf[K, T any](d *pipeline.Delivery) *KeyedMessage[K, T] {
	return &d.Message.(*keyedParcel[K, T]).KeyedMessage
}

func keyed[K, T any](shape tags.Shape, handle func(context.Context, []*pipeline.Delivery) error) pipeline.Binding {
	return pipeline.Binding{Shape: shape, Type: reflect.TypeFor[T](), Build: func(route *pipeline.Route) (pipeline.Handler, error) {
		decodeValue, valueErr := decoder[T](route)
		keys, keyErr := codec.ForDecoding[K](route.Codecs, route.Tag.KeyCodec)
		decode := func(ctx context.Context, d *pipeline.Delivery) error {
			if err := decodeValue(ctx, d); err != nil {
				return err
			}
			p := &keyedParcel[K, T]{KeyedMessage[K, T]{Message: *messageOf[T](d), NoKey: d.Record.Key == nil}, d.Message.Context()}
			if d.Message = p; p.NoKey {
				return nil
			}
			key := codec.Payload{Topic: d.Source, IsKey: true, Data: d.Record.Key, Headers: d.Record.Headers, Received: d.Received}
			return aboutKey(keys.Decode(ctx, key, &p.Key))
		}
		return pipeline.Handler{Decode: decode, Handle: handle}, errors.Join(valueErr, aboutKey(keyErr))
	}}
}

func aboutKey(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("key: %w", err)
}

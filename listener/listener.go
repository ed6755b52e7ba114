// Package listener is what handlers see: tagged structs, typed messages, and the verbs that steer a failure.
//
// Embed [Of] or [BatchOf] in a struct, tag it, and write Handle. A Handle of the wrong shape does not compile.
package listener

import (
	"context"
	"reflect"

	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/tags"
)

// A Listener is a struct that embeds [Of] or [BatchOf] and has the Handle method to match.
type Listener[A any] interface {
	Handle(context.Context, A) error
	expects(func(context.Context, A) error) pipeline.Binding
}

// Of marks a struct whose Handle takes one *[Message][T]. It carries the `harbor` tag.
type Of[T any] struct{}

// BatchOf marks a struct whose Handle takes a *[Batch][T]. It carries the `harbor` tag.
type BatchOf[T any] struct{}

// Func is a controller's tagged field that handles one message.
type Func[T any] func(ctx context.Context, m *Message[T]) error

// BatchFunc is a controller's tagged field that handles a batch.
type BatchFunc[T any] func(ctx context.Context, b *Batch[T]) error

func (Of[T]) expects(handle func(context.Context, *Message[T]) error) pipeline.Binding {
	return Func[T](handle).binding()
}

func (BatchOf[T]) expects(handle func(context.Context, *Batch[T]) error) pipeline.Binding {
	return BatchFunc[T](handle).binding()
}

func (handle Func[T]) binding() pipeline.Binding {
	return typed[T](tags.Shape{}, func(ctx context.Context, call []*pipeline.Delivery) error {
		return handle(ctx, messageOf[T](call[0]))
	})
}

func (handle BatchFunc[T]) binding() pipeline.Binding {
	return typed[T](tags.Shape{Batch: true}, func(ctx context.Context, call []*pipeline.Delivery) error {
		b := &Batch[T]{Messages: make([]*Message[T], len(call))}
		for i, d := range call {
			b.Messages[i] = messageOf[T](d)
		}
		defer b.report(call, func(i int) *Message[T] { return messageOf[T](call[i]) })
		return handle(ctx, b)
	})
}

func typed[T any](shape tags.Shape, handle func(context.Context, []*pipeline.Delivery) error) pipeline.Binding {
	return pipeline.Binding{Shape: shape, Type: reflect.TypeFor[T](), Build: func(route *pipeline.Route) (pipeline.Handler, error) {
		decode, err := decoder[T](route)
		return pipeline.Handler{Decode: decode, Handle: handle}, err
	}}
}

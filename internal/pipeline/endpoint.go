package pipeline

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/fxharbor/harbor/tags"
)

// A Binding is a handler with its tag, not yet checked.
type Binding struct {
	Where      string // For errors: "orders.Orders", or "orders.Controller.Created".
	Name       string // Unless the tag gives one.
	Controller string // The struct, if this is one of its fields.
	Tag        string
	Shape      tags.Shape
	Type       reflect.Type
	Err        error // A mistake in the struct, kept so that start-up can report all of them together.
	Build      func(*Route) (Handler, error)
}

// An Endpoint is a [Binding] as apps see it.
type Endpoint struct{ binding Binding }

// Seal hides a binding's parts.
func (b Binding) Seal() Endpoint { return Endpoint{b} }

// Open undoes [Binding.Seal].
func Open(e Endpoint) Binding { return e.binding }

// WithTag returns the endpoint with another tag in place of its own.
func (e Endpoint) WithTag(tag string) Endpoint {
	e.binding.Tag = tag
	return e
}

// StructOf returns the struct that a listener or a controller is, or points to.
func StructOf(v any) (reflect.Value, error) {
	value := reflect.Indirect(reflect.ValueOf(v))
	if !value.IsValid() {
		return value, errors.New("it is nil; return one from its constructor")
	}
	if value.Kind() != reflect.Struct {
		return value, errors.New("it is not a struct")
	}
	return value, nil
}

// BindStruct makes the endpoint of a listener's struct. Its name is the type's, without type arguments.
func BindStruct(l any, bind func(t reflect.Type, name string) Binding) Endpoint {
	value, err := StructOf(l)
	if err != nil {
		return Binding{Where: fmt.Sprintf("%T", l), Err: err}.Seal()
	}
	t := value.Type()
	name, _, _ := strings.Cut(t.Name(), "[")
	b := bind(t, name)
	b.Where = t.String()
	return b.Seal()
}

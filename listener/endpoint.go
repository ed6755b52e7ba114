package listener

import (
	"errors"
	"reflect"
	"strings"

	"github.com/fxharbor/harbor/internal/pipeline"
)

// An Endpoint is a handler and its tag, in the form that the engine takes.
// Its WithTag method replaces the tag. Mistakes in either are reported when the engine is made, all at once.
type Endpoint = pipeline.Endpoint

const tagKey = "harbor"

// Bind makes a listener's endpoint. Apps that use fx call fxharbor.Listen instead.
func Bind[L Listener[A], A any](l L) Endpoint {
	return bind(l, func() pipeline.Binding { return l.expects(l.Handle) })
}

func bind(l any, binding func() pipeline.Binding) Endpoint {
	return pipeline.BindStruct(l, func(t reflect.Type, name string) pipeline.Binding {
		tag, err := tagOf(t)
		if err != nil {
			return pipeline.Binding{Err: err}
		}
		b := binding()
		b.Name, b.Tag = name, tag
		return b
	})
}

func tagOf(t reflect.Type) (string, error) {
	var tagged []reflect.StructField
	for _, field := range reflect.VisibleFields(t) {
		if _, ok := field.Tag.Lookup(tagKey); ok {
			tagged = append(tagged, field)
		}
	}
	switch {
	case len(tagged) == 0:
		return "", errors.New("it has no harbor tag; write `harbor:\"topic=…\"` after the embedded listener type")
	case len(tagged) > 1 || !tagged[0].Anonymous:
		return "", errors.New("only the embedded listener type takes a harbor tag; for several tagged fields, use a controller")
	case tagged[0].Type.Kind() == reflect.Pointer:
		return "", errors.New("it embeds a pointer to the listener type; drop the *")
	}
	return tagged[0].Tag.Get(tagKey), nil
}

// Bind makes the endpoint of a function that is no struct's field, such as one for consumer.Engine.Add.
func (handle Func[T]) Bind(name, tag string) Endpoint {
	b := handle.binding()
	b.Where, b.Name, b.Tag = name, name, tag
	return b.Seal()
}

// BindController makes an endpoint of each tagged [Func] and [BatchFunc] field of a struct.
// Apps that use fx call fxharbor.Controller instead.
func BindController[C any](controller C) []Endpoint {
	name := strings.TrimPrefix(reflect.TypeFor[C]().String(), "*")
	value, err := pipeline.StructOf(controller)
	if err != nil {
		return []Endpoint{pipeline.Binding{Where: name, Err: err}.Seal()}
	}
	var endpoints []Endpoint
	for _, field := range reflect.VisibleFields(value.Type()) {
		tag, tagged := field.Tag.Lookup(tagKey)
		if !tagged && !isHandler(field.Type) {
			continue
		}
		b := bindField(value, field, tagged)
		b.Where, b.Name, b.Controller, b.Tag = name+"."+field.Name, field.Name, name, tag
		endpoints = append(endpoints, b.Seal())
	}
	if len(endpoints) == 0 {
		err := errors.New("it has no handlers; add a tagged listener.Func or listener.BatchFunc field")
		return []Endpoint{pipeline.Binding{Where: name, Err: err}.Seal()}
	}
	return endpoints
}

// A handlerField is a [Func] or one of its kin.
type handlerField interface{ binding() pipeline.Binding }

func isHandler(t reflect.Type) bool {
	return t.Kind() == reflect.Func && t.Implements(reflect.TypeFor[handlerField]())
}

func bindField(controller reflect.Value, field reflect.StructField, tagged bool) pipeline.Binding {
	value, err := controller.FieldByIndexErr(field.Index)
	var problem string
	switch {
	case !isHandler(field.Type):
		problem = "it has a harbor tag but is no handler; make it a listener.Func or listener.BatchFunc"
	case !tagged:
		problem = "it has no harbor tag; add `harbor:\"topic=…\"`"
	case !field.IsExported():
		problem = "it is not exported; start its name with a capital"
	case err != nil || value.IsNil():
		problem = "it is nil; set it in the controller's constructor"
	default:
		handler, _ := reflect.TypeAssert[handlerField](value)
		return handler.binding()
	}
	return pipeline.Binding{Err: errors.New(problem)}
}

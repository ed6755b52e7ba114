package harmovela

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.uber.org/fx"

	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/internal/quoted"
	"github.com/fxharbor/harbor/internal/suggest"
	"github.com/fxharbor/harbor/listener"
)

// A Message is an event, in Value, with its place in Kafka.
type Message = listener.Message[Event]

// Listener marks a struct whose Handle takes a *[Message]. It carries two tags:
//
//	harmovela.Listener `harmovela:"session=sess_01,types=task.*|memory.*" harbor:"retry=5s|1m"`
//
// The first has the session and the fields of a [Filter], by their JSON names. The second may be left out.
type Listener struct{}

func (Listener) harmovela() {} //nolint:unused // It makes the structs that embed it Handlers.

// A Handler is a struct that embeds [Listener] and has the Handle method to match.
type Handler interface {
	Handle(context.Context, *Message) error
	harmovela()
}

// Module provides an *[Agent], from the [Options] that the app provides. It needs fxharbor.Module.
var Module = fx.Module("harmovela", fx.Provide(NewAgent), fx.Invoke((*Agent).Attach))

// Listen registers a listener. It finds its instance as fxharbor.Listen does.
func Listen[L Handler](provide ...any) fx.Option {
	return fxharbor.Bind(provide, func(a *Agent, l L) listener.Endpoint { return a.Bind(l) })
}

// Bind makes a listener's endpoint for consumer.New. Apps that use fx call [Listen] instead.
func (a *Agent) Bind(l Handler) listener.Endpoint {
	return pipeline.BindStruct(l, func(t reflect.Type, name string) pipeline.Binding {
		marker, _ := t.FieldByName("Listener")
		config, err := readTag(marker.Tag.Get("harmovela"))
		if err != nil {
			return pipeline.Binding{Err: err}
		}
		config.Tag, config.Handle = marker.Tag.Get("harbor"), l.Handle
		return a.binding(name, config, nil)
	})
}

func readTag(text string) (SessionConfig, error) {
	c := SessionConfig{Filters: make([]Filter, 1)}
	f := &c.Filters[0]
	lists := f.listsByName()
	settings := map[string]*string{"session": &c.ID, "from_cursor": &f.FromCursor, "delivery_mode": (*string)(&f.DeliveryMode)}
	var mistakes []error
	seen := map[string]bool{}
	for _, item := range quoted.Split(text, ',') {
		key, value, _ := strings.Cut(item, "=")
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		switch list, setting := lists[key], settings[key]; {
		case key == "" && value == "":
		case list == nil && setting == nil:
			keys := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(lists)), maps.Keys(settings))))
			mistakes = append(mistakes, fmt.Errorf("unknown key %q in the harmovela tag; %s", key, suggest.Hint(key, keys)))
		case seen[key] || value == "":
			mistakes = append(mistakes, fmt.Errorf("%q is empty or given twice; give it once, with | between a list's items", key))
		case strings.Count(value, "'")%2 != 0:
			mistakes = append(mistakes, fmt.Errorf("%q has a quote that is not closed; close it, and inside quotes write two for one", key))
		case list != nil:
			for _, one := range quoted.Split(value, '|') {
				*list = append(*list, unquote(one))
			}
		default:
			*setting = unquote(value)
		}
		seen[key] = true
	}
	f.DeliveryMode = Mode(strings.ToLower(string(f.DeliveryMode)))
	if len(mistakes) == 0 && c.ID == "" {
		return c, errors.New("it names no session; write `harmovela:\"session=sess_01,types=task.*\"` after the embedded harmovela.Listener")
	}
	return c, errors.Join(mistakes...)
}

// unquote takes a value that is written as in a harbor tag.
func unquote(value string) string { return quoted.Plain(strings.TrimSpace(value)) }

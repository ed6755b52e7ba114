package harmovela

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/consumer"
	"github.com/fxharbor/harbor/internal/aep"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/record"
)

// Options describe an agent. Only Source is required. Agents that talk agree on Prefix and Routing.
type Options struct {
	Source  string   `json:"source" yaml:"source"`   // Who this agent is, such as agent:researcher.
	Prefix  string   `json:"prefix" yaml:"prefix"`   // Of topics and groups; aep.
	Routing Routing  `json:"routing" yaml:"routing"` // One topic for all events.
	Types   []string `json:"types" yaml:"types"`     // The app's own event types.
	Cluster string   `json:"cluster" yaml:"cluster"` // The main one.
}

// An Agent publishes events and opens sessions. It is safe for many goroutines.
type Agent struct {
	source, cluster string

	types    registry
	router   router
	codecs   *codec.Set
	producer *producer.Producer
	engine   atomic.Pointer[consumer.Engine]
	sessions sync.Map // Name to the *Session that the engine holds under it.
}

// NewAgent returns an agent. It does no I/O. Apps that use fx get one from [Module].
func NewAgent(o Options, p *producer.Producer) (*Agent, error) {
	a := &Agent{source: strings.TrimSpace(o.Source), cluster: o.Cluster, producer: p}
	var mistakes [5]error
	a.types, mistakes[0] = standardTypes.with(o.Types)
	a.router, mistakes[1] = newRouter(o, a.types)
	a.codecs, mistakes[2] = codec.NewSet(nil, envelopes{a.types})
	if a.source == "" || !utf8.ValidString(a.source) {
		mistakes[3] = errors.New("the agent has no source; set Options.Source, such as agent:researcher")
	} else if mistakes[1] == nil {
		_, mistakes[3] = a.router.topicOf(&Event{Source: a.source})
	}
	if p == nil {
		mistakes[4] = errors.New("no producer; give one")
	}
	if err := errors.Join(mistakes[:]...); err != nil {
		return nil, fmt.Errorf("harmovela: %w", err)
	}
	return a, nil
}

// Attach gives the agent the engine that runs the sessions of [Agent.Open]. [Module] calls it.
func (a *Agent) Attach(engine *consumer.Engine) { a.engine.Store(engine) }

// Parse is [Parse] with the agent's own types too.
func (a *Agent) Parse(data []byte) (Event, error) { return a.types.parse(data) }

// CursorAfter is the place just after a message of a session, for [Filter.FromCursor].
func (a *Agent) CursorAfter(sessionID string, m *Message) Cursor {
	return Cursor{a.router.Group(sessionID), m.Topic, m.Partition, m.Offset + 1}
}

// Publish sends events, and gives an id, a source and a time to those that lack them. If one is
// invalid, none is sent. It returns once the broker has them, except those in [BestEffort] mode,
// which go last and with acks=0. In a tx handler, all join the message's outcome.
func (a *Agent) Publish(ctx context.Context, events ...Event) error {
	var acked, unacked []record.Record
	for i, e := range events {
		r, mode, err := a.encode(e)
		switch {
		case err != nil && len(events) > 1:
			return fmt.Errorf("%w: event %d: %w", producer.ErrNotSent, i, err)
		case err != nil:
			return fmt.Errorf("%w: %w", producer.ErrNotSent, err)
		case mode == BestEffort && !isReceipt(e.Type):
			unacked = append(unacked, r)
		default:
			acked = append(acked, r)
		}
	}
	if err := a.producer.SendRecords(ctx, a.cluster, acked...); err != nil {
		return err
	}
	return a.producer.SendAtMostOnce(ctx, a.cluster, unacked...)
}

// encode goes by what a reader will parse, so that key, headers and topic always agree with the value.
func (a *Agent) encode(e Event) (record.Record, Mode, error) {
	if e.ID == "" {
		e.ID = NewID()
	}
	if e.Source = cmp.Or(e.Source, a.source); e.CreatedAt.IsZero() && e.createdAt == "" {
		e.CreatedAt = time.Now().UTC()
	}
	value, err := e.MarshalJSON()
	if err == nil {
		e, err = a.Parse(value)
	}
	if err != nil {
		return record.Record{}, "", err
	}
	topic, err := a.router.topicOf(&e)
	if err != nil {
		return record.Record{}, "", fmt.Errorf("harmovela: %w", err)
	}
	r := e.record(topic, value)
	r.Headers.Add(record.HeaderMessageID, e.ID)
	return r, e.Delivery.Mode, nil
}

// envelopes is the codec of an agent's sessions.
type envelopes struct{ types registry }

func (envelopes) Name() string             { return aep.Codec }
func (envelopes) Check(reflect.Type) error { return nil }

func (envelopes) Encode(_ context.Context, p *codec.Payload, v any) (err error) {
	p.Data, err = v.(*Event).MarshalJSON()
	return err
}

func (c envelopes) Decode(_ context.Context, p codec.Payload, v any) error {
	return c.types.parseInto(v.(*Event), p.Data)
}

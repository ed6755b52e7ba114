package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/internal/nest"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/tags"
)

// A Responder is a struct that embeds [ReplyOf] and has the Handle method to match.
type Responder[A, R any] interface {
	Handle(context.Context, A) (R, error)
	answers(func(context.Context, A) (R, error)) pipeline.Binding
}

// ReplyOf marks a struct whose Handle takes one *[Message][T] and returns an R, which goes back to
// the caller as in NestJS. Once no retry is left the caller hears of a failure, but of its text only
// if that is [Public]. It carries the `harbor` tag.
type ReplyOf[T, R any] struct{}

// ReplyFunc is a controller's tagged field that answers one request, as with [ReplyOf].
type ReplyFunc[T, R any] func(ctx context.Context, m *Message[T]) (R, error)

// Public marks err's text as fit for a responder's caller. It combines with the verbs, and what
// is wrapped around it stays private. It returns nil for nil.
func Public(err error) error {
	if err == nil {
		return nil
	}
	return public{err}
}

type public struct{ error }

func (p public) Unwrap() error { return p.error }

// BindResponder makes a responder's endpoint. Apps that use fx call fxharbor.Respond instead.
func BindResponder[L Responder[A, R], A, R any](l L) Endpoint {
	return bind(l, func() pipeline.Binding { return l.answers(l.Handle) })
}

func (ReplyOf[T, R]) answers(handle func(context.Context, *Message[T]) (R, error)) pipeline.Binding {
	return ReplyFunc[T, R](handle).binding()
}

func (handle ReplyFunc[T, R]) binding() pipeline.Binding {
	return pipeline.Binding{Shape: tags.Shape{Replies: true}, Type: reflect.TypeFor[T](), Build: func(route *pipeline.Route) (pipeline.Handler, error) {
		decode, requestErr := decoder[T](route)
		answers, answerErr := codec.ForEncoding[R](route.Codecs, route.Tag.Codec)
		if answerErr != nil {
			answerErr = fmt.Errorf("its answer: %w", answerErr)
		}
		r := &responder[T, R]{route, decode, answers, handle}
		route.IsReply, route.OnDead = nest.IsLast, r.failure
		route.Accept = isRequest
		return pipeline.Handler{Decode: r.decode, Handle: r.answer}, errors.Join(requestErr, answerErr)
	}}
}

// isRequest rules out replies, which a pattern may match. A request may carry a reply's headers
// too, if its sender copied them, but only a request says where to answer.
func isRequest(rec *record.Record) bool {
	if !nest.IsLast(rec) {
		return true
	}
	_, wanted, _ := nest.AddressOf(rec.Headers)
	return wanted
}

type responder[T, R any] struct {
	route   *pipeline.Route
	request func(context.Context, *pipeline.Delivery) error
	answers *codec.Typed[R]
	handle  ReplyFunc[T, R]
}

// decode refuses a request that cannot be answered before its handler has any effect.
func (r *responder[T, R]) decode(ctx context.Context, d *pipeline.Delivery) error {
	if _, _, err := r.address(ctx, d); errors.Is(err, codec.ErrUnavailable) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w reply address: %w", codec.ErrInvalid, err)
	}
	return r.request(ctx, d)
}

// address trusts nothing in the request's headers.
func (r *responder[T, R]) address(ctx context.Context, d *pipeline.Delivery) (to nest.Address, wanted bool, err error) {
	if to, wanted, err = nest.AddressOf(d.Record.Headers); !wanted || err != nil {
		return to, wanted, err
	}
	allowed := r.route.Tag.Reply
	if allowed == nil {
		allowed = []string{nest.ReplyTopic(d.Source)}
	}
	if !slices.Contains(allowed, to.Topic) {
		return to, true, fmt.Errorf("its topic is not allowed; have the caller use %s, or add its topic to reply=", strings.Join(allowed, " or "))
	}
	reply := to.Reply()
	return to, true, r.route.CheckSend(ctx, &reply)
}

func (r *responder[T, R]) answer(ctx context.Context, call []*pipeline.Delivery) error {
	d := call[0]
	value, err := r.handle(ctx, messageOf[T](d))
	to, wanted, _ := nest.AddressOf(d.Record.Headers) // Checked by decode.
	if err != nil || !wanted {
		return err
	}
	ctx = context.WithoutCancel(ctx) // Success after the deadline is still success.
	reply := replyTo(d, to.Reply())
	if !isNil(value) {
		payload := codec.Payload{Topic: to.Topic, Headers: reply.Headers}
		err = r.answers.Encode(ctx, &payload, &value)
		reply.Value, reply.Headers = payload.Data, payload.Headers
	}
	if err == nil {
		err = r.route.CheckSend(ctx, &reply)
	}
	if errors.Is(err, codec.ErrUnavailable) {
		return &outcome.Error{Outcome: outcome.Outage(err)}
	} else if err != nil {
		return Permanent(Public(fmt.Errorf("the answer cannot be sent: %w", err)))
	}
	d.Sends = []record.Record{reply}
	return nil
}

// failure is the reply that goes with a dead letter.
func (r *responder[T, R]) failure(d *pipeline.Delivery) []record.Record {
	to, wanted, err := r.address(context.Background(), d)
	if errors.Is(err, codec.ErrUnavailable) {
		r.route.Log.Warn("a caller was not told of its request's failure", zap.Stringer("request", d.Origin()), zap.Error(err))
	}
	if !wanted || err != nil {
		return nil
	}
	return []record.Record{replyTo(d, to.Failure(cmp.Or(r.publicText(d.Outcome), "the request failed")))}
}

// publicText is empty unless the handler has marked its error, or the request itself is at fault.
func (r *responder[T, R]) publicText(o outcome.Outcome) string {
	if marked, ok := errors.AsType[public](o.Err); ok {
		return r.route.Redact(marked.error)
	}
	if o.Kind == outcome.Decode || o.Kind == outcome.Validation {
		return r.route.Redact(o.Err)
	}
	return ""
}

func replyTo(d *pipeline.Delivery, reply record.Record) record.Record {
	reply.Headers.Add(record.HeaderCorrelationID, d.CorrelationID())
	reply.Headers.Add(record.HeaderCausationID, d.MessageID())
	reply.Headers.Add(record.HeaderProducer, d.Route.Service)
	return reply
}

// isNil finds the answers that travel as a record with no value, which NestJS reads as null.
func isNil(value any) bool {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Pointer, reflect.Map, reflect.Slice:
		return v.IsNil()
	default:
		return false
	}
}

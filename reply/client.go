package reply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/nest"
	"github.com/fxharbor/harbor/internal/scope"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/producer"
)

var (
	// ErrNoReply reports a request that was sent, and may yet be handled, but got no answer in time.
	ErrNoReply = errors.New("no reply")
	// ErrClosed reports a call during or after [Caller.Close].
	ErrClosed = driver.ErrClosed
)

// An Error is the responder's final failure.
type Error struct {
	Message string
	Raw     []byte // As it was sent. NestJS's RpcException can carry any JSON.
}

func (e *Error) Error() string { return fmt.Sprintf("the responder failed: %.1024q", e.Message) }

// An Option changes how a client encodes, or where it calls.
type Option func(*options)

type options struct {
	place
	codec string
}

// To names the topic for replies, in place of <topic>.reply. The responder's reply= must allow it.
func To(topic string) Option { return func(o *options) { o.topic = topic } }

// Codec names the codec of requests and answers. The default is json, or raw for []byte and string.
func Codec(name string) Option { return func(o *options) { o.codec = name } }

// Cluster calls on the cluster set in HARBOR_CLUSTER_<NAME>_* instead of the main one.
func Cluster(name string) Option { return func(o *options) { o.cluster = name } }

// A Client sends requests of type T to one topic, and gets answers of type R. It is safe for many goroutines.
type Client[T, R any] struct {
	topic    string
	requests *producer.Sender[T]
	answers  *codec.Typed[R]
	inbox    *inbox
	mistake  error
}

// For returns a client. A mistake in it fails the start, and every call.
func For[T, R any](caller *Caller, topic string, opts ...Option) *Client[T, R] {
	o := options{place: place{topic: nest.ReplyTopic(topic)}}
	for _, opt := range opts {
		opt(&o)
	}
	answers, err := codec.ForDecoding[R](caller.codecs, o.codec)
	c := &Client[T, R]{
		topic: topic, answers: answers,
		requests: producer.For[T](caller.producer, topic, producer.Codec(o.codec), producer.Cluster(o.cluster)),
	}
	if err = errors.Join(err, topicrules.Check(o.topic)); err != nil {
		c.mistake = fmt.Errorf("reply: client of %q: %w", topic, err)
	}
	c.inbox = caller.declare(o.place, c.mistake)
	return c
}

// Call sends a request and returns its answer; of a stream of answers, the last. An empty key means
// no key. If ctx has no deadline, it gives up after the send timeout, 30 s by default.
//
// Its error wraps an [*Error], [ErrNoReply], or what [producer.KeyedSender.Send] would return.
// The request joins no transaction, which could not commit before the answer came.
func (c *Client[T, R]) Call(ctx context.Context, key string, request T, opts ...producer.Option) (R, error) {
	var answer, zero R
	if c.mistake != nil {
		return zero, c.mistake
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.inbox.caller.clusters.Config.Producer.Timeout)
		defer cancel()
	}
	if err := c.call(ctx, key, request, opts, &answer); err != nil {
		return zero, fmt.Errorf("reply: call to %q: %w", c.topic, err)
	}
	return answer, nil
}

func (c *Client[T, R]) call(ctx context.Context, key string, request T, opts []producer.Option, answer *R) error {
	r, err := c.inbox.open(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", producer.ErrNotSent, err)
	}
	to, w := r.expect()
	defer r.forget(to)
	if err := c.requests.Send(scope.WithSink(ctx, nil), key, request, append(slices.Clip(opts), to.Stamp)...); err != nil {
		return err
	}
	reply, err := r.await(ctx, w)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoReply, err)
	}
	if message, whole, failed := nest.FailureOf(&reply); failed {
		return &Error{Message: message, Raw: whole}
	}
	if reply.Value == nil {
		return nil
	}
	if err := c.answers.Decode(ctx, codec.Payload{Topic: reply.Topic, Data: reply.Value, Headers: reply.Headers}, answer); err != nil {
		return fmt.Errorf("the answer cannot be read: %w", err)
	}
	return nil
}

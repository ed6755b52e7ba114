package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/internal/scope"
	"github.com/fxharbor/harbor/internal/suggest"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/tags"
)

// A route is one handler with the stages that lead to it.
type route struct {
	pipeline.Route
	where   string
	ladder  outcome.Ladder
	run     pipeline.Stage
	counts  Counts
	outputs clusters.Outputs
}

// newRoute returns a route even with an error, so that the checks across routes can go on.
func (e *Engine) newRoute(b pipeline.Binding, name string, tag tags.Tag) (*route, error) {
	r := &route{
		Route: pipeline.Route{
			Name: name, Service: e.opts.Config.Service, Tag: tag, Batch: b.Shape.Batch, Type: b.Type,
			Codecs: e.opts.Codecs, Log: e.opts.Log.With(zap.String("listener", name)), Redact: e.opts.Redact, Pace: e.opts.Pace,
		},
		where:  b.Where,
		counts: Counts{Retried: map[int]int64{}},
		ladder: outcome.Ladder{Delays: tag.Retry, Attempts: tag.Attempts, Backoff: tag.Backoff, Block: tag.Block},
	}
	r.CheckSend = func(ctx context.Context, rec *record.Record) error { return e.checkSend(ctx, r, rec) }
	_, unknownCluster := e.clusters.Client(tag.Cluster)
	middleware, unknownMiddleware := e.middlewareFor(tag)
	handler, unfit := pipeline.Open(listener.Use(b.Seal(), middleware...)).Build(&r.Route)
	mistakes := []error{unknownCluster, unknownMiddleware, unfit}
	apply := func(on bool, policy Policy, missing string) {
		if on && policy == nil {
			mistakes = append(mistakes, errors.New(missing))
		} else if on {
			stage, err := policy.Wrap(&r.Route, r.run)
			r.run, mistakes = stage, append(mistakes, err)
		}
	}

	// From the handler outwards.
	policies := e.opts.Policies
	r.run = r.invoke(handler.Handle)
	if tag.Tx == tags.KafkaTx {
		r.run = keepSends(tag.Cluster, r.run)
	}
	apply(tag.Tx == tags.SQLTx, policies.SQL, "tx=sql needs a database; provide one from store/postgres")
	apply(tag.Idempotent.By != tags.NoIdentity && tag.Tx != tags.SQLTx, policies.Idempotency,
		"idempotent needs a store; provide an idempotency.Store from store/postgres or store/redis")
	if handler.Around != nil {
		r.run = handler.Around(r.run)
	}
	r.run = r.decodeWith(handler.Decode, r.run)
	apply(tag.Breaker.On, policies.Breaker, "breaker needs Options.Policies.Breaker; make one with package breaker")
	apply(policies.Telemetry != nil, policies.Telemetry, "")
	return r, errors.Join(mistakes...)
}

func (e *Engine) middlewareFor(tag tags.Tag) ([]listener.Middleware, error) {
	chain := slices.Clone(e.opts.Middleware)
	var mistakes []error
	for _, name := range tag.Use {
		if named, ok := e.opts.Named[name]; ok {
			chain = append(chain, named)
			continue
		}
		mistakes = append(mistakes, fmt.Errorf("no middleware is named %q; %s", name, suggest.Registered(name, e.opts.Named, "fxharbor.NamedMiddleware")))
	}
	return chain, errors.Join(mistakes...)
}

// accepts decides, before decoding, whether a record is this route's.
func (r *route) accepts(rec *record.Record) bool {
	if when := r.Tag.When; when.Header != "" {
		value, ok := rec.Headers.Lookup(when.Header)
		if !ok || !slices.ContainsFunc(when.Values, func(want string) bool { return want == string(value) }) {
			return false
		}
	}
	return r.Accept == nil || r.Accept(rec)
}

// decodeWith passes on only what decodes.
func (r *route) decodeWith(decode func(context.Context, *pipeline.Delivery) error, next pipeline.Stage) pipeline.Stage {
	return func(ctx context.Context, deliveries []*pipeline.Delivery) {
		whole := true
		for i, d := range deliveries {
			err := r.decodeSafely(ctx, decode, d)
			if err == nil {
				continue
			}
			whole = false
			if errors.Is(err, codec.ErrUnavailable) {
				pipeline.Conclude(deliveries[i:], outcome.Outage(err)) // The later ones too, to keep their order.
				break
			}
			if d.Outcome = outcome.Invalid(err); !errors.Is(err, codec.ErrInvalid) {
				d.Outcome.Kind = outcome.Decode
			}
		}
		if !whole {
			deliveries = pipeline.Undecided(deliveries)
		}
		if len(deliveries) > 0 {
			next(ctx, deliveries)
		}
	}
}

var errOrphan = errors.New("it was waiting for a retry, and no listener takes it any more; restore the when= or the filter that did, and redrive it")

func (r *route) decodeSafely(ctx context.Context, decode func(context.Context, *pipeline.Delivery) error, d *pipeline.Delivery) (err error) {
	retry := d.Trail != nil
	if retry && !r.accepts(&d.Record) {
		return errOrphan
	}
	defer recoverInto(&err)
	if err = decode(ctx, d); retry && d.Skipped {
		d.Skipped, err = false, errOrphan
	}
	return err
}

// keepSends holds back a call's sends, for the transaction that commits its offsets.
func keepSends(cluster string, next pipeline.Stage) pipeline.Stage {
	return func(ctx context.Context, deliveries []*pipeline.Delivery) {
		buffer := scope.NewBuffer(cluster)
		next(scope.WithSink(ctx, buffer), deliveries)
		sends := buffer.Close()
		if !pipeline.AllOrAgain(deliveries) {
			return
		}
		if deliveries[0].Sends = append(sends, deliveries[0].Sends...); len(sends) > 0 && len(deliveries) > 1 {
			bundle := &pipeline.Bundle{Last: deliveries[len(deliveries)-1].Record.Offset}
			for _, d := range deliveries {
				d.Bundle = bundle
			}
		}
	}
}

// invoke is the last stage: middleware and handler, under the timeout.
func (r *route) invoke(handle func(context.Context, []*pipeline.Delivery) error) pipeline.Stage {
	// A later message may start before this one's asynchronous sends are answered, unless their
	// failure would have to undo more than a hop can.
	tag := r.Tag
	awaitSends := tag.Block || tag.Attempts > 1 || tag.Tx != tags.NoTx || tag.Idempotent.By != tags.NoIdentity || tag.Breaker.On

	return func(ctx context.Context, deliveries []*pipeline.Delivery) {
		var cause pipeline.Cause
		if !r.Batch {
			cause = deliveries[0].Cause()
		}
		for _, d := range deliveries {
			d.Ran = true // Unless middleware says otherwise.
		}
		handling := deliveries[0].Message.Context()
		handling.Begin(ctx, r.Tag.Timeout, cause)
		err := handleSafely(handling, handle, deliveries)
		pending := handling.End()
		if pending != nil && err == nil && (awaitSends || pending.Failed()) {
			err, pending = pending.Await(ctx), nil
		}
		if err != nil {
			pipeline.Conclude(deliveries, outcome.Of(err))
		}
		for _, d := range deliveries {
			if d.Outcome.Verb == outcome.Done {
				d.Pending = pending
			} else if d.Outcome.Kind == outcome.Handler && handling.Expired() {
				d.Outcome.Kind = outcome.Timeout
			}
		}
	}
}

func handleSafely(ctx context.Context, handle func(context.Context, []*pipeline.Delivery) error, deliveries []*pipeline.Delivery) (err error) {
	defer recoverInto(&err)
	return handle(ctx, deliveries)
}

func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = panicked(cause)
	}
}

func panicked(cause any) error {
	return &outcome.Error{
		Outcome: outcome.Outcome{Verb: outcome.Fail, Kind: outcome.Panic, Err: fmt.Errorf("panic: %v", cause)},
		Stack:   string(debug.Stack()),
	}
}

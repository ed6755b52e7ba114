package producer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/fxharbor/harbor/internal/scope"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/record"
)

func TestMiddlewareWrapsEverySend(t *testing.T) {
	eachScene(t, func(t *testing.T, s scene) {
		var seen []string
		mark := func(name string) producer.Middleware {
			return func(next producer.SendFunc) producer.SendFunc {
				return func(ctx context.Context, out *producer.Outgoing) error {
					last := &out.Records[len(out.Records)-1]
					last.Headers.Set("via", last.Headers.Get("via")+name)
					err := next(ctx, out)
					if name == "a" {
						seen = append(seen, fmt.Sprint(string(last.Value), "@", last.Offset, " ", out.Kept, " ", err == nil))
					}
					return err
				}
			}
		}
		p, ctx := s.open(t, with(mark("a"), mark("b"))), t.Context()
		sender := producer.For[int](p, s.topic.Name)
		must(t, errors.Join(
			sender.Send(ctx, "", 1),
			sender.SendAsync(ctx, "", 2).Wait(ctx),
			sender.SendBatch(ctx, []producer.Item[string, int]{{Value: 3}}),
			sender.Tombstone(ctx, "k"),
			p.SendRecords(ctx, "", record.Record{Topic: s.topic.Name, Value: []byte("5")}),
			sender.Send(scope.WithSink(ctx, scope.NewBuffer("")), "", 6)))
		wantError(t, producer.For[int](p, "missing").Send(ctx, "", 7), "no such topic")

		want := []string{"1@0 false true", "2@1 false true", "3@2 false true", "@3 false true", "5@4 false true", "6@0 true true", "7@0 false false"}
		if !slices.Equal(seen, want) {
			t.Errorf("the middleware saw %q, want %q", seen, want)
		}
		for _, r := range s.topic.Committed() {
			if h := r.Headers[len(r.Headers)-1]; string(h.Value) != "ab" {
				t.Errorf("record %d ends with the header %q", r.Offset, h)
			}
		}
	})
}

func TestMiddlewareFailuresTellTheOutcome(t *testing.T) {
	t.Parallel()
	refusal := errors.New("no tenant")
	r := producer.NewRecorderWith(producer.Options{Middleware: []producer.Middleware{func(next producer.SendFunc) producer.SendFunc {
		return func(ctx context.Context, out *producer.Outgoing) error {
			switch string(out.Records[0].Value) {
			case "after":
				return errors.Join(next(ctx, out), refusal)
			case "panic":
				panic(refusal)
			}
			return refusal
		}
	}}})
	var outside error // As telemetry sees it.
	r.Producer.Use(func(next producer.SendFunc) producer.SendFunc {
		return func(ctx context.Context, out *producer.Outgoing) error { outside = next(ctx, out); return outside }
	})
	send := func(value string) error {
		return producer.For[string](r.Producer, "t").SendAsync(t.Context(), "", value).Wait(t.Context())
	}
	wantError(t, send("before"), "no tenant", producer.ErrNotSent, refusal)
	wantError(t, send("after"), "no tenant", producer.ErrUnknownOutcome, refusal)
	wantError(t, outside, "no tenant", producer.ErrUnknownOutcome)
	wantError(t, send("panic"), "panicked", producer.ErrUnknownOutcome)
	if got := r.Records(); len(got) != 1 {
		t.Errorf("recorded %v", got)
	}
}

func TestNamedMiddlewareNeedsNoGlobalOne(t *testing.T) {
	t.Parallel()
	refusal := errors.New("no tenant")
	r := producer.NewRecorderWith(producer.Options{Named: map[string]producer.Middleware{"guard": func(producer.SendFunc) producer.SendFunc {
		return func(context.Context, *producer.Outgoing) error { return refusal }
	}}})
	guarded := producer.For[int](r.Producer, "out", producer.Use("guard"))
	wantError(t, guarded.Send(t.Context(), "", 1), "no tenant", producer.ErrNotSent, refusal)
	wantError(t, guarded.SendAsync(t.Context(), "", 1).Wait(t.Context()), "no tenant", producer.ErrNotSent, refusal)
	must(t, producer.For[int](r.Producer, "out").Send(t.Context(), "", 1))
}

package service

import (
	"context"
	"fmt"

	"go.uber.org/fx"

	"github.com/fxharbor/harbor/bench/internal/trial"
	"github.com/fxharbor/harbor/bench/internal/workload"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/producer"
)

type forwarder struct {
	listener.Of[workload.Order] `harbor:"topic=orders,name=orders"`
	trial                       *trial.Trial
	outputs                     *producer.Sender[workload.Order]
}

func (l *forwarder) Handle(ctx context.Context, m *message) error {
	l.trial.Handle(&m.Value)
	l.outputs.SendAsync(ctx, string(m.Key), m.Value)
	return nil
}

// Forwarder sends one output for each message, with tag laid over its own.
func Forwarder(tag string) App {
	return func(driver any) trial.Contender {
		return func(ctx context.Context, t *trial.Trial) error {
			return listen(ctx, t, driver, ordersTag(t, tag), fxharbor.Listen[*forwarder](func(p *producer.Producer) *forwarder {
				return &forwarder{trial: t, outputs: producer.For[workload.Order](p, t.Output)}
			}))
		}
	}
}

// uncheckedOrder is workload.Order without its rules.
type uncheckedOrder struct {
	Seq      int             `json:"seq"`
	ID       string          `json:"id"`
	Customer int             `json:"customer"`
	Email    string          `json:"email"`
	Currency string          `json:"currency"`
	Total    float64         `json:"total"`
	Lines    []workload.Line `json:"lines"`
	SentAt   int64           `json:"sent_at,omitempty"`
	Note     string          `json:"note,omitempty"`
}

type unchecked struct {
	listener.Of[uncheckedOrder] `harbor:"topic=orders,name=orders"`
	trial                       *trial.Trial
}

func (l *unchecked) Handle(_ context.Context, m *listener.Message[uncheckedOrder]) error {
	l.trial.Handle((*workload.Order)(&m.Value))
	return nil
}

// Unchecked decodes, and has no rules to validate.
func Unchecked(driver any) trial.Contender {
	return func(ctx context.Context, t *trial.Trial) error {
		return listen(ctx, t, driver, ordersTag(t, ""), fxharbor.Listen[*unchecked](func() *unchecked { return &unchecked{trial: t} }))
	}
}

// Many is one app with all the job's listeners.
func Many(driver any) trial.Contender {
	return func(ctx context.Context, t *trial.Trial) error {
		options := []fx.Option{fx.Supply(t)}
		for i, share := range t.Shares() {
			options = append(options, fxharbor.Bind(nil, func(_, _ *trial.Trial) listener.Endpoint {
				return listener.Bind(&single{trial: share}).WithTag(fmt.Sprintf("name=orders%d,topic=%s,group=%s", i, share.Topic, share.Group))
			}))
		}
		return listen(ctx, t, driver, nil, fx.Options(options...))
	}
}

//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/fx"

	"github.com/fxharbor/harbor/chaos/internal/check"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/confluent"
	"github.com/fxharbor/harbor/driver/franz"
	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/idempotency"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/store/postgres"
)

// serve is the command that the run starts for each service. Harbor's settings come from HARBOR_*.
type serve struct {
	Journal  string `required:""`
	Driver   string `required:"" enum:"franz,confluent"`
	Ladder   string `required:""`
	Database string `required:"" env:"DATABASE_URL"`
}

const stopTimeout = 20 * time.Second

func (s *serve) Run(ctx context.Context) error {
	journal, err := openJournal(s.Journal)
	if err != nil {
		return err
	}
	pool, err := pgxpool.New(ctx, s.Database)
	if err != nil {
		return err
	}
	drivers := map[string]driver.Driver{"franz": franz.New(), "confluent": confluent.New()}
	options := []fx.Option{
		fx.NopLogger,
		fxharbor.Module,
		fx.Supply(pool, idempotency.Options{Lease: session}),
		fx.Provide(fxharbor.ConfigFromEnv, postgres.NewDatabase, postgres.NewIdempotency),
		fx.Provide(func() driver.Driver { return drivers[s.Driver] }),
		fxharbor.On(func(e event.Revoked) { journal.released(e.Listener) }),
	}
	for i, m := range modes {
		options = append(options, fxharbor.Bind(nil, func(p *producer.Producer, _ struct{}) listener.Endpoint {
			h := &handler{mode: m, stream: uint8(i), journal: journal, out: producer.For[check.Effect](p, m.outputs())}
			return h.endpoint(s.Ladder)
		}))
	}
	app := fx.New(options...)
	if err := app.Start(ctx); err != nil {
		return err
	}
	go journal.keepSampling()
	select {
	case <-ctx.Done():
	case <-app.Wait():
	}
	stop, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	return app.Stop(stop)
}

var errPlanned = errors.New("a planned failure")

type handler struct {
	mode
	stream  uint8
	journal *journal
	out     *producer.Sender[check.Effect]
}

func (h *handler) endpoint(ladder string) listener.Endpoint {
	tag := fmt.Sprintf("name=%s,topic=%[1]s,%s", h.name, h.tag)
	if h.ladder {
		tag += ",retry=" + ladder
	}
	if h.batch {
		return listener.Bind(&batched{handler: h}).WithTag(tag)
	}
	return listener.Bind(&single{handler: h}).WithTag(tag)
}

// The two shapes of listener. Each mode replaces the tag.
type (
	single struct {
		listener.Of[input] `harbor:"topic=any"`
		*handler
	}
	batched struct {
		listener.BatchOf[input] `harbor:"topic=any"`
		*handler
	}
)

func (h *single) Handle(ctx context.Context, m *listener.Message[input]) error {
	return h.handle(ctx, m, h.fails(m))
}

func (h *batched) Handle(ctx context.Context, b *listener.Batch[input]) error {
	doomed := slices.ContainsFunc(b.Messages, h.fails)
	for i, m := range b.Messages {
		b.Fail(i, h.handle(ctx, m, doomed))
	}
	return nil
}

func (h *handler) fails(m *listener.Message[input]) bool {
	return m.Attempt <= m.Value.Fails || h.outages && check.Now()%(30*time.Second) < time.Second
}

// handle is told whether its call will fail, so that it can mark effects that must never be seen.
func (h *handler) handle(ctx context.Context, m *listener.Message[input], doomed bool) error {
	if m.Value.ID%500 == 0 {
		time.Sleep(10 * time.Millisecond) // Whatever may overtake this message now does.
	}
	var err error
	if h.Sends && (!doomed || h.Tx || h.SQL) {
		err = h.affect(ctx, string(m.Key), check.Effect{ID: m.Value.ID, Attempt: m.Attempt, Doomed: doomed})
	}
	if err == nil && doomed && (!h.batch || h.fails(m)) {
		err = errPlanned
	}
	h.journal.called(check.Call{At: check.Now(), ID: m.Value.ID, Stream: h.stream, Attempt: uint8(m.Attempt), Failed: err != nil})
	return err
}

func (h *handler) affect(ctx context.Context, key string, e check.Effect) error {
	if h.SQL {
		if _, err := postgres.Tx(ctx).Exec(ctx, `insert into ledger values ($1, $2, $3)`, e.ID, e.Attempt, e.Doomed); err != nil {
			return err
		}
	}
	return h.out.Send(ctx, key, e)
}

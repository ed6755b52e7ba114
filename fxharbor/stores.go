package fxharbor

import (
	"context"
	"errors"
	"time"

	"go.uber.org/fx"

	"github.com/fxharbor/harbor/idempotency"
	"github.com/fxharbor/harbor/lifecycle"
	"github.com/fxharbor/harbor/outbox"
	"github.com/fxharbor/harbor/producer"
)

// longestFlush bounds the last writes to the idempotency store, and the relay's last rows.
const longestFlush = 5 * time.Second

// storePolicies backs idempotent and tx=sql with the stores that the app provides. The engine
// depends on them, and they on the producer and the app's pools, so they stop between the two.
var storePolicies = fx.Provide(newStores, (*stores).requireOutbox, fx.Annotate(backlogOf, fx.ParamTags(`optional:"true"`)))

// stores are nil where the app provides nothing for them.
type stores struct {
	guard  *idempotency.Guard
	outbox *outbox.Outbox
}

type storesParams struct {
	fx.In
	Ground    *ground
	Hooks     *hooks
	Lifecycle fx.Lifecycle
	Producer  *producer.Producer
	Store     idempotency.Store   `optional:"true"`
	Options   idempotency.Options `optional:"true"`
	Database  outbox.Database     `optional:"true"`
}

func newStores(p storesParams) (*stores, error) {
	s := &stores{}
	run := func(start, flush hookFunc) {
		p.Lifecycle.Append(p.Hooks.own(start, func(ctx context.Context) error {
			ctx, cancel := lifecycle.Within(ctx, longestFlush)
			defer cancel()
			return flush(ctx)
		}))
	}
	if p.Database != nil {
		s.outbox = outbox.New(p.Ground.config, p.Database, p.Producer, p.Ground.log)
		run(s.outbox.Start, func(ctx context.Context) error {
			s.outbox.Stop(ctx)
			return nil
		})
	}
	if p.Store != nil {
		if p.Options.Log == nil {
			p.Options.Log = p.Ground.log
		}
		var err error
		if s.guard, err = idempotency.New(p.Store, p.Options); err != nil {
			return nil, err
		}
		run(s.guard.Start, s.guard.Stop)
	}
	return s, nil
}

func (s *stores) requireOutbox() (*outbox.Outbox, error) {
	if s.outbox == nil {
		return nil, errors.New("harbor: the outbox needs a database; provide a *pgxpool.Pool, and add fx.Provide(postgres.NewDatabase)")
	}
	return s.outbox, nil
}

// backlogOf is nil without a database. It does not need the producer, so producer middleware may need it.
func backlogOf(db outbox.Database, g *ground) outbox.Backlogger {
	if db == nil {
		return nil
	}
	return backlog{db, g.config.Service}
}

// A backlog measures one service's rows.
type backlog struct {
	db      outbox.Database
	service string
}

func (b backlog) Backlog(ctx context.Context) (int64, time.Duration, error) {
	return b.db.Backlog(ctx, b.service)
}

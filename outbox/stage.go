package outbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/fxharbor/harbor/internal/identity"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/pipeline"
)

// Wrap implements consumer.Policy.
func (o *Outbox) Wrap(route *pipeline.Route, next pipeline.Stage) (pipeline.Stage, error) {
	identities, err := identity.For(route)
	return (&stage{o, route, identities, next}).run, err
}

// A stage is the transaction around one listener.
type stage struct {
	outbox     *Outbox
	route      *pipeline.Route
	identities *identity.Reader
	next       pipeline.Stage
}

func (s *stage) run(ctx context.Context, call []*pipeline.Delivery) {
	sets := s.identities.Sort(call)
	if len(sets) == 0 {
		return
	}
	inbox := Inbox{Group: s.route.Group(call[0].Source), TTL: s.route.Tag.Idempotent.TTL, Timeout: s.route.Tag.Timeout, IDs: make([][16]byte, len(sets))}
	for i, set := range sets {
		inbox.IDs[i] = set.ID
	}
	u, fresh, err := s.outbox.begin(ctx, inbox)
	if err != nil {
		pipeline.Conclude(call, outcomeOf("tx=sql", err))
		return
	}
	defer u.abandon()

	var firsts, copies []*pipeline.Delivery
	for i, set := range sets {
		if fresh[i] {
			firsts, copies = append(firsts, set.First), append(copies, set.Copies...)
		}
	}
	if len(firsts) == 0 {
		return
	}
	s.next(u.enter(ctx), firsts)
	for i, set := range sets {
		if fresh[i] && !set.First.Ran { // Middleware kept it from the handler, so its identity has not succeeded.
			u.Omit(set.ID)
			pipeline.Conclude(set.Copies, outcome.Again)
		}
	}
	if !pipeline.AllOrAgain(firsts) {
		rollBack(u, firsts)
	} else if err := s.commit(ctx, u, firsts); err != nil {
		pipeline.Conclude(firsts, outcomeOf("tx=sql", err))
	} else {
		return
	}
	pipeline.Conclude(copies, outcome.Again)
}

// commit takes in the sends that were left for the engine, such as a responder's answer: a
// redelivery is skipped, and would not make them again.
func (s *stage) commit(ctx context.Context, u *unit, call []*pipeline.Delivery) error {
	for _, d := range call {
		sends := d.Sends
		d.Sends = nil
		if err := u.Keep(ctx, s.route.Tag.Cluster, sends); err != nil {
			return err
		}
	}
	return u.commit(ctx)
}

// rollBack spares a call's failures if the database caused them.
func rollBack(u *unit, call []*pipeline.Delivery) {
	var causes []error
	for _, d := range call {
		causes = append(causes, d.Outcome.Err)
	}
	err := u.Rollback(errors.Join(causes...))
	if err == nil {
		return
	}
	for _, d := range call {
		if d.Outcome.Verb != outcome.Abort {
			d.Outcome = outcomeOf("tx=sql", err)
		}
	}
}

func outcomeOf(who string, err error) outcome.Outcome {
	switch err = fmt.Errorf("%s: %w", who, err); {
	case errors.Is(err, ErrUnavailable):
		return outcome.Outage(err)
	case errors.Is(err, ErrContended):
		return outcome.Outcome{Verb: outcome.Hold, Delay: outcome.FirstOutageBackoff, Err: err}
	}
	return outcome.Of(err)
}

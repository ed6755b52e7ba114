package idempotency

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fxharbor/harbor/internal/identity"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/tags"
)

var behindDuplicate = outcome.Outcome{
	Verb: outcome.Hold, Delay: 100 * time.Millisecond,
	Err: errors.New("idempotent: waiting for a message with the same identity to finish, or for its claim to expire"),
}

// Wrap implements consumer.Policy.
func (g *Guard) Wrap(route *pipeline.Route, next pipeline.Stage) (pipeline.Stage, error) {
	identities, err := identity.For(route)
	return (&stage{&g.ledger, route, identities, next}).run, err
}

// A stage is the guard in front of one listener.
type stage struct {
	ledger     *ledger
	route      *pipeline.Route
	identities *identity.Reader
	next       pipeline.Stage
}

// A turn is an identity that a call has claimed.
type turn struct {
	identity.Set
	entry *entry
}

func (s *stage) run(ctx context.Context, call []*pipeline.Delivery) {
	turns, err := s.admit(ctx, call)
	if err != nil {
		pipeline.Conclude(call, outcome.Outage(fmt.Errorf("idempotency store: %w", err)))
		return
	}
	if len(turns) == 0 {
		return
	}
	firsts := make([]*pipeline.Delivery, len(turns))
	for i, t := range turns {
		firsts[i] = t.First
	}
	returned := false // It stays so if the goroutine ends in there.
	defer func() {
		for _, t := range turns {
			s.end(t, returned && t.First.Ran && t.First.Outcome.Verb == outcome.Done)
		}
	}()
	s.next(ctx, firsts)
	returned = true
	bundleCopies(turns)
}

// admit claims a call's identities. It holds those that are busy, and leaves those that are done.
func (s *stage) admit(ctx context.Context, call []*pipeline.Delivery) ([]turn, error) {
	sets, group := s.identities.Sort(call), s.route.Group(call[0].Source)
	keys := make([]Key, len(sets))
	for i, set := range sets {
		keys[i] = Key{group, set.ID}
	}
	tickets, err := s.ledger.claim(ctx, keys)
	if err != nil {
		return nil, err
	}
	turns := make([]turn, 0, len(sets))
	blocked := false // In any other order, a batch has one message of each lane.
	for i, t := range tickets {
		set := sets[i]
		if t.state == Busy && s.ledger.keptBefore(keys[i], placeOf(set.First)) {
			continue // Its first will commit or run again. Waiting for that could keep it from committing.
		}
		if t.state == Claimed && !blocked {
			turns = append(turns, turn{set, t.entry})
		} else if t.state == Claimed {
			s.ledger.end(t.entry, false, 0)
		}
		if t.state == Busy && !blocked || t.state != Done && blocked {
			set.First.Outcome = behindDuplicate
			pipeline.Conclude(set.Copies, behindDuplicate)
			blocked = s.route.Tag.Order == tags.ByPartition
		}
	}
	return turns, nil
}

// end remembers a success as soon as nothing can overturn it, and releases anything else.
func (s *stage) end(t turn, succeeded bool) {
	d, ttl := t.First, s.route.Tag.Idempotent.TTL
	if !succeeded {
		pipeline.Conclude(t.Copies, outcome.Again)
	} else if s.route.Tag.Tx == tags.KafkaTx || len(d.Sends) > 0 {
		e := t.entry
		if s.route.Tag.Tx == tags.KafkaTx {
			s.ledger.keep(e, placeOf(d))
		}
		d.After(func(fate pipeline.Settlement) { s.ledger.end(e, fate.Landed && fate.Hop == "", ttl) })
		return
	}
	s.ledger.end(t.entry, succeeded, ttl)
}

func placeOf(d *pipeline.Delivery) place { return place{d.Record.TopicPartition(), d.Record.Offset} }

// bundleCopies ties a batch's skipped copies to its sends, so that none lands before its first does.
func bundleCopies(turns []turn) {
	if len(turns[0].First.Sends) == 0 || !slices.ContainsFunc(turns, func(t turn) bool { return len(t.Copies) > 0 }) {
		return
	}
	bundle := &pipeline.Bundle{}
	for _, t := range turns {
		tied := []*pipeline.Delivery{t.First}
		if t.First.Ran { // Otherwise its copies get a turn of their own.
			tied = append(tied, t.Copies...)
		}
		for _, d := range tied {
			d.Bundle, bundle.Last = bundle, max(bundle.Last, d.Record.Offset)
		}
	}
}

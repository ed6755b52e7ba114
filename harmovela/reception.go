package harmovela

import (
	"context"
	"errors"
	"time"

	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/record"
)

var behindRepeat = outcome.Outcome{
	Verb: outcome.Hold, Delay: 10 * time.Millisecond, Err: errors.New("harmovela: waiting for an event with the same id to finish"),
}

// A reception takes one session's records to its handler: it filters, deduplicates and acknowledges.
type reception struct {
	agent   *Agent
	route   *pipeline.Route
	group   string
	filters []Filter
	session *Session // Nil for a tagged listener.
	parse   func(context.Context, *pipeline.Delivery) error
	seen    *window
}

func eventOf(d *pipeline.Delivery) *Event { return d.Message.Decoded().(*Event) }

func (r *reception) accept(rec *record.Record) bool {
	for i := range r.filters {
		if r.filters[i].mayMatch(rec.Headers) {
			return true
		}
	}
	return false
}

// decode leaves no message of an event that is for others, whether or not it is valid.
func (r *reception) decode(ctx context.Context, d *pipeline.Delivery) error {
	err := r.parse(ctx, d)
	if d.Record.Value == nil {
		err = mustBe("the record's value", "an event, not a tombstone")
	}
	e := eventOf(d)
	if err != nil && e.ID == "" && e.Type == "" {
		return err // Nothing shows whom it is for.
	}
	if wanted, _ := r.match(e, err != nil); !wanted {
		d.Message, d.Skipped = nil, true
		return nil
	}
	return err
}

// match reports whether any filter takes e, and whether the mode in effect is stronger than best effort.
func (r *reception) match(e *Event, invalid bool) (wanted, reliable bool) {
	for i := range r.filters {
		if f := &r.filters[i]; f.matches(e, invalid) {
			wanted, reliable = true, reliable || f.DeliveryMode != BestEffort
		}
	}
	return wanted, reliable && e.Delivery.Mode != BestEffort
}

// around lies outside idempotent and tx=sql, so that the repeats which those skip are acknowledged too.
func (r *reception) around(next pipeline.Stage) pipeline.Stage {
	return func(ctx context.Context, call []*pipeline.Delivery) {
		d := call[0]
		if d.Message == nil {
			return
		}
		if r.session != nil {
			r.session.move(StateReady, nil)
		}
		e := eventOf(d)
		_, reliable := r.match(e, false)
		var ack []record.Record
		if reliable && !isReceipt(e.Type) {
			// Before the handler, which may change the event, and must not run if no acknowledgement can follow.
			if ack, d.Outcome = r.acknowledgement(ctx, d, e); ack == nil {
				return
			}
		}
		switch id := r.seen.keyOf(e.ID); r.seen.claim(id) {
		case running:
			d.Outcome = behindRepeat
		case fresh:
			d.After(func(s pipeline.Settlement) { r.seen.release(id, d.Ran && s.Landed && s.Hop == "") })
			next(ctx, call)
		case handled:
		}
		switch {
		case d.Outcome.Verb == outcome.Fail && !reliable:
			d.Outcome.Verb = outcome.Dead // At most once.
		case d.Outcome.Verb != outcome.Done || ack == nil:
		case d.Sends == nil:
			d.Sends = stampNow(ack)
		default:
			d.Sends = append(d.Sends, stampNow(ack)...)
		}
	}
}

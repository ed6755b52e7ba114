package consumer

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/fxharbor/harbor/consumer/internal/schedule"
	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/record"
)

// A settler makes outcomes safe and commits them: plainly, or in transactions.
type settler interface {
	open(ctx context.Context) error
	// settle takes a job that will not run here again, and sees to it that it is finished once its
	// Sends have landed. It needs mu, and may return work to do without mu.
	settle(j *job) (send func())
	// commit stores progress, and reports whether it left some that it could store at once.
	// One call runs at a time.
	commit(ctx context.Context) (more bool, err error)
	close(ctx context.Context) error
}

// A setback is what a job carries once it has failed, or has come from a retry topic.
type setback struct {
	place outcome.Place
	trail *trail.Trail

	// Written by the job's worker, and read under mu only once the job has stopped running.
	step    outcome.Step
	failure event.Failure
	hop     string // The topic that step leads to.

	// Guarded by mu.
	held      string        // Why it waits, or "".
	refused   bool          // The broker would not take its sends, and it stalls its partition.
	notBefore schedule.Time // When a transaction may try them again.
}

func (w *work) place() outcome.Place {
	if w.setback == nil {
		return outcome.Place{}
	}
	return w.setback.place
}

// hop is the topic that the job's Sends take it to, or "".
func (w *work) hop() string {
	if w.setback == nil {
		return ""
	}
	return w.setback.hop
}

// isReply rules out the hop, which keeps its request's headers, even those of a reply.
func (w *work) isReply(r *record.Record) bool {
	return w.Route.IsReply != nil && r.Topic != w.hop() && w.Route.IsReply(r)
}

// mayHop reports whether a job whose send was refused can still be failed. If not, its partition holds.
func (w *work) mayHop() bool { return w.hop() == "" && !w.Route.Tag.Block }

// setbackOf needs mu: it is there that status reads the pointer.
func setbackOf(j *job) *setback {
	if j.Item.setback == nil {
		j.Item.setback = &setback{}
	}
	return j.Item.setback
}

// judge decides where a job goes after an attempt, and prepares its hop. It runs without mu.
func (s *subscription) judge(j *job) {
	if w := &j.Item; w.Outcome.Verb != outcome.Done || w.setback != nil {
		s.prepare(j, s.routes[j.Kind].ladder.Next(w.place(), w.Outcome, rand.Float64))
	}
}

// fail overturns the success of a job whose sends did not land. Its lane has moved on, so it
// cannot be tried in place. It runs without mu.
func (s *subscription) fail(j *job, err error) {
	w := &j.Item
	s.mu.Lock()
	w.Settle(pipeline.Settlement{})
	w.Outcome, w.Bundle = outcome.Outcome{Verb: outcome.Fail, Kind: outcome.Handler, Err: err}, nil
	s.mu.Unlock()
	s.prepare(j, s.routes[j.Kind].ladder.Leave(w.place(), w.Outcome))
}

func (s *subscription) prepare(j *job, step outcome.Step) {
	w := &j.Item
	if w.setback == nil {
		s.mu.Lock()
		setbackOf(j)
		s.mu.Unlock()
	}
	b := w.setback
	b.step, b.failure, b.hop = step, event.Failure{Kind: string(w.Outcome.Kind)}, w.partition.stream.target(step)
	if w.Outcome.Err != nil {
		b.failure.Error = s.engine.opts.Redact(w.Outcome.Err)
	}
	if b.hop == "" {
		return
	}
	w.Sends = []record.Record{hopOf(w)}
	if w.Trace != nil {
		if settled := w.Trace.Hop(w.Delivery, &w.Sends[0]); settled != nil {
			s.mu.Lock()
			w.After(settled)
			s.mu.Unlock()
		}
	}
	if step.Move != outcome.ToRetry && w.Route.OnDead != nil {
		w.Sends = append(w.Sends, w.Route.OnDead(w.Delivery)...)
	}
}

// hopOf is the record's own bytes under a new trail.
func hopOf(w *work) record.Record {
	now, origin, b := time.Now(), w.Origin(), w.setback
	t := trail.Trail{
		Count: b.step.Place.Count, Group: w.partition.member.group, FirstFailure: now,
		Topic: origin.Topic, Partition: origin.Partition, Offset: origin.Offset, Timestamp: origin.Timestamp,
		Error: b.failure.Error, Kind: b.failure.Kind,
	}
	if old := w.Trail; old != nil {
		t.FirstFailure, t.RedrivenFrom, t.RedrivenAt = cmp.Or(old.FirstFailure, now), old.RedrivenFrom, old.RedrivenAt
	}
	if b.step.Move != outcome.ToRetry {
		t.DeadLetteredAt, t.Stack = now, w.Outcome.Stack()
	}
	return record.Record{
		Topic: b.hop, Partition: record.AnyPartition, Key: w.Record.Key, Value: w.Record.Value, Headers: trail.Stamp(w.Record.Headers, t),
	}
}

// move carries out a job's step. It needs mu, and may return work to do without mu.
func (s *subscription) move(j *job, now schedule.Time) (send func()) {
	w := &j.Item
	w.Message = nil
	p, b := w.partition, w.setback
	switch {
	case p.abandoned:
	case b == nil || b.step.Move != outcome.Stay && b.step.Move != outcome.Stop:
		return p.member.settler.settle(j)
	case b.step.Move == outcome.Stop:
		p.Retry(j, schedule.Never)
		s.abort(&redacted{fmt.Sprintf("aborted at %s: %s", w.Origin(), b.failure.Error), w.Outcome.Err})
	default:
		if b.place.Tries+b.place.Holds == 0 {
			p.member.grow(j, deliveryOverhead+retryOverhead+int64(len(b.failure.Error)+len(w.Outcome.Stack())))
		}
		at := now + s.engine.opts.Pace(b.step.Wait)
		b.place = b.step.Place
		p.Retry(j, at)
		if w.Outcome.Wide {
			p.HoldUntil(at)
		}
		s.reportStay(j)
	}
	w.Settle(pipeline.Settlement{})
	return nil
}

// A redacted error shows only safe text, but still matches its cause.
type redacted struct {
	text  string
	cause error
}

func (e *redacted) Error() string { return e.text }
func (e *redacted) Unwrap() error { return e.cause }

// finish lets commits pass a job, which nothing may use afterwards. It needs mu.
func (s *subscription) finish(j *job) {
	w := &j.Item
	p, landed := w.partition, pipeline.Settlement{Landed: true}
	p.Finish(j)
	p.member.freed(p, j.Size)
	s.reportFinish(j)
	if b := w.setback; b != nil {
		landed.Hop = b.hop
		if b.refused {
			if p.refused--; p.refused == 0 {
				p.refusals = 0
				p.Stall(false)
			}
		}
		s.unhold(j)
	}
	w.Settle(landed)
	recycle(j)
}

package breaker

import (
	"context"
	"time"

	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/pipeline"
)

// A message that has failed as a probe lets others have the next one first: the latest to fail
// waits the longest, so probes rotate, and a bad message cannot keep the breaker open.
const (
	yieldSteps  = 4
	longestStep = 250 * time.Millisecond
)

// A gate is a breaker in front of one listener.
type gate struct {
	*Breaker
	next pipeline.Stage
}

func (g *gate) run(ctx context.Context, call []*pipeline.Delivery) {
	if !g.closed.Load() {
		if wait := g.yield(call[0]); wait > 0 {
			pipeline.Conclude(call, outcome.Outcome{Verb: outcome.Hold, Delay: wait, Err: g.open})
			return
		}
	}
	done, err := g.circuit().Allow()
	if err != nil {
		pipeline.Conclude(call, g.hold())
		return
	}
	probe := !g.closed.Load()
	verdict := errFailed // If the goroutine ends in there.
	defer func() {
		g.report(done, verdict, call[0].Attempt == 1)
		if !g.closed.Load() {
			g.spare(call, probe)
		}
	}()
	g.next(context.WithValue(ctx, g.Breaker, g), call)
	verdict = g.verdict(ctx, call)
}

// verdict counts a batch as one call, which fails if the breaker's ratio of its messages did.
func (g *gate) verdict(ctx context.Context, call []*pipeline.Delivery) error {
	var failed, fine int
	for _, d := range call {
		if d.Outcome.Verb == outcome.Fail {
			failed++
		} else if d.Ran && d.Outcome.Err == nil { // A skipped message says nothing about the dependency.
			fine++
		}
	}
	switch {
	case failed+fine == 0 || failed > 0 && ctx.Err() != nil:
		return errNotCounted
	case failed > 0 && float64(failed) >= g.settings.Ratio*float64(failed+fine):
		return errFailed
	}
	return nil
}

// spare keeps failures that end while the breaker is open from spending an attempt.
func (g *gate) spare(call []*pipeline.Delivery, probe bool) {
	for _, d := range call {
		switch {
		case d.Outcome.Verb != outcome.Fail:
		case probe:
			d.Outcome.Verb = outcome.Requeue
			g.remember(d)
		default:
			d.Outcome = g.hold()
		}
	}
}

func (g *gate) remember(d *pipeline.Delivery) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.probed == nil {
		g.probed = map[string]int{}
	}
	g.probes++
	g.probed[d.Origin().String()] = g.probes
}

// yield is how much longer a message must leave the probe to others.
func (g *gate) yield(d *pipeline.Delivery) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	probe, failed := g.probed[d.Origin().String()]
	if !failed || time.Now().Before(g.probeAt) {
		return 0
	}
	steps := max(yieldSteps-(g.probes-probe), 1)
	return time.Until(g.probeAt.Add(time.Duration(steps) * min(g.settings.Open/yieldSteps, longestStep)))
}

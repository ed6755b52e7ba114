package schedule

import (
	"slices"

	"github.com/fxharbor/harbor/internal/ranges"
)

// A Partition holds one assignment of one partition. Its lanes exist only while they have work.
type Partition[T any] struct {
	ledger[T]
	rules *Rules
	level *level[T]

	fresh     *Job[T]            // The first job not looked at yet.
	lanes     map[uint64]*Job[T] // The last job in each lane.
	holders   int                // Jobs that have their lane.
	calls     int
	pinned    int64     // Bytes of the jobs that have run.
	unblocked queue[T]  // Jobs that reached the front of their lane, by offset.
	delayed   queue[T]  // Retries, by time.
	again     queue[T]  // Retries whose turn has come, by offset.
	forming   []*Job[T] // The next call.

	heldUntil Time
	stalled   bool
	cramped   bool
	starved   bool
	closed    bool

	wake       Time
	inLine     bool
	nextInLine *Partition[T]
}

// Assign adds a partition that is committed at an offset, with some ranges past it finished.
func (s *Scheduler[T]) Assign(levelNumber int, committed int64, finished []ranges.Range) *Partition[T] {
	for len(s.levels) <= levelNumber {
		s.levels = append(s.levels, &level[T]{})
	}
	return &Partition[T]{
		ledger: ledger[T]{next: committed, ahead: finished},
		rules:  &s.Rules,
		level:  s.levels[levelNumber],
		lanes:  map[uint64]*Job[T]{},
		wake:   Never,
	}
}

// Add takes the next fetched job. It reports false if an earlier run has finished that record.
func (p *Partition[T]) Add(j *Job[T]) bool {
	if !p.append(j) {
		return false
	}
	if p.fresh == nil {
		p.fresh = j
		p.Recheck()
	}
	return true
}

// Retry has a running job start again, in its place, no earlier than at.
func (p *Partition[T]) Retry(j *Job[T], at Time) {
	j.state, j.Due = Retrying, at
	if p.rules.Serial {
		p.again.add(j, j.Offset) // Later retries of its batch wait behind it.
	} else {
		p.delayed.add(j, int64(at))
	}
}

// Release lets the next job of a running job's lane start. The job itself stays unfinished.
func (p *Partition[T]) Release(j *Job[T]) {
	j.state = Settling
	p.holders--
	switch next := j.behind; {
	case next != nil:
		j.behind, next.state = nil, Ready
		p.holders++
		p.unblocked.add(next, next.Offset)
	case j.Lane != NoLane && !p.rules.Serial:
		delete(p.lanes, j.Lane)
	}
}

// Finish lets checkpoints pass a job that is running or settling.
func (p *Partition[T]) Finish(j *Job[T]) {
	if j.state == Running {
		p.Release(j)
	}
	j.state = Finished
	p.pinned -= j.Size
	p.remove(j)
	p.Recheck()
}

// Grow counts more bytes against a job that has run.
func (p *Partition[T]) Grow(j *Job[T], bytes int64) {
	j.Size += bytes
	p.bytes += bytes
	p.pinned += bytes
}

// Recheck has the next Take look at the partition again.
func (p *Partition[T]) Recheck() { p.level.enqueue(p) }

// EndCall gives back the concurrency that a call took.
func (p *Partition[T]) EndCall() {
	p.calls--
	p.level.calls--
	p.Recheck()
}

// HoldUntil starts nothing before the time given.
func (p *Partition[T]) HoldUntil(at Time) { p.heldUntil = max(p.heldUntil, at) }

// Stall starts nothing while it is on.
func (p *Partition[T]) Stall(on bool) {
	p.stalled = on
	p.Recheck()
}

// Starve says whether fetching has stopped, in which case a batch would wait in vain.
func (p *Partition[T]) Starve(on bool) {
	p.starved = on
	p.Recheck()
}

// Cramp, while it is on, starts only the jobs that later ones have passed, and those even in a stall
// or beyond the allowance. It is for when those later ones cannot finish until some gaps have closed.
func (p *Partition[T]) Cramp(on bool) (changed bool) {
	if changed, p.cramped = p.cramped != on, on; changed {
		p.Recheck()
	}
	return changed
}

// Close starts nothing ever again. Running jobs can still finish.
func (p *Partition[T]) Close() { p.closed = true }

// Clear lets go of a closed partition's jobs, which a handler that never returns would otherwise
// keep in memory. Only EndCall may follow.
func (p *Partition[T]) Clear() {
	for j := p.head; j != nil; {
		next := j.next
		j.prev, j.next, j.behind, j = nil, nil, nil, next
	}
	p.ledger = ledger[T]{next: p.next}
	p.fresh, p.lanes, p.unblocked, p.delayed, p.again, p.forming = nil, nil, nil, nil, nil, nil
}

// Closed reports whether Close was called.
func (p *Partition[T]) Closed() bool { return p.closed }

// Backlog returns the first and last of the jobs that have not been looked at, or nils.
func (p *Partition[T]) Backlog() (first, last *Job[T]) {
	if p.fresh == nil {
		return nil, nil
	}
	return p.fresh, p.tail
}

// Shed forgets the newest jobs that have not had a turn until at most keep bytes, or one job, remain.
// It reports whether it forgot any, in which case fetching must go back to Next.
func (p *Partition[T]) Shed(keep int64) bool {
	before := p.next
	for p.bytes > keep && p.tail != p.head && p.tail.state <= Queued {
		if p.fresh == p.tail {
			p.fresh = nil
		}
		p.unfetch()
	}
	if p.next == before {
		return false
	}
	p.sortAhead()
	for j := p.head; j != p.fresh; j = j.next {
		if j.behind != nil && j.behind.Offset >= p.next {
			j.behind, p.lanes[j.Lane] = nil, j
		}
	}
	return true
}

// take starts a call if it can. Otherwise it says when time alone may change that.
func (p *Partition[T]) take(now Time, call []*Job[T]) ([]*Job[T], Time) {
	if p.closed || p.stalled && !p.cramped || p.rules.Serial && p.calls > 0 {
		return call, Never
	}
	if now < p.heldUntil {
		return call, p.heldUntil
	}
	if call = p.takeRetries(now, call); len(call) == 0 {
		if !p.form(now) {
			return call, p.nextEvent(now)
		}
		for _, j := range p.forming {
			call, p.pinned = append(call, j), p.pinned+j.Size
		}
		clear(p.forming)
		p.forming = p.forming[:0]
	}
	for _, j := range call {
		j.state, j.Started = Running, now
	}
	if len(call) > 1 {
		slices.SortFunc(call, func(a, b *Job[T]) int { return int(a.Offset - b.Offset) })
	}
	p.calls++
	return call, Never
}

// takeRetries keeps retries apart from first tries, so that a batch that runs again only shrinks.
func (p *Partition[T]) takeRetries(now Time, call []*Job[T]) []*Job[T] {
	for len(p.delayed) > 0 && p.delayed[0].Due <= now {
		j := p.delayed.take()
		p.again.add(j, j.Offset)
	}
	for len(p.again) > 0 && p.again[0].Due <= now && p.fits(call, p.again[0].Job) {
		call = append(call, p.again.take())
	}
	return call
}

func (p *Partition[T]) fits(call []*Job[T], j *Job[T]) bool {
	return len(call) == 0 || call[0].Kind == j.Kind && len(call) < p.rules.Batches[j.Kind].Size
}

// form adds to the next call what it can, and reports whether that call should start.
func (p *Partition[T]) form(now Time) bool {
	for j := p.candidate(now); j != nil; j = p.candidate(now) {
		if !p.fits(p.forming, j) || !p.allows(j) {
			return len(p.forming) > 0
		}
		p.claim(j)
		if p.forming = append(p.forming, j); len(p.forming) == p.rules.Batches[j.Kind].Size {
			return true
		}
	}
	if len(p.forming) == 0 {
		return false
	}
	holdsUpALane := func(j *Job[T]) bool { return j.behind != nil }
	return p.starved || now >= p.batchDeadline() || slices.ContainsFunc(p.forming, holdsUpALane)
}

func (p *Partition[T]) allows(j *Job[T]) bool {
	if p.cramped && p.holders > 0 {
		return j.state == Ready
	}
	return p.rules.Allowance == nil || j == p.head || p.pinned <= p.rules.Allowance()
}

// candidate finds the oldest job that is due and whose lane is free, queueing those that it passes.
func (p *Partition[T]) candidate(now Time) *Job[T] {
	if len(p.unblocked) > 0 {
		return p.unblocked[0].Job
	}
	if p.rules.Serial && p.holders > len(p.forming) {
		return nil
	}
	for j := p.fresh; j != nil && j.Due <= now; j = p.fresh {
		last := p.lanes[j.Lane]
		if last == nil {
			return j
		}
		j.state, last.behind, p.lanes[j.Lane], p.fresh = Queued, j, j, j.next
	}
	return nil
}

func (p *Partition[T]) claim(j *Job[T]) {
	if j.state == Ready {
		p.unblocked.take()
		return
	}
	j.state, p.fresh = Ready, j.next
	p.holders++
	if j.Lane != NoLane && !p.rules.Serial {
		p.lanes[j.Lane] = j
	}
}

func (p *Partition[T]) batchDeadline() Time {
	first := p.forming[0]
	return max(first.Arrived, first.Due) + p.rules.Batches[first.Kind].Wait
}

func (p *Partition[T]) nextEvent(now Time) Time {
	wake := Never
	if len(p.forming) > 0 {
		wake = p.batchDeadline()
	}
	if p.fresh != nil && p.fresh.Due > now {
		wake = min(wake, p.fresh.Due)
	}
	for _, retries := range [...]queue[T]{p.delayed, p.again} {
		if len(retries) > 0 {
			wake = min(wake, retries[0].Due)
		}
	}
	return wake
}

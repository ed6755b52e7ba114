package schedule_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fxharbor/harbor/consumer/internal/schedule"
	"github.com/fxharbor/harbor/internal/ranges"
)

// An entry is a record in the model's log.
type entry struct {
	offset  int64
	lane    uint64
	kind    int
	skipped bool // No handler wants it.
	due     schedule.Time

	released bool // Its handler is through with it in this assignment, or it was finished before.
	finished bool
}

type job = schedule.Job[*entry]

// A simulation drives one partition through random fetches, failures, finishing orders, sheds,
// revokes and crashes, and checks every decision against a model.
type simulation struct {
	*testing.T
	seed  uint64
	rand  *rand.Rand
	rules schedule.Rules
	log   []*entry
	now   schedule.Time

	scheduler *schedule.Scheduler[*entry]
	partition *schedule.Partition[*entry]
	calls     [][]*job
	settling  []*job

	committed int64
	metadata  string
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	r := rand.New(rand.NewPCG(seed, 0))
	s := &simulation{T: t, seed: seed, rand: r, rules: schedule.Rules{
		Serial: r.IntN(3) == 0, Concurrency: r.IntN(6), Interval: schedule.Time(r.IntN(2)),
		Batches: []schedule.Batch{{Size: 1}, {Size: 1 + r.IntN(6), Wait: schedule.Time(r.IntN(30))}},
	}}
	if allowance := r.Int64N(20); allowance < 5 {
		s.rules.Allowance = func() int64 { return allowance }
	}
	keys, offset, due := 1+r.Uint64N(8), int64(0), schedule.Time(0)
	for range 20 + r.IntN(100) {
		if r.IntN(5) == 0 {
			offset += r.Int64N(20)
			due += schedule.Time(r.IntN(20))
		}
		s.log = append(s.log, &entry{offset: offset, lane: r.Uint64N(keys), kind: r.IntN(5) % 2, skipped: r.IntN(10) == 0, due: due})
		offset++
	}
	s.assign()
	return s
}

func (s *simulation) fail(format string, args ...any) {
	s.Helper()
	s.Fatalf("seed %d: "+format, append([]any{s.seed}, args...)...)
}

func within(finished []ranges.Range, offset int64) bool {
	return slices.ContainsFunc(finished, func(r ranges.Range) bool { return r.From <= offset && offset < r.To })
}

// assign starts again from the last commit, as after a crash.
func (s *simulation) assign() {
	finished := ranges.Decode(s.committed, s.metadata)
	for _, e := range s.log {
		e.finished = e.offset < s.committed || within(finished, e.offset)
		e.released = e.finished
	}
	s.scheduler, s.calls, s.settling = schedule.New[*entry](s.rules), nil, nil
	s.partition = s.scheduler.Assign(s.rand.IntN(3), s.committed, finished)
}

func (s *simulation) fetch(count int) {
	for _, e := range s.log {
		if e.offset < s.partition.Next() || count == 0 {
			continue
		}
		count--
		j := &job{Item: e, Offset: e.offset, Lane: e.lane, Kind: e.kind, Size: 1, Due: e.due, Arrived: s.now}
		if !e.skipped && s.partition.Add(j) == e.finished {
			s.fail("offset %d is finished=%v, but Add said the opposite", e.offset, e.finished)
		}
		s.partition.Advance(e.offset + 1)
	}
}

func (s *simulation) shareALane(a, b *entry) bool {
	return s.rules.Serial || a.lane != schedule.NoLane && a.lane == b.lane
}

func (s *simulation) take() bool {
	call := s.scheduler.Take(s.now, nil)
	if len(call) == 0 {
		return false
	}
	if s.calls = append(s.calls, call); s.rules.Concurrency > 0 && len(s.calls) > s.rules.Concurrency {
		s.fail("%d calls at once, with a limit of %d", len(s.calls), s.rules.Concurrency)
	}
	for i, j := range call {
		e := j.Item
		if e.released || j.Due > s.now || j.Kind != call[0].Kind || i >= s.rules.Batches[j.Kind].Size || i > 0 && j.Offset <= call[i-1].Offset {
			s.fail("offset %d may not start now, or in this call", e.offset)
		}
		for _, earlier := range s.log {
			sameCall := s.rules.Serial && slices.ContainsFunc(call, func(j *job) bool { return j.Item == earlier })
			if earlier.offset < e.offset && !earlier.skipped && !earlier.released && s.shareALane(earlier, e) && !sameCall {
				s.fail("offset %d overtakes %d", e.offset, earlier.offset)
			}
		}
	}
	return true
}

func pick[T any](r *rand.Rand, from *[]T) T {
	i := r.IntN(len(*from))
	item := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return item
}

func (s *simulation) endCall(failures int) {
	for _, j := range pick(s.rand, &s.calls) {
		switch roll := s.rand.IntN(10); {
		case roll < failures:
			s.partition.Retry(j, s.now+schedule.Time(s.rand.IntN(20)))
			if roll == 0 {
				s.partition.HoldUntil(s.now + 5)
			}
		case roll < 6:
			s.partition.Release(j)
			j.Item.released, s.settling = true, append(s.settling, j)
		default:
			s.finish(j)
		}
	}
	s.partition.EndCall()
}

func (s *simulation) finish(j *job) {
	s.partition.Finish(j)
	j.Item.released, j.Item.finished = true, true
}

// commit checks a checkpoint both ways. Some are a transaction's, which finishes what it covers.
func (s *simulation) commit() {
	var below int64
	if len(s.settling) > 0 && s.rand.IntN(2) == 0 {
		below = s.settling[s.rand.IntN(len(s.settling))].Offset + 1
	}
	at, finished := s.partition.Checkpoint(below)
	s.settling = slices.DeleteFunc(s.settling, func(j *job) bool {
		if j.Offset < below {
			s.finish(j)
		}
		return j.Offset < below
	})
	for _, e := range s.log {
		if covered := e.offset < at || within(finished, e.offset); !e.skipped && covered != e.finished {
			s.fail("offset %d is finished=%v, but the checkpoint is %d %v", e.offset, e.finished, at, finished)
		}
	}
	if at < s.committed {
		s.fail("the commit went back from %d to %d", s.committed, at)
	}
	s.committed = at
	if s.metadata, _ = ranges.Encode(at, finished); !slices.Equal(ranges.Decode(at, s.metadata), finished) {
		s.fail("ranges %v past %d are not well formed", finished, at)
	}
}

func (s *simulation) step() {
	switch roll := s.rand.IntN(100); {
	case roll < 15:
		s.fetch(1 + s.rand.IntN(15))
	case roll < 45:
		s.take()
	case roll < 70 && len(s.calls) > 0:
		s.endCall(2)
	case roll < 80 && len(s.settling) > 0:
		s.finish(pick(s.rand, &s.settling))
	case roll < 86:
		s.now += schedule.Time(s.rand.IntN(10))
	case roll < 90:
		s.partition.Shed(s.rand.Int64N(10))
	case roll < 98:
		s.commit()
	case roll < 99:
		s.revoke()
	default:
		s.assign()
	}
}

func (s *simulation) revoke() {
	s.partition.Close()
	for len(s.calls) > 0 {
		s.endCall(2)
		if s.take() {
			s.fail("a call started in a closed partition")
		}
	}
	s.commit()
	s.assign()
}

// drain moves time only as far as the scheduler asks, so that a missed wake-up shows as a hang.
func (s *simulation) drain() {
	s.fetch(len(s.log))
	for s.partition.Bytes() > 0 {
		switch {
		case s.take():
		case len(s.calls) > 0:
			s.endCall(1)
		case len(s.settling) > 0:
			s.finish(pick(s.rand, &s.settling))
		case s.scheduler.Wake() == schedule.Never || s.scheduler.Wake() <= s.now:
			s.fail("%d jobs are left, and nothing will start them", s.partition.Bytes())
		default:
			s.now = s.scheduler.Wake()
		}
	}
	if s.commit(); s.committed != s.log[len(s.log)-1].offset+1 || s.metadata != "" {
		s.fail("drained, but committed at %d with metadata %q", s.committed, s.metadata)
	}
}

func TestNoCommitPassesUnfinishedWorkNoKeyOvertakesItselfAndEverythingFinishes(t *testing.T) {
	for seed := range uint64(3000) {
		s := newSimulation(t, seed)
		for range s.rand.IntN(400) {
			s.step()
		}
		s.drain()
	}
}

func TestPartitionsAndLevelsTakeTurnsWithinTheRate(t *testing.T) {
	const interval = schedule.Time(1e9)
	s := schedule.New[int](schedule.Rules{Interval: interval, Batches: []schedule.Batch{{Size: 1}}})
	for id, level := range []int{0, 0, 1} {
		p := s.Assign(level, 0, nil)
		for offset := range int64(10) {
			p.Add(&schedule.Job[int]{Item: id, Offset: offset})
		}
	}
	var order []int
	for now := schedule.Time(0); now < 4*interval; now = s.Wake() {
		for call := s.Take(now, nil); len(call) > 0; call = s.Take(now, nil) {
			order = append(order, call[0].Item)
		}
	}
	if want := []int{0, 2, 1, 2}; !slices.Equal(order, want) {
		t.Errorf("partitions ran in the order %v, want %v", order, want)
	}
}

func TestShedJobsLetGoOfTheirItems(t *testing.T) {
	p := schedule.New[string](schedule.Rules{}).Assign(0, 0, nil)
	jobs := []schedule.Job[string]{{Item: "kept", Size: 1}, {Item: "shed", Offset: 1, Size: 1}}
	p.Add(&jobs[0])
	p.Add(&jobs[1])
	if p.Shed(1); jobs[0].Item != "kept" || jobs[1].Item != "" {
		t.Errorf("the jobs hold %q and %q", jobs[0].Item, jobs[1].Item)
	}
}

func TestACrampedPartitionClosesItsGapsEvenInAStall(t *testing.T) {
	s := schedule.New[int](schedule.Rules{Concurrency: 2, Batches: []schedule.Batch{{Size: 1}}})
	p := s.Assign(0, 0, nil)
	for offset, lane := range []uint64{1, 1, 2, 3} {
		p.Add(&schedule.Job[int]{Offset: int64(offset), Lane: lane})
	}
	first, third := s.Take(0, nil)[0], s.Take(0, nil)[0]
	p.Stall(true)
	for _, j := range []*schedule.Job[int]{first, third} {
		p.Release(j)
		p.EndCall()
	}
	if call := s.Take(0, nil); len(call) > 0 {
		t.Fatalf("offset %d started in a stall", call[0].Offset)
	}
	p.Cramp(true)
	if gap, fresh := s.Take(0, nil), s.Take(0, nil); len(gap) != 1 || gap[0].Offset != 1 || len(fresh) > 0 {
		t.Errorf("started %v and %v, want only offset 1", gap, fresh)
	}
}

package schedule

import (
	"cmp"
	"iter"
	"slices"

	"github.com/fxharbor/harbor/internal/ranges"
)

// A ledger lists a partition's unfinished jobs. Every other offset below next is finished or does
// not exist, so gaps in the log need no bookkeeping.
type ledger[T any] struct {
	head, tail    *Job[T]
	next          int64          // Where fetching goes on.
	ahead         []ranges.Range // Finished, but not below next.
	finishedAfter bool           // A finished record lies between tail and next.
	finishedTo    int64          // No finished record lies between this and next.
	bytes         int64
}

// Next is where fetching goes on.
func (l *ledger[T]) Next() int64 { return l.next }

// Bytes is the size of the unfinished jobs.
func (l *ledger[T]) Bytes() int64 { return l.bytes }

// Head is the oldest unfinished job, or nil.
func (l *ledger[T]) Head() *Job[T] { return l.head }

// Jobs yields the unfinished jobs in offset order.
func (l *ledger[T]) Jobs() iter.Seq[*Job[T]] {
	return func(yield func(*Job[T]) bool) {
		for j := l.head; j != nil; j = j.next {
			if !yield(j) {
				return
			}
		}
	}
}

// Advance notes that there is nothing more to do below next.
func (l *ledger[T]) Advance(next int64) {
	l.next = max(l.next, next)
	for len(l.ahead) > 0 && l.ahead[0].From < l.next {
		l.finishedAfter, l.finishedTo = true, max(l.finishedTo, min(l.next, l.ahead[0].To))
		if l.ahead[0].To > l.next {
			l.ahead[0].From = l.next
			break
		}
		l.ahead = l.ahead[1:]
	}
}

func (l *ledger[T]) append(j *Job[T]) bool {
	l.Advance(j.Offset)
	if len(l.ahead) > 0 && l.ahead[0].From <= j.Offset {
		l.Advance(j.Offset + 1)
		return false
	}
	j.prev, j.finishedBefore = l.tail, l.finishedAfter
	if l.tail == nil {
		l.head = j
	} else {
		l.tail.next = j
	}
	l.tail, l.next, l.finishedAfter = j, j.Offset+1, false
	l.bytes += j.Size
	return true
}

func (l *ledger[T]) remove(j *Job[T]) {
	if j.prev == nil {
		l.head = j.next
	} else {
		j.prev.next = j.next
	}
	if j.next == nil {
		l.tail, l.finishedAfter = j.prev, true
	} else {
		j.next.prev, j.next.finishedBefore = j.prev, true
	}
	j.prev, j.next = nil, nil
	l.finishedTo = max(l.finishedTo, j.Offset+1)
	l.bytes -= j.Size
}

// unfetch forgets the newest job, which is not the only one, but not what was finished after it.
// Call sortAhead afterwards.
func (l *ledger[T]) unfetch() {
	j := l.tail
	if l.finishedAfter {
		l.ahead = append(l.ahead, ranges.Range{From: j.Offset + 1, To: l.next})
	}
	l.tail, l.next, l.finishedAfter = j.prev, j.Offset, j.finishedBefore
	l.tail.next = nil
	j.Item = *new(T) // Jobs may share an allocation, which would keep it.
	l.bytes -= j.Size
}

func (l *ledger[T]) sortAhead() {
	slices.SortFunc(l.ahead, func(a, b ranges.Range) int { return cmp.Compare(a.From, b.From) })
}

// Checkpoint returns the offset to commit and the finished ranges past it, of which it lists at
// most one more than can ever fit in a commit. Settling jobs below the offset given count as
// finished: that is the checkpoint of the transaction that will finish them.
func (l *ledger[T]) Checkpoint(settledBelow int64) (int64, []ranges.Range) {
	var c checkpoint
	from, finished := int64(-1), true
	j, horizon := l.head, max(l.finishedTo, settledBelow)
	for ; j != nil && from < horizon && len(c) <= ranges.MaxCount+1; j = j.next {
		finished = finished || j.finishedBefore
		if j.state == Settling && j.Offset < settledBelow {
			finished = true
			continue
		}
		if finished {
			c.add(from, j.Offset)
		}
		from, finished = j.Offset+1, false
	}
	if j == nil && (finished || l.finishedAfter) {
		c.add(from, l.next)
	}
	for _, r := range l.ahead {
		if len(c) > ranges.MaxCount+1 {
			break
		}
		c.add(r.From, r.To)
	}
	return c[0].To, c[1:]
}

// A checkpoint's first range ends at the offset to commit.
type checkpoint []ranges.Range

func (c *checkpoint) add(from, to int64) {
	if last := len(*c) - 1; last >= 0 && (*c)[last].To >= from {
		(*c)[last].To = to
		return
	}
	*c = append(*c, ranges.Range{From: from, To: to})
}

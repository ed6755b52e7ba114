package consumer

import (
	"github.com/fxharbor/harbor/consumer/internal/schedule"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/ranges"
)

// metadataMargin leaves room for committed ranges to be written wider after a restart.
const metadataMargin = 256

// A share is one partition's part in a transaction. It is always the oldest of the kept outcomes,
// so no key's outputs land before earlier ones.
type share struct {
	partition *partition
	jobs      []*job
	offset    driver.Offset
	cramped   bool // The commit has no room for all, and it is the gaps that hold up the partition, not its oldest job.
}

// shareOf takes as many of a partition's kept outcomes as room allows and its commit can record:
// a finished range that was dropped would be done again, and its outputs sent twice. The rest wait
// for the gaps before them to close. It needs mu.
func shareOf(p *partition, now schedule.Time, room int64) (s share, fits bool) {
	jobs, cuts := candidates(p, now, room)
	_, already := p.Checkpoint(0)
	all := cuts[len(cuts)-1]
	for ; ; cuts = cuts[:(len(cuts)+1)/2] {
		n, below := cuts[len(cuts)-1], int64(0)
		if n > 0 {
			below = jobs[n-1].Offset + 1
		}
		at, finished := p.Checkpoint(below)
		metadata, kept := ranges.Encode(at, finished)
		fits = kept == len(finished) && (len(metadata) <= ranges.MaxSize-metadataMargin || kept <= len(already))
		if fits || n == 0 {
			cramped := n < all && (jobs[0] == p.Head() || p.refused > 0)
			return share{p, jobs[:n], driver.Offset{At: at, Metadata: metadata}, cramped}, fits
		}
	}
}

// candidates lists kept outcomes up to one that is refused, or the end of the room.
// cuts are the lengths, from zero, at which the list can end without splitting a bundle.
func candidates(p *partition, now schedule.Time, room int64) (jobs []*job, cuts []int) {
	jobs, cuts = make([]*job, 0, p.kept), make([]int, 1, p.kept+1)
	var bundledTo int64
	for j := range p.Jobs() {
		if whole := cuts[len(cuts)-1] == len(jobs); len(jobs) == p.kept || whole && room <= 0 {
			break
		}
		if j.State() != schedule.Settling {
			continue
		}
		if b := j.Item.setback; b != nil && now < b.notBefore {
			break
		}
		jobs, room = append(jobs, j), room-j.Size
		if bundle := j.Item.Bundle; bundle != nil {
			bundledTo = max(bundledTo, bundle.Last)
		}
		if j.Offset >= bundledTo {
			cuts = append(cuts, len(jobs))
		}
	}
	return jobs, cuts
}

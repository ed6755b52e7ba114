package consumer

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/tags"
)

var laneSeed = maphash.MakeSeed()

// admit turns a fetch into jobs. The work for each record is done outside the lock.
func (m *member) admit(f *driver.Fetch) {
	m.mu.Lock()
	p := m.receiver(f)
	m.mu.Unlock()
	if p == nil {
		return
	}
	wall := time.Now()
	now := wall.Sub(m.engine.epoch)
	jobs := make([]*job, 0, len(f.Records))
	var spare slab
	for i := range f.Records {
		if j := m.jobOf(p, &f.Records[i], &spare, len(f.Records)-i); j != nil {
			j.Arrived = now
			if p.stream.level > 0 {
				j.Due = now + m.untilDue(j, f, wall)
			}
			jobs = append(jobs, j)
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if p.Closed() {
		return
	}
	before := p.Bytes()
	for _, j := range jobs {
		if p.Add(j) && p.stream.level > 0 {
			m.reportRedriven(j)
		}
	}
	p.Advance(f.Next)
	p.end = max(f.End, f.Next)
	m.counts.Skipped += int64(len(f.Records) - len(jobs))
	m.engine.memory.used.Add(p.Bytes() - before)
	m.dispatch(now)
}

// receiver returns the partition that takes a fetch, if any does, having checked that the fetch
// follows on from the last. It needs mu.
func (m *member) receiver(f *driver.Fetch) *partition {
	p := m.partitions[f.TopicPartition]
	if p == nil || p.rewind || p.Closed() {
		return nil
	}
	p.fetched = true
	first := f.Next
	if len(f.Records) > 0 {
		first = f.Records[0].Offset
	}
	if first >= 0 && first < p.Next() {
		m.reportReset(p, first)
		return m.assign(p.id, p.committed, first, nil)
	}
	m.skipDeleted(p, min(f.Start, first))
	return p
}

// skipDeleted moves a partition on to the earliest offset that still exists, and never in silence. It needs mu.
func (m *member) skipDeleted(p *partition, earliest int64) {
	if next := p.Next(); next != driver.NoOffset && next < earliest {
		m.reportLost(p, next, earliest)
		p.Advance(earliest)
	}
}

// jobOf returns nil for a record that is another group's retry, or that no route takes.
// The group's own retry was taken once, so it goes to the first route to be dead-lettered.
func (m *member) jobOf(p *partition, r *record.Record, spare *slab, wanted int) *job {
	kind := slices.IndexFunc(m.routes, func(route *route) bool { return route.accepts(r) })
	var back *setback
	if p.stream.level > 0 {
		t, valid := trail.Read(r.Headers)
		if t.Group != "" && t.Group != m.group {
			return nil
		}
		if back = (&setback{place: outcome.PlaceOf(p.stream.level, t.Count)}); valid {
			back.trail = &t
		}
		if valid && t.Group == m.group {
			kind = max(kind, 0)
		}
	}
	if kind < 0 {
		return nil
	}
	j := spare.newJob(m.tag.Order, wanted)
	w := &j.Item
	j.Offset, j.Kind, j.Size, w.record, w.partition, w.setback = r.Offset, kind, sizeOf(r), *r, p, back
	if m.tag.Order == tags.ByKey && len(r.Key) > 0 {
		j.Lane = maphash.Bytes(laneSeed, r.Key) | 1 // Two keys that collide only wait for each other.
	}
	if back != nil {
		j.Size += retryOverhead
	}
	return j
}

// untilDue is how long a retry has yet to wait. A timestamp later than the first sighting of its
// record comes from a wrong clock, and stretches nothing.
func (m *member) untilDue(j *job, f *driver.Fetch, now time.Time) time.Duration {
	p := j.Item.partition
	if j.Offset >= p.seen.end {
		p.seen = sighting{end: max(f.End, f.Next), at: now}
	}
	delay := m.engine.opts.Pace(m.routes[j.Kind].ladder.Delay(j.Item.place()))
	hopped := j.Item.record.Timestamp.Add(time.Millisecond) // Kafka rounds timestamps down.
	waited := max(now.Sub(hopped), now.Sub(p.seen.at))
	return delay - min(waited, delay)
}

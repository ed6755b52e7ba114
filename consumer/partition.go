package consumer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fxharbor/harbor/consumer/internal/schedule"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/internal/ranges"
	"github.com/fxharbor/harbor/record"
)

// A partition is one assignment of one partition to a member.
type partition struct {
	*schedule.Partition[work]
	id     record.TopicPartition
	member *member
	stream *stream
	ctx    context.Context // Handlers' contexts derive from it.
	cancel context.CancelFunc
	seen   sighting // The poller's own.

	// Guarded by mu.
	committed   driver.Offset
	start       int64 // The earliest offset, when last measured.
	end         int64 // The high watermark, when last seen.
	behindAt    int64 // Next, when status first saw lag and nothing fetched.
	behindSince schedule.Time
	fetched     bool
	busy        int // Jobs in a handler, plus those whose sends are in flight.
	kept        int // Outcomes that wait for a transaction.
	holding     int // Jobs that are held.
	refused     int // Jobs whose sends the broker would not take.
	refusals    int // Tries at those.
	unsent      []*job
	paused      pause
	rewind      bool // The client is not at Next: ignore what it fetches until it has been sent there.
	crowding    bool
	abandoned   bool
	forgotten   bool // Its jobs are gone.
}

// A sighting says that every record below end had been written by then, whatever its timestamp claims.
type sighting struct {
	end int64
	at  time.Time
}

func (p *partition) moved(to driver.Offset) bool { return to.At >= 0 && to != p.committed }

// Assigned implements [driver.Rebalancer].
func (m *member) Assigned(committed driver.Offsets) {
	m.mu.Lock()
	var partitions []record.TopicPartition
	mustCommit := false
	for tp, offset := range committed {
		if m.streams[tp.Topic] == nil {
			continue
		}
		from, sought := m.seek(tp, offset.At)
		if latest, ok := m.latest[tp]; ok && !sought && offset.At == driver.NoOffset {
			from, sought, mustCommit = latest.At, true, true
		}
		if sought {
			m.assign(tp, offset, from, nil).rewind = true
			m.interrupt()
		} else {
			m.assign(tp, offset, offset.At, ranges.Decode(offset.At, offset.Metadata))
		}
		partitions = append(partitions, tp)
	}
	m.unmeasured = true
	m.reportAssigned(partitions)
	m.mu.Unlock()
	if mustCommit && m.commitAll() != nil {
		return // It is reported, and tried again with the next commit.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for tp := range committed {
		delete(m.latest, tp) // If its commit is ever gone, so is the topic that this offset was of.
	}
}

// assign needs mu.
func (m *member) assign(tp record.TopicPartition, committed driver.Offset, from int64, finished []ranges.Range) *partition {
	if old := m.partitions[tp]; old != nil {
		m.abandon(old)
		m.loops.Go(func() { m.forget([]*partition{old}) })
	}
	stream := m.streams[tp.Topic]
	p := &partition{
		Partition: m.scheduler.Assign(stream.level, from, finished),
		id:        tp, member: m, stream: stream, committed: committed, end: driver.NoOffset,
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	if m.stopping {
		p.Close()
	}
	m.partitions[tp] = p
	m.engine.memory.partitions.Add(1)
	return p
}

// Revoked implements [driver.Rebalancer]. Running handlers get the revoke timeout to finish.
func (m *member) Revoked(revoked []record.TopicPartition) {
	ctx, cancel := context.WithTimeout(m.ending.draining, m.engine.opts.Config.RevokeTimeout)
	defer cancel()
	m.mu.Lock()
	partitions, busy := m.owned(revoked), 0
	for _, p := range partitions {
		p.Close()
	}
	m.await(ctx, func() bool {
		for busy < len(partitions) && partitions[busy].busy == 0 {
			busy++
		}
		return busy == len(partitions)
	})
	for _, p := range partitions {
		if p.busy > 0 {
			m.reportOverrun(p)
		}
		m.abandon(p)
	}
	m.mu.Unlock()
	if len(partitions) > 0 {
		_ = m.commitAll() // A failure is reported, and costs only duplicates.
		m.drop(partitions, event.Revoked{})
	}
}

// Lost implements [driver.Rebalancer].
func (m *member) Lost(lost []record.TopicPartition) {
	m.mu.Lock()
	partitions := m.owned(lost)
	m.mu.Unlock()
	m.drop(partitions, event.Revoked{Lost: true})
}

// owned needs mu.
func (m *member) owned(tps []record.TopicPartition) []*partition {
	var partitions []*partition
	for _, tp := range tps {
		if p := m.partitions[tp]; p != nil {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// abandon cancels a partition's handlers and disowns their results. What is finished can still be
// committed. It needs mu.
func (m *member) abandon(p *partition) {
	p.Close()
	p.abandoned = true
	p.cancel()
}

// drop ends partitions' assignment, if nothing else has.
func (m *member) drop(partitions []*partition, revoked event.Revoked) {
	var dropped []*partition
	m.mu.Lock()
	for _, p := range partitions {
		if m.partitions[p.id] == p {
			m.abandon(p)
			delete(m.partitions, p.id)
			dropped, revoked.Partitions = append(dropped, p), append(revoked.Partitions, p.id)
		}
	}
	m.reportRevoked(revoked)
	m.progress(m.engine.now()) // A stop may be waiting for their sends.
	m.mu.Unlock()
	m.forget(dropped)
}

func (m *member) dropAll() {
	m.mu.Lock()
	partitions := slices.Collect(maps.Values(m.partitions))
	m.mu.Unlock()
	m.drop(partitions, event.Revoked{})
}

// forget waits for any commit in flight, and then gives back what dropped partitions held.
func (m *member) forget(dropped []*partition) {
	m.committing.Lock()
	defer m.committing.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range dropped {
		for j := range p.Jobs() {
			if j.State() == schedule.Settling {
				j.Item.Settle(pipeline.Settlement{})
			}
		}
		m.engine.memory.used.Add(-p.Bytes())
		m.engine.memory.partitions.Add(-1)
		p.Clear()
		p.forgotten = true
	}
}

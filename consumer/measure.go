package consumer

import (
	"context"
	"maps"
	"slices"
	"time"
)

const measureTimeout = 2 * time.Second

// measureNew measures once after an assignment.
func (m *member) measureNew() {
	m.mu.Lock()
	unmeasured := m.unmeasured
	m.unmeasured = false
	m.mu.Unlock()
	if unmeasured {
		m.measure(m.ending.polling)
	}
}

// measure learns where partitions end. It also catches retention that has emptied a partition
// past the group's offset, which no fetch would reveal.
func (m *member) measure(ctx context.Context) {
	m.mu.Lock()
	before := maps.Clone(m.partitions)
	m.mu.Unlock()
	if len(before) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	bounds, _ := m.admin.Bounds(ctx, slices.Collect(maps.Keys(before))) // The ends stay as last seen.
	m.mu.Lock()
	defer m.mu.Unlock()
	for tp, b := range bounds {
		if p := m.partitions[tp]; p == before[tp] && p != nil {
			p.start, p.end = b.Start, max(p.end, b.End)
			if b.Start == b.End && !p.fetched {
				m.skipDeleted(p, b.Start)
			}
		}
	}
}

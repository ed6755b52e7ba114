package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/tags"
)

// seek uses up the place that the route gives for a partition, and says whether to start there. It needs mu.
func (m *member) seek(tp record.TopicPartition, committed int64) (from int64, sought bool) {
	route := m.routes[0]
	from, sought = route.Seek[tp]
	delete(route.Seek, tp)
	switch hasCommit := committed != driver.NoOffset; {
	case !sought || hasCommit && route.SeekOnlyNew:
		return 0, false
	case hasCommit && from > committed && m.tag.Order != tags.ByPartition:
		return 0, false // Records finish out of order, so some before that place may never have.
	case from > max(committed, 0):
		m.log(zap.WarnLevel, "skipping forward to a cursor", zap.Stringer("in", tp), zap.Int64("committed", committed), zap.Int64("to", from))
	}
	return from, true
}

// checkSeek refuses a place that does not exist: the client would silently start at another.
func (m *member) checkSeek(ctx context.Context, partitions []record.TopicPartition) error {
	m.mu.Lock()
	seek := maps.Clone(m.routes[0].Seek)
	m.mu.Unlock()
	for tp, offset := range seek {
		if !slices.Contains(partitions, tp) {
			return fmt.Errorf("cannot start from %s, which it does not read; give a place in one of its own partitions", tp)
		}
		if m.routes[0].SeekOnlyNew {
			if committed, err := m.hasCommits(ctx, tp); err != nil {
				return err
			} else if committed {
				continue
			}
		}
		bounds, err := m.admin.Bounds(ctx, []record.TopicPartition{tp})
		if err != nil {
			return fmt.Errorf("cannot read the offsets of %s: %w", tp, err)
		}
		if b := bounds[tp]; offset < b.Start || offset > b.End {
			return fmt.Errorf("cannot start from offset %d of %s; retention leaves %d to %d, so give one of those", offset, tp, b.Start, b.End)
		}
	}
	return nil
}

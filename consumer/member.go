package consumer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/record"
)

// A member is a subscription's place in one consumer group. It has two goroutines: one polls, one commits.
type member struct {
	*subscription
	group   string
	sources []string // Unless there is a pattern.
	pattern *regexp.Regexp
	retries *member // The member that reads its retry levels: itself or a second. Nil in that second.

	// Set before the goroutines start.
	admin   driver.Admin
	client  driver.Consumer
	settler settler
	loops   sync.WaitGroup

	committing sync.Mutex // Held through each commit. Taken before mu.
	commitNow  chan struct{}
	room       chan struct{} // Wakes a poller that waits for memory.

	// Guarded by mu.
	streams      map[string]*stream // By topic.
	unsubscribed []string
	partitions   map[record.TopicPartition]*partition
	latest       driver.Offsets // What start=latest resolved to, if it could not be committed from outside.
	joined       bool
	unmeasured   bool
	interrupt    context.CancelFunc // Ends the current Poll.
	crowding     int                // Partitions that the poller is waiting for.
	broken       bool               // A client has failed for good.
	trouble      trouble
	counts       *GroupCounts // Shared with retries.
}

// newMembers makes the members of each group: with no group= there is one group for each topic.
func (s *subscription) newMembers() []*member {
	var members []*member
	in := func(topic string) *member {
		group := s.routes[0].Group(topic)
		if len(members) == 0 || members[len(members)-1].group != group {
			m := s.newMember(group, &GroupCounts{})
			if m.pattern, m.retries = s.tag.Pattern, m; s.engine.sticky() {
				m.retries = s.newMember(group, m.counts)
				members = append(members, m.retries)
			}
			members = append(members, m)
		}
		return members[len(members)-1]
	}
	if s.tag.Pattern != nil {
		in("")
	}
	for _, topic := range s.tag.Topics {
		m := in(topic)
		m.sources = append(m.sources, topic)
	}
	return members
}

func (s *subscription) newMember(group string, counts *GroupCounts) *member {
	return &member{
		subscription: s, group: group, counts: counts,
		commitNow: make(chan struct{}, 1), room: make(chan struct{}, 1), interrupt: func() {},
		streams: map[string]*stream{}, partitions: map[record.TopicPartition]*partition{},
	}
}

// sticky reports whether a sticky assignor shares out the partitions. It counts them whatever their topic,
// and readily gives one instance a whole source and another only its idle retry topics, so those
// get a second member. That holds for every driver: librdkafka's assignor can crash if a member
// that reads both meets two that do not.
func (e *Engine) sticky() bool {
	settings := e.opts.Config.Consumer
	return settings.Protocol == config.ProtocolConsumer || slices.Contains(settings.Assignors, config.CooperativeSticky)
}

// id tells a member from the instance's others in its group.
func (m *member) id() string {
	id := m.name
	if m.name != m.routes[0].Name && m.tag.Group != "" && m.tag.Pattern == nil { // A controller may have several in one group.
		id += "." + slices.Min(m.tag.Topics)
	}
	if m.retries == nil {
		id += ".retries"
	}
	return id
}

// reads names what the member reads, for messages.
func (m *member) reads() []string {
	if m.pattern != nil {
		return []string{m.pattern.String()}
	}
	return m.sources
}

// report notes a client's error, and reports whether it has ended the listener.
func (m *member) report(doing string, err error) (fatal bool) {
	if err == nil {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if errors.Is(err, driver.ErrFenced) {
		err = fmt.Errorf("%w; %s", err, clusters.Cure(driver.ErrFenced))
	} else if !errors.Is(err, driver.ErrFatal) {
		m.troubled(doing, err)
		return false
	}
	m.broken = true
	m.abort(fmt.Errorf("%s in group %s: %w", doing, m.group, err))
	return true
}

// rest backs off after a number of failures in a row. It reports false if ctx ended.
func rest(ctx context.Context, failures int) bool {
	select {
	case <-time.After(outcome.Backoff(outcome.FirstOutageBackoff/2, outcome.LongestOutageBackoff/2, failures, rand.Float64)):
		return true
	case <-ctx.Done():
		return false
	}
}

// signal wakes whoever waits on c, now or next.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

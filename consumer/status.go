package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fxharbor/harbor/consumer/internal/schedule"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/together"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/tags"
)

const (
	troubleShown = 30 * time.Second
	// slowAfter is how long a handler runs before status names it.
	slowAfter = time.Second
)

// Status is a snapshot of an engine. It holds no payload.
type Status struct {
	Service     string           `json:"service"`
	Ready       bool             `json:"ready"`
	MemoryUsed  int64            `json:"memory_used"`
	MemoryLimit int64            `json:"memory_limit"`
	Listeners   []ListenerStatus `json:"listeners"`
}

// ListenerStatus describes a listener, or the fields of a controller that share a subscription.
type ListenerStatus struct {
	Name     string            `json:"name"`
	Cluster  string            `json:"cluster,omitempty"`
	State    State             `json:"state"`
	Error    string            `json:"error,omitempty"`
	Running  int               `json:"running"`
	Handlers map[string]Counts `json:"handlers"` // By name.
	Groups   []GroupStatus     `json:"groups"`
}

// State is what a listener is doing.
type State string

// The states.
const (
	Connecting State = "connecting"
	Running    State = "running"
	Paused     State = "paused"
	Stopping   State = "stopping"
	Stopped    State = "stopped"
	Failed     State = "failed"
)

// Counts are a handler's outcomes since the start.
type Counts struct {
	Handled      int64         `json:"handled"`
	Retried      map[int]int64 `json:"retried,omitempty"` // By the level hopped to; 0 is in place.
	DeadLettered int64         `json:"dead_lettered"`
}

// GroupStatus describes this process's place in one group.
type GroupStatus struct {
	Group       string   `json:"group"`
	Topics      []string `json:"topics"` // Sources and retry levels.
	DeadLetters []string `json:"dead_letters"`
	Trouble     string   `json:"trouble,omitempty"` // A recent error that the client is working to overcome.
	GroupCounts
	Partitions []PartitionStatus `json:"partitions"`
}

// GroupCounts are a member's doings since the start.
type GroupCounts struct {
	Skipped             int64 `json:"skipped"` // By when=, or as another group's retries.
	Lost                int64 `json:"lost"`    // Offsets deleted before they were read.
	Commits             int64 `json:"commits"`
	Rebalances          int64 `json:"rebalances"`
	Transactions        int64 `json:"transactions"`
	AbortedTransactions int64 `json:"aborted_transactions"`
}

// PartitionStatus describes one assigned partition.
type PartitionStatus struct {
	Topic      string  `json:"topic"`
	Partition  int32   `json:"partition"`
	Source     string  `json:"source"`
	Level      int     `json:"level"`
	Committed  int64   `json:"committed"`   // -1 before the first commit.
	Lag        int64   `json:"lag"`         // From the oldest unfinished offset to the end.
	LagSeconds float64 `json:"lag_seconds"` // How long that record has been due.
	Fetched    int     `json:"fetched"`     // Unfinished, and in memory.
	Running    int     `json:"running"`
	Held       int     `json:"held"`
	Parked     int64   `json:"parked"`        // Retries that are not due, on the broker too.
	Why        string  `json:"why,omitempty"` // Why it is not moving; empty if it is, or has nothing to do.
}

// Status describes every listener. It asks the brokers where partitions end, so that lag is right
// even while they are paused; if they do not answer soon, it uses the last known ends.
func (e *Engine) Status(ctx context.Context) Status {
	subscriptions := e.all()
	_ = together.Each(membersOf(subscriptions), func(m *member) error { m.measure(ctx); return nil })
	status := Status{Service: e.opts.Config.Service, Ready: e.Ready(), MemoryUsed: e.memory.used.Load(), MemoryLimit: e.memory.total}
	status.Listeners = make([]ListenerStatus, len(subscriptions))
	for i, s := range subscriptions {
		status.Listeners[i] = s.status()
	}
	return status
}

func (s *subscription) status() ListenerStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := ListenerStatus{Name: s.name, Cluster: s.tag.Cluster, State: s.state(), Running: s.running, Handlers: map[string]Counts{}}
	if s.aborted != nil {
		status.Error = s.aborted.Error()
	}
	for _, r := range s.routes {
		counts := r.counts
		counts.Retried = maps.Clone(counts.Retried)
		status.Handlers[r.Name] = counts
	}
	for _, m := range s.members {
		if m.retries != nil {
			status.Groups = append(status.Groups, groupStatus(slices.Compact([]*member{m, m.retries})))
		}
	}
	return status
}

func (s *subscription) state() State {
	switch {
	case s.aborted != nil:
		return Failed
	case s.ending.closing.Err() != nil:
		return Stopped
	case s.stopping:
		return Stopping
	case slices.ContainsFunc(s.members, func(m *member) bool { return !m.joined }):
		return Connecting
	case s.scheduler.Paused:
		return Paused
	}
	return Running
}

func groupStatus(members []*member) GroupStatus {
	status := GroupStatus{Group: members[0].group, GroupCounts: *members[0].counts}
	status.Topics, status.DeadLetters, status.Partitions = []string{}, []string{}, []PartitionStatus{} // Lists in JSON, not nulls.
	for _, m := range members {
		var trouble string
		if time.Since(m.trouble.at) < troubleShown {
			trouble, status.Trouble = m.trouble.text, m.trouble.text
		}
		for _, topic := range slices.Sorted(maps.Keys(m.streams)) {
			status.Topics = append(status.Topics, topic)
			if s := m.streams[topic]; s.level == 0 {
				status.DeadLetters = append(status.DeadLetters, slices.Compact([]string{s.dead, s.invalid})...)
			}
		}
		for _, tp := range slices.SortedFunc(maps.Keys(m.partitions), record.TopicPartition.Compare) {
			status.Partitions = append(status.Partitions, m.partitions[tp].status(trouble))
		}
	}
	return status
}

// sights are the jobs that explain a partition's state; each is the oldest of its sort.
type sights struct {
	oldest, running, held, retrying, parked *job
}

func (p *partition) status(trouble string) PartitionStatus {
	now := p.member.engine.now()
	status := PartitionStatus{Topic: p.id.Topic, Partition: p.id.Partition, Source: p.stream.source, Level: p.stream.level, Committed: p.committed.At, Held: p.holding}
	var seen sights
	note := func(sight **job, j *job, when bool) {
		if when && *sight == nil {
			*sight = j
		}
	}
	for j := range p.Jobs() {
		status.Fetched++
		b := j.Item.setback
		note(&seen.oldest, j, true)
		note(&seen.held, j, b != nil && b.held != "" && (b.refused || p.refused == 0))
		note(&seen.retrying, j, j.State() == schedule.Retrying)
		note(&seen.parked, j, j.State() == schedule.Fresh && j.Due > now)
		if j.State() == schedule.Running {
			status.Running++
			note(&seen.running, j, now-j.Started > slowAfter)
		}
	}
	from := p.Next()
	if j := seen.oldest; j != nil {
		from = j.Offset
		due := j.Item.record.Timestamp.Add(p.member.routes[j.Kind].ladder.Delay(j.Item.place()))
		status.LagSeconds = max(time.Since(due), 0).Seconds()
	} else if from == driver.NoOffset {
		from = p.start
	}
	status.Lag = max(p.end-from, 0)
	if unfetched := p.unfetchedFor(status.Lag > 0 && seen.oldest == nil, now); unfetched > 0 {
		status.LagSeconds = unfetched.Seconds()
	}
	if seen.parked != nil {
		status.Parked = max(p.end-seen.parked.Offset, 0)
	}
	if status.Lag > 0 {
		status.Why = p.why(seen, status, now, trouble)
	}
	return status
}

func (p *partition) why(seen sights, status PartitionStatus, now schedule.Time, trouble string) string {
	m := p.member
	clock := func(at schedule.Time) string { return time.Now().Add(at - now).UTC().Format(record.TimeLayout) }
	switch {
	case seen.running != nil && p.Closed():
		return "giving the partition up: " + p.slow(seen.running, now)
	case seen.running != nil:
		return p.slow(seen.running, now)
	case p.Closed():
		return "giving the partition up"
	case m.scheduler.Paused:
		return "paused"
	case seen.held != nil:
		return fmt.Sprintf("%s is held: %s", p.name(seen.held), seen.held.Item.setback.held)
	case seen.retrying != nil:
		return fmt.Sprintf("%s will be tried again at %s", p.name(seen.retrying), clock(seen.retrying.Due))
	case status.Running > 0:
		return ""
	case seen.parked != nil && seen.parked == seen.oldest:
		return "not due until " + clock(seen.parked.Due)
	case trouble != "":
		return trouble
	case p.paused == forMemory && status.Fetched == 0:
		return "the memory budget is used up; raise HARBOR_MEMORY, or free the partitions that hold it"
	case seen.oldest != nil:
		return m.waitsFor(seen.oldest)
	case status.LagSeconds > slowAfter.Seconds():
		return "the broker gives nothing to read; a producer's transaction may be open on this partition"
	}
	return ""
}

// unfetchedFor is how long a partition has been seen to lag at one offset with nothing in memory,
// in which case no record's timestamp can tell.
func (p *partition) unfetchedFor(lagging bool, now schedule.Time) time.Duration {
	if !lagging || p.behindSince == 0 || p.behindAt != p.Next() {
		if p.behindSince, p.behindAt = 0, p.Next(); lagging {
			p.behindSince = now
		}
		return 0
	}
	return now - p.behindSince
}

func (m *member) waitsFor(j *job) string {
	switch rules := m.scheduler.Rules; {
	case j.State() == schedule.Settling:
		return "waiting for the broker to acknowledge sends"
	case j.State() == schedule.Ready && rules.Batches[j.Kind].Size > 1:
		return "waiting for a batch to fill"
	case rules.Interval > 0:
		return "waiting for its turn under rate="
	case rules.Concurrency > 0:
		return fmt.Sprintf("waiting for one of %d handlers", rules.Concurrency)
	}
	return ""
}

func (p *partition) slow(j *job, now schedule.Time) string {
	text := fmt.Sprintf("%s running for %v", p.name(j), (now - j.Started).Round(time.Second))
	if timeout := p.member.routes[j.Kind].Tag.Timeout; now-j.Started > timeout {
		text += fmt.Sprintf(": stuck, ignoring its %v timeout", timeout)
	}
	if p.paused == forMemory {
		text += "; what waits behind it has used up its memory budget"
	}
	return text
}

func (p *partition) name(j *job) string {
	if key := j.Item.record.Key; p.member.tag.Order == tags.ByKey && len(key) > 0 {
		return fmt.Sprintf("key %.64q (offset %d)", key, j.Offset)
	}
	return fmt.Sprintf("offset %d", j.Offset)
}

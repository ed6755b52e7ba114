package health

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/fxharbor/harbor/consumer"
	"github.com/fxharbor/harbor/internal/together"
)

var (
	listenerStates = []consumer.State{consumer.Connecting, consumer.Running, consumer.Paused, consumer.Stopping, consumer.Stopped, consumer.Failed}
	breakerStates  = []string{"closed", "open", "half-open"}
)

// A collection is one reading of every instrument.
type collection struct {
	*Monitor
	in       *instruments
	observer metric.Observer
}

// observe takes labels as keys and values in turn.
func observe[N int | int64 | float64](c collection, instrument metric.Float64Observable, value N, labels ...string) {
	attributes := make([]attribute.KeyValue, 0, len(labels)/2)
	for pair := range slices.Chunk(labels, 2) {
		attributes = append(attributes, attribute.String(pair[0], pair[1]))
	}
	c.observer.ObserveFloat64(instrument, float64(value), metric.WithAttributes(attributes...))
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (c collection) all(ctx context.Context) {
	status := c.status(ctx)
	observe(c, c.in.memoryUsed, status.MemoryUsed)
	observe(c, c.in.memoryLimit, status.MemoryLimit)
	observe(c, c.in.eventsDropped, c.sources.Events.Dropped())
	for _, l := range status.Listeners {
		c.listener(l)
	}
	for name, current := range c.sources.Breakers.States() {
		for _, state := range breakerStates {
			observe(c, c.in.breaker, oneIf(state == current), "breaker", name, "state", state)
		}
	}
	// Before the start there is no topic or table to count in.
	if status.Ready && c.sources.DeadLetters != nil {
		c.deadLetters(ctx, status)
	}
	if status.Ready && c.sources.Outbox != nil {
		c.backlog(ctx)
	}
}

type backlog struct {
	rows   int64
	oldest time.Duration
}

func (c collection) backlog(ctx context.Context) {
	b, known := c.outbox.get(ctx, c.Monitor, "the outbox's backlog", func(ctx context.Context, b *backlog) error {
		rows, oldest, err := c.sources.Outbox.Backlog(ctx)
		if err == nil {
			*b = backlog{rows, oldest}
		}
		return err
	})
	if known {
		observe(c, c.in.outbox, b.rows)
		observe(c, c.in.outboxAge, b.oldest.Seconds())
	}
}

func (c collection) listener(l consumer.ListenerStatus) {
	for _, state := range listenerStates {
		observe(c, c.in.state, oneIf(state == l.State), "listener", l.Name, "state", string(state))
	}
	observe(c, c.in.inFlight, l.Running, "listener", l.Name)
	for name, counts := range l.Handlers {
		var retried int64
		for level, count := range counts.Retried {
			retried += count
			observe(c, c.in.retries, count, "listener", name, "level", strconv.Itoa(level))
		}
		observe(c, c.in.messages, counts.Handled, "listener", name, "outcome", "handled")
		observe(c, c.in.messages, retried, "listener", name, "outcome", "retried")
		observe(c, c.in.messages, counts.DeadLettered, "listener", name, "outcome", "dead_lettered")
	}
	for _, g := range l.Groups {
		c.group(g, []string{"listener", l.Name, "group", g.Group})
	}
}

func (c collection) group(g consumer.GroupStatus, labels []string) {
	observe(c, c.in.trouble, oneIf(g.Trouble != ""), labels...)
	observe(c, c.in.skipped, g.Skipped, labels...)
	observe(c, c.in.lost, g.Lost, labels...)
	observe(c, c.in.commits, g.Commits, labels...)
	observe(c, c.in.rebalances, g.Rebalances, labels...)
	observe(c, c.in.transactions, g.Transactions, append(labels, "outcome", "committed")...)
	observe(c, c.in.transactions, g.AbortedTransactions, append(labels, "outcome", "aborted")...)
	c.partitions(g.Partitions, labels)
}

// partitions adds them up by source and level. Single ones are on /status.
func (c collection) partitions(partitions []consumer.PartitionStatus, labels []string) {
	type stream struct{ topic, level string }
	sums := map[stream]consumer.PartitionStatus{}
	for _, p := range partitions {
		s := stream{c.topic(p.Source), strconv.Itoa(p.Level)}
		sum := sums[s]
		sums[s] = consumer.PartitionStatus{
			Lag: sum.Lag + p.Lag, Held: sum.Held + p.Held, Parked: sum.Parked + p.Parked, LagSeconds: max(sum.LagSeconds, p.LagSeconds),
		}
	}
	for s, sum := range sums {
		labels := append(labels, "topic", s.topic, "level", s.level)
		observe(c, c.in.lag, sum.Lag, labels...)
		observe(c, c.in.lagAge, sum.LagSeconds, labels...)
		observe(c, c.in.held, sum.Held, labels...)
		observe(c, c.in.parked, sum.Parked, labels...)
	}
}

// topic is a topic's label. A pattern may match any number of them.
func (m *Monitor) topic(name string) string {
	return m.topics.Get(name, func(label string) string { return label })
}

// A place is a dead-letter topic's labels.
type place struct{ cluster, topic string }

func (c collection) deadLetters(ctx context.Context, status consumer.Status) {
	depths, _ := c.letters.get(ctx, c.Monitor, "dead letters", func(ctx context.Context, depths *map[place]int64) error {
		fresh, err := c.countDeadLetters(ctx, status)
		for at, last := range *depths {
			if _, counted := fresh[at]; !counted && err != nil {
				fresh[at] = last
			}
		}
		*depths = fresh
		return err
	})
	for at, depth := range depths {
		observe(c, c.in.deadLetters, depth, "cluster", at.cluster, "topic", at.topic)
	}
}

// countDeadLetters returns what it could count, even with an error.
func (m *Monitor) countDeadLetters(ctx context.Context, status consumer.Status) (map[place]int64, error) {
	byCluster := map[string][]string{}
	for _, l := range status.Listeners {
		for _, g := range l.Groups {
			byCluster[l.Cluster] = append(byCluster[l.Cluster], g.DeadLetters...)
		}
	}
	var mu sync.Mutex
	depths := map[place]int64{}
	// Side by side, or a cluster that is away would use up the others' time.
	err := together.Each(slices.Collect(maps.Keys(byCluster)), func(cluster string) error {
		counts, err := m.sources.DeadLetters(ctx, cluster, slices.Compact(slices.Sorted(slices.Values(byCluster[cluster]))))
		mu.Lock()
		defer mu.Unlock()
		for topic, count := range counts {
			depths[place{cluster, m.topic(topic)}] += count
		}
		return err
	})
	return depths, err
}

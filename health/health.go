// Package health shows an operator what a service is doing: probes, a status page and metrics.
// Apps that use fx get a [Handler] from fxharbor.
//
// Invariants:
//   - Nothing here changes the service, or shows a payload.
//   - No probe asks a broker, and no page waits long for one.
//   - Metrics are read when they are collected, so they cost a message nothing.
package health

import (
	"cmp"
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/breaker"
	"github.com/fxharbor/harbor/consumer"
	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/internal/bounded"
	"github.com/fxharbor/harbor/outbox"
)

const (
	// statusPatience is how long brokers get to say where partitions end, before the last known ends are used.
	statusPatience = time.Second
	defaultMaxAge  = 10 * time.Second
)

// An Engine is a *[consumer.Engine].
type Engine interface {
	Ready() bool
	Err() error
	Status(ctx context.Context) consumer.Status
}

// Sources are what a [Monitor] watches. Only Engine is required.
type Sources struct {
	Engine   Engine
	Breakers *breaker.Set
	Events   *event.Bus
	Log      *zap.Logger

	// DeadLetters counts the letters that are yet to be redriven, in topics of one cluster.
	// Counts that come with an error are used too. Clusters are asked side by side.
	DeadLetters func(ctx context.Context, cluster string, topics []string) (map[string]int64, error)
	Outbox      outbox.Backlogger

	// maxAge is how long the answers of those two are reused. Zero means 10 s.
	maxAge time.Duration
}

// A Monitor reads a service's state, for a [Handler] and for meter providers.
type Monitor struct {
	sources Sources
	life    context.Context
	end     context.CancelFunc
	topics  bounded.Labels[string]
	letters cached[map[place]int64]
	outbox  cached[backlog]
}

// NewMonitor returns a monitor, which does nothing until it is asked.
func NewMonitor(s Sources) *Monitor {
	s.Log, s.maxAge = cmp.Or(s.Log, zap.NewNop()), cmp.Or(s.maxAge, defaultMaxAge)
	s.Events = cmp.Or(s.Events, &event.Bus{})
	if s.Breakers == nil {
		s.Breakers = breaker.NewSet(nil, nil)
	}
	m := &Monitor{sources: s}
	m.life, m.end = context.WithCancel(context.Background())
	return m
}

// Close ends the counts that are under way, and waits for them until ctx ends.
// A provider's last collection may follow: it gets the last known values.
func (m *Monitor) Close(ctx context.Context) {
	m.end()
	m.letters.wait(ctx)
	m.outbox.wait(ctx)
}

func (m *Monitor) status(ctx context.Context) consumer.Status {
	ctx, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	return m.sources.Engine.Status(ctx)
}

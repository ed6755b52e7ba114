package consumer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/internal/together"
	"github.com/fxharbor/harbor/record"
)

// hopLinger saves the broker many small requests. No lane waits for a hop, and a retry's delay runs meanwhile.
const hopLinger = 20 * time.Millisecond

// An outlet picks a producer.
type outlet struct {
	cluster string
	cargo   cargo
}

type cargo uint8

const (
	outputs   cargo = iota // For other programs, so written with the app's own settings.
	smallHops              // Every failure topic has room for one as it is, and compressing costs more than sending.
	largeHops
)

func cargoOf(r *record.Record, hop string) cargo {
	const small = 32 << 10
	switch {
	case r.Topic != hop:
		return outputs
	case r.Size() <= small:
		return smallHops
	}
	return largeHops
}

// hopProducers are the engine's own, each opened at its first send.
type hopProducers struct {
	clusters *clusters.Set
	linger   time.Duration // Of hops.

	mu        sync.Mutex
	producers map[outlet]*clusters.Producer
	closed    bool
}

// hopSettings let through whatever could be consumed: a record may have arrived compressed, and
// clients measure it before they compress.
func hopSettings(user config.Producer, compression config.Compression) config.Producer {
	return config.Producer{
		Compression: compression, Partitioner: user.Partitioner, Timeout: user.Timeout,
		MaxRecordSize: max(user.MaxRecordSize, clusters.LargestRecord),
	}
}

// produce is [driver.Producer]'s.
func (h *hopProducers) produce(ctx context.Context, to outlet, r *record.Record, done func(error)) {
	h.mu.Lock()
	producer := h.producers[to]
	if producer == nil && !h.closed {
		producer = &clusters.Producer{Open: func() (driver.Producer, error) { return h.open(to) }}
		h.producers[to] = producer
	}
	h.mu.Unlock()
	if producer == nil || ctx.Err() != nil {
		done(cmp.Or(ctx.Err(), driver.ErrClosed))
		return
	}
	producer.Produce(ctx, r, done)
}

func (h *hopProducers) open(to outlet) (driver.Producer, error) {
	client, err := h.clusters.Client(to.cluster)
	if err != nil {
		return nil, err
	}
	settings := h.clusters.Config.Producer
	switch to.cargo {
	case smallHops:
		settings = hopSettings(settings, config.Uncompressed)
		settings.Linger = h.linger
	case largeHops:
		settings = hopSettings(settings, config.Zstd)
	case outputs:
	}
	return h.clusters.Driver.Producer(client, driver.ProducerOptions{Producer: settings})
}

// close waits for nothing: a hop still queued belongs to a message that was not committed.
func (h *hopProducers) close(ctx context.Context) {
	h.mu.Lock()
	h.closed = true
	producers := slices.Collect(maps.Values(h.producers))
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, abandonGrace)
	defer cancel()
	_ = together.Each(producers, func(p *clusters.Producer) error { return p.Close(ctx) })
}

// Package producer sends typed, validated values to Kafka.
//
// Invariants:
//   - A send succeeds only once the broker has acknowledged it, or a transaction has taken it.
//   - A failed send wraps either [ErrNotSent] or [ErrUnknownOutcome].
//   - One goroutine's sends to one partition land in the order of the calls, asynchronous ones too.
//   - Once a call has returned, the producer uses none of the caller's memory.
package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/clusters"
)

// Options are what a [Producer] is made from. Only Config and Driver are required.
type Options struct {
	Config     config.Config
	Driver     driver.Driver
	Log        *zap.Logger
	Codecs     *codec.Set
	Middleware []Middleware          // The first is the outermost.
	Named      map[string]Middleware // For senders to pick with [Use].
}

// A Producer is a service's way out to Kafka, shared by its senders. It is safe for many goroutines.
type Producer struct {
	config  config.Config
	log     *zap.Logger
	codecs  *codec.Set
	chain   SendFunc // The middleware around the delivery; nil without middleware.
	named   map[string]Middleware
	backend backend
	timeout atomic.Pointer[timeout]
	unheard unheard

	closed  atomic.Bool    // Set under mu.
	running sync.WaitGroup // Asynchronous sends and transactions, which Close waits for.

	mu       sync.Mutex
	clusters map[string]*cluster
	started  bool
	declared map[string]map[string]bool // The topics of the senders made before Start, by cluster.
	mistakes map[string]error           // Theirs too, by text.
}

// New returns a producer. It does no I/O, and leaves checking the settings to [config.Config.Check].
func New(o Options) (*Producer, error) {
	if o.Driver == nil {
		return nil, errors.New("producer: no driver; set Options.Driver to confluent.New() or franz.New()")
	}
	if slices.ContainsFunc(o.Middleware, func(m Middleware) bool { return m == nil }) {
		return nil, errors.New("producer: a middleware is nil; remove it")
	}
	p := assemble(o)
	p.backend = kafka{&clusters.Set{Config: p.config, Driver: o.Driver, Log: p.log}}
	return p, nil
}

func assemble(o Options) *Producer {
	p := &Producer{
		config:   o.Config.WithDefaults(),
		log:      cmp.Or(o.Log, zap.NewNop()),
		codecs:   o.Codecs,
		named:    o.Named,
		clusters: map[string]*cluster{},
		declared: map[string]map[string]bool{"": {}},
		mistakes: map[string]error{},
	}
	if p.codecs == nil {
		p.codecs, _ = codec.NewSet(nil) // Only extra codecs can make it fail.
	}
	for _, m := range slices.Backward(o.Middleware) {
		p.Use(m)
	}
	return p
}

// declare notes a new sender for Start. One made later shows its mistake when it sends.
func (p *Producer) declare(cluster, topic string, mistake error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.started:
	case mistake != nil:
		p.mistakes[mistake.Error()] = mistake
	case p.declared[cluster] == nil:
		p.declared[cluster] = map[string]bool{topic: true}
	default:
		p.declared[cluster][topic] = true
	}
}

// Start reports the mistakes of all senders made so far. Unless HARBOR_START is background, it
// also checks that their clusters answer, and creates or checks their topics.
func (p *Producer) Start(ctx context.Context) error {
	p.mu.Lock()
	p.started = true // Nothing changes declared or mistakes from here on.
	p.mu.Unlock()

	var errs []error
	for _, text := range slices.Sorted(maps.Keys(p.mistakes)) {
		errs = append(errs, fmt.Errorf("producer: %w", p.mistakes[text]))
	}
	ctx, cancel := p.bound(ctx)
	defer cancel()
	for _, name := range slices.Sorted(maps.Keys(p.declared)) {
		c, err := p.cluster(name)
		if err == nil {
			err = c.start(ctx, slices.Sorted(maps.Keys(p.declared[name])))
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("producer: %w", err))
		}
	}
	return errors.Join(errs...)
}

// Close waits, until ctx ends, for what has been sent, and disconnects. Later sends fail with
// [ErrClosed]. It reports the asynchronous sends that failed without anyone waiting for them.
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	again := p.closed.Swap(true)
	all := slices.Collect(maps.Values(p.clusters))
	p.mu.Unlock()
	if again {
		return nil
	}
	ctx, cancel := p.bound(ctx)
	defer cancel()

	var errs []error
	for _, c := range all {
		errs = append(errs, c.acked.Close(ctx), c.unacked.Close(ctx))
	}
	idle := make(chan struct{})
	go func() {
		p.running.Wait()
		close(idle)
	}()
	if !await(ctx, idle) {
		errs = append(errs, fmt.Errorf("sends were still under way: %w", context.Cause(ctx)))
	}
	for _, c := range all {
		errs = append(errs, c.transactors.close(ctx))
	}
	if err := errors.Join(append(errs, p.backend.Close(ctx), p.unheard.report())...); err != nil {
		return fmt.Errorf("producer: close: %w", err)
	}
	return nil
}

// enter admits work that Close must wait for. If it returns true, call p.running.Done afterwards.
func (p *Producer) enter() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() {
		return false
	}
	p.running.Add(1)
	return true
}

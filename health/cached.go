package health

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// countPatience is how long a collection waits for a count. A slower one is there for the next.
	countPatience = 500 * time.Millisecond
	countTimeout  = 30 * time.Second
)

// cached is a count that needs a broker or a database. While that is down, the last value stands:
// a series that vanished would resolve its alert.
type cached[T any] struct {
	mu       sync.Mutex
	value    T
	known    bool
	failing  bool
	ended    time.Time
	counting chan struct{} // Not nil while a count runs; closed when it ends.
}

// A counter updates a copy of the last value. What it leaves there stands, even with an error.
type counter[T any] = func(ctx context.Context, value *T) error

// get returns the value, if there has been one. If it is old, get begins a count.
func (c *cached[T]) get(ctx context.Context, m *Monitor, what string, count counter[T]) (value T, known bool) {
	c.mu.Lock()
	begin := c.counting == nil && time.Since(c.ended) >= m.sources.maxAge && m.life.Err() == nil
	if begin {
		c.counting = make(chan struct{})
		go c.refresh(m, what, c.value, count)
	}
	c.mu.Unlock()
	if begin {
		ctx, cancel := context.WithTimeout(ctx, countPatience)
		defer cancel()
		c.wait(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value, c.known
}

func (c *cached[T]) refresh(m *Monitor, what string, value T, count counter[T]) {
	ctx, cancel := context.WithTimeout(m.life, countTimeout)
	defer cancel()
	err := count(ctx, &value)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.value = value; err == nil {
		c.known = true
	} else if !c.failing && m.life.Err() == nil {
		m.sources.Log.Warn("cannot count "+what+"; the metric keeps its last value", zap.Error(err))
	}
	close(c.counting)
	c.counting, c.ended, c.failing = nil, time.Now(), err != nil
}

func (c *cached[T]) wait(ctx context.Context) {
	c.mu.Lock()
	counting := c.counting
	c.mu.Unlock()
	if counting != nil {
		select {
		case <-counting:
		case <-ctx.Done():
		}
	}
}

package pipeline

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/fxharbor/harbor/internal/scope"
)

// epoch lets a deadline be set with one reading of the monotonic clock.
var epoch = time.Now()

// A Context is that of one handler call. It ends with its parent, at its deadline, or when its
// handler returns. Most handlers end long before their deadline without looking at it, so the
// timer is armed only when something asks for Done.
type Context struct {
	parent   context.Context
	deadline time.Duration // Since epoch.
	cause    Cause         // Zero for a batch.

	mu    sync.Mutex
	ended bool
	timed *timed
	sends *Pending
}

type timed struct {
	context.Context
	cancel context.CancelFunc
}

// Begin starts the call, once. Sends made in it follow from cause.
func (c *Context) Begin(parent context.Context, timeout time.Duration, cause Cause) {
	c.parent, c.deadline, c.cause = parent, time.Since(epoch)+min(timeout, math.MaxInt64/2), cause
}

// End cancels the context. It returns the call's asynchronous sends, or nil if there were none.
func (c *Context) End() *Pending {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	if c.timed != nil {
		c.timed.cancel()
	}
	return c.sends
}

// Expired reports whether the deadline has passed.
func (c *Context) Expired() bool { return time.Since(epoch) >= c.deadline }

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) { return epoch.Add(c.deadline), true }

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.arm().Done()
}

// Err implements [context.Context].
func (c *Context) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timed == nil && !c.ended && c.parent.Err() == nil && !c.Expired() {
		return nil
	}
	return c.arm().Err()
}

// Value implements [context.Context].
func (c *Context) Value(key any) any {
	if key == (scope.CallKey{}) {
		return c
	}
	c.mu.Lock()
	timed := c.timed
	c.mu.Unlock()
	if timed != nil {
		return timed.Value(key) // Lets derived contexts attach to it without a goroutine.
	}
	return c.parent.Value(key)
}

func (c *Context) arm() context.Context {
	if c.timed == nil {
		ctx, cancel := context.WithDeadline(c.parent, epoch.Add(c.deadline))
		c.timed = &timed{ctx, cancel}
		if c.ended {
			cancel()
		}
	}
	return c.timed
}

// Cause implements [scope.Call].
func (c *Context) Cause() (correlationID, causationID string) {
	if c.cause.Topic == "" {
		return "", ""
	}
	return c.cause.CorrelationID(), c.cause.MessageID()
}

// Track implements [scope.Call].
func (c *Context) Track() func(error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return nil
	}
	if c.sends == nil {
		c.sends = &Pending{}
	}
	return c.sends.add()
}

// Await implements [scope.Call].
func (c *Context) Await(ctx context.Context) error {
	c.mu.Lock()
	sends := c.sends
	c.mu.Unlock()
	if sends == nil {
		return nil
	}
	return sends.Await(ctx)
}

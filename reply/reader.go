package reply

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/nest"
	"github.com/fxharbor/harbor/record"
)

// A reader is the only member of a group that never commits. It reads one partition, and hands
// each reply to the call that waits for it.
type reader struct {
	client driver.Consumer
	own    record.TopicPartition
	log    *zap.Logger
	joined chan struct{} // Closed when it first reads from next.
	done   chan struct{} // Closed, after err is set, when it has stopped.
	err    error

	mu        sync.Mutex
	waiters   map[string]*waiter
	next      int64
	assigned  []record.TopicPartition // Since the last Poll. They are at their earliest records.
	interrupt context.CancelFunc      // Ends the current Poll.
	trouble   error                   // The client's last complaint, until it fetches again.
}

// A waiter is one call.
type waiter struct {
	reply record.Record
	done  chan struct{}
}

func (r *reader) works() bool {
	if r == nil {
		return false
	}
	select {
	case <-r.done:
		return false
	default:
		return true
	}
}

func (r *reader) run(life context.Context) {
	defer close(r.done)
	join := sync.OnceFunc(func() { close(r.joined) })
	for life.Err() == nil {
		ctx, cancel := context.WithCancel(life)
		r.mu.Lock()
		r.interrupt = cancel
		r.mu.Unlock()
		fetches, err := r.client.Poll(ctx)
		cancel()
		assigned, next := r.deliver(fetches, err)
		if errors.Is(err, driver.ErrFatal) {
			r.err = err
			return
		} else if err != nil {
			r.log.Warn("cannot fetch replies", zap.Error(err))
		}
		if r.err = r.steer(assigned, next, join); r.err != nil {
			return
		}
	}
	r.err = ErrClosed
}

// steer sends the client to where reading left off, also after an eviction, and off all other partitions.
func (r *reader) steer(assigned []record.TopicPartition, next int64, join func()) error {
	if len(assigned) == 0 {
		return nil
	}
	if err := r.client.Pause(assigned); err != nil {
		return err
	}
	if !slices.Contains(assigned, r.own) {
		return nil
	}
	defer join()
	return r.client.Resume(map[record.TopicPartition]int64{r.own: next})
}

func (r *reader) deliver(fetches []driver.Fetch, trouble error) (assigned []record.TopicPartition, next int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if trouble != nil || len(fetches) > 0 {
		r.trouble = trouble
	}
	for _, f := range fetches {
		if f.TopicPartition != r.own {
			continue
		}
		for i := range f.Records {
			r.match(&f.Records[i])
		}
		r.next = max(r.next, f.Next)
	}
	assigned, r.assigned = r.assigned, nil
	return assigned, r.next
}

// match needs mu. A stream's end may come in a record of its own, with no value.
func (r *reader) match(reply *record.Record) {
	id := nest.IDOf(reply)
	w := r.waiters[id]
	if w == nil {
		return
	}
	last := nest.IsLast(reply)
	if _, _, failed := nest.FailureOf(reply); failed || !last || reply.Value != nil {
		w.reply = *reply
	}
	if last {
		delete(r.waiters, id)
		close(w.done)
	}
}

// expect comes before the request is sent.
func (r *reader) expect() (nest.Address, *waiter) {
	to, w := nest.Address{ID: rand.Text(), TopicPartition: r.own}, &waiter{done: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiters[to.ID] = w
	return to, w
}

func (r *reader) forget(to nest.Address) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.waiters, to.ID)
}

func (r *reader) await(ctx context.Context, w *waiter) (record.Record, error) {
	if err := r.wait(ctx, w.done, "check that a responder runs and may answer to "+r.own.Topic); err != nil {
		return record.Record{}, err
	}
	return w.reply, nil
}

func (r *reader) awaitJoin(ctx context.Context) error {
	return r.wait(ctx, r.joined, "let the service read the topic in groups named <service>.replies.*")
}

func (r *reader) wait(ctx context.Context, done <-chan struct{}, fix string) error {
	select {
	case <-done:
		return nil
	case <-r.done:
		return r.err
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.trouble != nil {
		return fmt.Errorf("%w, after %w; %s", context.Cause(ctx), r.trouble, fix)
	}
	return fmt.Errorf("%w; %s", context.Cause(ctx), fix)
}

// Assigned implements [driver.Rebalancer].
func (r *reader) Assigned(offsets driver.Offsets) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for tp := range offsets {
		r.assigned = append(r.assigned, tp)
	}
	if r.interrupt != nil {
		r.interrupt()
	}
}

// Revoked implements [driver.Rebalancer].
func (r *reader) Revoked(partitions []record.TopicPartition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.assigned = slices.DeleteFunc(r.assigned, func(tp record.TopicPartition) bool { return slices.Contains(partitions, tp) })
}

// Lost implements [driver.Rebalancer].
func (r *reader) Lost(partitions []record.TopicPartition) { r.Revoked(partitions) }

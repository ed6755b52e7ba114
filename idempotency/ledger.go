package idempotency

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/record"
)

const (
	roundTimeout = 5 * time.Second
	retryPause   = 250 * time.Millisecond
)

var errNotRunning = errors.New("the guard is not running; start it before the engine, and stop it after")

// A ledger holds the keys that this instance is working on. One goroutine talks to the store, in
// rounds: all that was asked during one round trip shares the next, and a key's operations stay in order.
type ledger struct {
	owner    string
	lease    time.Duration
	log      *zap.Logger
	wake     chan struct{}
	stopping chan struct{}

	mu      sync.Mutex
	entries map[Key]*entry
	queue   []*entry
	next    *round // The one that will take queue.
	running bool
	failure error // Of the last round.
	cancel  context.CancelFunc
	stopped chan struct{}
}

// An entry is a key from its claim until the store has heard how that ended.
type entry struct {
	Op           // What the store should hear next, or heard last.
	state  State // The answer to a Claim.
	queued bool
	kept   *place // Where its message lies, once that has succeeded and waits for its Kafka transaction.
}

// A place is a record's own, also on a retry topic.
type place struct {
	record.TopicPartition
	offset int64
}

type round struct {
	done chan struct{}
	err  error
}

// A ticket is the answer for one key. If that is Claimed, its holder must end the entry, once.
type ticket struct {
	state State
	entry *entry
}

// claim returns a ticket for each key, or holds none of them.
func (l *ledger) claim(ctx context.Context, keys []Key) ([]ticket, error) {
	tickets, round := l.ask(keys)
	if round == nil {
		return tickets, nil
	}
	var err error
	select {
	case <-round.done:
		err = round.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, t := range tickets {
		switch {
		case t.entry == nil:
		case err != nil:
			l.post(t.entry, Release, 0) // The claim may have been made.
		case t.entry.state == Claimed:
			tickets[i].state = Claimed
		default:
			tickets[i] = ticket{state: t.entry.state}
			delete(l.entries, t.entry.Key)
		}
	}
	return tickets, err
}

// ask answers what this instance knows by itself, and returns the round that will answer the rest.
func (l *ledger) ask(keys []Key) (tickets []ticket, r *round) {
	tickets = make([]ticket, len(keys))
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.running {
		r = &round{done: make(chan struct{}), err: errNotRunning}
		close(r.done)
		return nil, r
	}
	for i, key := range keys {
		e := l.entries[key]
		switch {
		case e == nil:
			e = &entry{Op: Op{Key: key}}
			l.entries[key] = e
		case e.Verb == Remember:
			tickets[i].state = Done
			continue
		case e.Verb == Claim:
			continue
		}
		l.post(e, Claim, l.lease)
		e.state, tickets[i].entry, r = Busy, e, l.next
	}
	return tickets, r
}

// keep notes that a claim's message has succeeded at a place, and has yet to commit.
func (l *ledger) keep(e *entry, at place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.kept = &at
}

// keptBefore reports whether a key's message is kept at an earlier offset of the same partition.
func (l *ledger) keptBefore(key Key, at place) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[key]
	return e != nil && e.kept != nil && e.kept.TopicPartition == at.TopicPartition && e.kept.offset < at.offset
}

// end does not wait for the store.
func (l *ledger) end(e *entry, succeeded bool, ttl time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.kept = nil; succeeded {
		l.post(e, Remember, max(ttl, time.Millisecond))
	} else {
		l.post(e, Release, 0)
	}
}

// post needs mu.
func (l *ledger) post(e *entry, verb Verb, d time.Duration) {
	e.Verb, e.For = verb, d
	l.enqueue(e)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// enqueue needs mu.
func (l *ledger) enqueue(e *entry) {
	if !e.queued {
		e.queued, l.queue = true, append(l.queue, e)
	}
}

func (l *ledger) start(session Session) {
	ctx, cancel := context.WithCancel(context.Background())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running, l.cancel, l.stopped, l.next = true, cancel, make(chan struct{}), &round{done: make(chan struct{})}
	go func() {
		defer close(l.stopped)
		defer session.Close()
		l.run(ctx, session)
	}()
}

func (l *ledger) run(ctx context.Context, session Session) {
	renewal := time.NewTicker(l.lease / 3)
	defer renewal.Stop()
	var retry <-chan time.Time
	for stopping := l.stopping; ctx.Err() == nil; {
		select {
		case <-l.wake:
			runtime.Gosched() // Lets the handlers that the last round woke join this one.
		case <-renewal.C:
			l.renew()
		case <-stopping:
			stopping = nil
		case <-retry:
		case <-ctx.Done():
		}
		if retry = nil; !l.exchange(ctx, session) {
			retry = time.After(retryPause)
		} else if stopping == nil {
			return
		}
	}
}

func (l *ledger) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if e.Verb == Claim && e.state == Claimed {
			l.enqueue(e)
		}
	}
}

// exchange runs one round, and reports whether the store has heard all that it must.
func (l *ledger) exchange(ctx context.Context, session Session) bool {
	l.mu.Lock()
	entries, r := l.queue, l.next
	l.queue, l.next = nil, &round{done: make(chan struct{})}
	ops := make([]Op, len(entries))
	for i, e := range entries {
		ops[i], e.queued = e.Op, false
	}
	l.mu.Unlock()
	defer close(r.done)
	if len(ops) == 0 {
		return true
	}

	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	states, err := session.Apply(ctx, l.owner, ops)
	if err == nil && len(states) != len(ops) {
		err = fmt.Errorf("the store gave %d answers to %d operations", len(states), len(ops))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && l.failure == nil {
		l.log.Error("the idempotency store fails; messages are held until it answers", zap.Error(err))
	}
	if r.err, l.failure = err, err; err != nil {
		return l.keepOwed(entries)
	}
	l.note(entries, states)
	return true
}

// note takes in the store's answers. It needs mu.
func (l *ledger) note(entries []*entry, states []State) {
	lost := 0
	for i, e := range entries {
		switch {
		case e.queued: // It has moved on since.
		case e.Verb != Claim:
			delete(l.entries, e.Key)
		default:
			if e.state == Claimed && states[i] != Claimed {
				lost++
			}
			e.state = states[i]
		}
	}
	if lost > 0 {
		l.log.Warn("claims expired while the idempotency store was out of reach, so their messages may run twice", zap.Int("claims", lost))
	}
}

// keepOwed queues successes and renewals again after a failed round, and reports whether there
// were none. A release is given up: the lease ends by itself. It needs mu.
func (l *ledger) keepOwed(entries []*entry) (none bool) {
	none = true
	for _, e := range entries {
		switch {
		case e.queued:
		case e.Verb == Release:
			delete(l.entries, e.Key)
		case e.Verb == Remember || e.state == Claimed:
			l.enqueue(e)
			none = false
		}
	}
	return none
}

// stop returns how many successes the store has not heard of, and why.
func (l *ledger) stop(ctx context.Context) (lost int, cause error) {
	l.mu.Lock()
	running := l.running
	l.running = false
	l.mu.Unlock()
	if !running {
		return 0, nil
	}
	defer l.cancel()
	close(l.stopping)
	select {
	case <-l.stopped:
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if e.Verb == Remember {
			lost++
		}
	}
	return lost, cmp.Or(l.failure, context.Cause(ctx), errNotRunning)
}

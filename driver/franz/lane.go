package franz

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/internal/sending"
	"github.com/fxharbor/harbor/record"
)

// waryFor is how long a topic's records go batch by batch after the broker has refused one.
const waryFor = time.Minute

// A lane keeps one topic's records in order through two things that franz-go's shared client cannot
// do: send a record that is larger than a batch, and spare the records around one that the broker
// refuses. In either case the lane waits for what is under way, and then sends one batch at a time
// on a client of its own, halving a refused batch until the bad record stands alone.
//
// A client also refuses for ever a topic that was deleted and made again. Its records take the same way,
// on a new client: purging the old one would reuse sequence numbers, and could lose records.
//
// The producer's mutex guards it.
type lane struct {
	producer *producer
	client   *client // Opened on first need, and used only by run.

	direct    int     // Records with the shared client.
	refused   []*send // Given back by the shared client, and older than any that are held.
	held      []*send
	running   bool
	waryUntil time.Time
}

// enter reports whether s may go to the shared client, and holds it if not.
func (l *lane) enter(s *send) bool {
	if s.size <= batchRoom && !l.running && len(l.refused)+len(l.held) == 0 && s.queued.After(l.waryUntil) {
		l.direct++
		return true
	}
	l.held = append(l.held, s)
	l.startIfDue()
	return false
}

// settle takes a record back from the shared client.
func (s *send) settle(_ *kgo.Record, err error) {
	l, p := s.lane, s.lane.producer
	defer p.pacer.count(-1)
	var overtaken []*send
	p.mu.Lock()
	l.direct--
	again := badBatch(err) && s.wire.Partition != record.AnyPartition || unknownID(err) && p.allAnswered(s)
	if again {
		l.refused, l.waryUntil = append(l.refused, s), time.Now().Add(waryFor)
	} else if len(l.refused) > 0 {
		// s slipped in between a refusal and the news of it.
		l.refused = slices.DeleteFunc(l.refused, func(earlier *send) bool {
			if earlier.wire.Partition != s.wire.Partition {
				return false
			}
			overtaken = append(overtaken, earlier)
			return true
		})
	}
	l.startIfDue()
	p.mu.Unlock()
	l.drop(overtaken, sending.ErrOvertaken)
	if !again {
		p.finish(s, p.outcome(p.client, s, err))
	}
}

func (l *lane) startIfDue() {
	if l.direct == 0 && !l.running && len(l.refused)+len(l.held) > 0 {
		l.running = true
		l.producer.pending.Go(l.run)
	}
}

func (l *lane) run() {
	for sends := l.take(); len(sends) > 0; sends = l.take() {
		for len(sends) > 0 {
			n := fitting(sends, func(s *send) int { return s.size })
			l.deliver(sends[:n])
			sends = sends[n:]
		}
	}
}

// take empties the lane, and stops it if it was empty.
func (l *lane) take() []*send {
	l.producer.mu.Lock()
	defer l.producer.mu.Unlock()
	sends := slices.Concat(l.refused, l.held)
	l.refused, l.held, l.running = nil, nil, len(sends) > 0
	return sends
}

// fitting counts the leading items that fit one batch. The first always does.
func fitting[T any](items []T, size func(T) int) int {
	total := 0
	for i, item := range items {
		if total += size(item); total > batchRoom && i > 0 {
			return i
		}
	}
	return len(items)
}

// deliver sends at most one batch for each partition, and waits for the answers.
func (l *lane) deliver(sends []*send) {
	p := l.producer
	if err := l.prepare(sends[len(sends)-1]); err != nil {
		l.drop(sends, err)
		return
	}
	errs := make([]error, len(sends))
	var answers sync.WaitGroup
	answers.Add(len(sends))
	for i, s := range sends {
		p.hand(l.client, s, func(_ *kgo.Record, err error) {
			errs[i] = err
			answers.Done()
		})
	}
	if l.client.Flush(p.client.life) != nil {
		l.client.kill()
		l.client.Close()
	}
	answers.Wait()

	var suspects []*send
	for i, s := range sends {
		if badBatch(errs[i]) && len(sends) > 1 {
			suspects = append(suspects, s)
		} else {
			p.finish(s, p.outcome(l.client, s, errs[i]))
		}
	}
	if slices.ContainsFunc(errs, unknownID) {
		l.client.close(p.client.life)
		l.client = nil
	}
	for half := range slices.Chunk(suspects, max((len(suspects)+1)/2, 1)) {
		l.deliver(half)
	}
}

// prepare opens the lane's client, unless it is too late for even the youngest record.
func (l *lane) prepare(youngest *send) (err error) {
	p := l.producer
	switch {
	case p.client.life.Err() != nil:
		return driver.ErrClosed
	case time.Since(youngest.queued) > p.options.Timeout:
		return fmt.Errorf("waiting behind earlier records: %w", context.DeadlineExceeded)
	case l.client == nil:
		l.client, err = p.open(kgo.ManualFlushing(), kgo.ProducerBatchMaxBytes(maxWireBytes), kgo.BrokerMaxWriteBytes(maxWireBytes))
	}
	return err
}

// drop fails records that no broker has taken.
func (l *lane) drop(sends []*send, cause error) {
	for _, s := range sends {
		l.producer.finish(s, fmt.Errorf("franz: send to %s: %w: %w", s.wire.Topic, driver.ErrNotSent, cause))
	}
}

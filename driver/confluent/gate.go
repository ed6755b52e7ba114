//go:build cgo

package confluent

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/internal/sending"
	"github.com/fxharbor/harbor/record"
)

// topicGrace is how long a topic that was only just created may take to become known.
const topicGrace = time.Second

// A gate holds one topic's records back from librdkafka, in order, for two reasons.
//
// Until a broker has described the topic, what waits here is certainly not sent, which librdkafka
// never says of a record that it has taken. And librdkafka knows no topic's size limit, so a batch
// may outgrow a low one and fail whole: the gate lets no more than that limit into flight.
type gate struct {
	topic   string
	open    bool
	tended  bool // A goroutine is looking the topic up.
	limit   int  // The topic's largest batch, if lower than batchSize. Else zero.
	waiting []*send
	resent  int // How many at the head of waiting are on their second try.

	flying    int // Bytes.
	exclusive bool
}

// wireSize is at least what a record takes in a batch of its own, before compression.
func wireSize(r *record.Record) int {
	const batchAndRecordFraming, headerFraming = 100, 10
	return r.Size() + batchAndRecordFraming + headerFraming*len(r.Headers)
}

func (g *gate) admits(m *send) bool {
	if !g.open || g.flying == 0 {
		return g.open
	}
	return !g.exclusive && !m.alone && (g.limit == 0 || g.flying+m.size <= g.limit)
}

func (g *gate) enter(m *send) {
	g.exclusive = m.alone
	g.flying += m.size
	m.alone = m.alone || m.size > 2*batchSize || (g.limit > 0 && m.size > g.limit)
}

func (g *gate) exit(m *send) { g.flying -= m.size }

// sendAgain queues a record ahead of those that came after it.
func (g *gate) sendAgain(m *send) {
	g.waiting = slices.Insert(g.waiting, g.resent, m)
	g.resent++
	g.open = false
}

// overtake fails a partition's records that wait for their second try, since a later one may have landed.
func (g *gate) overtake(partition int32) {
	kept := slices.DeleteFunc(g.waiting[:g.resent], func(m *send) bool {
		if m.partition == partition {
			m.done(m, notSent(sending.ErrOvertaken))
		}
		return m.partition == partition
	})
	g.waiting, g.resent = slices.Delete(g.waiting, len(kept), g.resent), len(kept)
}

func (g *gate) pop() *send {
	m := g.waiting[0]
	g.waiting[0], g.waiting = nil, g.waiting[1:]
	g.resent = max(g.resent-1, 0)
	return m
}

// drop fails the first n waiting records.
func (g *gate) drop(n int, cause error) {
	for range n {
		m := g.pop()
		m.alone = true
		m.done(m, notSent(cause))
	}
}

// advance launches what the gate admits, and sees to a closed gate. The caller holds the lock.
func (s *sender) advance(g *gate) {
	for len(g.waiting) > 0 && g.admits(g.waiting[0]) {
		m := g.pop()
		s.takeOff(m)
		if err := s.handOver(m); err != nil {
			s.refuse(m, err)
		}
	}
	if len(g.waiting) > 0 && !g.open && !g.tended {
		deadline := g.waiting[0].deadline
		if g.tended = s.spawn(func() { s.tend(g, deadline) }); !g.tended {
			g.drop(len(g.waiting), driver.ErrClosed)
		}
	}
}

// tend looks a topic up, and then opens its gate or fails the records that cannot wait for another try.
func (s *sender) tend(g *gate, deadline time.Time) {
	ctx, cancel := context.WithDeadline(s.life, deadline)
	defer cancel()
	limit, err := s.lookUp(ctx, g.topic)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		g.open, g.limit = true, limit
	case errors.Is(err, context.DeadlineExceeded):
		// Records that are nearly due go too, so that an outage costs few look-ups.
		soon, due := time.Now().Add(s.options.Timeout/20), 0
		for due < len(g.waiting) && g.waiting[due].deadline.Before(soon) {
			due++
		}
		g.drop(due, err)
	default:
		g.drop(len(g.waiting), err)
		if g.flying == 0 {
			delete(s.gates, g.topic)
		}
	}
	g.tended = false
	s.advance(g)
}

// lookUp checks that a topic can be written to, and returns its limit if that is a low one.
func (s *sender) lookUp(ctx context.Context, topic string) (limit int, err error) {
	for giveUp := time.Now().Add(min(topicGrace, s.options.Timeout/2)); ; {
		_, err = ask(ctx, s.client, func(context.Context) (struct{}, error) { return struct{}{}, s.refresh(topic) })
		if !errors.Is(err, driver.ErrUnknownTopic) || time.Now().After(giveUp) || sleep(ctx, 4*retryPause) != nil {
			break
		}
	}
	if err != nil {
		return 0, err
	}

	// Reading the limit takes a right that sending does not. Without it, the default is assumed.
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	settings, _ := s.Settings(ctx, topic)
	if limit, _ = strconv.Atoi(settings["max.message.bytes"]); limit >= batchSize {
		return 0, nil
	}
	return limit, nil
}

// refresh updates what librdkafka itself knows of the topic. It creates none: that is switched off.
func (s *sender) refresh(topic string) error {
	metadata, err := s.producer.GetMetadata(&topic, false, millis(lookUpTimeout))
	if err != nil {
		return err
	}
	return failure(metadata.Topics[topic].Error)
}

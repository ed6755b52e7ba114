//go:build cgo

package confluent

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/internal/sending"
	"github.com/fxharbor/harbor/record"
)

type producer struct {
	sender *sender
	room   sending.Room

	mu      sync.RWMutex // Orders the start of a send against Close.
	closed  bool
	pending sync.WaitGroup
}

func (o *opener) Producer(c driver.Client, options driver.ProducerOptions) (driver.Producer, error) {
	settings := producerSettings(options.Producer)
	if options.Unacknowledged {
		settings["acks"], settings["enable.idempotence"] = 0, false
	}
	s, err := o.sender(c, options.Producer, settings)
	if err != nil {
		return nil, err
	}
	return &producer{sender: s, room: sending.NewRoom()}, nil
}

func (p *producer) Produce(ctx context.Context, r *record.Record, done func(error)) {
	if !p.begin() {
		done(sendError(r, notSent(driver.ErrClosed)))
		return
	}
	size := r.Size()
	if err := p.room.Enter(ctx, size); err != nil {
		done(sendError(r, notSent(fmt.Errorf("the queue is full: %w", p.sender.explain(err)))))
		p.pending.Done()
		return
	}
	p.sender.send(&send{record: r, done: func(s *send, err error) {
		if err == nil {
			r.Partition, r.Offset = s.partition, s.offset
		}
		p.room.Leave(size)
		done(sendError(r, err))
		p.pending.Done()
	}})
}

func (p *producer) begin() bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if !p.closed {
		p.pending.Add(1)
	}
	return !p.closed
}

func sendError(r *record.Record, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("confluent: send to %q: %w", r.Topic, err)
}

func (p *producer) Close(ctx context.Context) error {
	p.mu.Lock()
	again := p.closed
	p.closed = true
	p.mu.Unlock()
	if again {
		return nil
	}

	drained := make(chan struct{})
	go func() {
		p.pending.Wait()
		close(drained)
	}()
	var err error
	p.sender.hurry(drained)
	select {
	case <-drained:
	case <-ctx.Done():
		err = during("close with records unsent", p.sender.explain(ctx.Err()))
		p.sender.abandon(driver.ErrClosed)
		<-drained
	}
	return cmp.Or(err, p.sender.close(ctx))
}

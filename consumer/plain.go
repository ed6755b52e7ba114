package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/internal/ranges"
)

// plain settles at least once: a job is finished when the broker has acknowledged its sends.
// Its lane moves on meanwhile, so hops are pipelined.
type plain struct{ *member }

func (m plain) settle(j *job) func() {
	w := &j.Item
	if len(w.Sends) == 0 && w.Pending == nil {
		m.finish(j)
		return nil
	}
	w.partition.Release(j)
	w.partition.busy++
	if w.Pending != nil {
		return func() { w.Pending.Then(func(err error) { m.answered(j, err) }) }
	}
	return func() { m.send(j) }
}

// answered follows a job's asynchronous sends, on a goroutine that must not send.
func (m plain) answered(j *job, err error) {
	switch w := &j.Item; {
	case err != nil && w.partition.ctx.Err() == nil:
		go m.overturn(j, err)
	case len(w.Sends) > 0 && w.partition.ctx.Err() == nil:
		go m.send(j)
	default:
		m.mu.Lock()
		defer m.mu.Unlock()
		m.landed(j, nil)
	}
}

// send writes a job's Sends, and leaves there those that fail.
func (m plain) send(j *job) {
	w := &j.Item
	sends, open := w.Sends, len(w.Sends)
	w.Sends = nil
	hop := w.hop()
	var failure error
	for i := range sends {
		m.engine.hops.produce(w.partition.ctx, outlet{m.tag.Cluster, cargoOf(&sends[i], hop)}, &sends[i], func(err error) {
			m.mu.Lock()
			defer m.mu.Unlock()
			if err != nil && !m.giveUp(j, &sends[i], err) {
				w.Sends, failure = append(w.Sends, sends[i]), err
			}
			if open--; open == 0 {
				m.landed(j, failure)
			}
		})
	}
}

// landed needs mu.
func (m plain) landed(j *job, err error) {
	w, p := &j.Item, j.Item.partition
	p.busy--
	switch {
	case p.abandoned:
		w.Settle(pipeline.Settlement{})
	case err != nil && w.mayHop() && w.isReply(&w.Sends[0]):
		p.busy++
		go m.overturn(j, fmt.Errorf("its answer was not delivered: %w", err))
	case err != nil:
		m.stall(j, err)
		if p.unsent = append(p.unsent, j); len(p.unsent) == 1 {
			time.AfterFunc(p.patience(), func() { m.resend(p) })
		}
	default:
		m.finish(j)
	}
	m.progress(m.engine.now())
}

// overturn fails a job whose handler had succeeded, and sends its hop.
func (m plain) overturn(j *job, err error) {
	m.fail(j, err)
	m.send(j)
}

func (m plain) resend(p *partition) {
	m.mu.Lock()
	var jobs []*job
	if !p.Closed() {
		jobs, p.unsent = p.unsent, nil
		p.busy += len(jobs)
	}
	m.mu.Unlock()
	for _, j := range jobs {
		m.send(j)
	}
}

func (m plain) commit(ctx context.Context) (bool, error) {
	offsets := driver.Offsets{}
	m.mu.Lock()
	for tp, p := range m.partitions {
		at, finished := p.Checkpoint(0)
		metadata, _ := ranges.Encode(at, finished) // What does not fit is only done again.
		if offset := (driver.Offset{At: at, Metadata: metadata}); p.moved(offset) {
			offsets[tp] = offset
		}
	}
	m.mu.Unlock()
	if len(offsets) == 0 {
		return false, nil
	}
	if err := m.client.Commit(ctx, offsets); err != nil {
		return false, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Commits++
	for tp, offset := range offsets {
		if p := m.partitions[tp]; p != nil {
			p.committed = offset
		}
	}
	return false, nil
}

func (plain) open(context.Context) error  { return nil }
func (plain) close(context.Context) error { return nil }

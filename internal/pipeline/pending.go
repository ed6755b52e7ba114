package pipeline

import (
	"context"
	"fmt"
	"sync"
)

// Pending counts a call's asynchronous sends that the broker has yet to answer.
type Pending struct {
	mu   sync.Mutex
	open int
	err  error
	then []func(error)
}

func (p *Pending) add() func(error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open++
	return p.done
}

func (p *Pending) done(err error) {
	p.mu.Lock()
	if err != nil && p.err == nil {
		p.err = fmt.Errorf("an asynchronous send failed: %w", err)
	}
	var then []func(error)
	if p.open--; p.open == 0 {
		then, p.then, err = p.then, nil, p.err
	}
	p.mu.Unlock()
	for _, fn := range then {
		fn(err)
	}
}

// Then calls fn with the first failure once all are answered. fn must not wait, or send.
func (p *Pending) Then(fn func(error)) {
	p.mu.Lock()
	answered, err := p.open == 0, p.err
	if !answered {
		p.then = append(p.then, fn)
	}
	p.mu.Unlock()
	if answered {
		fn(err)
	}
}

// Await waits for them, and returns the first failure.
func (p *Pending) Await(ctx context.Context) error {
	answered := make(chan error, 1)
	p.Then(func(err error) { answered <- err })
	select {
	case err := <-answered:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Failed reports whether one has failed already.
func (p *Pending) Failed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err != nil
}

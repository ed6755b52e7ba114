package pipeline

import (
	"context"
	"fmt"
	"sync"
)

// sends counts a call's asynchronous sends that the broker has yet to answer.
type sends struct {
	mu       sync.Mutex
	open     int
	answered chan struct{} // Closed when open falls to zero.
	err      error
}

func (s *sends) add() func(error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open++; s.open == 1 {
		s.answered = make(chan struct{})
	}
	return s.done
}

func (s *sends) done(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("an asynchronous send failed: %w", err)
	}
	if s.open--; s.open == 0 {
		close(s.answered)
	}
}

func (s *sends) Await(ctx context.Context) error {
	s.mu.Lock()
	answered := s.answered
	s.mu.Unlock()
	select {
	case <-answered:
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *sends) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil
}

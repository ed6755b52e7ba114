package breaker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/internal/pipeline"
)

// A Set holds an app's breakers by name. A listener's own breaker has the listener's name.
// It is the engine's Breaker policy.
type Set struct {
	log    *zap.Logger
	events *event.Bus

	mu       sync.Mutex
	breakers map[string]*Breaker
	pace     func(time.Duration) time.Duration
}

// NewSet returns an empty set. Either argument may be nil.
func NewSet(log *zap.Logger, events *event.Bus) *Set {
	return &Set{
		log: cmp.Or(log, zap.NewNop()), events: cmp.Or(events, &event.Bus{}),
		breakers: map[string]*Breaker{}, pace: func(d time.Duration) time.Duration { return d },
	}
}

// Get returns the breaker of that name. It has the settings of the tags that say breaker=name, else the defaults.
func (s *Set) Get(name string) *Breaker {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.breakers[name] == nil {
		s.breakers[name] = s.newBreaker(name)
	}
	return s.breakers[name]
}

// States returns each breaker's state.
func (s *Set) States() map[string]string {
	s.mu.Lock()
	breakers := maps.Clone(s.breakers)
	s.mu.Unlock()
	states := map[string]string{}
	for name, b := range breakers {
		states[name] = b.State()
	}
	return states
}

// Wrap puts a listener behind its breaker. The engine calls it.
func (s *Set) Wrap(route *pipeline.Route, next pipeline.Stage) (pipeline.Stage, error) {
	given := route.Tag.Breaker
	b := s.Get(cmp.Or(given.Name, route.Name))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pace = route.Pace
	err := errors.Join(
		adopt(b, route, "breaker.ratio", &b.settings.Ratio, given.Ratio),
		adopt(b, route, "breaker.min", &b.settings.Min, given.Min),
		adopt(b, route, "breaker.window", &b.settings.Window, given.Window),
		adopt(b, route, "breaker.open", &b.settings.Open, given.Open),
	)
	if watch := route.Watch; given.Name == "" {
		route.Watch = func(e event.Event) {
			if _, stopped := e.(event.Stopped); stopped {
				s.forget(b)
			}
			if watch != nil {
				watch(e)
			}
		}
	}
	return (&gate{Breaker: b, next: next}).run, err
}

// forget lets a listener that is added again begin with a new breaker.
func (s *Set) forget(b *Breaker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.breakers[b.name] == b {
		delete(s.breakers, b.name)
	}
}

// adopt takes a setting from whichever listener gives it.
func adopt[V comparable](b *Breaker, route *pipeline.Route, key string, setting *V, given V) error {
	switch other := b.givenBy[key]; {
	case !route.Tag.Has(key):
		return nil
	case *setting == given:
	case other != "" && other != route.Name:
		return fmt.Errorf("%s=%v, but listener %s gives breaker %q %v; give it once", key, given, other, b.name, *setting)
	case b.fixed:
		return fmt.Errorf("%s=%v, but breaker %q is already in use with %v; give it where the breaker is first named", key, given, b.name, *setting)
	default:
		*setting = given
	}
	b.givenBy[key] = cmp.Or(b.givenBy[key], route.Name)
	return nil
}

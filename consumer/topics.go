package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/tags"
)

// A stream is one topic that a member reads: a source, or one of its retry levels.
type stream struct {
	*failureTopics
	level int
}

// failureTopics are where one source's failures go.
type failureTopics struct {
	source        string
	retries       []string // Level 1 first, and on past the ladder, where an earlier deploy may have left records.
	dead, invalid string
}

func (s *subscription) failureTopicsOf(source string) *failureTopics {
	scheme, owner := s.engine.opts.Naming, s.tag.Owner(s.engine.opts.Config.Service, s.routes[0].Name)
	f := &failureTopics{source: source, dead: scheme.Dead(owner, source), invalid: scheme.Invalid(owner, source)}
	for level := 1; level <= tags.MaxLevels; level++ {
		f.retries = append(f.retries, scheme.Retry(owner, source, level))
	}
	return f
}

// needed are those that must exist. Level 1 does even with no ladder: redriven letters enter there.
func (f *failureTopics) needed(ladder []time.Duration) []string {
	return slices.Compact(append(slices.Clone(f.retries[:max(len(ladder), 1)]), f.dead, f.invalid))
}

// target is the topic that a step hops to, or "".
func (f *failureTopics) target(step outcome.Step) string {
	switch step.Move {
	case outcome.ToRetry:
		return f.retries[step.Place.Level-1]
	case outcome.ToDead:
		return f.dead
	case outcome.ToInvalid:
		return f.invalid
	default:
		return ""
	}
}

func (s *subscription) checkNames() error {
	if s.engine.opts.Config.Service == "" {
		return nil // Reported already, and every name depends on it.
	}
	sources := s.tag.Topics
	if s.tag.Pattern != nil {
		sources = []string{"topic"}
	}
	var mistakes []error
	for _, source := range sources {
		mistakes = append(mistakes, s.failureTopicsOf(source).check(s.ladder))
	}
	return errors.Join(mistakes...)
}

func (f *failureTopics) check(ladder []time.Duration) error {
	for _, topic := range f.needed(ladder) {
		if err := topicrules.Check(topic); err != nil {
			return fmt.Errorf("its failure topics cannot be named: %w; change the group, the service or HARBOR_NAMING", err)
		}
	}
	return nil
}

// survey finds the member's topics among those that exist, creates what it may, and has the poller
// read any that are new. It returns the sources that are ready.
func (m *member) survey(ctx context.Context, existing map[string]driver.Topic) (map[string]driver.Topic, error) {
	sources, err := m.findSources(ctx, existing)
	mistakes := []error{err}
	for _, source := range slices.Sorted(maps.Keys(sources)) {
		f := m.failureTopicsOf(source)
		if err := m.provide(ctx, f, sources[source], existing); err != nil {
			mistakes = append(mistakes, err)
			delete(sources, source)
			continue
		}
		m.mu.Lock()
		m.read(source, &stream{f, 0})
		for i, topic := range f.retries {
			if _, exists := existing[topic]; exists || i < max(len(m.ladder), 1) {
				m.retries.read(topic, &stream{f, i + 1})
			}
		}
		m.mu.Unlock()
	}
	return sources, errors.Join(mistakes...)
}

// read needs mu.
func (m *member) read(topic string, s *stream) {
	if m.streams[topic] == nil {
		m.streams[topic], m.unsubscribed = s, append(m.unsubscribed, topic)
		m.interrupt()
	}
}

func (m *member) findSources(ctx context.Context, existing map[string]driver.Topic) (map[string]driver.Topic, error) {
	if m.pattern != nil {
		return m.matching(existing), nil
	}
	sources := map[string]driver.Topic{}
	var mistakes []error
	for _, name := range m.sources {
		topic, exists := existing[name]
		var err error
		if !exists {
			// Asking by name tells a topic that is missing from one that the service may not see.
			topic, err = m.engine.clusters.Require(ctx, m.tag.Cluster, name)
		}
		if mistakes = append(mistakes, err); err == nil {
			sources[name] = topic
		}
	}
	return sources, errors.Join(mistakes...)
}

func (m *member) matching(existing map[string]driver.Topic) map[string]driver.Topic {
	match := m.routes[0].Match
	if match == nil {
		match = func(topic string) bool { return m.pattern.MatchString(topic) && !topicrules.IsFailure(topic) }
	}
	sources := maps.Clone(existing)
	maps.DeleteFunc(sources, func(topic string, _ driver.Topic) bool { return !match(topic) })
	for _, source := range slices.Collect(maps.Keys(sources)) { // An app's own naming may have any shape.
		f := m.failureTopicsOf(source)
		for _, topic := range append(f.retries, f.dead, f.invalid) {
			delete(sources, topic)
		}
	}
	return sources
}

// settingsOf reads the settings of a topic that one broker has listed. If it is new, others may not know it yet.
func (m *member) settingsOf(ctx context.Context, topic string) (map[string]string, error) {
	const tries = 8
	for failures := 1; ; failures++ {
		settings, err := m.admin.Settings(ctx, topic)
		if !errors.Is(err, driver.ErrUnknownTopic) || failures == tries || !rest(ctx, failures) {
			return settings, err
		}
	}
}

// provide creates a source's missing failure topics, in its shape.
func (m *member) provide(ctx context.Context, f *failureTopics, shape driver.Topic, existing map[string]driver.Topic) error {
	cfg := m.engine.opts.Config
	missing := slices.DeleteFunc(f.needed(m.ladder), func(topic string) bool { _, exists := existing[topic]; return exists })
	if err := f.check(m.ladder); err != nil || len(missing) == 0 {
		return err
	}
	list := strings.Join(missing, ", ")
	if cfg.CreateTopics == config.CreateNone {
		return fmt.Errorf("failure topics are missing: %s; create them, or unset HARBOR_CREATE_TOPICS", list)
	}
	source, err := m.settingsOf(ctx, f.source)
	if err != nil {
		return fmt.Errorf("cannot read the settings of %q, which %s need: %w", f.source, list, err)
	}
	var topics []driver.NewTopic
	for _, topic := range missing {
		settings := topicrules.DeadSettings(source, cfg.DLQRetention)
		if level := slices.Index(f.retries, topic) + 1; level > 0 {
			settings = topicrules.Settings(source, (&outcome.Ladder{Delays: m.ladder}).Delay(outcome.Place{Count: level}))
		}
		topics = append(topics, driver.NewTopic{Name: topic, Topic: shape, Settings: settings})
	}
	if err := m.admin.Create(ctx, topics...); err != nil {
		return fmt.Errorf("cannot create %s: %w; let the service create topics, or create these yourself", list, err)
	}
	m.engine.opts.Log.Info("created failure topics", zap.String("listener", m.name), zap.Strings("topics", missing))
	return nil
}

// Package topology describes who reads and writes which topic, from the source of some services.
//
// Invariants:
//   - The same source gives the same bytes.
//   - What it must leave out, it says in a note.
//   - Names and comments stay text in every format.
package topology

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/internal/family"
	"github.com/fxharbor/harbor/internal/nest"
	"github.com/fxharbor/harbor/internal/source"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/naming"
	"github.com/fxharbor/harbor/tags"
)

// ErrOption marks a mistake in the options, rather than in the source.
var ErrOption = errors.New("wrong option")

// Options hold what services learn only at run time.
type Options struct {
	Names        []string // "NAME" for a lone service, or "DIR=NAME".
	Scheme       naming.Scheme
	Source       map[string]string // Settings of the source topics.
	DLQRetention time.Duration
}

// A System is some services and the topics between them.
type System struct {
	Notes []string // What is guessed, left out or suspect.

	options  Options
	services []service
	topics   []*topic
	patterns []subscription
	files    source.Files
}

// A topic is a topic's name, or a listener's pattern.
type topic struct {
	cluster, name    string
	pattern          bool
	writers, readers []*use
}

// An actor is a listener, a controller, or other code that sends.
type actor struct{ service, id, name string }

// A use is one actor's reading or writing of a topic.
type use struct {
	actor
	field, doc      string // Of a controller's handler; of any handler.
	key, value      source.Type
	codec, keyCodec string
	reply           bool

	group, when string
	tag         string
	ladder      *ladder
}

// A ladder holds the failure topics of one subscription to one topic.
type ladder struct {
	group         string
	retries       []string // At least one, since redriven records enter at level 1.
	delays        []time.Duration
	dead, invalid string
	blocks        bool
}

// Read describes the services in the packages that patterns name.
func Read(ctx context.Context, patterns []string, o Options) (*System, error) {
	for key, value := range o.Source {
		if _, err := strconv.ParseInt(value, 10, 64); err != nil && topicrules.Settings(nil, 0)[key] != "" && key != "cleanup.policy" {
			return nil, fmt.Errorf("%w: --source %s=%s; give a whole number", ErrOption, key, value)
		}
	}
	trees, err := source.Load(ctx, ".", patterns...)
	if err != nil {
		return nil, err
	}
	s := &System{options: o, services: servicesIn(trees)}
	if len(s.services) == 0 {
		return nil, fmt.Errorf("%s: no listener or sender there; name a service's packages, as in ./...", strings.Join(patterns, " "))
	}
	if err := s.nameServices(); err != nil {
		return nil, err
	}
	var mistakes []error
	var senders []source.Sender
	for _, service := range s.services {
		senders = append(senders, service.senders...)
		for _, sender := range service.senders {
			mistakes = append(mistakes, s.addSender(service.name, sender))
		}
	}
	for _, service := range s.services {
		for _, listener := range service.listeners {
			mistakes = append(mistakes, s.addListener(service.name, listener))
			for _, d := range listener.Disagreements(senders) {
				s.notef("%s: %s", d.Sender.Place, d.Message)
			}
		}
	}
	s.matchPatterns()
	slices.SortFunc(s.topics, func(a, b *topic) int { return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.name, b.name)) })
	return s, errors.Join(mistakes...)
}

func (s *System) notef(format string, args ...any) {
	s.Notes = appendNew(s.Notes, fmt.Sprintf(format, args...))
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (s *System) topic(cluster, name string, pattern bool) *topic {
	cluster = strings.ToLower(config.EnvName(cluster))
	i := slices.IndexFunc(s.topics, func(t *topic) bool { return t.cluster == cluster && t.name == name && t.pattern == pattern })
	if i < 0 {
		i, s.topics = len(s.topics), append(s.topics, &topic{cluster: cluster, name: name, pattern: pattern})
	}
	return s.topics[i]
}

func (s *System) addSender(service string, sender source.Sender) error {
	if sender.Dynamic {
		s.notef("%s: this sender's topic or cluster is not a constant, so it is left out", sender.Place)
		return nil
	}
	if err := topicrules.Check(sender.Topic); err != nil {
		return fmt.Errorf("%s: %w", sender.Place, err)
	}
	if sender.Opaque {
		s.notef("%s: an option of this sender is not a constant, so it is shown with the default", sender.Place)
	}
	who := actor{service, sender.Owner, sender.OwnerName}
	t := s.topic(sender.Cluster, sender.Topic, false)
	t.writers = append(t.writers, &use{actor: who, key: sender.Key, value: sender.Value, codec: sender.Codec, keyCodec: sender.KeyCodec})
	if sender.Reply.Known() {
		t := s.topic(sender.Cluster, sender.ReplyTo, false)
		t.readers = append(t.readers, &use{actor: who, value: sender.Reply, codec: sender.Codec, reply: true})
	}
	return nil
}

func (s *System) addListener(service string, listener source.Struct) error {
	for _, h := range listener.Handlers {
		if _, err := tags.Parse(h.Implied + h.Tag); err != nil || h.Problem != "" {
			return fmt.Errorf("%s: %s has a mistake; harbor vet says which", h.Place, h.Where)
		}
	}
	_, name, _ := strings.Cut(listener.Name, ".")
	who := actor{service, listener.ID, cmp.Or(name, listener.Name)}
	var mistakes []error
	for _, f := range listener.Families(service) {
		tag, sub := f.Listeners[0].Tag, subscription{who, listener.Place, f}
		if tag.Pattern != nil {
			s.patterns = append(s.patterns, sub)
			s.subscribe(sub, s.topic(tag.Cluster, patternOf(tag), true))
			s.notef("%s reads a pattern, so only the topics that these services name have their failure topics listed", f.Listeners[0].Where)
		}
		for _, name := range tag.Topics {
			t := s.topic(tag.Cluster, name, false)
			s.subscribe(sub, t)
			l := t.readers[len(t.readers)-1].ladder
			if err := cmp.Or(topicrules.Check(l.retries[len(l.retries)-1]), topicrules.Check(l.dead), topicrules.Check(l.invalid)); err != nil {
				mistakes = append(mistakes, fmt.Errorf("%s: its failure topics cannot be named: %w", f.Listeners[0].Where, err))
			}
		}
	}
	return errors.Join(mistakes...)
}

// matchPatterns gives listeners the known topics that their patterns match.
func (s *System) matchPatterns() {
	known := slices.DeleteFunc(slices.Clone(s.topics), func(t *topic) bool { return t.pattern })
	for _, p := range s.patterns {
		for _, t := range known {
			if source.Reads(p.family.Listeners[0].Tag, t.cluster, t.name) {
				s.subscribe(p, t)
			}
		}
	}
}

// patternOf drops the anchors that the parser adds.
func patternOf(tag tags.Tag) string {
	return strings.TrimSuffix(strings.TrimPrefix(tag.Pattern.String(), "^(?:"), ")$")
}

// A subscription is a family, and the struct that it belongs to.
type subscription struct {
	actor
	place  source.Place
	family family.Family[source.Handler]
}

func (s *System) subscribe(sub subscription, t *topic) {
	who, f, name := sub.actor, sub.family, t.name
	if t.pattern {
		name = "<topic>"
	}
	failures := s.ladderOf(f, f.Listeners[0].Tag.Owner(who.service, f.Name), name)
	failures.group = f.Listeners[0].Tag.GroupFor(who.service, f.Name, t.name)
	for _, l := range f.Listeners {
		u := &use{
			actor: who, doc: s.files.Doc(sub.place), key: l.Item.Key, value: l.Item.Value, codec: l.Tag.Codec, keyCodec: l.Tag.KeyCodec,
			group: failures.group, tag: l.Item.Tag, ladder: failures,
		}
		if l.Controller != "" {
			u.field, u.doc = l.Item.Name, cmp.Or(s.files.Doc(l.Item.Place), u.doc)
		}
		if when := l.Tag.When; when.Header != "" {
			u.when = when.Header + ":" + strings.Join(when.Values, "|")
		}
		t.readers = append(t.readers, u)
		if !l.Item.Shape.Replies {
			continue
		}
		replies := l.Tag.Reply
		if replies == nil && !t.pattern {
			replies = []string{nest.ReplyTopic(t.name)}
		}
		for _, reply := range replies {
			to := s.topic(t.cluster, reply, false)
			to.writers = append(to.writers, &use{actor: who, field: u.field, value: l.Item.Reply, codec: l.Tag.Codec, reply: true})
		}
	}
}

func (s *System) ladderOf(f family.Family[source.Handler], owner, topic string) *ladder {
	scheme := s.options.Scheme
	l := &ladder{dead: scheme.Dead(owner, topic), invalid: scheme.Invalid(owner, topic), blocks: true}
	for _, listener := range f.Listeners {
		if l.blocks = l.blocks && listener.Tag.Block; len(listener.Tag.Retry) > len(l.delays) {
			l.delays = listener.Tag.Retry
		}
	}
	for level := range max(len(l.delays), 1) {
		l.retries = append(l.retries, scheme.Retry(owner, topic, level+1))
	}
	return l
}

// title tells a topic from one of the same name on another cluster, and from a pattern.
func (t *topic) title() string {
	title := t.name
	if t.pattern {
		title = "pattern " + title
	}
	if t.cluster != "" {
		title += " on " + t.cluster
	}
	return title
}

func (u *use) handler() string { return strings.TrimSuffix(u.name+"."+u.field, ".") }

// brief writes a duration as a tag would: 1m rather than 1m0s.
func brief(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}

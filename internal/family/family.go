// Package family decides which listeners share a subscription: the fields of one controller that
// read the same topics in the same group. The engine and the source checks both use it.
package family

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/tags"
)

// A Listener is a parsed tag and where it was found.
type Listener[T any] struct {
	Where      string
	Name       string
	Controller string // "pkg.Struct", if the listener is one of its fields.
	Tag        tags.Tag
	Item       T
}

// A Family shares one subscription and one order. Most have one listener.
type Family[T any] struct {
	Name      string
	Listeners []Listener[T] // In the order in which they are offered a record. Their shared keys agree.
	Err       error         // Where they contradict each other.
}

// Gather sorts listeners into families, keeping their order.
func Gather[T any](service string, listeners []Listener[T]) []Family[T] {
	var families []Family[T]
	for _, l := range listeners {
		i := slices.IndexFunc(families, func(f Family[T]) bool { return related(f.Listeners[0], l) })
		if i < 0 {
			i, families = len(families), append(families, Family[T]{Name: l.Name})
		}
		families[i].Listeners = append(families[i].Listeners, l)
	}
	for i := range families {
		families[i].reconcile(service)
	}
	return families
}

// CheckOff refuses listeners that are off while the rest of their family reads on.
func CheckOff[T any](on, off []Listener[T]) error {
	var mistakes []error
	for _, l := range off {
		if i := slices.IndexFunc(on, func(other Listener[T]) bool { return related(l, other) }); i >= 0 {
			mistakes = append(mistakes, fmt.Errorf("%s: it is off, but %s would commit past its messages; "+
				"switch off every field of their subscription, or change its when= to skip them for good", l.Where, on[i].Where))
		}
	}
	return errors.Join(mistakes...)
}

func related[T any](a, b Listener[T]) bool {
	return a.Controller != "" && a.Controller == b.Controller && a.Tag.Group == b.Tag.Group &&
		config.EnvName(a.Tag.Cluster) == config.EnvName(b.Tag.Cluster) && slices.Equal(reads(a.Tag), reads(b.Tag)) &&
		(a.Tag.When.Header != "" || b.Tag.When.Header != "")
}

func reads(tag tags.Tag) []string {
	if tag.Pattern != nil {
		return []string{tag.Pattern.String()}
	}
	return slices.Sorted(slices.Values(tag.Topics))
}

func (f *Family[T]) reconcile(service string) {
	// A field with no when= takes what the others leave.
	slices.SortStableFunc(f.Listeners, func(a, b Listener[T]) int {
		return min(len(b.Tag.When.Header), 1) - min(len(a.Tag.When.Header), 1)
	})
	if first := f.Listeners[0]; first.Controller != "" && first.Tag.When.Header != "" {
		// The controller's name, so that adding or moving a field never changes a pattern's group.
		name, _, _ := strings.Cut(first.Controller, "[")
		f.Name = name[strings.LastIndex(name, ".")+1:]
		for i, l := range f.Listeners {
			if l.Tag.Pattern != nil {
				l.Tag.Name = "" // A field's own does not count.
				f.Listeners[i].Tag.Group = l.Tag.GroupFor(service, f.Name, "")
			}
		}
	}
	f.Err = errors.Join(
		share(f, "start", func(t *tags.Tag) *tags.Start { return &t.Start }),
		share(f, "order", func(t *tags.Tag) *tags.Order { return &t.Order }),
		share(f, "concurrency", func(t *tags.Tag) *int { return &t.Concurrency }),
		share(f, "rate", func(t *tags.Tag) *tags.Rate { return &t.Rate }),
		f.contradictions(),
	)
}

// share gives every listener the value that any of them has for a key of the subscription.
func share[T any, V comparable](f *Family[T], key string, field func(*tags.Tag) *V) error {
	i := slices.IndexFunc(f.Listeners, func(l Listener[T]) bool { return l.Tag.Has(key) })
	if i < 0 {
		return nil
	}
	giver := &f.Listeners[i]
	for i := range f.Listeners {
		l := &f.Listeners[i]
		if l.Tag.Has(key) && *field(&l.Tag) != *field(&giver.Tag) {
			return fmt.Errorf("%s: %s= differs from %s, with which it shares a subscription; give it once", l.Where, key, giver.Where)
		}
		*field(&l.Tag) = *field(&giver.Tag)
	}
	return nil
}

func (f *Family[T]) contradictions() error {
	var mistakes []error
	for i, b := range f.Listeners {
		for _, a := range f.Listeners[:i] {
			if problem := contradiction(a.Tag, b.Tag); problem != "" {
				mistakes = append(mistakes, fmt.Errorf("%s: it shares a subscription with %s, but %s", b.Where, a.Where, problem))
			}
		}
	}
	return errors.Join(mistakes...)
}

func contradiction(a, b tags.Tag) string {
	levels := min(len(a.Retry), len(b.Retry))
	takenByA := func(value string) bool { return slices.Contains(a.When.Values, value) }
	switch {
	case a.When.Header == b.When.Header && (a.When.Header == "" || slices.ContainsFunc(b.When.Values, takenByA)):
		return "both take the same records; give each its own when=, or its own group="
	case !slices.Equal(a.Retry[:levels], b.Retry[:levels]):
		return "their delays differ on a retry topic that they share; make one retry= the start of the other"
	case (a.Tx == tags.KafkaTx) != (b.Tx == tags.KafkaTx):
		return "only one has tx, and they commit together; give it to both"
	}
	return ""
}

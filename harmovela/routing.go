package harmovela

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fxharbor/harbor/internal/aep"
	"github.com/fxharbor/harbor/internal/topicrules"
)

// Routing says which field picks an event's Kafka topic. An event without it goes to <prefix>.events.
type Routing string

// The routings.
const (
	SingleTopic Routing = "single"  // <prefix>.events
	ByTopic     Routing = "topic"   // <prefix>.topic.<topic>
	BySource    Routing = "source"  // <prefix>.source.<source>
	ByType      Routing = "type"    // <prefix>.type.<type>
	BySession   Routing = "session" // <prefix>.sess.<session_id>
)

var routedBy = map[Routing]field{ByTopic: fieldTopic, BySource: fieldSource, ByType: fieldType, BySession: fieldSession}

// A router picks an event's topic, and the topics that a session reads.
type router struct {
	aep.Names
	by    field
	types registry
}

func newRouter(o Options, types registry) (router, error) {
	names, err := aep.New(o.Prefix, string(o.Routing), o.Cluster)
	return router{names, routedBy[Routing(names.Routing)], types}, err
}

func suffixOf(value string) string { return strings.ReplaceAll(value, ":", ".") }

func (r *router) topicOf(e *Event) (string, error) {
	value := *e.strings()[r.by]
	if r.Stem == "" || value == "" {
		return r.Events, nil
	}
	topic := r.Stem + suffixOf(value)
	if topicrules.Check(topic) != nil {
		return "", fmt.Errorf("%s cannot name a Kafka topic; use up to %d ASCII letters, digits, dots, colons, _ and -", fields[r.by].name, 249-len(r.Stem))
	}
	if r.isFailure(topic[len(r.Stem):]) {
		return "", fmt.Errorf("%s would name a topic that looks like a retry or dead-letter topic, which no session reads; change its ending", fields[r.by].name)
	}
	return topic, nil
}

// isFailure judges what follows the stem: with it, session.error would look like a failure topic.
func (r *router) isFailure(suffix string) bool {
	return (r.by != fieldType || !r.types[suffix]) && topicrules.IsFailure(suffix)
}

// serves reports whether a topic may hold events for f.
func (r *router) serves(topic string, f *Filter) bool {
	wanted := *f.lists()[r.by]
	suffix, routed := strings.CutPrefix(topic, r.Stem)
	switch {
	case topic == r.Events:
		return len(wanted) == 0 && r.byOptionalField()
	case !routed || suffix == "" || r.isFailure(suffix):
		return false
	case r.by == fieldType:
		return allows(fieldType, wanted, suffix)
	}
	return len(wanted) == 0 || slices.ContainsFunc(wanted, func(value string) bool { return suffixOf(value) == suffix })
}

// byOptionalField is true of the fields that an acknowledgement copies from its event.
func (r *router) byOptionalField() bool { return r.by == fieldTopic || r.by == fieldSession }

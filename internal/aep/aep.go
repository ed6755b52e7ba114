// Package aep names Harmovela's topics and groups, for the agent that uses them and the tools that read its source.
package aep

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/fxharbor/harbor/internal/topicrules"
)

// Codec is the name of a session's codec.
const Codec = "harmovela"

// Names are those that follow from an agent's options.
type Names struct {
	Routing string // In lower case, without spaces.
	Events  string // The topic of events that are not routed.
	Stem    string // What every routed topic starts with; empty for a single topic.

	prefix, cluster string
}

// New takes the options as the app wrote them. An unknown routing gives an error, and the names of a single topic.
func New(prefix, routing, cluster string) (Names, error) {
	prefix = cmp.Or(strings.TrimSpace(prefix), "aep")
	n := Names{Routing: strings.ToLower(strings.TrimSpace(routing)), Events: prefix + ".events", prefix: prefix, cluster: cluster}
	switch n.Routing {
	case "single", "":
	case "topic", "source", "type":
		n.Stem = prefix + "." + n.Routing + "."
	case "session":
		n.Stem = prefix + ".sess."
	default:
		return n, fmt.Errorf("unknown routing %q; use single, topic, source, type or session", routing)
	}
	if err := topicrules.Check(n.Events); err != nil {
		return n, fmt.Errorf("the prefix cannot start a topic's name: %w", err)
	}
	return n, nil
}

// Group returns a session's consumer group.
func (n Names) Group(session string) string { return n.prefix + "-" + session }

// Keys returns the keys that go before a session's own harbor tag, up to and with a comma.
func (n Names) Keys(session string) string {
	keys := "topic=" + n.Events
	if n.Stem != "" {
		keys = "pattern='" + regexp.QuoteMeta(n.Events) + "|" + regexp.QuoteMeta(n.Stem) + ".+'"
	}
	if n.cluster != "" {
		keys += ",cluster='" + strings.ReplaceAll(n.cluster, "'", "''") + "'"
	}
	return keys + ",group=" + n.Group(session) + ",codec=" + Codec + ","
}

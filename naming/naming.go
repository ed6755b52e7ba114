// Package naming names the retry and dead-letter topics of a source topic.
//
// Names are stored data: a scheme must give the same answer in every release and on every instance.
package naming

import (
	"strconv"

	"github.com/fxharbor/harbor/config"
)

// A Scheme names the failure topics of a source topic. The owner is the listener's group where its
// tag gives one or has a pattern, and else the service.
type Scheme interface {
	// Retry names one level of the ladder. Levels count from 1, and each needs a name of its own.
	Retry(owner, topic string, level int) string
	// Dead names the topic for messages that failed for good.
	Dead(owner, topic string) string
	// Invalid names the topic for records that cannot be decoded or validated. It may equal Dead.
	Invalid(owner, topic string) string
}

// Of returns a built-in scheme. The zero Naming gives the default, owned, as does one that
// [config.Config.Check] would refuse.
func Of(naming config.Naming) Scheme {
	switch (config.Config{Naming: naming}).WithDefaults().Naming {
	case config.NamingShared:
		return shared{}
	case config.NamingDotted:
		return dotted{}
	default:
		return owned{}
	}
}

type shared struct{}

func (shared) Retry(_, topic string, level int) string {
	return topic + "-retry-" + strconv.Itoa(level)
}
func (shared) Dead(_, topic string) string          { return topic + "-dlq" }
func (s shared) Invalid(owner, topic string) string { return s.Dead(owner, topic) }

type owned struct{}

func (owned) Retry(owner, topic string, level int) string {
	return owner + "." + shared{}.Retry(owner, topic, level)
}
func (owned) Dead(owner, topic string) string      { return owner + "." + shared{}.Dead(owner, topic) }
func (o owned) Invalid(owner, topic string) string { return o.Dead(owner, topic) }

type dotted struct{}

func (dotted) Retry(owner, topic string, level int) string {
	return topic + "." + owner + ".retry." + strconv.Itoa(level)
}
func (dotted) Dead(owner, topic string) string    { return topic + "." + owner + ".error" }
func (dotted) Invalid(owner, topic string) string { return topic + "." + owner + ".deserr" }

// Prefixed puts prefix, as it is, before every name of a scheme.
func Prefixed(prefix string, scheme Scheme) Scheme { return prefixed{prefix, scheme} }

type prefixed struct {
	prefix string
	scheme Scheme
}

func (p prefixed) Retry(owner, topic string, level int) string {
	return p.prefix + p.scheme.Retry(owner, topic, level)
}
func (p prefixed) Dead(owner, topic string) string { return p.prefix + p.scheme.Dead(owner, topic) }
func (p prefixed) Invalid(owner, topic string) string {
	return p.prefix + p.scheme.Invalid(owner, topic)
}

package family

import (
	"fmt"
	"regexp"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/tags"
)

// A Group is a consumer group on one cluster.
type Group struct{ Cluster, Name string }

// A Claim is a topic, or a pattern, that a subscription reads in a group.
type Claim struct {
	Group   Group
	topic   string
	pattern *regexp.Regexp
}

// Claims lists what the subscription with this name and tag reads.
func Claims(service, name string, tag tags.Tag) (claims []Claim) {
	for _, topic := range reads(tag) {
		claims = append(claims, Claim{Group{config.EnvName(tag.Cluster), tag.GroupFor(service, name, topic)}, topic, tag.Pattern})
	}
	return claims
}

// Clash says how c could split a topic with the claim of a holder in the same group, or returns "".
// Any two patterns could: a topic that both match may appear at any time.
func (c Claim) Clash(holder string, held Claim) string {
	const fix = "give one its own group=, or make them fields of one controller that differ by when="
	if c.pattern != nil {
		c, held = held, c
	}
	switch {
	case c.topic == held.topic || c.pattern == nil && held.pattern != nil && held.pattern.MatchString(c.topic):
		return fmt.Sprintf("%s reads %q in group %q too, so each would see only some messages; %s", holder, c.topic, c.Group.Name, fix)
	case c.pattern != nil:
		return fmt.Sprintf("%s has a pattern in group %q too, so each would see only some messages of a topic that both match; give one its own group=", holder, c.Group.Name)
	}
	return ""
}

package harmovela

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/tags"
)

// binding puts a session on the engine. s is nil for a tagged listener, which lasts as long as the app.
func (a *Agent) binding(name string, c SessionConfig, s *Session) pipeline.Binding {
	seek, err := c.check(s != nil)
	if err != nil {
		return pipeline.Binding{Where: name, Name: name, Err: err}
	}
	filters := slices.Clone(c.Filters)
	for i := range filters {
		for _, list := range filters[i].listsByName() {
			*list = slices.Clone(*list)
		}
	}
	b := pipeline.Open(c.Handle.Bind(name, a.router.Keys(c.ID)+c.Tag))
	build := b.Build
	b.Build = func(route *pipeline.Route) (pipeline.Handler, error) {
		route.Codecs = a.codecs
		handler, err := build(route)
		r := &reception{agent: a, route: route, group: route.Tag.Group, filters: filters, session: s, parse: handler.Decode, seen: newWindow()}
		route.Seek, route.Accept, route.OnDead = seek, r.accept, r.rejection
		route.SeekOnlyNew = s == nil // A tag is read again at every start.
		route.Match = func(topic string) bool {
			return a.router.Stem != "" && slices.ContainsFunc(filters, func(f Filter) bool { return a.router.serves(topic, &f) })
		}
		if s != nil {
			route.Watch = s.watch
		}
		handler.Decode, handler.Around = r.decode, r.around
		return handler, errors.Join(err, a.checkTag(route.Tag, filters))
	}
	return b
}

// check returns the places that the filters' cursors give.
func (c *SessionConfig) check(opened bool) (map[record.TopicPartition]int64, error) {
	var mistakes []error
	if topicrules.Check(c.ID) != nil {
		mistakes = append(mistakes, fmt.Errorf("the session's id %.60q cannot name its failure topics; use ASCII letters, digits, ., _ and -", c.ID))
	}
	if c.Handle == nil {
		mistakes = append(mistakes, errors.New("the session has no handler; set Handle"))
	}
	if len(c.Filters) == 0 {
		mistakes = append(mistakes, refuse(CodeSubscriptionRejected, "the session has no filter; give one"))
	}
	seek := map[record.TopicPartition]int64{}
	for i := range c.Filters {
		if err := c.Filters[i].check(); err != nil {
			mistakes = append(mistakes, refuse(CodeSubscriptionRejected, "%v", err))
		} else if from, err := ParseCursor(c.Filters[i].FromCursor); err == nil {
			tp := record.TopicPartition{Topic: from.Topic, Partition: from.Partition}
			if other, ok := seek[tp]; !ok || from.Offset < other {
				seek[tp] = from.Offset
			}
		}
	}
	own, _ := tags.Parse(c.Tag) // The engine reports its other mistakes.
	for _, key := range []string{"topic", "pattern", "group", "codec", "cluster"} {
		if own.Has(key) {
			mistakes = append(mistakes, fmt.Errorf("%q follows from the agent's options and the session; remove it from the harbor tag", key))
		}
	}
	if opened && own.Has("name") {
		mistakes = append(mistakes, errors.New(`an opened session is named after its group; remove "name" from its tag`))
	}
	return seek, errors.Join(mistakes...)
}

// checkTag judges the tag once any override has been laid over it.
func (a *Agent) checkTag(tag tags.Tag, filters []Filter) error {
	switch {
	case tag.Codec != envelopes{}.Name() || config.EnvName(tag.Cluster) != config.EnvName(a.cluster) || tag.Pattern != nil && a.router.Stem == "":
		return errors.New("an override cannot give a session a codec, a cluster or a pattern; change the agent's options")
	case tag.Start == tags.Latest && slices.ContainsFunc(filters, func(f Filter) bool { return f.DeliveryMode == Replayable }):
		return errors.New("a replayable session begins at the earliest event; remove start=latest")
	}
	return nil
}

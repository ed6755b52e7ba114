package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/internal/family"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/internal/suggest"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/tags"
)

// plan turns endpoints into subscriptions.
func (e *Engine) plan(endpoints []listener.Endpoint) ([]*subscription, error) {
	var bindings []pipeline.Binding
	for _, endpoint := range endpoints {
		bindings = append(bindings, pipeline.Open(endpoint))
	}
	// Value groups arrive shuffled. A controller's fields keep their order.
	slices.SortStableFunc(bindings, func(a, b pipeline.Binding) int {
		return cmp.Compare(cmp.Or(a.Controller, a.Where), cmp.Or(b.Controller, b.Where))
	})
	var mistakes []error
	var on, off []family.Listener[pipeline.Binding]
	for _, b := range bindings {
		tag, err := e.tagOf(b)
		l := family.Listener[pipeline.Binding]{Where: b.Where, Name: nameOf(b), Controller: b.Controller, Tag: tag, Item: b}
		switch {
		case err != nil:
			mistakes = append(mistakes, blame(b.Where, err))
		case tag.Off:
			off = append(off, l)
		default:
			on = append(on, l)
		}
	}
	mistakes = append(mistakes, family.CheckOff(on, off))
	var subscriptions []*subscription
	for _, f := range family.Gather(e.opts.Config.Service, on) {
		mistakes = append(mistakes, f.Err)
		var routes []*route
		for _, l := range f.Listeners {
			r, err := e.newRoute(l.Item, l.Name, l.Tag)
			routes, mistakes = append(routes, r), append(mistakes, blame(l.Where, err))
		}
		s := e.newSubscription(f.Name, routes)
		subscriptions, mistakes = append(subscriptions, s), append(mistakes, blame(routes[0].where, s.checkNames()))
	}
	return subscriptions, errors.Join(mistakes...)
}

func nameOf(b pipeline.Binding) string {
	tag, _ := tags.Parse(b.Tag) // Mistakes show when the override has been laid over it.
	return cmp.Or(tag.Name, b.Name)
}

func (e *Engine) tagOf(b pipeline.Binding) (tags.Tag, error) {
	if b.Err != nil {
		return tags.Tag{}, b.Err
	}
	name := nameOf(b)
	override := e.opts.Config.Override(name)
	tag, err := tags.Parse(b.Tag, override)
	if err == nil && !tag.Off {
		err = tag.Fits(b.Shape)
	}
	if err == nil && cmp.Or(tag.Name, b.Name) != name {
		err = errors.New("an override goes by the name, and cannot change name=; for another group, give group=")
	}
	if err != nil && override != "" {
		err = blame("with HARBOR_LISTENER_"+config.EnvName(name), err)
	}
	return tag, err
}

// blame puts who before each line of an error that lists several mistakes.
func blame(who string, err error) error {
	if err == nil {
		return nil
	}
	return &blamed{who, err}
}

type blamed struct {
	who string
	err error
}

func (b *blamed) Error() string {
	return b.who + ": " + strings.ReplaceAll(b.err.Error(), "\n", "\n"+b.who+": ")
}

func (b *blamed) Unwrap() error { return b.err }

// clashes finds listeners that could not be told apart, or that would split a topic between them.
func clashes(subscriptions []*subscription) error {
	type holder struct {
		where string
		claim family.Claim
	}
	var mistakes []error
	names, holders := map[string]string{}, map[family.Group][]holder{}
	for _, s := range subscriptions {
		for _, r := range s.routes {
			name := config.EnvName(r.Name)
			if other, taken := names[name]; taken {
				mistakes = append(mistakes, fmt.Errorf("%s: %s is named %q too; give one of them a name=", r.where, other, r.Name))
			}
			names[name] = r.where
		}
		first := s.routes[0]
		for _, claim := range family.Claims(first.Service, first.Name, s.tag) {
			for _, h := range holders[claim.Group] {
				if clash := claim.Clash(h.where, h.claim); clash != "" {
					mistakes = append(mistakes, fmt.Errorf("%s: %s", first.where, clash))
					break
				}
			}
			holders[claim.Group] = append(holders[claim.Group], holder{first.where, claim})
		}
	}
	return errors.Join(mistakes...)
}

// warnOfTypos logs settings that nothing reads.
func (e *Engine) warnOfTypos(endpoints []listener.Endpoint) {
	for _, warning := range e.opts.Config.Warnings() {
		e.opts.Log.Warn(warning)
	}
	var names []string
	for _, endpoint := range endpoints {
		names = append(names, config.EnvName(nameOf(pipeline.Open(endpoint))))
	}
	for name := range e.opts.Config.Listeners {
		if name = config.EnvName(name); !slices.Contains(names, name) {
			e.opts.Log.Warn("HARBOR_LISTENER_"+name+" names no listener", zap.String("fix", suggest.Hint(name, names)))
		}
	}
}

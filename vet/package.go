package vet

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fxharbor/harbor/internal/source"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/naming"
	"github.com/fxharbor/harbor/tags"
)

// checkPackage finds what is wrong in whichever program the package ends up.
func (c *checker) checkPackage(pkg *source.Package) {
	rules := newRuleChecker(c, pkg.Rules, false)
	for _, s := range pkg.Structs {
		for _, h := range s.Handlers {
			if owns(pkg, s, h) {
				c.checkHandler(h)
			}
			rules.checkMessage(h.Message)
		}
		c.checkFamilies(s)
		c.checkAgreement(s, pkg.Senders)
	}
	for _, sender := range pkg.Senders {
		c.checkTopics(sender)
		rules.checkMessage(sender.Message)
	}
	c.checkClashes(pkg.Registrations, func(a, b source.Registration) bool { return a.Decl == b.Decl })
}

// owns says whether h is the struct's own, rather than one of a listener that it embeds.
func owns(pkg *source.Package, s source.Struct, h source.Handler) bool {
	return filepath.Dir(h.Place.File) == pkg.Dir && !slices.ContainsFunc(pkg.Structs, func(inner source.Struct) bool {
		return inner.ID != s.ID && slices.Contains(s.Embeds, inner.ID) &&
			slices.ContainsFunc(inner.Handlers, func(same source.Handler) bool { return same.Place == h.Place })
	})
}

func (c *checker) checkHandler(h source.Handler) {
	if h.Problem != "" {
		c.report("tag", h.Place, "%s: %s", h.Where, h.Problem)
		return
	}
	tag, err := tags.Parse(h.Implied + h.Tag)
	for _, err := range []error{err, tag.Fits(h.Shape)} {
		mistakes, _ := errors.AsType[tags.Errors](err)
		for _, m := range mistakes {
			c.reportInTag("tag", "harbor", h.Place, h.Where, slip{m.Pos - len(h.Implied), m.End - len(h.Implied), m.Message, m.Replacement})
		}
	}
	if err != nil || tag.Group == "" {
		return
	}
	// With no group=, the names depend on the service's, which is set at run time.
	for _, topic := range tag.Topics {
		if err := topicrules.Check(naming.Of("").Retry(tag.Group, topic, max(len(tag.Retry), 1))); err != nil {
			c.report("topic", h.Place, "%s: its failure topics cannot be named under the default HARBOR_NAMING: %v", h.Where, err)
		}
	}
}

func (c *checker) checkFamilies(s source.Struct) {
	for _, f := range s.Families(anyService) {
		if f.Err == nil {
			continue
		}
		for mistake := range strings.SplitSeq(f.Err.Error(), "\n") {
			at := s.Place
			for _, l := range f.Listeners {
				if strings.HasPrefix(mistake, l.Where+": ") {
					at = l.Item.Place
				}
			}
			c.report("group", at, "%s", mistake)
		}
	}
}

func (c *checker) checkTopics(s source.Sender) {
	if s.Dynamic && s.Topic == "" {
		return
	}
	err := topicrules.Check(s.Topic)
	if err == nil && s.Reply.Known() {
		err = topicrules.Check(s.ReplyTo)
	}
	if err != nil {
		c.report("topic", s.Place, "sender of %s: %v", s.Value.Def().Name, err)
	}
}

func (c *checker) checkAgreement(s source.Struct, senders []source.Sender) {
	for _, d := range s.Disagreements(senders) {
		c.report("types", d.Sender.Place, "%s", d.Message)
	}
}

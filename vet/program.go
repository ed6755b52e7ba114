package vet

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/internal/family"
	"github.com/fxharbor/harbor/internal/source"
)

const (
	anyService = "<service>"
	optional   = "harbor:optional"
)

// checkProgram finds what is wrong only in the light of everything that a main package reaches.
func (c *checker) checkProgram(p *source.Program) {
	if i := slices.IndexFunc(p.Registrations, func(r source.Registration) bool { return r.Fx }); i >= 0 && !p.HasModule {
		r := p.Registrations[i]
		c.report("module", r.At, "%s is registered, but nothing in %s runs it; add fxharbor.Module to the app", r.Name, p.Main.Path)
	}
	var apps []map[string]bool
	for _, app := range p.Apps {
		apps = append(apps, p.Reach(app))
	}
	c.checkClashes(p.Registrations, func(a, b source.Registration) bool {
		// Only several calls of fx.New can keep two registrations apart.
		together := len(apps) < 2 || slices.ContainsFunc(apps, func(app map[string]bool) bool { return app[a.Decl] && app[b.Decl] })
		return a.Decl != b.Decl && together
	})

	rules := newRuleChecker(c, p.Rules, true)
	for _, r := range p.Registrations {
		for _, h := range r.Handlers {
			rules.checkMessage(h.Message)
		}
		c.checkAgreement(r.Struct, slices.DeleteFunc(slices.Clone(p.Senders), func(s source.Sender) bool {
			// checkPackage has compared these, unless only the registration tells the type.
			return filepath.Dir(s.Place.File) == filepath.Dir(r.Place.File) && !strings.Contains(r.Name, "[")
		}))
	}
	for _, s := range p.Senders {
		rules.checkMessage(s.Message)
	}
}

// checkClashes finds listeners that would split a topic between them, or could not be told apart.
func (c *checker) checkClashes(registrations []source.Registration, together func(a, b source.Registration) bool) {
	type holder struct {
		where string
		by    source.Registration
		claim family.Claim
	}
	names, groups := map[string][]holder{}, map[family.Group][]holder{}
	for _, r := range registrations {
		rival := func(h holder) bool {
			return together(h.by, r) && !alternatives(h.by, r) && !c.files.Marked(r.Place, optional) && !c.files.Marked(h.by.Place, optional)
		}
		for _, f := range r.Families(anyService) {
			before, first := len(c.findings), f.Listeners[0]
			for _, claim := range family.Claims(anyService, f.Name, first.Tag) {
				held := groups[claim.Group]
				groups[claim.Group] = append(held, holder{first.Where, r, claim})
				switch i := slices.IndexFunc(held, func(h holder) bool { return claim.Clash(h.where, h.claim) != "" && rival(h) }); {
				case i < 0:
				case held[i].where == first.Where:
					c.report("group", r.At, "%s is registered twice; remove one", r.Name)
				default:
					c.report("group", first.Item.Place, "%s: %s", first.Where, claim.Clash(held[i].where, held[i].claim))
				}
			}
			for _, l := range f.Listeners {
				name := config.EnvName(l.Name)
				if i := slices.IndexFunc(names[name], rival); i >= 0 && len(c.findings) == before {
					c.report("group", l.Item.Place, "%s: %s is named %q too; give one of them a name=", l.Where, names[name][i].where, l.Name)
				}
				names[name] = append(names[name], holder{where: l.Where, by: r})
			}
		}
	}
}

// alternatives says whether two registrations stand in different branches, or apps, of one function.
func alternatives(a, b source.Registration) bool {
	return a.Decl == b.Decl && a.Branch != b.Branch && a.Branch.Line > 0 && b.Branch.Line > 0
}

// checkRegistered judges a listener only if all the code that could register it is in view.
func (c *checker) checkRegistered(tree source.Tree, programs []*source.Program) {
	var anywhere, running []source.Registration
	for _, pkg := range tree.All {
		anywhere = append(anywhere, pkg.Registrations...)
	}
	for _, p := range programs {
		running = append(running, p.Registrations...)
	}
	written, reached := registered(anywhere), registered(running)
	commands := map[string][]string{}
	for _, pkg := range tree.All.Sorted() {
		for _, s := range pkg.Structs {
			if _, runs := reached[s.ID]; runs || isEmbedded(s, pkg) {
				continue
			}
			r, isWritten := written[s.ID]
			private := pkg.Main || !s.Exported && !isWritten
			if private && !slices.Contains(tree.Roots, pkg) || !private && !inFullView(pkg, programs, tree.Idle, commands) || c.files.Marked(s.Place, optional) {
				continue
			}
			if isWritten {
				c.report("unregistered", s.Place, "%s never runs: it is registered in %s, which no program uses; add that to the app", s.Name, filepath.Base(r.Decl))
			} else {
				c.report("unregistered", s.Place, "%s is never registered; add it to the app with %s, or mark it //%s", s.Name, registrar(s), optional)
			}
		}
	}
}

func registered(registrations []source.Registration) map[string]source.Registration {
	byID := map[string]source.Registration{}
	for _, r := range registrations {
		for _, id := range append([]string{r.ID}, r.Embeds...) {
			if other, taken := byID[id]; !taken || r.Decl < other.Decl {
				byID[id] = r
			}
		}
	}
	return byID
}

func isEmbedded(s source.Struct, pkg *source.Package) bool {
	return slices.ContainsFunc(pkg.Structs, func(outer source.Struct) bool { return outer.ID != s.ID && slices.Contains(outer.Embeds, s.ID) })
}

// inFullView says whether pkg belongs to these programs, and its module has no other.
// A package that none of them imports is a library for other modules, unless it is internal.
func inFullView(pkg *source.Package, programs []*source.Program, idle []string, commands map[string][]string) bool {
	internal := strings.Contains(pkg.Path+"/", "/internal/")
	if !slices.ContainsFunc(programs, func(p *source.Program) bool {
		isExample := strings.Contains(strings.TrimPrefix(p.Main.Path, p.Main.Module), "/example")
		return p.Main.Module == pkg.Module && (internal || p.Packages[pkg.Path] != nil && !isExample)
	}) {
		return false
	}
	if commands[pkg.Module] == nil {
		commands[pkg.Module] = source.Commands(source.ModuleDir(pkg.Dir))
	}
	return !slices.ContainsFunc(commands[pkg.Module], func(dir string) bool {
		return !slices.Contains(idle, dir) && !slices.ContainsFunc(programs, func(p *source.Program) bool { return p.Main.Dir == dir })
	})
}

func registrar(s source.Struct) string {
	switch h := s.Handlers[0]; {
	case h.Controller != "":
		return "fxharbor.Controller"
	case h.Session != "":
		return "harmovela.Listen"
	case h.Shape.Replies:
		return "fxharbor.Respond"
	}
	return "fxharbor.Listen"
}

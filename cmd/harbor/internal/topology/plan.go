package topology

import (
	"cmp"
	"slices"
	"time"

	"github.com/fxharbor/harbor/internal/topicrules"
)

// A Planned is a topic that must exist before the services start.
type Planned struct {
	Name       string            `json:"name"`
	Cluster    string            `json:"cluster"`
	Role       string            `json:"role"`
	Source     string            `json:"source,omitempty"` // The topic whose failures it serves.
	Partitions string            `json:"partitions"`
	Settings   map[string]string `json:"settings,omitempty"`
}

// Plan lists every topic, each source before its failure topics.
func (s *System) Plan() (plan []Planned) {
	longest := map[[2]string]time.Duration{} // Under the shared naming, several ladders use one topic.
	for _, t := range s.topics {
		for _, l := range t.ladders() {
			for i, delay := range l.delays {
				key := [2]string{t.cluster, l.retries[i]}
				longest[key] = max(longest[key], delay)
			}
		}
	}
	for _, t := range s.topics {
		if t.pattern {
			continue
		}
		add := func(p Planned) {
			p.Cluster = cmp.Or(t.cluster, "main")
			if _, given := s.options.Source["min.insync.replicas"]; !given {
				delete(p.Settings, "min.insync.replicas") // Kafka's default of 1 must not replace the cluster's own.
			}
			// A listener may read another's dead letters, which makes them no less a failure topic.
			if i := slices.IndexFunc(plan, func(q Planned) bool { return q.Name == p.Name && q.Cluster == p.Cluster }); i < 0 {
				plan = append(plan, p)
			} else if plan[i].Source == "" {
				plan[i] = p
			}
		}
		failure := func(name, role string, settings map[string]string) {
			add(Planned{Name: name, Role: role, Source: t.name, Partitions: "as " + t.name, Settings: settings})
		}
		add(Planned{Name: t.name, Role: t.role(), Partitions: "any"})
		for _, l := range t.ladders() {
			for _, retry := range l.retries {
				failure(retry, "retry", topicrules.Settings(s.options.Source, longest[[2]string{t.cluster, retry}]))
			}
			for _, dead := range appendNew([]string{l.dead}, l.invalid) {
				failure(dead, "dead", topicrules.DeadSettings(s.options.Source, s.options.DLQRetention))
				add(Planned{Name: topicrules.Ledger(dead), Role: "ledger", Source: t.name, Partitions: "1", Settings: topicrules.LedgerSettings(s.options.Source)})
			}
		}
	}
	return plan
}

func (t *topic) ladders() (ladders []*ladder) {
	for _, u := range t.readers {
		if u.ladder != nil {
			ladders = appendNew(ladders, u.ladder)
		}
	}
	return ladders
}

func (t *topic) role() string {
	switch {
	case len(t.ladders()) > 0:
		return "source"
	case slices.ContainsFunc(t.uses(), func(u *use) bool { return u.reply }):
		return "reply"
	}
	return "output"
}

func (t *topic) uses() []*use { return slices.Concat(t.writers, t.readers) }

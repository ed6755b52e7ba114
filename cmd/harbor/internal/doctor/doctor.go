// Package doctor judges what a cluster has said about its topics. It does no I/O.
package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/fxharbor/harbor/internal/topicrules"
)

// The checks, in the order in which they are reported.
const (
	Reachability = "reachability"
	Rights       = "rights"
	Missing      = "failure-topics"
	Replication  = "replication"
	Retention    = "retention"
	Skew         = "skew"
	Names        = "names"
)

// Checks lists every check.
var Checks = []string{Reachability, Rights, Missing, Replication, Retention, Skew, Names}

// A Finding is one thing to put right or, as a note, one that could not be checked.
type Finding struct {
	Check   string `json:"check"`
	Subject string `json:"subject"`
	Problem string `json:"problem"` // What is wrong; how to fix it.
	Note    bool   `json:"note,omitempty"`
}

// A Cluster is what there is to judge.
type Cluster struct {
	Brokers  int
	ByHand   bool              // Harbor may create no topic.
	Names    []string          // Of every topic in sight.
	Topics   map[string]*Topic // Those to check that exist.
	Hidden   map[string]bool   // Those that may not be described.
	Families []Family
	Groups   map[string][]kadm.ACLOperation // The caller's rights to each.
}

// A Topic's Rights and Settings are nil where the cluster does not tell.
type Topic struct {
	Partitions []Partition
	Rights     []kadm.ACLOperation
	Settings   map[string]string
}

// A Partition's Size counts offsets.
type Partition struct {
	Replicas, InSync int
	HasLeader        bool
	Size             int64
}

// A Family is the failure topics that a source should have.
type Family struct {
	Source  string
	Retries []string        // From level 1.
	Delays  []time.Duration // For as many levels as are known.
	Dead    []string
}

// All lists the family's topics.
func (f Family) All() []string { return append(f.generated(), f.Source) }

func (f Family) generated() []string {
	names := slices.Concat(f.Retries, f.Dead)
	for _, dead := range f.Dead {
		names = append(names, topicrules.Ledger(dead))
	}
	return names
}

type exam struct {
	Cluster
	findings  []Finding
	generated map[string]bool // Names that Harbor chose.
}

// Examine runs every check that needs no I/O.
func Examine(c Cluster) []Finding {
	e := &exam{Cluster: c, generated: map[string]bool{}}
	for _, group := range slices.Sorted(maps.Keys(c.Groups)) {
		e.rights("group "+group, c.Groups[group], kadm.OpRead)
	}
	for _, f := range c.Families {
		e.family(f)
		for _, name := range f.generated() {
			e.generated[name] = true
		}
	}
	e.collisions()
	for _, name := range slices.Sorted(maps.Keys(c.Topics)) {
		e.replication(name, c.Topics[name])
		e.skew(name, c.Topics[name])
		if strings.Contains(name, ".") && strings.Contains(name, "_") && !e.generated[name] {
			e.find(Names, name, "it mixes . and _, which Kafka's metrics do not tell apart, so a name that differs only in them cannot be created; use - for _")
		}
	}
	return e.findings
}

// collisions finds generated names that Kafka would refuse. That they mix . and _ is not their owner's choice.
func (e *exam) collisions() {
	fold := func(name string) string { return strings.ReplaceAll(name, ".", "_") }
	taken := map[string]string{}
	for _, name := range e.Names {
		taken[fold(name)] = name
	}
	for _, name := range slices.Sorted(maps.Keys(e.generated)) {
		if other, exists := taken[fold(name)]; exists && other != name {
			e.find(Names, name, "it differs from %s only in . and _, so Kafka allows just one of them; rename the service, the group or that topic", other)
		}
	}
}

func (e *exam) find(check, subject, format string, args ...any) {
	e.add(Finding{Check: check, Subject: subject, Problem: fmt.Sprintf(format, args...)})
}

// unread is no fault: a service needs no right to its failure topics' settings.
func (e *exam) unread(name string) {
	e.add(Finding{Check: Retention, Subject: name, Problem: "its settings may not be read, so they were not checked; that takes DESCRIBE_CONFIGS", Note: true})
}

func (e *exam) add(f Finding) {
	if !slices.Contains(e.findings, f) {
		e.findings = append(e.findings, f)
	}
}

func (e *exam) rights(subject string, granted []kadm.ACLOperation, needed ...kadm.ACLOperation) {
	for _, right := range needed {
		if granted != nil && !slices.Contains(granted, right) {
			e.find(Rights, subject, "these credentials lack %v, which the service needs; grant it, or run doctor as the service", right)
		}
	}
}

func (e *exam) family(f Family) {
	source := e.Topics[f.Source]
	if source == nil {
		return
	}
	e.rights(f.Source, source.Rights, kadm.OpRead)
	for i, name := range slices.Concat(f.Retries, f.Dead) {
		t := e.Topics[name]
		switch {
		case e.Hidden[name]:
			e.find(Rights, name, "these credentials may not describe it; grant DESCRIBE, READ and WRITE")
			continue
		case t == nil:
			e.find(Missing, name, "it is missing, so failures of %s would hold their partition; restart the service, which makes it, or create it", f.Source)
			continue
		case i < len(f.Retries):
			e.rights(name, t.Rights, kadm.OpRead, kadm.OpWrite)
			e.retryRetention(name, t, source, f.Delays[min(i, len(f.Delays)):])
		default:
			e.rights(name, t.Rights, kadm.OpRead, kadm.OpWrite) // Counting dead letters reads them.
		}
		e.keepsFailures(name, t, source)
	}
	for _, dead := range f.Dead {
		e.ledger(topicrules.Ledger(dead))
	}
}

func (e *exam) ledger(name string) {
	switch t := e.Topics[name]; {
	case e.Hidden[name]:
		e.find(Rights, name, "these credentials may not describe it, so dead letters cannot be counted; grant DESCRIBE and READ")
	case t != nil:
		e.rights(name, t.Rights, kadm.OpRead)
		if t.Settings == nil {
			e.unread(name)
		} else if t.Settings["cleanup.policy"] != "compact" {
			e.find(Retention, name, "a ledger must be compacted, and forget nothing; set cleanup.policy=compact")
		}
	case e.ByHand:
		e.find(Missing, name, "it is missing, and under HARBOR_CREATE_TOPICS=none a redrive fails without it; create it with one partition and cleanup.policy=compact")
	}
}

// keepsFailures checks that a failure topic can take, and keep, whatever its source held.
func (e *exam) keepsFailures(name string, t, source *Topic) {
	if have, want := t.replicas(), source.replicas(); have < want {
		e.find(Replication, name, "its replication factor is %d, and its source's %d; raise it", have, want)
	}
	if t.Settings == nil {
		e.unread(name)
		return
	}
	if have, want := t.number("min.insync.replicas"), source.number("min.insync.replicas"); have < want {
		e.find(Replication, name, "its min.insync.replicas is %d, and its source's %d; raise it", have, want)
	}
	if strings.Contains(t.Settings["cleanup.policy"], "compact") {
		e.find(Retention, name, "it is compacted, so a failure erases the earlier ones of its key; set cleanup.policy=delete")
	}
	if t.number("retention.bytes") > 0 {
		e.find(Retention, name, "retention.bytes drops its oldest failures just when there are many; set it to -1")
	}
	if have, want := t.number("max.message.bytes"), source.number("max.message.bytes"); have < want {
		e.find(Missing, name, "its max.message.bytes is %d, and its source's %d, so a large failure would hold its partition; raise it", have, want)
	}
}

// retryRetention takes the delays from this level on.
func (e *exam) retryRetention(name string, t, source *Topic, delays []time.Duration) {
	kept, limited := t.retention()
	sourceKept, sourceLimited := source.retention()
	// What Harbor gives a retry topic whose source keeps nothing is the least that it ever gives.
	least, _ := (&Topic{Settings: topicrules.Settings(map[string]string{"retention.ms": "0"}, 0)}).retention()
	switch {
	case !limited:
	case len(delays) > 0 && kept <= delays[0]:
		e.find(Retention, name, "it keeps records for %v, and they wait there for %v, so they expire before they are due; raise retention.ms", kept, delays[0])
	case kept < least && (!sourceLimited || kept < sourceKept):
		e.find(Retention, name, "it keeps records for only %v, less than its source, so a long delay or an outage loses retries; raise retention.ms", kept)
	}
}

func (e *exam) replication(name string, t *Topic) {
	replicas, least := t.replicas(), int(t.number("min.insync.replicas"))
	var leaderless, stalled, behind []int
	for i, p := range t.Partitions {
		switch {
		case !p.HasLeader:
			leaderless = append(leaderless, i)
		case p.InSync < min(least, p.Replicas):
			stalled = append(stalled, i)
		case p.InSync < p.Replicas:
			behind = append(behind, i)
		}
	}
	report := func(partitions []int, check, problem string) {
		if len(partitions) > 0 {
			e.find(check, name, "partitions %v %s; bring their brokers back", partitions, problem)
		}
	}
	report(leaderless, Reachability, "have no leader")
	report(stalled, Replication, "have fewer replicas in sync than min.insync.replicas, and take no writes")
	report(behind, Replication, "have replicas that are out of sync")
	switch {
	case least > replicas:
		e.find(Replication, name, "min.insync.replicas is %d, above its replication factor of %d, which no write can meet; lower it, or add replicas", least, replicas)
	case replicas == 1 && e.Brokers > 1:
		e.find(Replication, name, "it has one replica, and is lost with its broker; raise the replication factor to %d", min(e.Brokers, 3))
	case least == 1 && replicas >= 3:
		e.find(Replication, name, "with min.insync.replicas=1 an acknowledged record may be on one broker only; set it to %d", replicas-1)
	case least == replicas && replicas > 1:
		e.find(Replication, name, "min.insync.replicas equals its replication factor, so one broker's restart stops all writes; add a replica, or lower it")
	}
}

// A partition is skewed if it holds skewFactor times the mean of the others, and more than chance explains.
const (
	skewFactor = 3
	leastSkew  = 1000
)

func (e *exam) skew(name string, t *Topic) {
	if len(t.Partitions) < 2 {
		return
	}
	total, largest := int64(0), 0
	for i, p := range t.Partitions {
		if total += p.Size; p.Size > t.Partitions[largest].Size {
			largest = i
		}
	}
	size := t.Partitions[largest].Size
	if others := (total - size) / int64(len(t.Partitions)-1); size >= leastSkew && size > skewFactor*others {
		e.find(Skew, name, "partition %d holds %d%% of its %d offsets, so one instance does most of the work; look for a hot key, or choose a finer one", largest, 100*size/total, total)
	}
}

func (t *Topic) replicas() (most int) {
	for _, p := range t.Partitions {
		most = max(most, p.Replicas)
	}
	return most
}

// number is zero for a setting that is not known.
func (t *Topic) number(setting string) int64 {
	n, _ := strconv.ParseInt(t.Settings[setting], 10, 64)
	return n
}

func (t *Topic) retention() (_ time.Duration, limited bool) {
	const century = 100 * 365 * 24 * time.Hour // Longer ones would overflow.
	ms, err := strconv.ParseInt(t.Settings["retention.ms"], 10, 64)
	return time.Duration(ms) * time.Millisecond, err == nil && ms >= 0 && ms < century.Milliseconds()
}

package redrive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/lineage"
	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/record"
)

var (
	errNoTrail = errors.New("no valid trail: it lacks a legal x-original-topic, x-original-partition or x-original-offset")
	errNoGroup = errors.New("no x-consumer-group, so every group that shares the retry topic would handle it")
)

// A route is the way back from one dead-letter topic. It is settled before any letter is read.
type route struct {
	from, to   string
	partitions int32 // The target's.
	toSource   bool
	shared     bool     // Several groups use these failure topics, and tell their own records by the trail.
	sources    []string // What a letter may give as its original topic.
}

func (r *Redriver) findRoute(dead string, o Options, topics map[string]driver.Topic) (route, error) {
	families := lineage.New(r.naming, topics, r.clusters.Config.Service).OfDead(dead)
	if o.Source != "" {
		families = slices.DeleteFunc(lineage.New(r.naming, topics, "").OfDead(dead), func(f lineage.Family) bool { return f.Source != o.Source })
	}
	way := route{from: dead, toSource: o.ToSource}
	var targets []string
	for _, f := range families {
		way.to, way.shared = r.naming.Retry(f.Owner, f.Source, 1), f.Owner == ""
		if o.ToSource {
			way.to = f.Source
		}
		way.sources, targets = append(way.sources, f.Source), append(targets, way.to)
	}
	way.partitions = topics[way.to].Partitions
	switch {
	case len(families) == 0 && o.Source != "":
		return way, fmt.Errorf("this naming does not make it a dead-letter topic of %q; check the source's name and HARBOR_NAMING", o.Source)
	case len(families) == 0:
		return way, errors.New("this naming makes it the dead-letter topic of no topic in sight; " +
			"use the service's HARBOR_NAMING and prefix, and check that the source exists and may be described")
	case len(slices.Compact(targets)) > 1:
		return way, fmt.Errorf("its name fits the sources %s; choose one with --source, or Options.Source", strings.Join(way.sources, " and "))
	case way.toSource && way.shared && o.Group == "":
		return way, errors.New("groups share it, so a record that failed in two would reach the source twice; choose one group's letters with --group, or Options.Group")
	case way.partitions == 0:
		return way, fmt.Errorf("its letters go back through %q, which does not exist; start the service, which makes and reads it", way.to)
	}
	return way, nil
}

// check refuses a compacted source, where a letter would become its key's newest value.
func (w *route) check(ctx context.Context, admin driver.Admin) error {
	if !w.toSource {
		return nil
	}
	settings, err := admin.Settings(ctx, w.to)
	if err == nil && strings.Contains(settings["cleanup.policy"], "compact") {
		err = fmt.Errorf("its source %q is compacted, so an old letter would replace its key's newer value; redrive to the group instead", w.to)
	}
	return err
}

// back returns the record that puts a letter back, or why there is none.
func (w *route) back(letter *record.Record, now time.Time) (record.Record, error) {
	t, valid := trail.Read(letter.Headers)
	out := record.Record{Topic: w.to, Partition: record.AnyPartition, Key: letter.Key, Value: letter.Value}
	switch {
	case !valid:
		return out, errNoTrail
	case !slices.Contains(w.sources, t.Topic):
		return out, fmt.Errorf("its trail names the topic %q, but these are the dead letters of %q", t.Topic, w.sources[0])
	case w.toSource:
		// Beside its key's other records, whatever partitioner their producer has.
		if t.Partition < w.partitions {
			out.Partition = t.Partition
		}
		t = trail.Trail{Count: -1, Partition: -1, Offset: -1}
	case w.shared && t.Group == "":
		return out, errNoGroup
	default:
		t.Count, t.DeadLetteredAt, t.Stack = 0, time.Time{}, ""
	}
	t.RedrivenFrom, t.RedrivenAt = w.from, now
	out.Headers = trail.Stamp(letter.Headers, t)
	return out, nil
}

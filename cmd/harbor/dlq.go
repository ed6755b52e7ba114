package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fxharbor/harbor/cmd/harbor/internal/console"
	"github.com/fxharbor/harbor/cmd/harbor/internal/errorgroup"
	"github.com/fxharbor/harbor/cmd/harbor/internal/lines"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/lineage"
	"github.com/fxharbor/harbor/internal/scan"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/redrive"
)

type dlqCmd struct {
	List dlqListCmd `cmd:"" help:"List the dead-letter topics with their depths, or one topic's letters by error."`
	Show dlqShowCmd `cmd:"" help:"Show one dead letter with its trail."`
}

type dlqListCmd struct {
	DLQ *string `arg:"" name:"dlq" optional:"" help:"The dead-letter topic whose waiting letters to group."`
	filters
	JSON bool `help:"Print JSON lines."`
	connection
}

func (c *dlqListCmd) Run(ctx context.Context, con *console.Console) error {
	collectLessOften()
	if c.DLQ == nil && c.filters != (filters{}) {
		return console.Usagef("filters choose among one topic's letters; name the dead-letter topic")
	}
	return c.withRedriver(ctx, con, c.DLQ, func(s *session, r *redrive.Redriver) error {
		if c.DLQ == nil {
			return c.depths(ctx, con, s, r)
		}
		return c.causes(ctx, con, r)
	})
}

type depthRow struct {
	Topic   string `json:"topic"`
	Source  string `json:"source"`
	Waiting int64  `json:"waiting"`
}

func (c *dlqListCmd) depths(ctx context.Context, con *console.Console, s *session, r *redrive.Redriver) error {
	finder := lineage.New(s.naming, s.topics, s.service)
	var rows []depthRow
	for _, topic := range slices.Sorted(maps.Keys(s.topics)) {
		if families := finder.OfDead(topic); len(families) > 0 {
			rows = append(rows, depthRow{Topic: topic, Source: families[0].Source})
		} else if topicrules.IsDead(topic) { // Of another naming, or its source is gone.
			rows = append(rows, depthRow{Topic: topic})
		}
	}
	progress := con.Progress("counting")
	var counts []depthRow
	var failures []error
	for i, row := range rows {
		// Depths reads only the newest offsets, and takes older transaction markers for letters.
		err := r.Waiting(ctx, row.Topic, redrive.Options{}, func(*record.Record) { row.Waiting++ })
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil:
			counts = append(counts, row)
		case !errors.Is(err, driver.ErrUnknownTopic): // One topic that may not be read hides no other.
			failures = append(failures, err)
		}
		progress.Set(int64(i+1), int64(len(rows)))
	}
	progress.Close()
	return errors.Join(append(failures, list(con, c.JSON, counts, "No dead-letter topics.", "TOPIC|SOURCE|WAITING", func(row depthRow) []any {
		return []any{row.Topic, cmp.Or(row.Source, "?"), row.Waiting}
	}))...)
}

// mostGroupsShown keeps the table on a screen. JSON has them all.
const mostGroupsShown = 30

func (c *dlqListCmd) causes(ctx context.Context, con *console.Console, r *redrive.Redriver) error {
	var tally errorgroup.Tally
	progress, o := con.Progress("reading"), c.options()
	o.Progress = progress.Set
	err := r.Waiting(ctx, *c.DLQ, o, tally.Add)
	if progress.Close(); err != nil {
		return err
	}
	groups, hidden := tally.Groups(), []*errorgroup.Group(nil)
	if !c.JSON && len(groups) > mostGroupsShown {
		groups, hidden = groups[:mostGroupsShown], groups[mostGroupsShown:]
	}
	err = list(con, c.JSON, groups, "No letters wait.", "COUNT|KIND|FIRST|LAST|EXAMPLE|ERROR", func(g *errorgroup.Group) []any {
		return []any{g.Count, cmp.Or(g.Kind, "-"), timeText(g.First), timeText(g.Last), position{g.Partition, g.Offset}, g.Error}
	})
	letters := int64(0)
	for _, g := range hidden {
		letters += g.Count
	}
	if letters > 0 {
		con.Printf("And %s with %s, which --json lists.", counted(letters, "letter"), counted(len(hidden), "rarer error"))
	}
	return err
}

type dlqShowCmd struct {
	DLQ  string   `arg:"" name:"dlq" help:"The dead-letter topic."`
	At   position `arg:"" name:"partition:offset" help:"The letter, as dlq list gives it."`
	JSON bool     `help:"Print the letter as tail does, which produce reads."`
	connection
}

func (c *dlqShowCmd) Run(ctx context.Context, con *console.Console) error {
	return c.withRedriver(ctx, con, &c.DLQ, func(s *session, r *redrive.Redriver) error {
		letter, err := c.fetch(ctx, s)
		if err != nil {
			return err
		}
		redriven, err := r.Redriven(ctx, "", letter)
		if err != nil {
			return err
		}
		show, err := newDisplay(con, s)
		if err != nil {
			return err
		}
		line := show.line(ctx, letter)
		if line.Redriven = &redriven; c.JSON {
			out := bufio.NewWriter(con.Out)
			return errors.Join(writeLine(out, line), out.Flush())
		}
		describe(con, line)
		return nil
	})
}

func (c *dlqShowCmd) fetch(ctx context.Context, s *session) (letter *record.Record, _ error) {
	held, err := s.spans(ctx, c.DLQ)
	if err != nil {
		return nil, err
	}
	if _, err := s.locate(ctx, c.DLQ, held, point{at: &c.At}); err != nil {
		return nil, err
	}
	tp := record.TopicPartition{Topic: c.DLQ, Partition: c.At.Partition}
	err = s.scanner().Scan(ctx, scan.Spans{tp: {Start: c.At.Offset, End: min(c.At.Offset+1, held[tp].End)}}, func(run scan.Run) error {
		if len(run.Records) > 0 {
			letter = new(run.Records[0])
		}
		return nil
	})
	if err == nil && letter == nil {
		err = fmt.Errorf("%v holds no letter at offset %d; harbor dlq list %s names some", tp, c.At.Offset, c.DLQ)
	}
	return letter, err
}

func describe(con *console.Console, letter lines.Line) {
	field := func(name, format string, args ...any) { con.Printf("%-10s %s", name, fmt.Sprintf(format, args...)) }
	state := "waiting"
	if *letter.Redriven {
		state = "put back"
	}
	field("Letter", "%s %v, %s", letter.Topic, position{letter.Partition, letter.Offset}, state)
	t, valid := trail.Read(letter.Headers)
	others := letter.Headers
	if valid {
		others = trail.Strip(others)
		field("Source", "%s %v, written %s", t.Topic, position{t.Partition, t.Offset}, timeText(t.Timestamp))
		field("Group", "%s", t.Group)
		field("Failed", "on %s, first at %s, given up at %s", counted(max(t.Count, 0), "level"), timeText(t.FirstFailure), timeText(t.DeadLetteredAt))
		if t.RedrivenFrom != "" {
			field("Redriven", "before, at %s, and failed again", timeText(t.RedrivenAt))
		}
		field("Error", "%s: %s", cmp.Or(t.Kind, "unknown"), t.Error)
	} else {
		field("Trail", "none that is valid, so a redrive leaves this letter")
	}
	field("Key", "%v", letter.Key)
	field("Value", "%v", letter.Value)
	for _, h := range others {
		field("Header", "%s: %v", h.Key, lines.Opaque(h.Value))
	}
	if valid && t.Stack != "" {
		con.Printf("Stack")
		for line := range strings.Lines(t.Stack) {
			con.Printf("  %s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
		}
	}
}

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fxharbor/harbor/cmd/harbor/internal/console"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/ranges"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/record"
)

type replayCmd struct {
	Group  string `arg:"" help:"The group, which must have no members."`
	To     point  `required:"" placeholder:"POINT" help:"Where it goes on: earliest, a time, or PARTITION:OFFSET for that partition alone."`
	Topic  string `placeholder:"TOPIC" help:"Move only this topic. The default is every source of the group, and no retry topic."`
	Skip   bool   `help:"Allow a move forward, past records that will then never be handled."`
	DryRun bool   `xor:"consent" help:"Show the moves, and make none."`
	Yes    bool   `short:"y" xor:"consent" help:"Do not ask."`
	JSON   bool   `help:"Print the moves as JSON lines."`
	connection
}

type move struct {
	record.TopicPartition
	From int64 `json:"from"`
	To   int64 `json:"to"`

	was driver.Offset
}

func (c *replayCmd) Run(ctx context.Context, con *console.Console) error {
	s, err := c.open(ctx, con)
	if err != nil {
		return err
	}
	defer s.close()
	g, err := c.stoppedGroup(ctx, s)
	if err != nil {
		return err
	}
	moves, err := c.plan(ctx, s, g)
	if err != nil {
		return err
	}
	if err := list(con, c.JSON, moves, "", "TOPIC|PARTITION|FROM|TO|EFFECT", move.cells); err != nil || c.DryRun {
		return err
	}
	if err := c.confirm(ctx, con); err != nil {
		return err
	}
	offsets := driver.Offsets{}
	for _, m := range moves {
		if m.To != m.was.At {
			offsets[m.TopicPartition] = driver.Offset{At: m.To, Metadata: m.metadata()}
		}
	}
	if len(offsets) == 0 {
		con.Notef("Every partition of %s stays as it is.", g.name)
		return nil
	}
	ctx, cancel := s.brief(ctx)
	defer cancel()
	if err := s.admin.Commit(ctx, g.name, offsets); err != nil {
		return fmt.Errorf("%w; if the group has started meanwhile, stop it and try again", err)
	}
	con.Notef("Moved %s of %s. Start the service.", counted(len(offsets), "partition"), g.name)
	return nil
}

// finished returns the ranges that a move forward keeps. A move back keeps none, so that their records run again.
func (m move) finished() []ranges.Range {
	if m.To < m.was.At {
		return nil
	}
	return slices.DeleteFunc(ranges.Decode(m.was.At, m.was.Metadata), func(r ranges.Range) bool { return r.To <= m.To })
}

func (m move) metadata() string {
	metadata, _ := ranges.Encode(m.To, m.finished())
	return metadata
}

func (m move) cells() []any {
	effect := "stays"
	if m.To < m.From {
		effect = "reads " + counted(m.From-m.To, "offset") + " again"
	} else if m.To > m.From {
		effect = "SKIPS " + counted(m.To-m.From, "offset")
	}
	return []any{m.Topic, m.Partition, m.From, m.To, effect}
}

func (c *replayCmd) stoppedGroup(ctx context.Context, s *session) (*group, error) {
	listed, err := s.findGroups(ctx, []string{c.Group})
	if err != nil {
		return nil, err
	}
	if listed[0].Group != c.Group {
		return nil, fmt.Errorf("%q is a service; name one of its groups, such as %q", c.Group, listed[0].Group)
	}
	g, err := s.describeGroup(ctx, listed[0])
	if err == nil && len(g.members) > 0 {
		err = fmt.Errorf("group %s is live, with %s (%s); stop every instance first. One that was killed, or is a static member, stays until its session times out",
			g.name, counted(len(g.members), "member"), strings.Join(slices.Compact(slices.Sorted(slices.Values(g.members))), ", "))
	}
	return g, err
}

func (c *replayCmd) topics(g *group) ([]string, error) {
	var sources, all []string
	for _, f := range g.families {
		sources, all = append(sources, f.Source), append(all, f.Source)
		for _, retry := range f.retries {
			all = append(all, retry)
		}
	}
	switch {
	case len(sources) == 0:
		return nil, fmt.Errorf("group %s has no offsets, so there is nothing to move", g.name)
	case c.Topic != "" && !slices.Contains(all, c.Topic):
		return nil, fmt.Errorf("group %s does not read %q; it reads %s", g.name, c.Topic, strings.Join(sources, ", "))
	case c.Topic != "":
		return []string{c.Topic}, nil
	case c.To.at != nil && len(sources) > 1:
		return nil, console.Usagef("group %s reads %s; say with --topic whose partition is meant", g.name, strings.Join(sources, ", "))
	}
	// Under another naming than the service's, its retry topics would pass for sources.
	if i := slices.IndexFunc(sources, topicrules.IsFailure); i >= 0 && len(sources) > 1 {
		return nil, console.Usagef("%s looks like a failure topic of another naming; set the service's HARBOR_NAMING and --prefix, or choose with --topic", sources[i])
	}
	return sources, nil
}

func (c *replayCmd) plan(ctx context.Context, s *session, g *group) (moves []move, _ error) {
	topics, err := c.topics(g)
	if err != nil {
		return nil, err
	}
	held, err := s.spans(ctx, topics...)
	if err != nil {
		return nil, err
	}
	brief, cancel := s.brief(ctx)
	defer cancel()
	committed, err := s.admin.Committed(brief, g.name, inOrder(held)) // It waits for a stopped instance's last transaction.
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		targets, err := s.locate(ctx, topic, held, c.To)
		if err != nil {
			return nil, err
		}
		for _, tp := range inOrder(targets) {
			m := move{tp, max(committed[tp].At, held[tp].Start), targets[tp], committed[tp]}
			if m.To > m.From && !c.Skip {
				if c.To.time.IsZero() {
					return nil, fmt.Errorf("%v is at %d, so a move to %d would lose the records between; add --skip if that is meant", tp, m.From, m.To)
				}
				m.To = m.From // The group has not come as far as that time yet.
			}
			if kept := m.finished(); len(kept) > 0 && kept[0].From <= m.To {
				m.To = kept[0].To // A range cannot begin at the committed offset.
			}
			moves = append(moves, m)
		}
	}
	return moves, nil
}

func (c *replayCmd) confirm(ctx context.Context, con *console.Console) error {
	if c.Yes {
		return nil
	}
	if !console.IsTerminal(con.In) {
		return console.Usagef("nothing was moved; add --yes to make these moves")
	}
	con.Notef("Make these moves? [y/N]")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(con.In).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was moved")
}

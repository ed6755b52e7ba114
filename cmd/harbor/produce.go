package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"sync"

	"github.com/fxharbor/harbor/cmd/harbor/internal/console"
	"github.com/fxharbor/harbor/cmd/harbor/internal/lines"
	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/internal/stamp"
	"github.com/fxharbor/harbor/record"
)

type produceCmd struct {
	Topic    string   `arg:"" help:"The topic to write to."`
	File     string   `arg:"" optional:"" help:"JSON lines. The default is standard input."`
	Format   string   `enum:"auto,values,records" default:"auto" help:"Whether each line is a bare value, or a record as tail writes it: auto, values or records."`
	Key      *string  `short:"k" xor:"key" placeholder:"TEXT" help:"The key of every record."`
	KeyField string   `xor:"key" placeholder:"NAME" help:"Take each key from this member of the value."`
	Header   []string `short:"H" sep:"none" placeholder:"NAME=VALUE" help:"Add a header to every record. It may be repeated."`
	Create   bool     `help:"Create the topic if it is missing, as HARBOR_CREATE_TOPICS=all does."`
	connection
}

func (c *produceCmd) Validate() error {
	for _, header := range c.Header {
		if strings.Index(header, "=") < 1 {
			return fmt.Errorf("--header %q is not NAME=VALUE; write it like type=created", header)
		}
	}
	return nil
}

func (c *produceCmd) Run(ctx context.Context, con *console.Console) error {
	collectLessOften()
	input := con.In
	if c.File != "" && c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	}
	s, err := c.open(ctx, con)
	if err != nil {
		return err
	}
	defer s.close()
	if err := c.provide(ctx, s); err != nil {
		return err
	}
	reader := &lines.Reader{Format: c.Format, KeyField: c.KeyField, Finish: func(r *record.Record) error { return c.finish(r, s) }}
	checked, total, err := rehearse(ctx, reader, input)
	if err != nil {
		return fmt.Errorf("%w (nothing was sent)", err)
	}
	progress := &console.Progress{}
	if console.IsTerminal(input) {
		con.Notef("Type one JSON value a line, and end with Ctrl-D.")
	} else {
		progress = con.Progress("sending")
	}
	sent, err := s.send(ctx, reader.All(checked), func(sent int64) { progress.Set(sent, total) })
	progress.Close()
	if err != nil {
		return fmt.Errorf("%w (%s had been sent)", err, counted(sent, "record"))
	}
	if reader.Found == lines.Records {
		con.Notef("Each line was read as a record's key, value and headers; --format values sends lines whole.")
	}
	con.Printf("Sent %s to %s.", counted(sent, "record"), c.Topic)
	return nil
}

func (c *produceCmd) provide(ctx context.Context, s *session) error {
	err := s.need(ctx, c.Topic)
	if !errors.Is(err, driver.ErrUnknownTopic) {
		return err
	}
	if !c.Create && s.config.CreateTopics != config.CreateAll && !s.isDev(ctx) {
		return fmt.Errorf("%w\n--create makes it", err)
	}
	ctx, cancel := s.brief(ctx)
	defer cancel()
	if err := s.admin.Create(ctx, driver.NewTopic{Name: c.Topic}); err != nil {
		return err
	}
	return s.need(ctx, c.Topic)
}

func (c *produceCmd) finish(r *record.Record, s *session) error {
	if r.Topic = c.Topic; c.Key != nil && *c.Key != "" {
		r.Key = []byte(*c.Key)
	}
	for _, header := range c.Header {
		name, value, _ := strings.Cut(header, "=")
		r.Headers.Add(name, value)
	}
	if partitions := s.topics[c.Topic].Partitions; r.Partition < record.AnyPartition || r.Partition >= partitions {
		return fmt.Errorf("%s has no partition %d; its last is %d", c.Topic, r.Partition, partitions-1)
	}
	if limit := s.config.Producer.MaxRecordSize; r.Size() > int(limit) {
		return fmt.Errorf("the record has %d bytes, and the limit is %v; raise HARBOR_MAX_RECORD_SIZE", r.Size(), limit)
	}
	return nil
}

// rehearse reads a file through and counts its records, so that a wrong line stops the command
// before anything is sent. It returns what it has read, and no more if the file grows.
// A pipe can be read only once, and counts as -1.
func rehearse(ctx context.Context, reader *lines.Reader, input io.Reader) (again io.Reader, records int64, _ error) {
	file, ok := input.(io.Seeker)
	if !ok || !console.IsFile(input) {
		return input, -1, nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, 0, err
	}
	for _, err := range reader.Skim(input) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, 0, err
		}
		records++
	}
	end, err := file.Seek(0, io.SeekCurrent)
	if err == nil {
		_, err = file.Seek(start, io.SeekStart)
	}
	return &rereader{io.LimitedReader{R: input, N: end - start}}, records, err
}

// A rereader fails if its file ends sooner than it did.
type rereader struct{ io.LimitedReader }

func (r *rereader) Read(p []byte) (int, error) {
	n, err := r.LimitedReader.Read(p)
	if errors.Is(err, io.EOF) && r.N > 0 {
		err = errors.New("the file shrank after it was checked; leave it alone until the command ends")
	}
	return n, err
}

// send queues each record as soon as it is read, and stops reading at the first failure.
func (s *session) send(ctx context.Context, entries iter.Seq2[*lines.Entry, error], progress func(int64)) (sent int64, _ error) {
	out, err := s.driver.Producer(s.client, driver.ProducerOptions{Producer: s.config.Producer})
	if err != nil {
		return 0, err
	}
	whole := context.WithoutCancel(ctx)
	ctx, stop := context.WithCancelCause(ctx)
	answers := &tally{progress: progress, stop: stop}
	go func() { // Nothing can interrupt a read.
		defer stop(io.EOF)
		for entry, err := range entries {
			if err != nil || ctx.Err() != nil {
				stop(err)
				return
			}
			stamp.Add(&entry.Record, s.config.Service, "", "")
			out.Produce(whole, &entry.Record, func(err error) { answers.count(entry.Line, err) })
		}
	}()
	<-ctx.Done()
	_ = out.Close(whole)                                                          // Even an interrupt waits for each record's answer, so that the count is true.
	if sent, err = answers.result(); err == nil && context.Cause(ctx) != io.EOF { //nolint:errorlint // Only the bare one is the end.
		err = context.Cause(ctx)
	}
	return sent, err
}

// A tally counts the broker's answers.
type tally struct {
	progress func(int64)
	stop     context.CancelCauseFunc

	mu           sync.Mutex
	sent, failed int64
	first, last  int // The first line that failed, and the last that was tried.
	cause        error
}

func (t *tally) count(line int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if errors.Is(err, driver.ErrClosed) {
		return // It was read after the stop.
	}
	if t.last = max(t.last, line); err == nil {
		if t.sent++; t.sent%1000 == 0 {
			t.progress(t.sent)
		}
		return
	}
	if t.failed++; t.cause == nil || line < t.first {
		t.first, t.cause = line, err
	}
	t.stop(err)
}

func (t *tally) result() (sent int64, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cause == nil {
		return t.sent, nil
	}
	return t.sent, fmt.Errorf("line %d: %w; %s. Lines up to %d were tried, and the broker did not acknowledge %d of them",
		t.first, t.cause, clusters.Cure(t.cause), t.last, t.failed)
}

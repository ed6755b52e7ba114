package producer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/internal/scope"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/record"
)

// A send that a transaction or the outbox keeps must work with the broker down. It asks about a
// new topic only briefly, and not at all for a while after the cluster gave no answer.
const (
	briefAsk     = 2 * time.Second
	silencePause = 10 * time.Second
)

// A silence is a cluster's failure to answer a question about topics.
type silence struct {
	at  time.Time
	err error
}

func (s *silence) Error() string { return s.err.Error() }
func (s *silence) Unwrap() error { return s.err }

func (c *cluster) silent(cause error) *silence {
	return &silence{time.Now(), fmt.Errorf("asking %s about topics: %w", scope.ClusterName(c.name), withFix(cause))}
}

func (c *cluster) start(ctx context.Context, topics []string) error {
	if len(topics) > 0 {
		// Opening checks the client's settings, and lets it connect before the first send.
		if err := c.acked.Connect(); err != nil {
			return err
		}
	}
	if c.p.config.Start == config.StartBackground {
		return nil
	}
	missing, err := c.learn(ctx, topics...)
	if err != nil || len(missing) == 0 {
		return err
	}
	if c.p.config.CreateTopics == config.CreateNone {
		return fmt.Errorf("%w on %s: %s; create each, or set HARBOR_CREATE_TOPICS=all",
			ErrUnknownTopic, scope.ClusterName(c.name), strings.Join(missing, ", "))
	}
	c.p.log.Warn("sends to these topics fail until they exist; create them, or set HARBOR_CREATE_TOPICS=all",
		zap.Strings("topics", missing), zap.String("cluster", c.name))
	return nil
}

// learn looks topics up, creates them if it may, and returns those that are missing.
func (c *cluster) learn(ctx context.Context, topics ...string) (missing []string, err error) {
	admin, err := c.p.backend.admin(c.name)
	if err != nil {
		return nil, err
	}
	found, missing, err := clusters.LookUp(ctx, admin, c.p.config.CreateTopics, topics...)
	if err != nil {
		silence := c.silent(err)
		c.silence.Store(silence)
		return nil, silence
	}
	for name, topic := range found {
		c.outputs.Note(name, topic.Partitions)
	}
	c.silence.Store(nil)
	return missing, nil
}

// admit refuses records that the broker would. For kept records, a cluster that does not answer is no reason to.
func (c *cluster) admit(ctx context.Context, records []record.Record, kept bool) error {
	for i := range records {
		r := &records[i]
		err := clusters.CheckSize(r, c.p.config.Producer.MaxRecordSize)
		if err == nil {
			err = c.checkTopic(ctx, r, kept)
		}
		if err != nil && len(records) > 1 {
			err = fmt.Errorf("record %d: %w", i, err)
		}
		if err != nil {
			return sendFailure(r.Topic, ErrNotSent, err)
		}
	}
	return nil
}

func (c *cluster) checkTopic(ctx context.Context, r *record.Record, kept bool) error {
	if r.Partition < record.AnyPartition {
		return fmt.Errorf("partition %d is negative; partitions count from 0", r.Partition)
	}
	if c.outputs.Has(r) {
		return nil
	}
	if err := topicrules.Check(r.Topic); err != nil {
		return err
	}
	if kept {
		return c.askBriefly(ctx, r)
	}
	ctx, cancel := c.p.bound(ctx)
	defer cancel()
	return c.ask(ctx, r)
}

func (c *cluster) ask(ctx context.Context, r *record.Record) error {
	select {
	case c.asking <- struct{}{}:
		defer func() { <-c.asking }()
	case <-ctx.Done():
		return c.silent(context.Cause(ctx))
	}
	if c.outputs.Has(r) {
		return nil
	}
	missing, err := c.learn(ctx, r.Topic)
	switch {
	case err != nil:
		return err
	case len(missing) > 0:
		return withFix(ErrUnknownTopic)
	}
	return c.outputs.CheckPartition(r)
}

func (c *cluster) askBriefly(ctx context.Context, r *record.Record) error {
	if last := c.silence.Load(); last != nil && time.Since(last.at) < silencePause {
		return nil
	}
	wait := briefAsk
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/4) // The caller still has its own work to commit.
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	err := c.ask(ctx, r)
	if silence, ok := errors.AsType[*silence](err); ok {
		c.silence.Store(silence)
		return nil
	}
	return err
}

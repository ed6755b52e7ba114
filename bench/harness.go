package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/fxharbor/harbor/bench/internal/broker"
	"github.com/fxharbor/harbor/bench/internal/trial"
	"github.com/fxharbor/harbor/bench/internal/workload"
)

type harness struct {
	options
	brokers  []string
	progress io.Writer

	filled   *broker.Topic // Kept for the next job, which may read the same messages.
	contents workload.Workload
}

// results holds each contender's rounds, by its name.
type results map[string][]trial.Result

// runJob returns the rounds of the contenders that passed them all, and why each other one failed.
func (h *harness) runJob(ctx context.Context, j job) (results, map[string]error) {
	all, failed := results{}, map[string]error{}
	ownTopics := j.senders > 0 || j.live() // These write as they go.
	var err error
	if j.prepare != nil {
		err = j.prepare(ctx)
	}
	if err == nil && !ownTopics {
		err = h.fill(ctx, j)
	}
	for _, c := range j.contenders {
		failed[c.name] = err
	}
	for round := 1; round <= h.rounds; round++ {
		for i := range j.contenders {
			c := j.contenders[(i+round-1)%len(j.contenders)] // Nobody always goes first.
			if failed[c.name] != nil || ctx.Err() != nil {
				continue
			}
			began, run := time.Now(), h.runOnFilled
			if ownTopics {
				run = h.runOnEmpty
			}
			result, err := run(ctx, j, c, round)
			outcome := fmt.Sprintf("%.0f msg/s", rate(result))
			all[c.name] = append(all[c.name], result)
			if err != nil {
				outcome, failed[c.name] = "failed: "+err.Error(), err
				delete(all, c.name)
			}
			fmt.Fprintf(h.progress, "%s %d/%d %s (%.1f s): %s\n", j.name, round, h.rounds, c.name, time.Since(began).Seconds(), outcome)
		}
	}
	return all, failed
}

// fill makes h.filled hold the job's messages.
func (h *harness) fill(ctx context.Context, j job) (err error) {
	usual := j.encode == nil && j.headers == nil
	if usual && h.contents == j.workload.Stored() {
		return nil
	}
	if err := h.dropFilled(); err != nil {
		return err
	}
	if h.filled, err = h.newTopic(ctx, j); err != nil {
		return err
	}
	if err = h.filled.Fill(ctx); err == nil && usual {
		h.contents = j.workload.Stored()
	}
	return err
}

func (h *harness) dropFilled() (err error) {
	if h.filled != nil {
		err = h.filled.Delete()
	}
	h.filled, h.contents = nil, workload.Workload{}
	return err
}

func (h *harness) newTopic(ctx context.Context, j job) (*broker.Topic, error) {
	topic, err := broker.NewTopic(ctx, h.brokers, j.workload)
	if err == nil {
		topic.Encode, topic.Headers = j.encode, j.headers
	}
	return topic, err
}

func (h *harness) runOnFilled(ctx context.Context, j job, c contender, round int) (trial.Result, error) {
	return h.runTrial(ctx, j, c, round, h.filled)
}

func (h *harness) runOnEmpty(ctx context.Context, j job, c contender, round int) (trial.Result, error) {
	topic, err := h.newTopic(ctx, j)
	if err != nil {
		return trial.Result{}, err
	}
	result, err := h.runTrial(ctx, j, c, round, topic)
	return result, errors.Join(err, topic.Delete())
}

// runTrial runs one contender once, and believes its report only if the broker agrees.
func (h *harness) runTrial(ctx context.Context, j job, c contender, round int, topic *broker.Topic) (result trial.Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, j.patience())
	defer cancel()
	task := assignment{Job: j.name, Contender: c.name, Spec: trial.Spec{
		Workload: j.workload,
		Brokers:  h.brokers,
		Topic:    topic.Name,
		Group:    fmt.Sprintf("%s-%s-%s-%d", topic.Name, j.name, c.name, round),
		Senders:  j.senders,
	}}
	if !c.uncapped {
		task.Spec.Cap = j.cap
	}
	if h.profileDir != "" {
		task.Profile = filepath.Join(h.profileDir, fmt.Sprintf("%s.%s.%d.pprof", j.name, c.name, round))
	}
	if c.parked > 0 {
		if err := topic.Park(ctx, task.Spec.Group, max(int(float64(c.parked)*h.scale), 1)); err != nil {
			return result, err
		}
	}
	var outputs *broker.Outputs
	if j.outputs {
		if outputs, err = topic.WatchOutputs(ctx); err != nil {
			return result, err
		}
		defer func() { err = errors.Join(err, outputs.Close()) }()
		task.Spec.Output = outputs.Name
	}

	warm, sent := make(chan struct{}), make(chan error, 1)
	if j.live() {
		go func() { sent <- sendLive(ctx, j, topic, warm) }()
	} else {
		sent <- nil
	}
	launched := time.Now()
	if c.outside != nil {
		result, err = c.outside(ctx, task.Spec)
	} else {
		result, err = runContender(ctx, task, warm)
	}
	if result.Startup = result.StartedAt.Sub(launched); err != nil {
		cancel()
	}
	if err = cmp.Or(err, <-sent); err == nil && j.outputs {
		result, err = outputs.Verify(ctx, task.Spec.Group, result)
	}
	switch {
	case err != nil:
	case j.senders > 0:
		err = topic.VerifySends(ctx, result)
	case !c.untracked:
		err = topic.VerifyCommits(ctx, task.Spec.Group, result)
	}
	if err == nil && c.parked > 0 {
		err = topic.VerifyParked(ctx, task.Spec.Group)
	}
	return result, err
}

// patience only catches a hang. It leaves room for the slowest contender with no cap.
func (j job) patience() time.Duration {
	each := j.pace + j.workload.Spread/10 + 20*time.Microsecond
	if j.cap == 0 {
		each += 200 * time.Microsecond
	}
	return 90*time.Second + j.cap + time.Duration(j.workload.Messages)*each
}

// live reports whether the job's messages are written while the contender runs. With many listeners
// the clock waits for all to join, and a filled topic would let the early ones fetch all of it untimed.
func (j job) live() bool { return j.pace > 0 || j.workload.Listeners > 0 }

// sendLive sends one message to each partition, waits until the contender has handled them and so
// is fetching everywhere, then sends the rest at the job's pace, or at once.
func sendLive(ctx context.Context, j job, topic *broker.Topic, warm <-chan struct{}) error {
	var ticks <-chan time.Time
	for order := range j.workload.Orders() {
		if order.Seq == j.workload.Partitions {
			select {
			case <-warm:
				ticks = time.Tick(j.pace) // Nil if there is no pace.
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if ticks != nil {
			select {
			case <-ticks:
			case <-ctx.Done():
				return ctx.Err()
			}
			order.SentAt = time.Now().UnixNano()
		}
		topic.Write(ctx, &order)
	}
	return topic.Flush(ctx)
}

//go:build cgo

package confluent

import (
	"context"
	"maps"
	"slices"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/record"
)

type committedResult struct {
	offsets driver.Offsets
	err     error
}

// serveRebalance works on the waiting rebalance, and clears it once it is answered.
func (c *consumer) serveRebalance(ctx context.Context) {
	running := slices.DeleteFunc(slices.Collect(maps.Keys(c.owned)), func(tp record.TopicPartition) bool { return c.owned[tp].paused })
	switch event := c.rebalance.(type) {
	case kafka.AssignedPartitions:
		if offsets, ok := c.awaitCommitted(ctx, event.Partitions); ok {
			c.assign(offsets)
		}
	case kafka.RevokedPartitions:
		c.revoke(event)
	}
	if c.rebalance != nil {
		return
	}
	// librdkafka has paused and resumed the partitions that stay, and its fetcher would sleep on.
	for _, tp := range running {
		if c.owned[tp] != nil {
			c.unsought[tp] = true
		}
	}
}

// awaitCommitted reads the partitions' stable offsets. The look-up outlives ctx, for the next Poll.
func (c *consumer) awaitCommitted(ctx context.Context, partitions []kafka.TopicPartition) (driver.Offsets, bool) {
	if len(partitions) == 0 {
		return nil, true
	}
	if c.committed == nil {
		c.committed = c.lookUp(partitions, 1)
	}
	select {
	case result := <-c.committed:
		c.committed = nil
		return c.accept(result)
	case <-ctx.Done():
		return nil, false
	}
}

// lookUp reads committed offsets in the background, so many times in a row, and gives the last answer.
func (c *consumer) lookUp(partitions []kafka.TopicPartition, times int) chan committedResult {
	results := make(chan committedResult, 1)
	c.spawn(func() {
		var result committedResult
		for ; times > 0 && result.err == nil; times-- {
			result.offsets, result.err = c.readCommitted(partitions)
		}
		if result.err != nil {
			_ = sleep(c.life, 4*retryPause)
		}
		results <- result
	})
	return results
}

func (c *consumer) accept(result committedResult) (driver.Offsets, bool) {
	// An open transaction is waited for in silence: it is no trouble, and ends by its timeout.
	if result.err != nil && codeOf(result.err) != kafka.ErrUnstableOffsetCommit {
		c.problem = during("read the committed offsets", result.err)
	}
	return result.offsets, result.err == nil
}

func (c *consumer) readCommitted(partitions []kafka.TopicPartition) (driver.Offsets, error) {
	list, err := c.member.Committed(partitions, millis(lookUpTimeout))
	if err != nil {
		return nil, err
	}
	return committedOffsets(list)
}

// assign starts the partitions at the very offsets that the Rebalancer is told.
func (c *consumer) assign(offsets driver.Offsets) {
	positions := make([]kafka.TopicPartition, 0, len(offsets))
	for tp, offset := range offsets {
		positions = append(positions, position(tp, offset.At))
	}
	c.rebalance = nil
	if err := c.answer(kafka.AssignedPartitions{Partitions: positions}); err != nil {
		c.problem = during("assign partitions", err)
		return
	}
	if c.probation != nil {
		c.beginProbation(offsets)
		return
	}
	for tp, offset := range offsets {
		c.owned[tp] = &partition{next: offset.At}
	}
	if len(offsets) > 0 {
		c.rebalancer.Assigned(offsets)
	}
}

func (c *consumer) revoke(event kafka.RevokedPartitions) {
	var partitions []record.TopicPartition
	for _, p := range event.Partitions {
		if tp := partitionOf(p); c.owned[tp] != nil {
			partitions = append(partitions, tp)
		} else if c.probation[tp] {
			c.failProbation(tp)
		}
	}
	tell := c.rebalancer.Revoked
	if c.member.AssignmentLost() {
		tell = c.rebalancer.Lost
	}
	c.takeAway(partitions, tell)
	c.rebalance = nil
	if err := c.answer(event); err != nil {
		c.problem = during("give up partitions", err)
	}
}

func (c *consumer) takeAway(partitions []record.TopicPartition, tell func([]record.TopicPartition)) {
	if len(partitions) == 0 {
		return
	}
	tell(slices.Clone(partitions))
	// librdkafka's pause would outlive the assignment.
	if err := c.setPaused(partitions, false); err != nil {
		c.problem = during("resume", err)
	}
	for _, tp := range partitions {
		delete(c.owned, tp)
		delete(c.unsought, tp)
	}
}

// answer lets a rebalance go on, in the way that the group's protocol demands. It ignores other events.
func (c *consumer) answer(event kafka.Event) error {
	incremental := func() bool { return c.member.GetRebalanceProtocol() == "COOPERATIVE" }
	switch event := event.(type) {
	case kafka.AssignedPartitions:
		if incremental() {
			return c.member.IncrementalAssign(event.Partitions)
		}
		return c.member.Assign(event.Partitions)
	case kafka.RevokedPartitions:
		if incremental() {
			return c.member.IncrementalUnassign(event.Partitions)
		}
		return c.member.Unassign()
	}
	return nil
}

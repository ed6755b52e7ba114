package franz

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/record"
)

// A change of ownership is found on one of franz-go's goroutines, which waits while Poll applies it.
type change struct {
	apply func()
	done  chan struct{}
}

// inPoll runs apply on the polling goroutine and waits for it, unless the consumer closes first.
func (c *consumer) inPoll(apply func()) {
	done := make(chan struct{})
	c.mu.Lock()
	c.changes = append(c.changes, change{apply, done})
	c.wake()
	c.mu.Unlock()
	select {
	case <-done:
	case <-c.closing:
	}
}

func (c *consumer) applyChanges() {
	c.mu.Lock()
	changes := c.changes
	c.changes = nil
	c.mu.Unlock()
	for _, change := range changes {
		change.apply()
		close(change.done)
	}
}

// onAssigned runs once new partitions' stable offsets are known, and before they are fetched.
func (c *consumer) onAssigned(_ context.Context, _ *kgo.Client, resp *kmsg.OffsetFetchResponse) error {
	committed, err := committedOffsets(resp)
	if err != nil || len(committed) == 0 {
		return err // The member rejoins. Otherwise the partition would stay unread until a rebalance.
	}
	c.inPoll(func() {
		for tp, offset := range committed {
			c.owned[tp] = &partition{next: max(offset.At, 0), epoch: noEpoch}
		}
		c.options.Rebalancer.Assigned(maps.Clone(committed))
		// franz-go takes the partitions up one by one, and a fetch may leave with only the first.
		settled := time.Now().Add(idleAfter / 2)
		for tp := range committed {
			c.resumed[tp] = settled
		}
	})
	return nil
}

func (c *consumer) onRevoked(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
	if len(topics) > 0 {
		c.inPoll(func() { c.release(topics, c.options.Rebalancer.Revoked) })
	}
}

func (c *consumer) onLost(_ context.Context, _ *kgo.Client, _ map[string][]int32) {
	c.departures.Add(1)
	c.inPoll(func() { c.release(byTopic(maps.Keys(c.owned)), c.options.Rebalancer.Lost) })
}

// release gives partitions up. Any whose offsets never arrived were never announced, and go in silence.
func (c *consumer) release(topics map[string][]int32, tell func([]record.TopicPartition)) {
	var gone []record.TopicPartition
	for topic, partitions := range topics {
		for _, partition := range partitions {
			if tp := at(topic, partition); c.owned[tp] != nil {
				gone = append(gone, tp)
			}
		}
	}
	if len(gone) == 0 {
		return
	}
	slices.SortFunc(gone, record.TopicPartition.Compare)
	tell(slices.Clone(gone))
	c.departures.Add(1)
	for _, tp := range gone {
		delete(c.owned, tp)
		delete(c.resumed, tp)
	}
	c.client.ResumeFetchPartitions(topics) // A pause would outlive the assignment.
}

func (c *consumer) Commit(ctx context.Context, offsets driver.Offsets) error {
	if err := c.checkOpen(); err != nil || len(offsets) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := c.tenure().act(ctx, c.client, func(as membership) error { return c.client.commit(ctx, as, offsets) })
	return c.client.explain("commit for group "+c.options.Group, err)
}

// generationGrace is how long a commit waits for the member to learn the group's new generation.
const generationGrace = time.Second

// A tenure is a member as it stood when some offsets were handed over to commit.
type tenure struct {
	consumer   *consumer
	departures int64
	as         membership
}

func (c *consumer) tenure() *tenure {
	t := &tenure{consumer: c, departures: c.departures.Load(), as: membership{group: c.options.Group}}
	t.as.id, t.as.generation = c.client.GroupMetadata()
	if c.options.InstanceID != "" {
		t.as.instance = &c.options.InstanceID
	}
	return t
}

// act retries commit on cl. It follows the group into a new generation only while no partition has
// left the member: after that, the offsets may be another member's to commit.
func (t *tenure) act(ctx context.Context, cl *client, commit func(membership) error) error {
	if t.as.id == "" || t.as.generation < 0 {
		// Kafka would take the commit as an operator's, and check nothing.
		return fmt.Errorf("not a member of the group: %w", kerr.UnknownMemberID)
	}
	start := time.Now()
	again := func(err error) bool {
		outdated := isAny(err, kerr.IllegalGeneration, kerr.StaleMemberEpoch, kerr.RebalanceInProgress)
		return transient(err) || outdated && time.Since(start) < generationGrace
	}
	err := cl.retryIf(ctx, again, func() error {
		id, generation := t.consumer.client.GroupMetadata()
		if id == t.as.id && generation >= 0 && t.consumer.departures.Load() == t.departures {
			t.as.generation = generation
		}
		return commit(t.as)
	})
	if errors.Is(err, kerr.FencedInstanceID) {
		return fmt.Errorf("%w: %w", driver.ErrFenced, err)
	}
	return err
}

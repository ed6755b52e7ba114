package franz

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/record"
)

// leaveTimeout bounds the goodbye to a group, which drops a silent member anyway.
const leaveTimeout = 5 * time.Second

type consumer struct {
	intake
	options driver.ConsumerOptions

	// Only the polling goroutine uses these.
	owned   map[record.TopicPartition]*partition
	resumed map[record.TopicPartition]time.Time // When each became readable, until a fetch is known to cover it.

	departures atomic.Int64  // Counts the times that partitions left the member.
	closing    chan struct{} // Frees franz-go's callbacks from waiting for a Poll.

	mu        sync.Mutex
	interrupt context.CancelFunc // Ends the running Poll's wait.
	changes   []change           // Waiting for a Poll.
	trouble   error              // For the next Poll.
	troubled  time.Time          // When an outage was last passed on.
	fatal     error
}

func (f *franz) Consumer(cl driver.Client, o driver.ConsumerOptions) (driver.Consumer, error) {
	if o.Group == "" || o.Rebalancer == nil {
		return nil, errors.New("franz: a consumer needs a group and a rebalancer")
	}
	opts, err := protocol(o)
	if err != nil {
		return nil, err
	}
	c := &consumer{
		options: o,
		intake:  newIntake(o),
		owned:   map[record.TopicPartition]*partition{},
		resumed: map[record.TopicPartition]time.Time{},
		closing: make(chan struct{}),
	}
	opts = append(opts, c.settings()...)
	opts = append(opts,
		kgo.ConsumerGroup(o.Group),
		kgo.SessionTimeout(o.SessionTimeout),
		kgo.RebalanceTimeout(o.MaxPollInterval),
		kgo.DisableAutoCommit(),
		kgo.OnOffsetsFetched(c.onAssigned),
		kgo.OnPartitionsRevoked(c.onRevoked),
		kgo.OnPartitionsLost(c.onLost),

		// Offset 0 saves asking where a partition starts. If it is gone, the reset finds the start.
		kgo.ConsumeStartOffset(kgo.NewOffset().At(0)),
		kgo.FetchMaxWait(max(o.FetchWait, 10*time.Millisecond)), // franz-go's least.
		kgo.WithHooks(connectHook(c.onConnect), groupErrorHook(c.onGroupError)),
	)
	if !f.hasOption("HeartbeatInterval") {
		// A member hears of a rebalance only at its next heartbeat.
		opts = append(opts, kgo.HeartbeatInterval(min(o.SessionTimeout/6, time.Second)))
	}
	if o.InstanceID != "" {
		opts = append(opts, kgo.InstanceID(o.InstanceID))
	}
	if c.client, err = f.open(cl, opts...); err != nil {
		return nil, err
	}
	return c, nil
}

func protocol(c driver.ConsumerOptions) ([]kgo.Opt, error) {
	switch c.Protocol {
	case config.ProtocolConsumer:
		return []kgo.Opt{kgo.ServerSideBalancer()}, nil
	case config.ProtocolClassic, "":
	default:
		return nil, fmt.Errorf("franz: unknown group protocol %q; use classic or consumer", c.Protocol)
	}
	var balancers []kgo.GroupBalancer
	for _, assignor := range c.Assignors {
		switch assignor {
		case config.CooperativeSticky:
			balancers = append(balancers, sticky{kgo.CooperativeStickyBalancer()})
		case config.Range:
			balancers = append(balancers, kgo.RangeBalancer())
		case config.RoundRobin:
			balancers = append(balancers, kgo.RoundRobinBalancer())
		default:
			return nil, fmt.Errorf("franz: unknown assignor %q; use cooperative-sticky, range or roundrobin", assignor)
		}
	}
	if len(balancers) == 0 {
		return nil, nil
	}
	return []kgo.Opt{kgo.Balancers(balancers...)}, nil
}

func (c *consumer) Subscribe(topics []string) error {
	if err := c.checkOpen(); err != nil {
		return err
	}
	c.client.AddConsumeTopics(topics...)
	return nil
}

func (c *consumer) Poll(ctx context.Context) ([]driver.Fetch, error) {
	c.polled.reset()
	for {
		if err := c.checkOpen(); err != nil {
			return nil, err
		}
		c.applyChanges()
		if err := c.takeTrouble(); err != nil || ctx.Err() != nil {
			return nil, err
		}
		c.resize(len(c.owned))
		fetches := c.await(ctx)
		c.followRecreated(fetches)
		err := c.gather(fetches)
		c.resize(len(c.owned))
		c.hurryResumed()
		if err != nil || len(c.polled.fetches) > 0 {
			return c.polled.fetches, err
		}
	}
}

// await waits for records, or until there is something else to do.
func (c *consumer) await(ctx context.Context) kgo.Fetches {
	if ready := c.client.PollFetches(nil); len(ready) > 0 { //nolint:staticcheck // A nil context means not to wait.
		return ready
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if len(c.resumed) > 0 {
		defer time.AfterFunc(idleAfter/2, cancel).Stop()
	}
	c.mu.Lock()
	c.interrupt = cancel
	pending := len(c.changes) > 0 || c.trouble != nil || c.fatal != nil
	c.mu.Unlock()
	if pending {
		return nil
	}
	return c.client.PollFetches(ctx)
}

// gather copies out the records of owned partitions, and returns the first error worth telling.
func (c *consumer) gather(fetches kgo.Fetches) (first error) {
	c.polled.reserve(fetches.NumRecords())
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		tp := at(p.Topic, p.Partition)
		if state := c.owned[tp]; state != nil && len(p.Records) > 0 {
			state.epoch = p.Records[len(p.Records)-1].LeaderEpoch
			state.next = c.polled.add(tp, &p.FetchPartition)
		}
		if p.Err == nil || isAny(p.Err, context.Canceled, context.DeadlineExceeded, kgo.ErrClientClosed) {
			return
		}
		what := "consume as " + c.options.Group
		if p.Topic != "" {
			what = "consume " + tp.String()
		}
		err := c.client.explain(what, p.Err)
		if _, stuck := errors.AsType[*kgo.ErrDecompressTooLarge](err); stuck {
			c.fail(err)
		} else if first == nil {
			first = err
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fatal != nil {
		return nil // The next turn reports that instead.
	}
	return first
}

// wake ends the running Poll's wait. The caller holds mu.
func (c *consumer) wake() {
	if c.interrupt != nil {
		c.interrupt()
	}
}

func (c *consumer) takeTrouble() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fatal != nil {
		return c.fatal
	}
	trouble := c.trouble
	c.trouble = nil
	return trouble
}

// onConnect tells Poll of an outage, which franz-go rides out in silence.
func (c *consumer) onConnect(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && time.Since(c.troubled) > reminder {
		c.trouble, c.troubled = fmt.Errorf("franz: consume as %s: %w", c.options.Group, classify(err)), time.Now()
		c.wake()
	}
}

type groupErrorHook func(error)

func (h groupErrorHook) OnGroupManageError(err error) { h(err) }

func (c *consumer) onGroupError(err error) {
	switch {
	case errors.Is(err, kerr.FencedInstanceID):
		c.fail(fmt.Errorf("franz: static member %s: %w: %w", c.options.InstanceID, driver.ErrFenced, err))
	case isAny(err, kerr.InvalidSessionTimeout, kerr.InvalidGroupID, kerr.UnsupportedAssignor):
		c.fail(fmt.Errorf("franz: join group %s: %w", c.options.Group, err))
	}
}

// fail ends the consumer. Left running, a fenced member would rejoin and fence its successor.
func (c *consumer) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fatal = fmt.Errorf("%w: %w", err, driver.ErrFatal)
	c.client.kill()
	c.wake()
}

func (c *consumer) checkOpen() error {
	select {
	case <-c.closing:
		return fmt.Errorf("franz: consumer: %w", driver.ErrClosed)
	default:
		return nil
	}
}

func (c *consumer) Close(ctx context.Context) error {
	if c.checkOpen() != nil {
		return nil //nolint:nilerr // A second Close is harmless.
	}
	close(c.closing)
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	defer c.client.close(ctx)
	if c.client.life.Err() != nil {
		return nil
	}
	err := c.client.LeaveGroupContext(ctx)
	if errors.Is(err, kerr.UnknownMemberID) {
		return nil // The group had dropped the member already.
	}
	return c.client.explain("leave group "+c.options.Group, err)
}

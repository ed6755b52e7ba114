//go:build cgo

package confluent

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
)

// missingPause is how soon a topic that the broker did not know is asked for again.
const missingPause = time.Second

func (c *consumer) Subscribe(topics []string) error {
	if !c.enter() {
		return errClosed
	}
	defer c.leave()
	for _, topic := range topics {
		if err := checkTopic(topic); err != nil {
			return during("subscribe", err)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.topics, topics))))
	if len(all) == len(c.topics) {
		return nil
	}
	if c.topics = all; c.wanted == nil {
		return during("subscribe", c.subscribe(all))
	}
	select {
	case <-c.wanted:
	default:
	}
	c.wanted <- all
	return nil
}

func (c *consumer) subscribe(topics []string) error {
	// The binding sees the queue, and so runs this callback, only while it closes.
	return c.member.SubscribeTopics(topics, func(_ *kafka.Consumer, event kafka.Event) error { return c.answer(event) })
}

// watchesTopics is false for a reader, which has no group to rebalance.
func watchesTopics(o driver.ConsumerOptions) bool {
	return o.Rebalancer != nil && o.Protocol != config.ProtocolConsumer
}

// watchTopics subscribes a member of a classic group, and again whenever its topics gain or lose partitions.
//
// librdkafka's own refresh makes a group's leader rejoin if it comes while the assignor waits for
// metadata, whose late answer can then serve the next generation: a topic that only a new member reads
// goes to nobody. A subscription, in contrast, waits until a rebalance is over. That refresh is kept
// rare, and so away from a group's first joins, as only it ends a join's wait for metadata that was lost.
func (c *consumer) watchTopics(refresh time.Duration) {
	var topics []string
	var subscribed map[string]int
	for next, doubt := (<-chan time.Time)(nil), false; ; {
		select {
		case topics = <-c.wanted:
		case <-c.missed:
			doubt = true
		case <-next:
		case <-c.life.Done():
			return
		}
		sizes, err := c.sizes(topics, subscribed)
		missing := len(slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return sizes[topic] > 0 }))
		if err == nil && c.life.Err() == nil && (!maps.Equal(sizes, subscribed) || doubt && missing == 0) {
			if err = c.subscribe(topics); err == nil {
				subscribed, doubt, c.joins = sizes, false, missing < len(topics)
			}
		}
		switch {
		case err != nil: // The queue reports why.
			next = time.After(4 * retryPause)
		case missing > 0:
			next = time.After(min(refresh, missingPause))
		default:
			next = time.After(refresh)
		}
	}
}

// noticeMissing tells watchTopics of a topic that librdkafka has left out of the subscription. It may
// have heard from a broker that lags behind the one that watchTopics asked.
func (c *consumer) noticeMissing(err kafka.Error) {
	if strings.Contains(err.Error(), "Subscribed topic not available") {
		select {
		case c.missed <- struct{}{}:
		default:
		}
	}
}

// sizes counts each topic's partitions in one request, which also renews librdkafka's view of them.
func (c *consumer) sizes(topics []string, known map[string]int) (map[string]int, error) {
	for _, topic := range topics {
		if _, ok := known[topic]; !ok {
			_, _ = c.member.GetMetadata(&topic, false, 0) // Only puts it among those that the next call asks for.
		}
	}
	metadata, err := c.member.GetMetadata(nil, false, millis(lookUpTimeout))
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int, len(topics))
	for _, topic := range topics {
		sizes[topic] = len(metadata.Topics[topic].Partitions)
	}
	return sizes, nil
}

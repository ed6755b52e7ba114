package franz

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// followRecreated takes up afresh each topic that was deleted and made again, which franz-go would never read.
// Its partitions count as lost, so that no more offsets of the old topic are committed.
func (c *consumer) followRecreated(fetches kgo.Fetches) {
	for _, fetch := range fetches {
		for _, t := range fetch.Topics {
			refused := func(p kgo.FetchPartition) bool { return unknownID(p.Err) && c.owned[at(t.Topic, p.Partition)] != nil }
			if slices.ContainsFunc(t.Partitions, refused) && c.client.hasAnotherID(t.Topic, t.TopicID) {
				c.release(map[string][]int32{t.Topic: byTopic(maps.Keys(c.owned))[t.Topic]}, c.options.Rebalancer.Lost)
				c.client.PurgeTopicsFromConsuming(t.Topic)
				c.client.AddConsumeTopics(t.Topic)
			}
		}
	}
}

// hasAnotherID is false if the cluster does not answer soon: the next fetch asks again.
func (c *client) hasAnotherID(topic string, id [16]byte) bool {
	ctx, cancel := context.WithTimeout(c.life, time.Second)
	defer cancel()
	described, err := c.metadata(ctx, topic)
	return err == nil && slices.ContainsFunc(described, func(t kmsg.MetadataResponseTopic) bool { return t.ErrorCode == 0 && t.TopicID != id })
}

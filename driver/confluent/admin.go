//go:build cgo

package confluent

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/confluent/internal/native"
	"github.com/fxharbor/harbor/record"
)

// lookUpTimeout bounds one try at reading offsets or metadata, which cannot be cancelled.
const lookUpTimeout = 2 * time.Second

type admin struct {
	*client
	requests *kafka.AdminClient
	opener   *opener
	options  driver.Client
}

func (o *opener) Admin(c driver.Client) (driver.Admin, error) {
	settings, err := o.settings(c, nil)
	if err != nil {
		return nil, err
	}
	requests, err := kafka.NewAdminClient(settings)
	if err != nil {
		return nil, openError(err)
	}
	var stopErrors func()
	a := &admin{requests: requests, opener: o, options: c}
	a.client = newClient(requests, c, func() {
		stopErrors()
		requests.Close()
	})
	stopErrors = native.ForwardErrors(requests, a.notice)
	return a, nil
}

func (a *admin) Topics(ctx context.Context, names ...string) (map[string]driver.Topic, error) {
	topics, err := ask(ctx, a.client, func(ctx context.Context) (map[string]driver.Topic, error) {
		if len(names) == 0 {
			return a.allTopics()
		}
		return a.namedTopics(ctx, names)
	})
	return topics, during("describe topics", err)
}

func (a *admin) allTopics() (map[string]driver.Topic, error) {
	metadata, err := a.requests.GetMetadata(nil, true, millis(lookUpTimeout))
	if err != nil {
		return nil, err
	}
	topics := map[string]driver.Topic{}
	for name, topic := range metadata.Topics {
		// This answer does not flag internal topics.
		internal := name == "__consumer_offsets" || name == "__transaction_state" || name == "__share_group_state"
		if !internal && len(topic.Partitions) > 0 {
			topics[name] = shape(len(topic.Partitions), len(topic.Partitions[0].Replicas))
		}
	}
	return topics, nil
}

func (a *admin) namedTopics(ctx context.Context, names []string) (map[string]driver.Topic, error) {
	names = slices.Compact(slices.Sorted(slices.Values(names))) // librdkafka refuses repeats.
	result, err := a.requests.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames(names))
	if err != nil {
		return nil, err
	}
	topics := map[string]driver.Topic{}
	for _, topic := range result.TopicDescriptions {
		if err := failure(topic.Error); err != nil && !errors.Is(err, driver.ErrUnknownTopic) {
			return nil, fmt.Errorf("%q: %w", topic.Name, err)
		}
		if len(topic.Partitions) > 0 {
			topics[topic.Name] = shape(len(topic.Partitions), len(topic.Partitions[0].Replicas))
		}
	}
	return topics, nil
}

func (a *admin) TopicID(ctx context.Context, topic string) ([16]byte, error) {
	id, err := ask(ctx, a.client, func(ctx context.Context) (id [16]byte, err error) {
		result, err := a.requests.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames([]string{topic}))
		for _, t := range result.TopicDescriptions {
			halves := [2]int64{t.TopicID.GetMostSignificantBits(), t.TopicID.GetLeastSignificantBits()}
			_, _ = binary.Encode(id[:], binary.BigEndian, halves) // They fit.
			err = failure(t.Error)
		}
		return id, err
	})
	return id, during("describe topic "+topic, err)
}

func shape(partitions, replicas int) driver.Topic {
	return driver.Topic{Partitions: int32(partitions), Replicas: int16(replicas)} //nolint:gosec // Their types on the wire.
}

func (a *admin) Settings(ctx context.Context, topic string) (map[string]string, error) {
	settings, err := ask(ctx, a.client, func(ctx context.Context) (map[string]string, error) {
		results, err := a.requests.DescribeConfigs(ctx, []kafka.ConfigResource{{Type: kafka.ResourceTopic, Name: topic}})
		settings := map[string]string{}
		for _, result := range results {
			if err := failure(result.Error); err != nil {
				return nil, err
			}
			for name, entry := range result.Config {
				settings[name] = entry.Value
			}
		}
		return settings, err
	})
	return settings, during(fmt.Sprintf("read the settings of %q", topic), err)
}

func (a *admin) Create(ctx context.Context, topics ...driver.NewTopic) error {
	if len(topics) == 0 {
		return nil
	}
	specs := map[string]kafka.TopicSpecification{}
	for _, topic := range topics {
		specs[topic.Name] = kafka.TopicSpecification{
			Topic:             topic.Name,
			NumPartitions:     orBrokerDefault(int(topic.Partitions)),
			ReplicationFactor: orBrokerDefault(int(topic.Replicas)),
			Config:            topic.Settings,
		}
	}
	results, err := ask(ctx, a.client, func(ctx context.Context) ([]kafka.TopicResult, error) {
		return a.requests.CreateTopics(ctx, slices.Collect(maps.Values(specs)))
	})
	for _, result := range results {
		if cause := failure(result.Error); cause != nil && codeOf(cause) != kafka.ErrTopicAlreadyExists {
			err = errors.Join(err, fmt.Errorf("%q: %w", result.Topic, cause))
		}
	}
	if err != nil {
		return during("create topics", err)
	}
	return a.awaitLeaders(ctx, slices.Collect(maps.Keys(specs)))
}

func orBrokerDefault(n int) int {
	if n == 0 {
		return -1
	}
	return n
}

// awaitLeaders returns once every partition of the topics has a leader that answers for it.
func (a *admin) awaitLeaders(ctx context.Context, names []string) error {
	for {
		topics, err := a.Topics(ctx, names...)
		if err != nil {
			return err
		}
		if len(topics) == len(names) {
			if _, err := a.Bounds(ctx, driver.Partitions(topics)); !errors.Is(err, driver.ErrUnknownTopic) {
				return err
			}
		}
		if err := sleep(ctx, retryPause); err != nil {
			return during("wait for new topics", err)
		}
	}
}

func (a *admin) Bounds(ctx context.Context, partitions []record.TopicPartition) (map[record.TopicPartition]driver.Bounds, error) {
	bounds, err := ask(ctx, a.client, func(ctx context.Context) (map[record.TopicPartition]driver.Bounds, error) {
		starts, err := a.listOffsets(ctx, partitions, kafka.EarliestOffsetSpec)
		if err != nil {
			return nil, err
		}
		ends, err := a.listOffsets(ctx, partitions, kafka.LatestOffsetSpec)
		bounds := make(map[record.TopicPartition]driver.Bounds, len(ends))
		for tp, end := range ends {
			bounds[tp] = driver.Bounds{Start: starts[tp], End: end}
		}
		return bounds, err
	})
	return bounds, during("list offsets", err)
}

func (a *admin) listOffsets(ctx context.Context, partitions []record.TopicPartition, spec kafka.OffsetSpec) (map[record.TopicPartition]int64, error) {
	offsets := make(map[record.TopicPartition]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}
	specs := map[kafka.TopicPartition]kafka.OffsetSpec{}
	for _, p := range partitionList(distinct(partitions)) {
		specs[p] = spec
	}
	result, err := a.requests.ListOffsets(ctx, specs, kafka.SetAdminIsolationLevel(kafka.IsolationLevelReadUncommitted))
	if codeOf(err) == kafka.ErrNoent {
		return nil, a.whyLeaderless(ctx, partitions)
	}
	for p, info := range result.ResultInfos {
		if err := failure(info.Error); err != nil {
			return nil, fmt.Errorf("%s: %w", partitionOf(p), err)
		}
		offsets[partitionOf(p)] = int64(info.Offset)
	}
	return offsets, err
}

// whyLeaderless tells partitions that do not exist from those that await an election.
func (a *admin) whyLeaderless(ctx context.Context, partitions []record.TopicPartition) error {
	names := make([]string, len(partitions))
	for i, tp := range partitions {
		names[i] = tp.Topic
	}
	topics, err := a.namedTopics(ctx, names)
	if err != nil {
		return err
	}
	for _, tp := range partitions {
		if tp.Partition < 0 || tp.Partition >= topics[tp.Topic].Partitions {
			return fmt.Errorf("%s: %w", tp, driver.ErrUnknownTopic)
		}
	}
	return kafka.NewError(kafka.ErrLeaderNotAvailable, "", false)
}

func distinct(partitions []record.TopicPartition) []record.TopicPartition {
	return slices.Compact(slices.SortedFunc(slices.Values(partitions), record.TopicPartition.Compare))
}

func (a *admin) Close(ctx context.Context) error { return a.close(ctx) }

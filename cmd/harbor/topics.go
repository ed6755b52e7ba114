package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/fxharbor/harbor/cmd/harbor/internal/console"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/scan"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/record"
)

// need fails unless the topic exists and may be seen, and says which of the two is amiss.
func (s *session) need(ctx context.Context, topic string) error {
	if _, exists := s.topics[topic]; exists {
		return nil
	}
	if err := topicrules.Check(topic); err != nil {
		return console.Usagef("%w", err)
	}
	ctx, cancel := s.brief(ctx)
	defer cancel()
	found, err := s.admin.Topics(ctx, topic)
	if maps.Copy(s.topics, found); err != nil || len(found) > 0 {
		return err
	}
	return fmt.Errorf("%w: %q%s", driver.ErrUnknownTopic, topic, didYouMean(topic, slices.Sorted(maps.Keys(s.topics))))
}

// spans returns what the topics hold.
func (s *session) spans(ctx context.Context, topics ...string) (scan.Spans, error) {
	shapes := map[string]driver.Topic{}
	for _, topic := range topics {
		if err := s.need(ctx, topic); err != nil {
			return nil, err
		}
		shapes[topic] = s.topics[topic]
	}
	ctx, cancel := s.brief(ctx)
	defer cancel()
	return s.admin.Bounds(ctx, driver.Partitions(shapes))
}

// locate returns the offset of a point in each of a topic's partitions, or in the one that it names.
func (s *session) locate(ctx context.Context, topic string, held scan.Spans, p point) (map[record.TopicPartition]int64, error) {
	if p.at != nil {
		tp := record.TopicPartition{Topic: topic, Partition: p.at.Partition}
		span, exists := held[tp]
		if !exists {
			return nil, fmt.Errorf("%s has no partition %d; its last is %d", topic, tp.Partition, s.topics[topic].Partitions-1)
		} else if p.at.Offset < span.Start || p.at.Offset > span.End {
			return nil, fmt.Errorf("%v has no offset %d; it begins at %d, and its next record will be %d", tp, p.at.Offset, span.Start, span.End)
		}
		return map[record.TopicPartition]int64{tp: p.at.Offset}, nil
	}
	if !p.time.IsZero() {
		ctx, cancel := s.brief(ctx)
		defer cancel()
		return offsetsOf(s.kadm.ListOffsetsAfterMilli(ctx, max(p.time.UnixMilli(), 0), topic))
	}
	offsets := map[record.TopicPartition]int64{}
	for tp, span := range held {
		if tp.Topic != topic {
			continue
		}
		if offsets[tp] = span.Start; p.latest {
			offsets[tp] = span.End
		}
	}
	return offsets, nil
}

func offsetsOf(listed kadm.ListedOffsets, err error) (map[record.TopicPartition]int64, error) {
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}
	offsets := map[record.TopicPartition]int64{}
	listed.Each(func(o kadm.ListedOffset) {
		offsets[record.TopicPartition{Topic: o.Topic, Partition: o.Partition}] = o.Offset
	})
	return offsets, nil
}

func (s *session) scanner() scan.Scanner {
	return scan.Scanner{Driver: s.driver, Client: s.client, Patience: s.timeout}
}

func inOrder[V any](partitions map[record.TopicPartition]V) []record.TopicPartition {
	return slices.SortedFunc(maps.Keys(partitions), record.TopicPartition.Compare)
}

//go:build cgo

package confluent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
)

const (
	// batchSize is the most that a batch of several records holds. A larger record travels alone.
	batchSize = 1_000_000
	// maxMessageSize is the highest value that librdkafka accepts for message.max.bytes.
	maxMessageSize = 1_000_000_000
	// maxFetchWait bounds how long a resumed partition waits for the fetch in flight.
	maxFetchWait = 350 * time.Millisecond
	// ownRefresh is librdkafka's default.
	ownRefresh = 5 * time.Minute
	// recordOverhead is about what librdkafka and this driver spend on a queued record, beyond its bytes.
	recordOverhead = 512
)

// refused gives the reason why each of these raw settings may not be set.
var refused = map[string]string{
	"acks":                         "every send waits for all replicas",
	"request.required.acks":        "every send waits for all replicas",
	"enable.idempotence":           "sends are always idempotent",
	"enable.gapless.guarantee":     "one refused record must not end the producer",
	"queuing.strategy":             "records are sent in order",
	"delivery.report.only.error":   "every send needs its report",
	"enable.auto.commit":           "only finished work is committed",
	"auto.commit.enable":           "only finished work is committed",
	"enable.auto.offset.store":     "only finished work is committed",
	"offset.store.method":          "offsets are kept on the broker",
	"isolation.level":              "aborted records are never read",
	"enable.partition.eof":         "commits must pass transaction markers",
	"allow.auto.create.topics":     "no client creates a topic as a side effect (see HARBOR_CREATE_TOPICS)",
	"auto.offset.reset":            "no record is skipped in silence (see the start tag)",
	"group.id":                     "each listener has its own group (see the group tag)",
	"group.instance.id":            "each member has its own id (see Consumer.StaticMembership)",
	"group.protocol":               "other settings depend on it (see Consumer.Protocol)",
	"transactional.id":             "each transactor has its own id (see HARBOR_INSTANCE)",
	"transaction.timeout.ms":       "a timeout must be told apart from fencing",
	"message.max.bytes":            "whatever was consumed must fit on a hop (see Producer.MaxRecordSize)",
	"metadata.refresh.interval.ms": "a refresh amid a rebalance can leave a topic unassigned (see HARBOR_REFRESH)",
	"log.queue":                    "logs go through zap",
	"default.topic.config":         "it would replace Harbor's topic settings (give them at the top level)",
}

// aliases maps librdkafka's second names to those used here. With both present, chance would decide.
var aliases = map[string]string{
	"metadata.broker.list":                  "bootstrap.servers",
	"sasl.mechanisms":                       "sasl.mechanism",
	"queue.buffering.max.ms":                "linger.ms",
	"compression.codec":                     "compression.type",
	"delivery.timeout.ms":                   "message.timeout.ms",
	"fetch.message.max.bytes":               "max.partition.fetch.bytes",
	"max.in.flight.requests.per.connection": "max.in.flight",
}

// settings joins what every client needs, what this kind needs, and the user's raw settings.
func (o *opener) settings(c driver.Client, kind kafka.ConfigMap) (*kafka.ConfigMap, error) {
	all := kafka.ConfigMap{
		"bootstrap.servers":        strings.Join(c.Cluster.Brokers, ","),
		"client.id":                cmp.Or(c.ID, "harbor"),
		"allow.auto.create.topics": false,
		"enable.metrics.push":      false,
		"log.queue":                true,
		"log.connection.close":     false,
		"socket.keepalive.enable":  true,
		"socket.nagle.disable":     true,
		"reconnect.backoff.ms":     20, // Half of it passes between a new client's first connections.
		"reconnect.backoff.max.ms": 1000,

		"topic.metadata.refresh.interval.ms": millis(refreshOf(c)),
		"metadata.max.age.ms":                millis(max(3*refreshOf(c), 15*time.Minute)),
	}
	if err := secure(all, c.Cluster); err != nil {
		return nil, err
	}
	maps.Copy(all, kind)

	var errs []error
	for _, raw := range o.raw {
		errs = append(errs, overlay(all, raw))
	}
	return &all, errors.Join(append(errs, overlay(all, c.Cluster.Raw))...)
}

// refreshOf keeps to librdkafka's bound.
func refreshOf(c driver.Client) time.Duration {
	return min(cmp.Or(c.Refresh, ownRefresh), time.Hour)
}

func overlay[M ~map[string]V, V any](settings kafka.ConfigMap, raw M) error {
	var errs []error
	for _, given := range slices.Sorted(maps.Keys(raw)) {
		name := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(given)), "{topic}.")
		// librdkafka takes a topic's settings with this prefix too.
		bare := strings.TrimPrefix(name, "topic.")
		reason := refused[bare]
		if strings.HasPrefix(name, "go.") {
			reason = "the driver owns the client's channels"
		}
		if reason != "" {
			errs = append(errs, fmt.Errorf("confluent: the raw setting %q is refused, because %s; remove it", given, reason))
			continue
		}
		settings[cmp.Or(aliases[bare], name)] = raw[given]
	}
	return errors.Join(errs...)
}

func consumerSettings(o driver.ConsumerOptions) (kafka.ConfigMap, error) {
	// A fetch is sized before compression is undone, so it gets a small share of the budget.
	fetch := int(cmp.Or(o.FetchSize, min(max(config.Size(o.Memory/8), 256*config.KiB), config.MiB)))
	fetch = min(max(fetch, 1000), maxMessageSize)
	s := kafka.ConfigMap{
		"group.id":                 o.Group,
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
		"enable.partition.eof":     true,
		"auto.offset.reset":        "earliest",
		"isolation.level":          "read_committed",
		"max.poll.interval.ms":     millis(o.MaxPollInterval),

		"fetch.wait.max.ms":          millis(min(o.FetchWait, maxFetchWait)),
		"fetch.max.bytes":            fetch,
		"max.partition.fetch.bytes":  cmp.Or(int(o.PartitionFetchSize), fetch/4),
		"message.max.bytes":          1000, // It bounds nothing that a consumer does but fetch.max.bytes, from below.
		"receive.message.max.bytes":  fetch + 256<<20,
		"fetch.error.backoff.ms":     100,
		"queued.max.messages.kbytes": int(min(max(o.Memory/2>>10, 1), 1<<20)),
		"queued.min.messages":        int(min(max(o.Memory/2/recordOverhead, 1), 1_000_000)),
		// A client wakes this often while its queue is full, and at 1 ms a hundred of them take a core.
		// A small share of the memory means many clients.
		"fetch.queue.backoff.ms": int(min(max(3<<20/max(o.Memory, 1), 3), 20)),
	}
	if o.InstanceID != "" {
		s["group.instance.id"] = o.InstanceID
	}
	if o.Protocol == config.ProtocolConsumer {
		s["group.protocol"] = "consumer" // The broker owns the assignor and the session's timing.
		return s, nil
	}

	if len(o.Assignors) > 1 && slices.Contains(o.Assignors, config.CooperativeSticky) {
		return nil, fmt.Errorf("confluent: librdkafka cannot offer the assignors %v together; "+
			"list cooperative-sticky alone, or only range and roundrobin", o.Assignors)
	}
	assignors := make([]string, len(o.Assignors))
	for i, assignor := range o.Assignors {
		assignors[i] = string(assignor)
	}
	if watchesTopics(o) {
		s["topic.metadata.refresh.interval.ms"] = millis(ownRefresh) // See watchTopics.
	}
	s["partition.assignment.strategy"] = strings.Join(assignors, ",")
	s["session.timeout.ms"] = millis(o.SessionTimeout)
	s["heartbeat.interval.ms"] = millis(min(o.SessionTimeout/10, time.Second))
	s["max.poll.interval.ms"] = millis(max(o.MaxPollInterval, o.SessionTimeout))
	return s, nil
}

var partitioners = map[config.Partitioner]string{
	config.Murmur2: "murmur2_random",
	config.CRC32:   "consistent_random",
	config.FNV1a:   "fnv1a_random",
}

func producerSettings(p config.Producer) kafka.ConfigMap {
	return kafka.ConfigMap{
		"acks":               "all",
		"enable.idempotence": true,
		"partitioner":        cmp.Or(partitioners[p.Partitioner], string(p.Partitioner)),
		"compression.type":   string(p.Compression),
		"linger.ms":          fmt.Sprintf("%.3f", min(p.Linger, p.Timeout/2).Seconds()*1000), // It must be below the timeout.
		"message.timeout.ms": millis(p.Timeout),
		"batch.size":         batchSize,
		"retry.backoff.ms":   20,
		// The sender enforces the limits on a record and on the queue. These only stay out of its way.
		"message.max.bytes":                 int(min(2*p.MaxRecordSize+config.MiB, maxMessageSize)),
		"queue.buffering.max.kbytes":        1<<31 - 1,
		"queue.buffering.max.messages":      0,
		"topic.metadata.propagation.max.ms": millis(topicGrace),
		"go.delivery.report.fields":         "none",
		"go.events.channel.size":            1024,
		"go.produce.channel.size":           0,
	}
}

// millis rounds up, because librdkafka reads zero as "no limit".
func millis(d time.Duration) int {
	return int((d + time.Millisecond - 1).Milliseconds())
}

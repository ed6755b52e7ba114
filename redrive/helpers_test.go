package redrive_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/franz"
	"github.com/fxharbor/harbor/embedded"
	"github.com/fxharbor/harbor/internal/leaks"
	"github.com/fxharbor/harbor/internal/testdrivers"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/naming"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/redrive"
)

func TestMain(m *testing.M) { leaks.Main(m) }

// An office is a source with its failure topics, written and read by a plain client.
type office struct {
	*testing.T
	ctx                 context.Context
	broker              *embedded.Broker // Nil on Apache Kafka.
	config              config.Config
	driver              driver.Driver
	client              *kgo.Client
	admin               *kadm.Client
	source, retry, dead string
}

func onBothDrivers(t *testing.T, test func(*office)) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) { test(embeddedOffice(t, d, "", "orders")) })
}

func embeddedOffice(t *testing.T, d driver.Driver, scheme config.Naming, source string) *office {
	broker := testdrivers.Broker(t)
	o := newOffice(t, d, config.Config{Service: "shop", Brokers: broker.Addrs(), Naming: scheme}, source)
	o.broker = broker
	return o
}

func newOffice(t *testing.T, d driver.Driver, cfg config.Config, source string) *office {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	scheme := naming.Of(cfg.Naming)
	o := &office{T: t, ctx: ctx, config: cfg, driver: d, source: source, retry: scheme.Retry("shop", source, 1), dead: scheme.Dead("shop", source)}
	o.client = o.dial()
	o.admin = kadm.NewClient(o.client)
	o.create(nil, o.source, o.retry, o.dead)
	t.Cleanup(func() { _, _ = o.admin.DeleteTopics(ctx, o.source, o.retry, o.dead, topicrules.Ledger(o.dead)) })
	return o
}

func (o *office) dial(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(o.config.Brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10*time.Millisecond))...)
	o.ok(err)
	o.Cleanup(client.Close)
	return client
}

func (o *office) ok(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func (o *office) create(settings map[string]string, topics ...string) {
	o.Helper()
	admin, err := franz.New().Admin(driver.Client{Cluster: config.Cluster{Brokers: o.config.Brokers}, Log: zap.NewNop()})
	o.ok(err)
	defer func() { o.ok(admin.Close(o.ctx)) }()
	for _, topic := range topics {
		o.ok(admin.Create(o.ctx, driver.NewTopic{Name: topic, Topic: driver.Topic{Partitions: 2}, Settings: settings}))
	}
}

// letter is number n: its value is n, and its error says whether n is odd.
func (o *office) letter(n int, changes ...func(*trail.Trail)) *kgo.Record {
	t := trail.Trail{
		Count: 3, Topic: o.source, Partition: 1, Offset: int64(n), Group: "shop." + o.source, Kind: "handler",
		Error: []string{"Even trouble", "Odd trouble"}[n%2], Stack: "main.go:1", DeadLetteredAt: time.Now(),
	}
	for _, change := range changes {
		change(&t)
	}
	r := &kgo.Record{Topic: o.dead, Partition: int32(n / 2 % 2), Key: fmt.Append(nil, "k", n), Value: fmt.Append(nil, n)}
	for _, h := range trail.Stamp(record.Headers{{Key: "own", Value: []byte{0xff}}}, t) {
		r.Headers = append(r.Headers, kgo.RecordHeader(h))
	}
	return r
}

func (o *office) post(records ...*kgo.Record) {
	o.Helper()
	o.ok(o.client.ProduceSync(o.ctx, records...).FirstErr())
}

// fill posts the letters from first up to, but not including, end.
func (o *office) fill(first, end int) {
	o.Helper()
	var letters []*kgo.Record
	for n := first; n < end; n++ {
		letters = append(letters, o.letter(n))
	}
	o.post(letters...)
}

func (o *office) redriver(opts ...redrive.Option) *redrive.Redriver {
	r, err := redrive.New(o.config, o.driver, opts...)
	o.ok(err)
	o.Cleanup(func() { o.ok(r.Close(o.ctx)) })
	return r
}

// run redrives with a new Redriver, which can know only what the cluster holds, and checks the counts.
func (o *office) run(options redrive.Options, redriven, skipped, invalid int64) redrive.Result {
	o.Helper()
	result, err := o.redriver().Run(o.ctx, o.dead, options)
	o.ok(err)
	if result.Redriven != redriven || result.Skipped != skipped || result.Invalid != invalid {
		o.Fatalf("result = %+v, want %d redriven, %d skipped and %d invalid", result, redriven, skipped, invalid)
	}
	return result
}

// read returns a topic's committed records.
func (o *office) read(topic string) []*kgo.Record {
	o.Helper()
	return testdrivers.ExistingTopic(o, o.config.Brokers, topic).Committed()
}

// holds checks that a topic has each of these letters once, and no other.
func (o *office) holds(topic string, want ...int) {
	o.Helper()
	var got []int
	for _, r := range o.read(topic) {
		n, _ := strconv.Atoi(string(r.Value))
		got = append(got, n)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		o.Fatalf("%s holds %d letters, want %d: %.200s", topic, len(got), len(want), fmt.Sprint(got))
	}
}

func upTo(end int) (numbers []int) {
	for n := range end {
		numbers = append(numbers, n)
	}
	return numbers
}

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fxharbor/harbor/bench/internal/peer"
	"github.com/fxharbor/harbor/bench/internal/service"
	"github.com/fxharbor/harbor/bench/internal/trial"
	"github.com/fxharbor/harbor/bench/internal/workload"
	"github.com/fxharbor/harbor/driver/confluent"
	"github.com/fxharbor/harbor/driver/franz"
	"github.com/fxharbor/harbor/record"
)

// A job is one table of the report. Its topic is filled before the contenders start, unless it
// has a pace, senders or many listeners.
type job struct {
	name, title string
	workload    workload.Workload
	cap         time.Duration // Longest that a contender is timed. Zero means until it is done.
	pace        time.Duration // Gap between messages, which are then sent while the contender runs.
	senders     int           // Goroutines that the contender sends from, in place of consuming.
	idle        bool          // The pace is a long silence, and the report is of what that costs.
	contenders  []contender
	encode      func(*workload.Order) ([]byte, error) // Nil means JSON.
	targets     []target

	headers func(*workload.Order) []kgo.RecordHeader // Nil means none.
	outputs bool                                     // Each message has one output, and the clock runs until the last can be read.
	startup bool                                     // The report is of the time to the first message.
	prepare func(context.Context) error              // Builds or finds the programs that the job runs.
}

type contender struct {
	name, about string
	run         trial.Contender
	untracked   bool // It commits nothing, so its commits are not checked.
	uncapped    bool // The job's cap is for its slower rivals.
	parked      int  // Retries, not yet due, that it finds when it starts.
	// outside, if set, takes the place of run: it is a program of its own.
	outside func(context.Context, trial.Spec) (trial.Result, error)
}

// A target holds one contender against the best of its rivals, by rate or by latency.
type target struct {
	of                    string
	against               []contender
	ratio                 float64       // Least multiple of the rival's rate. Zero only reports it.
	p50, p99              time.Duration // If one is set, the most that it may exceed the rival's.
	cpuPercent, megabytes float64       // With no rivals: what the contender must stay under.
	cost                  *cost         // If set, what is compared with the one rival's, in place of the rate.
	most                  float64       // The highest multiple of the rival's cost, or excess over it. Zero only reports it.
}

const (
	defaultJobs = "plain,slow,skewed,latency,send-*" // A few minutes' worth.
	lanes       = 256
	slowPeerCap = 2 * time.Second
)

var (
	watermill       = contender{name: "watermill", about: "Watermill router", run: peer.Watermill}
	confluentLoop   = contender{name: "confluent-loop", about: "confluent-kafka-go, poll loop", run: peer.ConfluentLoop}
	franzLoop       = contender{name: "franz-loop", about: "franz-go, poll loop", run: peer.FranzLoop}
	sarama          = contender{name: "sarama", about: "Sarama consumer group", run: peer.Sarama}
	franzPartitions = contender{name: "franz-partitions", about: "franz-go, a goroutine for each partition", run: peer.FranzPartitions(peer.StandardJSON)}
	limit           = contender{name: "limit", about: "franz-partitions with a fast JSON library", run: peer.FranzPartitions(peer.FastJSON)}
	keyLanes        = contender{name: "key-lanes", about: "the limit: a lane for each key, no offsets", run: peer.KeyLanes(lanes), untracked: true}
	hashLanes       = contender{name: "hash-lanes", about: "fixed hash lanes, no offsets", run: peer.HashLanes(lanes), untracked: true}

	peers            = []contender{watermill, confluentLoop, franzLoop, sarama, franzPartitions}
	harborPlain      = harbor("", "Harbor", service.Listener(""))
	harborByKey      = harbor("", "Harbor, order=key", service.Listener(fmt.Sprint("order=key,concurrency=", lanes)))
	confluentSenders = lingers("confluent", peer.ConfluentSender)
	franzSenders     = lingers("franz", peer.FranzSender)
)

var jobs = []job{
	{
		name:       "plain",
		title:      "Decode, validate, an empty handler",
		workload:   workload.Workload{Messages: 400_000, Partitions: 12},
		cap:        slowPeerCap,
		contenders: slices.Concat(peers, []contender{limit}, harborPlain),
		targets: []target{
			{of: "harbor-confluent", against: []contender{confluentLoop}, ratio: 2.5},
			{of: "harbor-franz", against: []contender{franzLoop}, ratio: 2},
			{of: "harbor-franz", against: peers, ratio: 1.4},
			{of: "harbor-franz", against: []contender{limit}, ratio: 0.85},
			{of: "limit", against: peers},
		},
	},
	{
		name:     "modes",
		title:    "The plain job in key order, in batches, and with failures",
		workload: workload.Workload{Messages: 400_000, Partitions: 12},
		contenders: slices.Concat(harborPlain,
			harbor("-key", "order=key", service.Listener("order=key")),
			harbor("-batch", "batches of 100", service.Batches),
			harbor("-flaky", "a tenth fails once", service.Flaky)),
		targets: slices.Concat(againstPlain("-key", 0.7), againstPlain("-batch", 1), againstPlain("-flaky", 0.6)),
	},
	slowJob("slow", 12, watermill, confluentLoop, sarama, hashLanes),
	slowJob("slow-one-partition", 1, sarama),
	skewedJob("skewed", 0.99, 800),       // The hottest key has a tenth of the messages, and bounds everyone.
	skewedJob("skewed-mild", 0.6, 8_000), // It has a hundredth.
	{
		name:       "latency",
		title:      "From send to handler at 100 msg/s",
		workload:   workload.Workload{Messages: 312, Partitions: 12},
		pace:       10 * time.Millisecond,
		contenders: slices.Concat([]contender{confluentLoop, franzLoop}, harborPlain),
		targets: []target{
			{of: "harbor-confluent", against: []contender{confluentLoop}, p99: 2 * time.Millisecond},
			{of: "harbor-franz", against: []contender{franzLoop}, p99: 2 * time.Millisecond},
		},
	},
	sendJob(1),
	sendJob(64),
	{
		name:       "idle",
		title:      "Ten listeners with nothing to read",
		workload:   workload.Workload{Messages: 13, Partitions: 12},
		pace:       3 * time.Second,
		idle:       true,
		contenders: harbor("", "Harbor", service.TenListeners),
		targets: []target{
			{of: "harbor-confluent", cpuPercent: 2, megabytes: 100},
			{of: "harbor-franz", cpuPercent: 2, megabytes: 100},
		},
	},
	telemetryJob(),
}

func slowJob(name string, partitions int, others ...contender) job {
	return job{
		name:       name,
		title:      fmt.Sprintf("A 5 ms handler, %d at once where keys allow", lanes),
		workload:   workload.Workload{Messages: 100_000, Partitions: partitions, Work: 5 * time.Millisecond},
		cap:        slowPeerCap,
		contenders: slices.Concat(others, []contender{keyLanes}, harborByKey),
		targets: []target{
			{of: "harbor-confluent", against: []contender{keyLanes}, ratio: 0.9},
			{of: "harbor-franz", against: []contender{keyLanes}, ratio: 0.9},
			{of: "harbor-franz", against: []contender{sarama}},
			{of: "key-lanes", against: []contender{sarama}},
		},
	}
}

func skewedJob(name string, skew float64, messages int) job {
	return job{
		name:       name,
		title:      fmt.Sprintf("Zipf keys (exponent %v), handlers of 0 to 50 ms, %d at once", skew, lanes),
		workload:   workload.Workload{Messages: messages, Partitions: 12, Skew: skew, Spread: 50 * time.Millisecond},
		contenders: slices.Concat([]contender{hashLanes, keyLanes}, harborByKey),
		targets: []target{
			{of: "harbor-confluent", against: []contender{hashLanes}, ratio: 1},
			{of: "harbor-franz", against: []contender{hashLanes}, ratio: 1},
			{of: "key-lanes", against: []contender{hashLanes}},
		},
	}
}

// stamped enters a bare client that writes as many header bytes as Harbor does, to show what those cost.
func stamped[H ~struct {
	Key   string
	Value []byte
}](client string, sender func(time.Duration, ...H) trial.Contender) []contender {
	id := []byte("00000000-0000-4000-8000-000000000000")
	return []contender{{name: client + "-headers", about: "the bare client, lingering 0 ms, with four fixed headers", run: sender(0,
		H{record.HeaderMessageID, id}, H{record.HeaderCorrelationID, id},
		H{record.HeaderProducedAt, []byte(record.TimeLayout)}, H{record.HeaderProducer, []byte("bench")})}}
}

func sendJob(senders int) job {
	confluentStamped, franzStamped := stamped("confluent", peer.ConfluentSender), stamped("franz", peer.FranzSender)
	return job{
		name:       fmt.Sprint("send-", senders),
		title:      fmt.Sprintf("Validate, encode and await the acknowledgement, %d at once", senders),
		workload:   workload.Workload{Messages: 200_000, Partitions: 12},
		cap:        700 * time.Millisecond,
		senders:    senders,
		contenders: slices.Concat(confluentSenders, franzSenders, confluentStamped, franzStamped, harbor("", "Harbor", service.Sender)),
		targets: []target{
			{of: "harbor-confluent", against: confluentSenders, ratio: 0.85},
			{of: "harbor-franz", against: franzSenders, ratio: 0.85},
			{of: "harbor-confluent", against: confluentStamped},
			{of: "harbor-franz", against: franzStamped},
		},
	}
}

// harbor enters an app on both drivers.
func harbor(suffix, about string, app service.App) []contender {
	return []contender{
		{name: "harbor-confluent" + suffix, about: about, run: app(confluent.New)},
		{name: "harbor-franz" + suffix, about: about, run: app(franz.New)},
	}
}

// againstPlain holds a variant of Harbor against the plain listener on the same driver.
func againstPlain(suffix string, ratio float64) (targets []target) {
	for _, plain := range harborPlain {
		targets = append(targets, target{of: plain.name + suffix, against: []contender{plain}, ratio: ratio})
	}
	return targets
}

// lingers enters a bare client once for each setting, as the best depends on the job and the broker.
func lingers[H any](client string, sender func(time.Duration, ...H) trial.Contender) (senders []contender) {
	for _, linger := range []time.Duration{0, 200 * time.Microsecond, time.Millisecond} {
		ms := linger.Seconds() * 1000
		senders = append(senders, contender{
			name:  fmt.Sprintf("%s-%vms", client, ms),
			about: fmt.Sprintf("the bare client, lingering %v ms", ms),
			run:   sender(linger),
		})
	}
	return senders
}

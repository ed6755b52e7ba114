package tags

import (
	"slices"
	"time"
)

// MaxLevels is the most delays that a retry ladder may have.
const MaxLevels = 20

const (
	maxAttempts = 1_000
	maxCount    = 1_000_000 // Of handlers, of messages in a batch, of calls in a breaker's window.
	maxRate     = 1_000_000_000
	maxDuration = 10 * 365 * 24 * time.Hour // Sums of durations, and due times, stay far from overflow.
)

// A keySpec describes one key of the tag. Meaning and Default are Markdown.
type keySpec struct {
	Name    string
	Example string // A whole item, such as retry=5s|1m.
	Meaning string
	Default string

	Bare      bool // It may stand with no value.
	List      bool // Its value lists items, with | between.
	Clearable bool // The values none and off unset it.

	set func(*Tag, value)
}

func defaults() Tag {
	return Tag{
		Start:      Earliest,
		Attempts:   1,
		Backoff:    100 * time.Millisecond,
		Order:      ByPartition,
		Timeout:    5 * time.Minute,
		Batch:      100,
		Wait:       time.Second,
		Breaker:    Breaker{Ratio: 0.5, Min: 10, Window: 30 * time.Second, Open: 30 * time.Second},
		Idempotent: Idempotent{TTL: 7 * 24 * time.Hour},
	}
}

// table has every key, in the order of the reference page.
var table = []keySpec{
	{
		Name: "topic", Example: "topic=orders|refunds", List: true, Default: "this or `pattern` is required",
		Meaning: "The topics to read.",
		set:     func(t *Tag, v value) { t.Topics = v.set(value.topic) },
	},
	{
		Name: "pattern", Example: "pattern='orders-.*'", Default: "this or `topic` is required",
		Meaning: "Read every topic whose whole name matches this Go regular expression, except those shaped like any service's failure topics.",
		set:     func(t *Tag, v value) { t.Pattern = v.pattern() },
	},
	{
		Name: "name", Example: "name=billing", Default: "the struct's or the field's name",
		Meaning: "The listener's name in logs, metrics and overrides. An override cannot change it.",
		set:     func(t *Tag, v value) { t.Name = v.name() },
	},
	{
		Name: "group", Example: "group=billing-v2", Clearable: true,
		Default: "`<service>.<topic>`, one group a topic; `<service>.<name>` for a pattern",
		Meaning: "The consumer group. Two listeners may not share both a group and a topic, and a group has one `pattern` at most.",
		set:     func(t *Tag, v value) { t.Group = v.name() },
	},
	{
		Name: "cluster", Example: "cluster=eu", Clearable: true, Default: "the main cluster",
		Meaning: "Read from the cluster that `HARBOR_CLUSTER_<NAME>_*` describes. Failure topics stay beside their source.",
		set:     func(t *Tag, v value) { t.Cluster = v.name() },
	},
	{
		Name: "start", Example: "start=latest", Default: "`earliest`",
		Meaning: "Where a new group begins on the source: `earliest` or `latest`. `committed` refuses to start a new group. " +
			"Failure topics are always read from their start.",
		set: func(t *Tag, v value) { t.Start = oneOf(v, Earliest, Latest, Committed) },
	},
	{
		Name: "retry", Example: "retry=5s|1m", List: true, Clearable: true, Default: "none",
		Meaning: "The ladder: one retry topic for each delay.",
		set:     func(t *Tag, v value) { t.Retry = v.ladder() },
	},
	{
		Name: "attempts", Example: "attempts=3", Default: "`1`",
		Meaning: "Tries in place, on the source and on each level.",
		set:     func(t *Tag, v value) { t.Attempts = v.count(maxAttempts) },
	},
	{
		Name: "backoff", Example: "backoff=250ms", Default: "`100ms`",
		Meaning: "The first wait between tries in place. It grows exponentially, with jitter.",
		set:     func(t *Tag, v value) { t.Backoff = v.duration(time.Millisecond) },
	},
	{
		Name: "onfail", Example: "onfail=block", Default: "`dlq`",
		Meaning: "`dlq` dead-letters a message that is out of tries. `block` keeps order: it retries in place for ever, " +
			"and holds only that partition or that key.",
		set: func(t *Tag, v value) { t.Block = oneOf(v, "dlq", "block") == "block" },
	},
	{
		Name: "order", Example: "order=key", Default: "`partition`",
		Meaning: "What runs one at a time: a `partition`, a `key`, or `none`. Partitions always run side by side.",
		set:     func(t *Tag, v value) { t.Order = oneOf(v, ByPartition, ByKey, Unordered) },
	},
	{
		Name: "concurrency", Example: "concurrency=256", Clearable: true, Default: "one a partition; 64 for `order=key` and `order=none`",
		Meaning: "The most handlers at once on the source. Each retry level has as many of its own.",
		set:     func(t *Tag, v value) { t.Concurrency = v.count(maxCount) },
	},
	{
		Name: "timeout", Example: "timeout=30s", Default: "`5m`",
		Meaning: "The deadline on the handler's context. A handler that ignores it is waited for, and shown as stuck.",
		set:     func(t *Tag, v value) { t.Timeout = v.duration(time.Millisecond) },
	},
	{
		Name: "batch", Example: "batch=500", Default: "`100`",
		Meaning: "The most messages in one call of a batch listener.",
		set:     func(t *Tag, v value) { t.Batch = v.count(maxCount) },
	},
	{
		Name: "wait", Example: "wait=200ms", Default: "`1s`",
		Meaning: "The longest wait for a batch to fill.",
		set:     func(t *Tag, v value) { t.Wait = v.duration(0) },
	},
	{
		Name: "rate", Example: "rate=100/s", Clearable: true, Default: "none",
		Meaning: "The most messages that this process handles in a period: `/s`, `/m`, `/h`, or a duration such as `/10s`.",
		set:     func(t *Tag, v value) { t.Rate = v.rate() },
	},
	{
		Name: "when", Example: "when=type:created|updated", List: true, Clearable: true, Default: "every record",
		Meaning: "Handle only records whose header has one of these values, decided before decoding. Others are skipped and counted. " +
			"Fields of one controller that differ by `when` share one subscription and one order. It cannot be a header of the failure trail.",
		set: func(t *Tag, v value) { t.When = v.when() },
	},
	{
		Name: "use", Example: "use=auth|audit", List: true, Clearable: true, Default: "none",
		Meaning: "Named middleware, run after the global middleware.",
		set:     func(t *Tag, v value) { t.Use = v.set(value.name) },
	},
	{
		Name: "codec", Example: "codec=avro", Default: "`json`; `raw` for `[]byte` and `string`",
		Meaning: "The value's format: `json`, `json-strict` (no unknown fields), `raw`, `avro`, `protobuf`, `json-schema`, or a registered name.",
		set:     func(t *Tag, v value) { t.Codec = v.codec() },
	},
	{
		Name: "codec.key", Example: "codec.key=avro", Default: "`json`; `raw` for `[]byte` and `string`",
		Meaning: "The key's format, for a listener with a typed key.",
		set:     func(t *Tag, v value) { t.KeyCodec = v.codec() },
	},
	{
		Name: "reply", Example: "reply=quotes.reply", List: true, Clearable: true, Default: "only `<topic>.reply`",
		Meaning: "Topics that a responder may answer to.",
		set:     func(t *Tag, v value) { t.Reply = v.set(value.topic) },
	},
	{
		Name: "breaker", Example: "breaker=payments", Bare: true, Clearable: true, Default: "off",
		Meaning: "A circuit breaker. Bare, it is the listener's own; listeners that give one name share it.",
		set: func(t *Tag, v value) {
			if t.Breaker.On = true; !v.bare() {
				t.Breaker.Name = v.name()
			}
		},
	},
	{
		Name: "breaker.ratio", Example: "breaker.ratio=0.8", Default: "`0.5`",
		Meaning: "The share of failed calls at which the breaker opens.",
		set:     func(t *Tag, v value) { t.Breaker.Ratio = v.ratio() },
	},
	{
		Name: "breaker.min", Example: "breaker.min=20", Default: "`10`",
		Meaning: "The fewest calls that the ratio is judged on.",
		set:     func(t *Tag, v value) { t.Breaker.Min = v.count(maxCount) },
	},
	{
		Name: "breaker.window", Example: "breaker.window=1m", Default: "`30s`",
		Meaning: "The period over which calls are counted.",
		set:     func(t *Tag, v value) { t.Breaker.Window = v.duration(time.Millisecond) },
	},
	{
		Name: "breaker.open", Example: "breaker.open=10s", Default: "`30s`",
		Meaning: "How long the breaker stays open before it probes.",
		set:     func(t *Tag, v value) { t.Breaker.Open = v.duration(time.Millisecond) },
	},
	{
		Name: "tx", Example: "tx=sql", Bare: true, Clearable: true, Default: "off",
		Meaning: "Bare or `kafka`: a Kafka transaction over the offset and the sends. `sql`: an SQL transaction with inbox and outbox.",
		set: func(t *Tag, v value) {
			if t.Tx = KafkaTx; !v.bare() {
				t.Tx = oneOf(v, KafkaTx, SQLTx)
			}
		},
	},
	{
		Name: "idempotent", Example: "idempotent=field:OrderID", Bare: true, Clearable: true, Default: "off",
		Meaning: "Run once for each identity. Bare or `id`: `x-message-id`, else the source position. Or `key`, `header:name` or `field:Name`; " +
			"a record that lacks the one named is invalid.",
		set: func(t *Tag, v value) { t.Idempotent.By, t.Idempotent.Name = v.identity() },
	},
	{
		Name: "idempotent.ttl", Example: "idempotent.ttl=24h", Default: "`168h`",
		Meaning: "How long an identity, or a row in the inbox of `tx=sql`, is remembered.",
		set:     func(t *Tag, v value) { t.Idempotent.TTL = v.duration(time.Millisecond) },
	},
}

func lookup(name string) (*keySpec, bool) {
	if i := slices.IndexFunc(table, func(k keySpec) bool { return k.Name == name }); i >= 0 {
		return &table[i], true
	}
	return nil, false
}

func keyNames(keep func(keySpec) bool) (names []string) {
	for _, key := range table {
		if keep(key) {
			names = append(names, key.Name)
		}
	}
	return names
}

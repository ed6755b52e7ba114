package topicrules

import (
	"math"
	"strconv"
	"time"
)

const (
	forever = -1

	// Kafka's own defaults, for what a source does not say.
	defaultRetention  = int64(7 * 24 * time.Hour / time.Millisecond)
	defaultRecordSize = 1<<20 + 12

	leastRetryRetention = defaultRetention
	trailRoom           = 64 << 10
)

// Settings returns the topic settings for a retry level with the given delay, from the effective
// settings of its source. Retention is the source's plus the delay, and at least seven days.
// Kafka's defaults stand in for what source lacks.
func Settings(source map[string]string, delay time.Duration) map[string]string {
	retention := number(source, "retention.ms", defaultRetention)
	if retention < 0 {
		return settings(source, forever)
	}
	extra := milliseconds(max(delay, 0))
	if retention > math.MaxInt64-extra {
		return settings(source, forever)
	}
	return settings(source, max(retention+extra, leastRetryRetention))
}

// DeadSettings is [Settings] for a dead-letter topic. A zero retention keeps letters for ever.
func DeadSettings(source map[string]string, retention time.Duration) map[string]string {
	if retention <= 0 {
		return settings(source, forever)
	}
	return settings(source, milliseconds(retention))
}

// LedgerSettings returns the settings for a [Ledger], from those of its dead-letter topic or of their source.
func LedgerSettings(source map[string]string) map[string]string {
	return map[string]string{
		"cleanup.policy":      "compact",
		"segment.bytes":       "16777216", // Only closed segments are compacted, and every reading starts at the first.
		"min.insync.replicas": settings(source, forever)["min.insync.replicas"],
	}
}

func settings(source map[string]string, retention int64) map[string]string {
	// The source's limit counts compressed bytes, and a hop may compress less well: hence twice.
	recordSize := min(number(source, "max.message.bytes", defaultRecordSize), math.MaxInt32)
	recordSize = min(2*max(recordSize, 0)+trailRoom, math.MaxInt32)
	return map[string]string{
		"cleanup.policy":      "delete",
		"retention.ms":        strconv.FormatInt(retention, 10),
		"retention.bytes":     strconv.Itoa(forever),
		"max.message.bytes":   strconv.FormatInt(recordSize, 10),
		"min.insync.replicas": strconv.FormatInt(number(source, "min.insync.replicas", 1), 10),
	}
}

func number(source map[string]string, key string, standard int64) int64 {
	if n, err := strconv.ParseInt(source[key], 10, 64); err == nil {
		return n
	}
	return standard
}

// milliseconds rounds up, so that no retention becomes zero.
func milliseconds(d time.Duration) int64 {
	if d%time.Millisecond != 0 {
		return d.Milliseconds() + 1
	}
	return d.Milliseconds()
}

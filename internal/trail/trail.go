// Package trail reads and writes the headers that tell a failed record's story.
//
// Invariants:
//   - The user's headers pass through byte for byte and in order.
//   - Headers come from the network: no value can make Read fail, and one bad field spoils no other.
//   - The format is stored data, which later releases must read.
package trail

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/record"
)

// The most bytes that a trail's texts take, written or read.
const (
	MaxError = 1 << 10
	MaxStack = 8 << 10
)

// A Trail says where a record came from and how it failed. Its times have millisecond precision.
type Trail struct {
	Count int // Levels failed so far, the source included.

	// The record's place on its source topic.
	Topic     string
	Partition int32
	Offset    int64
	Timestamp time.Time

	Group              string
	FirstFailure       time.Time
	Error, Kind, Stack string
	DeadLetteredAt     time.Time
	RedrivenFrom       string
	RedrivenAt         time.Time
}

// Read returns the trail in headers, and whether it names a legal topic, partition and offset.
// A field that is missing or invalid is -1 if it is a number, and else zero.
func Read(headers record.Headers) (t Trail, valid bool) {
	t = Trail{
		Count:          int(number(headers, record.HeaderRetryCount, math.MaxInt32-1)), // Room to add one.
		Topic:          headers.Get(record.HeaderOriginalTopic),
		Partition:      int32(number(headers, record.HeaderOriginalPartition, math.MaxInt32)), //nolint:gosec // Bounded.
		Offset:         number(headers, record.HeaderOriginalOffset, math.MaxInt64),
		Timestamp:      moment(headers, record.HeaderOriginalTimestamp),
		Group:          headers.Get(record.HeaderConsumerGroup), // Never cut or dropped: it would pass for another group's.
		FirstFailure:   moment(headers, record.HeaderFirstFailureAt),
		Error:          Clip(headers.Get(record.HeaderLastError), MaxError),
		Kind:           headers.Get(record.HeaderFailureKind),
		Stack:          Clip(headers.Get(record.HeaderStacktrace), MaxStack),
		DeadLetteredAt: moment(headers, record.HeaderDeadLetteredAt),
		RedrivenFrom:   Clip(headers.Get(record.HeaderRedrivenFrom), MaxError),
		RedrivenAt:     moment(headers, record.HeaderRedrivenAt),
	}
	if topicrules.Check(t.Topic) != nil {
		t.Topic = ""
	}
	if !isKind(t.Kind) {
		t.Kind = ""
	}
	return t, t.Topic != "" && t.Partition >= 0 && t.Offset >= 0
}

// isKind takes any short word, so that a kind which a later release adds survives a hop.
func isKind(kind string) bool {
	const longest = 32
	return len(kind) <= longest && !strings.ContainsFunc(kind, func(r rune) bool { return (r < 'a' || r > 'z') && r != '-' })
}

func number(headers record.Headers, key string, most uint64) int64 {
	value, _ := headers.Lookup(key)
	n, err := strconv.ParseUint(string(value), 10, 63)
	if err != nil || n > most {
		return -1
	}
	return int64(n) //nolint:gosec // It has 63 bits.
}

func moment(headers record.Headers, key string) time.Time {
	value, _ := headers.Lookup(key)
	if len(value) == 0 {
		return time.Time{} // The usual case, for which Parse would allocate an error.
	}
	t, err := time.Parse(time.RFC3339, string(value))
	if t = t.UTC().Truncate(time.Millisecond); err != nil || !writable(t) {
		return time.Time{}
	}
	return t
}

// writable says whether t is set and has a year of four digits. A record's timestamp can be anything.
func writable(t time.Time) bool {
	year := t.UTC().Year()
	return !t.IsZero() && year >= 1 && year <= 9999
}

// Clip returns text as valid UTF-8 of at most limit bytes.
func Clip(text string, limit int) string {
	text = strings.ToValidUTF8(text, string(utf8.RuneError))
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

// Strip returns a new slice with the user's headers only. It shares their values with headers.
func Strip(headers record.Headers) record.Headers { return strip(headers, 0) }

func strip(headers record.Headers, room int) record.Headers {
	kept := make(record.Headers, 0, len(headers)+room)
	for _, h := range headers {
		if !IsHeader(h.Key) {
			kept = append(kept, h)
		}
	}
	return kept
}

// IsHeader reports whether a header is part of the trail.
func IsHeader(key string) bool {
	switch key {
	case record.HeaderRetryCount, record.HeaderOriginalTopic, record.HeaderOriginalPartition,
		record.HeaderOriginalOffset, record.HeaderOriginalTimestamp, record.HeaderConsumerGroup,
		record.HeaderFirstFailureAt, record.HeaderLastError, record.HeaderFailureKind,
		record.HeaderDeadLetteredAt, record.HeaderStacktrace, record.HeaderRedrivenFrom, record.HeaderRedrivenAt:
		return true
	}
	return false
}

package trail_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/record"
)

func at(second int) time.Time { return time.Date(2026, 3, 4, 5, 6, second, 70e6, time.UTC) }

var full = trail.Trail{
	Count: 2, Topic: "orders", Partition: 3, Offset: 41, Timestamp: at(1), Group: "billing.orders",
	FirstFailure: at(2), Error: "no stock", Kind: "panic", Stack: "main.go:1\nmain.go:2",
	DeadLetteredAt: at(3), RedrivenFrom: "billing.orders-dlq", RedrivenAt: at(4),
}

// golden is stored data: topics hold it, so it may grow but never change.
var golden = headers(
	"x-retry-count", "2",
	"x-original-topic", "orders",
	"x-original-partition", "3",
	"x-original-offset", "41",
	"x-original-timestamp", "2026-03-04T05:06:01.070Z",
	"x-consumer-group", "billing.orders",
	"x-first-failure-at", "2026-03-04T05:06:02.070Z",
	"x-last-error", "no stock",
	"x-failure-kind", "panic",
	"x-dead-lettered-at", "2026-03-04T05:06:03.070Z",
	"x-stacktrace", "main.go:1\nmain.go:2",
	"x-redriven-from", "billing.orders-dlq",
	"x-redriven-at", "2026-03-04T05:06:04.070Z",
)

func headers(pairs ...string) (hs record.Headers) {
	for pair := range slices.Chunk(pairs, 2) {
		hs.Add(pair[0], pair[1])
	}
	return hs
}

func TestGolden(t *testing.T) {
	t.Parallel()
	local := full
	local.Timestamp = local.Timestamp.In(time.FixedZone("", 3600))
	if got := trail.Stamp(nil, local); !reflect.DeepEqual(got, golden) {
		t.Errorf("Stamp = %q", got)
	}
	if got, valid := trail.Read(golden); got != full || !valid {
		t.Errorf("Read = %+v, %v", got, valid)
	}
}

func TestStampReplacesOnlyTheTrail(t *testing.T) {
	t.Parallel()
	user := record.Headers{
		{Key: "a", Value: []byte{0xff}}, {Key: "nil"}, {Key: "a", Value: []byte{}},
		{Key: "x-message-id", Value: []byte("1")}, {Key: "X-Retry-Count", Value: []byte("9")},
	}
	old := slices.Concat(user[:2], golden, user[2:], golden)
	before := old.Clone()
	got := trail.Stamp(old, trail.Trail{Topic: "t", Timestamp: time.UnixMilli(1 << 60)})
	want := slices.Concat(user, headers("x-retry-count", "0", "x-original-topic", "t", "x-original-partition", "0", "x-original-offset", "0"))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("Stamp = %q", got)
	}
	if stripped := trail.Strip(old); !reflect.DeepEqual(stripped, user) {
		t.Errorf("Strip = %q", stripped)
	}
	if !reflect.DeepEqual(old, before) {
		t.Errorf("the input became %q", old)
	}
	_ = append(got[len(user)].Value, "overrun"...)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("appending to one value changed another: %q", got)
	}
}

func TestTextsAreCutOnRuneBoundaries(t *testing.T) {
	t.Parallel()
	got := trail.Stamp(nil, trail.Trail{Error: strings.Repeat("€", 400), Stack: "\xff" + strings.Repeat("x", 9000)})
	if text := got.Get(record.HeaderLastError); text != strings.Repeat("€", 341) {
		t.Errorf("the error has %d bytes", len(text))
	}
	if text := got.Get(record.HeaderStacktrace); text != "\ufffd"+strings.Repeat("x", 8189) {
		t.Errorf("the stack has %d bytes and starts %.5q", len(text), text)
	}
}

func TestOneBadFieldSpoilsNoOther(t *testing.T) {
	t.Parallel()
	numbers := []string{"", "abc", "-1", "+1", "1.5", "9223372036854775808"}
	for _, tc := range []struct {
		header string
		values []string
		valid  bool
		spoil  func(*trail.Trail)
	}{
		{record.HeaderRetryCount, append(numbers, "2147483647"), true, func(t *trail.Trail) { t.Count = -1 }},
		{record.HeaderOriginalPartition, append(numbers, "2147483648"), false, func(t *trail.Trail) { t.Partition = -1 }},
		{record.HeaderOriginalOffset, numbers, false, func(t *trail.Trail) { t.Offset = -1 }},
		{record.HeaderOriginalTopic, []string{"", "..", "a b"}, false, func(t *trail.Trail) { t.Topic = "" }},
		{record.HeaderOriginalTimestamp, []string{"", "today"}, true, func(t *trail.Trail) { t.Timestamp = time.Time{} }},
		{record.HeaderFailureKind, []string{"\x1b[2J", strings.Repeat("a", 33)}, true, func(t *trail.Trail) { t.Kind = "" }},
	} {
		for _, value := range tc.values {
			want := full
			tc.spoil(&want)
			if got, valid := trail.Read(slices.Concat(golden, headers(tc.header, value))); got != want || valid != tc.valid {
				t.Errorf("%s=%q: %+v, %v", tc.header, value, got, valid)
			}
		}
	}
	if got, valid := trail.Read(nil); valid || got != (trail.Trail{Count: -1, Partition: -1, Offset: -1}) {
		t.Errorf("no headers: %+v, %v", got, valid)
	}
}

func BenchmarkStamp(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		trail.Stamp(golden, full)
	}
}

func TestStampAllocatesTwice(t *testing.T) { //nolint:paralleltest // AllocsPerRun counts the whole process.
	if n := testing.AllocsPerRun(100, func() { trail.Stamp(golden, full) }); n > 2 {
		t.Errorf("%v allocations", n)
	}
}

// Whatever Read makes of a header survives a hop unchanged and within its bounds.
func FuzzRead(f *testing.F) {
	for i, h := range golden {
		for _, value := range []string{string(h.Value), "", "-1", "\xff\xfe", "9999-12-31T23:59:59.9999-01:00", strings.Repeat("é", 5000)} {
			f.Add(uint8(i), value)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		in := slices.Concat(golden, headers(golden[int(which)%len(golden)].Key, value, "user", value))
		first, valid := trail.Read(in)
		out := trail.Stamp(in, first)
		if second, stillValid := trail.Read(out); second != first || stillValid != valid {
			t.Fatalf("%+v became %+v", first, second)
		}
		if len(first.Error) > trail.MaxError || len(first.Stack) > trail.MaxStack || !utf8.ValidString(first.Error) || !utf8.ValidString(first.Stack) {
			t.Fatalf("out of bounds: %+v", first)
		}
		if got := trail.Strip(out); !reflect.DeepEqual(got, headers("user", value)) {
			t.Fatalf("the user's headers became %q", got)
		}
	})
}

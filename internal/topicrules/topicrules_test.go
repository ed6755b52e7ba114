package topicrules_test

import (
	"maps"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fxharbor/harbor/internal/topicrules"
)

func TestOrdinaryTopicsAreNotFailures(t *testing.T) {
	t.Parallel()
	for _, topic := range []string{"orders", "dlq", "orders-retry", "orders-retry-x", "orders-dlq-audit", "payments.error", "a.b.errors", "a.retry.1"} {
		if topicrules.IsFailure(topic) {
			t.Errorf("%s counts as a failure topic", topic)
		}
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	for topic, want := range map[string]string{
		"Az09._-": "", "...": "", strings.Repeat("a", 249): "",
		"": "empty", ".": "reserved", "..": "reserved", strings.Repeat("a", 250): "250 bytes",
		"a b": "' '", "caf\u00e9": `'\u00e9'`, "a\n": `'\n'`, "a\xff": "ASCII",
	} {
		err := topicrules.Check(topic)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("Check(%.20q) = %v, want %q", topic, err, want)
		}
	}
}

func TestSettings(t *testing.T) {
	t.Parallel()
	want := map[string]string{
		"cleanup.policy": "delete", "retention.ms": "604805000", "retention.bytes": "-1",
		"max.message.bytes": "2162712", "min.insync.replicas": "1",
	}
	if got := topicrules.Settings(nil, 5*time.Second); !maps.Equal(got, want) {
		t.Errorf("with no source: %v", got)
	}

	source := map[string]string{
		"cleanup.policy": "compact", "retention.ms": "1000", "retention.bytes": "5",
		"max.message.bytes": "1000", "min.insync.replicas": "2", "message.timestamp.type": "LogAppendTime",
	}
	want["retention.ms"], want["max.message.bytes"], want["min.insync.replicas"] = "604800000", "67536", "2"
	if got := topicrules.Settings(source, time.Minute); !maps.Equal(got, want) {
		t.Errorf("retry level: %v", got)
	}
	for retention, ms := range map[time.Duration]string{0: "-1", time.Hour: "3600000", time.Microsecond: "1"} {
		want["retention.ms"] = ms
		if got := topicrules.DeadSettings(source, retention); !maps.Equal(got, want) {
			t.Errorf("dead letters kept for %v: %v", retention, got)
		}
	}
}

func TestSettingsAtTheLimits(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ key, source, want string }{
		{"retention.ms", "-1", "-1"},
		{"retention.ms", strconv.Itoa(math.MaxInt64), "-1"},
		{"retention.ms", "2592000000", "2592001000"},
		{"max.message.bytes", "2147483647", "2147483647"},
	} {
		if got := topicrules.Settings(map[string]string{tc.key: tc.source}, time.Second)[tc.key]; got != tc.want {
			t.Errorf("%s=%s gives %s, want %s", tc.key, tc.source, got, tc.want)
		}
	}
}

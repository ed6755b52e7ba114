package health_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/fxharbor/harbor/consumer"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/harbortest"
	"github.com/fxharbor/harbor/health"
	"github.com/fxharbor/harbor/internal/bounded"
	"github.com/fxharbor/harbor/internal/testdrivers"
	"github.com/fxharbor/harbor/internal/testenv"
	"github.com/fxharbor/harbor/outbox"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/redrive"
)

type backlog func(context.Context) (int64, time.Duration, error)

func (b backlog) Backlog(ctx context.Context) (int64, time.Duration, error) { return b(ctx) }

// busy is an app that has done one of everything.
func busy(t *testing.T, options ...fx.Option) *rig {
	t.Helper()
	waiting := backlog(func(context.Context) (int64, time.Duration, error) { return 4, time.Minute, nil })
	app := start(t, append(options, tag("retry=1s,breaker,tx,when=type:order"), harbortest.Replace[outbox.Backlogger](waiting),
		listen(func(_ context.Context, m *message) error {
			if m.Value == "bad" {
				return errDown
			}
			return nil
		}))...)
	sender := producer.For[string](app.Producer(), "orders")
	for _, value := range []string{"good", "good", "good", "bad"} {
		must(t, sender.Send(t.Context(), "", value, producer.Header("type", "order")))
	}
	must(t, sender.Send(t.Context(), "", "another type"))
	app.Drain()
	app.awaitSeries(`harbor_messages_total{listener="orders",outcome="dead_lettered"}`, 1)
	return app
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		reader := sdk.NewManualReader()
		app := busy(t, harbortest.Driver(d), fx.Supply(sdk.NewMeterProvider(sdk.WithReader(reader))))
		app.awaitSeries(`harbor_outbox_backlog`, 4)
		got := app.scrape()
		for series, want := range map[string]float64{
			`harbor_messages_total{listener="orders",outcome="handled"}`:      3,
			`harbor_messages_total{listener="orders",outcome="retried"}`:      1,
			`harbor_retries_total{level="1",listener="orders"}`:               1,
			`harbor_skipped_total{group="test.orders",listener="orders"}`:     1,
			`harbor_handler_duration_seconds_count{listener="orders"}`:        5,
			`harbor_send_duration_seconds_count{outcome="ok",topic="orders"}`: 5,
			`harbor_breaker_state{breaker="orders",state="closed"}`:           1,
			`harbor_outbox_oldest_seconds`:                                    60,
		} {
			if got[series] != want {
				t.Errorf("%s = %v, want %v", series, got[series], want)
			}
		}
		for _, series := range []string{
			`harbor_commits_total{group="test.orders",listener="orders"}`, `harbor_rebalances_total{group="test.orders",listener="orders"}`,
			`harbor_transactions_total{group="test.orders",listener="orders",outcome="committed"}`,
			`harbor_handler_duration_seconds_sum{listener="orders"}`, `harbor_send_duration_seconds_sum{outcome="ok",topic="orders"}`,
		} {
			if got[series] <= 0 {
				t.Errorf("%s = %v", series, got[series])
			}
		}
		for series := range got {
			if !strings.HasPrefix(series, "harbor_") {
				t.Errorf("/metrics has %s", series)
			}
		}

		var collected metricdata.ResourceMetrics
		must(t, reader.Collect(t.Context(), &collected))
		var names []string
		for _, scope := range collected.ScopeMetrics {
			for _, m := range scope.Metrics {
				names = append(names, m.Name)
			}
		}
		for _, name := range []string{"harbor.messages", "harbor.lag", "harbor.handler.duration", "harbor.send.duration"} {
			if !slices.Contains(names, name) {
				t.Errorf("the app's own provider has no %s among %q", name, names)
			}
		}
	})
}

func TestDeadLetterDepthFallsWithARedrive(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		const series = `harbor_dead_letters{cluster="",topic="test.orders-dlq"}`
		var redriver *redrive.Redriver
		var fixed atomic.Bool
		app := start(t, harbortest.Driver(d), fx.Populate(&redriver), listen(func(context.Context, *message) error {
			if fixed.Load() {
				return nil
			}
			return errDown
		}))
		for range 3 {
			harbortest.Publish(app.App, "orders", "", "a")
		}
		app.Drain()
		app.awaitSeries(series, 3)

		fixed.Store(true)
		_, err := redriver.Run(t.Context(), deadTopic, redrive.Options{Max: 2})
		must(t, err)
		// The app's own monitor would reuse its count for 10 s.
		app.pages = watch(t, health.Sources{Engine: app.Engine(), DeadLetters: redriver.Depths})
		app.awaitSeries(series, 1)
	})
}

var (
	selector = regexp.MustCompile(`(harbor_\w+)(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)(=~|!=|=)\\?"([^"\\]*)`)
)

func TestEverySeriesThatRulesDashboardAndManualUseExists(t *testing.T) {
	t.Parallel()
	app := busy(t)
	app.Await("the slow counts", func() bool {
		_, body := app.get("/metrics")
		return strings.Contains(body, "harbor_dead_letters{") && strings.Contains(body, "harbor_outbox_backlog ")
	})
	scraped := slices.Collect(maps.Keys(app.scrape()))
	for _, file := range []string{"../deploy/alerts.yml", "../deploy/dashboard.json", "../docs/observability.md"} {
		text, err := os.ReadFile(file)
		must(t, err)
		uses := selector.FindAllStringSubmatch(string(text), -1)
		if len(uses) == 0 {
			t.Errorf("%s uses no series", file)
		}
		for _, use := range uses {
			if !slices.ContainsFunc(scraped, func(series string) bool { return selects(use[1], use[2], series) }) {
				t.Errorf("%s uses %s, which a scrape does not have", file, use[0])
			}
		}
	}
}

// selects wants each matcher's label, and its value where that is exact. Prometheus adds job.
func selects(name, matchers, series string) bool {
	if got, _, _ := strings.Cut(series, "{"); got != name && got != name+"_count" {
		return false
	}
	return !slices.ContainsFunc(matcher.FindAllStringSubmatch(matchers, -1), func(m []string) bool {
		want := m[1] + `="`
		if m[2] == "=" {
			want += m[3] + `"`
		}
		return m[1] != "job" && !strings.Contains(series, want)
	})
}

func TestEveryAlertFires(t *testing.T) {
	t.Parallel()
	rules, err := os.ReadFile("../deploy/alerts.yml")
	must(t, err)
	tests, err := os.ReadFile("../deploy/alerts_test.yml")
	must(t, err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllSubmatch(rules, -1) {
		if !regexp.MustCompile(`alertname: ` + string(alert[1]) + `\s+exp_alerts:\s+- `).Match(tests) {
			t.Errorf("no test expects %s to fire", alert[1])
		}
	}
	if out, err := exec.CommandContext(t.Context(), testenv.Program(t, "promtool"), "test", "rules", "../deploy/alerts_test.yml").CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

func TestPagesAnswerWithTheBrokerDown(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		app := start(t, harbortest.Driver(d), listen(returns(nil)))
		harbortest.Publish(app.App, "orders", "", "a").Outcome()
		defer app.Broker().Outage()()
		began := time.Now()
		if got := app.scrape()[`harbor_messages_total{listener="orders",outcome="handled"}`]; got != 1 {
			t.Errorf("handled = %v", got)
		}
		if took := time.Since(began); took > 10*time.Second {
			t.Errorf("a scrape took %v, past Prometheus's default timeout", took)
		}
		app.wantHealthy()
	})
}

// still is an engine that always has the same status.
type still []consumer.ListenerStatus

func (still) Ready() bool { return true }
func (still) Err() error  { return nil }
func (s still) Status(context.Context) consumer.Status {
	return consumer.Status{Ready: true, Listeners: s}
}

func watch(t *testing.T, sources health.Sources) pages {
	t.Helper()
	monitor := health.NewMonitor(sources)
	t.Cleanup(func() { monitor.Close(context.Background()) })
	handler, err := health.NewHandler(monitor)
	must(t, err)
	return pages{t, handler}
}

func TestFailedOrHungCountKeepsItsLastValue(t *testing.T) {
	t.Parallel()
	core, logs := observer.New(zap.WarnLevel)
	var calls atomic.Int64
	p := watch(t, health.Uncached(health.Sources{Engine: still{}, Log: zap.New(core),
		Outbox: backlog(func(ctx context.Context) (int64, time.Duration, error) {
			if n := calls.Add(1); n == 1 {
				return 7, 0, nil
			} else if n == 5 {
				<-ctx.Done()
			}
			return 0, 0, errDown
		})}))
	for calls.Load() < 5 {
		p.scrape()
	}
	if got := p.scrape()["harbor_outbox_backlog"]; got != 7 || logs.Len() != 1 || calls.Load() != 5 {
		t.Errorf("backlog %v, with %d warnings after %d counts", got, logs.Len(), calls.Load())
	}
}

func TestTopicLabelIsBounded(t *testing.T) {
	t.Parallel()
	partitions := make([]consumer.PartitionStatus, 1000)
	for i := range partitions {
		partitions[i] = consumer.PartitionStatus{Source: fmt.Sprint("tenant-", i), Lag: 1}
	}
	var count, sum float64
	for series, lag := range watch(t, health.Sources{Engine: still{{Groups: []consumer.GroupStatus{{Partitions: partitions}}}}}).scrape() {
		if strings.HasPrefix(series, "harbor_lag_records") {
			count, sum = count+1, sum+lag
		}
	}
	if count != bounded.Most+1 || sum != 1000 {
		t.Errorf("%v series with a lag of %v in all", count, sum)
	}
}

func TestPartialDeadLetterCountsAreUsed(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	app := start(t, listen(func(context.Context, *message) error { return nil }))
	app.pages = watch(t, health.Uncached(health.Sources{Engine: app.Engine(),
		DeadLetters: func(context.Context, string, []string) (map[string]int64, error) {
			if calls.Add(1) == 1 {
				return map[string]int64{"a": 1, "b": 2}, errDown
			}
			return map[string]int64{"a": 3}, errDown
		}}))
	app.awaitSeries(`harbor_dead_letters{cluster="",topic="a"}`, 3)
	app.awaitSeries(`harbor_dead_letters{cluster="",topic="b"}`, 2)
}

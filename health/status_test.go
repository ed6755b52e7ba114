package health_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/harbortest"
	"github.com/fxharbor/harbor/internal/testdrivers"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/record"
)

var errDown = errors.New("payments are down")

func TestStatusSaysWhyAndProbesStayGood(t *testing.T) {
	t.Parallel()
	const stream = `{group="test.orders",level="0",listener="orders",topic="orders"}`
	cases := map[string]struct {
		tag     string
		err     error // Nil blocks the handler.
		before  func(*rig)
		why     string
		series  string // It comes to 1.
		records int
	}{
		"not due": {tag: "retry=1h", err: errDown, why: `not due until \d{4}-.*Z`, series: "harbor_parked" + strings.Replace(stream, "0", "1", 1)},
		"breaker open": {
			tag: "onfail=block,breaker,breaker.min=1,breaker.open=1h", err: errDown,
			why: `breaker.* open`, series: `harbor_breaker_state{breaker="orders",state="open"}`,
		},
		"hop refused": {
			err: errDown, before: func(r *rig) { r.Broker().RefuseWrites(deadTopic) },
			why: `hop to test.orders-dlq refused: .*grant the service Write`, series: "harbor_held" + stream,
		},
		"hold":     {err: listener.Hold(errDown, time.Hour), why: `offset 0 is held: payments are down`, series: "harbor_held" + stream},
		"slow key": {tag: "order=key", why: `key "k-1" \(offset 0\) running for \d+s`, series: `harbor_in_flight{listener="orders"}`},
		"memory":   {records: 40, why: `memory budget`, series: `harbor_in_flight{listener="orders"}`},
		"paused": {
			before: func(r *rig) { must(r.t, r.Engine().Pause("orders")) },
			why:    `paused`, series: "harbor_lag_records" + stream,
		},
	}
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		for name, tc := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				options := []fx.Option{harbortest.Driver(d), harbortest.RealDelays(), tag(tc.tag),
					harbortest.Configure(func(c *config.Config) { c.Memory = 64 * config.KiB })}
				app := start(t, append(options, listen(func(context.Context, *message) error {
					if tc.err == nil {
						<-t.Context().Done()
					}
					return tc.err
				}))...)
				if tc.before != nil {
					tc.before(app)
				}
				for range max(tc.records, 1) {
					harbortest.Publish(app.App, "orders", "k-1", strings.Repeat("secret", 500))
				}
				why := regexp.MustCompile(tc.why)
				app.Await("/status to say "+tc.why, func() bool { return why.MatchString(app.reasons()) })
				app.awaitSeries(tc.series, 1)
				app.wantHealthy()
				for _, page := range []string{"/status", "/metrics"} {
					if _, body := app.get(page); strings.Contains(body, "secret") {
						t.Errorf("%s shows the payload: %s", page, body)
					}
				}
			})
		}
	})
}

func TestLagGrowsWhilePaused(t *testing.T) {
	t.Parallel()
	const stream = `{group="test.orders",level="0",listener="orders",topic="orders"}`
	app := start(t, listen(returns(nil)), harbortest.Configure(func(c *config.Config) { c.Memory = 16 * config.KiB }))
	must(t, app.Engine().Pause("orders"))
	for i := range 20 {
		app.PublishRecords(record.Record{Topic: "orders", Value: make([]byte, 2000), Timestamp: time.Now().Add(-time.Hour)})
		app.awaitSeries("harbor_lag_records"+stream, float64(i+1))
	}
	app.Await("an hour's lag", func() bool { return app.scrape()["harbor_lag_seconds"+stream] >= 3600 })
	must(t, app.Engine().Resume("orders"))
	app.awaitSeries("harbor_lag_records"+stream, 0)
	app.awaitSeries("harbor_lag_seconds"+stream, 0)
}

func TestPagesAreReadOnly(t *testing.T) {
	t.Parallel()
	app := start(t, listen(returns(nil)))
	app.want("/pause", http.StatusNotFound, "/status")
	w := httptest.NewRecorder()
	app.handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/status", nil))
	if w.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST /status = %d", w.Code)
	}
}

// A null in a list's place would stop the runbook's jq.
func TestStatusHasEmptyListsAndNoNulls(t *testing.T) {
	t.Parallel()
	type Idle struct {
		L listener.Func[string] `harbor:"pattern=nothing-.*"`
	}
	idle := fxharbor.Controller[*Idle](func() *Idle { return &Idle{func(context.Context, *listener.Message[string]) error { return nil }} })
	for _, listeners := range []fx.Option{fx.Options(), idle} {
		if page, err := json.Marshal(harbortest.Start(t, listeners).Status()); err != nil || bytes.Contains(page, []byte("null")) {
			t.Errorf("status = %s, %v", page, err)
		}
	}
}

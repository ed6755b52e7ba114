package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/fx"

	"github.com/fxharbor/harbor/event"
	"github.com/fxharbor/harbor/idempotency"
	"github.com/fxharbor/harbor/internal/testenv"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/store/postgres"
)

// combinations returns every tag that has one choice from each list. An empty choice leaves the key out.
func combinations(lists ...[]string) []string {
	tags := []string{""}
	for _, choices := range lists {
		var longer []string
		for _, tag := range tags {
			for _, choice := range choices {
				longer = append(longer, strings.Trim(tag+","+choice, ","))
			}
		}
		tags = longer
	}
	return tags
}

// database gives the app a schema of its own.
func (w *world) database() fx.Option {
	cfg := must(pgxpool.ParseConfig(testenv.Postgres(w)))
	cfg.ConnConfig.RuntimeParams["search_path"] = w.service
	pool := must(pgxpool.NewWithConfig(w.Context(), cfg))
	must(pool.Exec(w.Context(), "create schema "+w.service))
	w.Cleanup(func() {
		must(pool.Exec(context.Background(), "drop schema "+w.service+" cascade"))
		pool.Close()
	})
	w.check(postgres.Migrate(w.Context(), pool))
	return fx.Options(fx.Supply(pool), fx.Provide(postgres.NewDatabase))
}

// forwarder makes a listener that sends each order on under its own name. The order "flaky" fails
// once, and "poison" for good.
func forwarder(name, tag string, out *producer.Sender[order]) listener.Endpoint {
	forward := func(ctx context.Context, m *message) error {
		switch {
		case m.Value.ID == "poison":
			return listener.Permanent(errBoom)
		case m.Value.ID == "flaky" && m.Attempt == 1:
			return errBoom
		}
		return out.Send(ctx, name, m.Value)
	}
	e := listener.Bind(&single[order]{handle: forward})
	if strings.Contains(tag, "batch=") {
		e = listener.Bind(&batched{handle: func(ctx context.Context, b *batch) error {
			for i, m := range b.Messages {
				b.Fail(i, forward(ctx, m))
			}
			return nil
		}})
	}
	return e.WithTag(fmt.Sprintf("name=%s,group=%[1]s,%s", name, tag))
}

func TestEveryKeyWorksWithEveryOther(t *testing.T) {
	for _, tx := range []string{"", "tx", "tx=sql"} {
		t.Run(tx, func(t *testing.T) {
			alone(t, func(w *world) {
				var p *producer.Producer
				options := []fx.Option{fx.Populate(&p), fx.Provide(idempotency.NewMemory)}
				if tx == "tx=sql" {
					options = append(options, w.database())
				}
				w.create(w.topic, 1)
				w.create(w.output(), 1)
				for _, id := range []string{"a", "flaky", "b", "twice", "poison", "twice", "c"} {
					r := orderRecord(id, "x-message-id="+id)
					r.Key = []byte{byte(len(id))}
					w.send(r)
				}
				a := w.start("", options...)

				tags, want, letters := map[string]string{}, map[string][]string{}, map[string]int{}
				var endpoints []listener.Endpoint
				for i, tag := range combinations([]string{"topic=" + w.topic}, []string{tx}, orders, []string{"", "batch=4,wait=10ms"},
					[]string{"", "retry=10ms", "onfail=block,backoff=10ms"}, []string{"", "breaker"}, []string{"", "idempotent"}) {
					name := fmt.Sprint(w.service, "-", i)
					endpoint := forwarder(name, tag, producer.For[order](p, w.output()))
					triesAgain := strings.Contains(tag, "retry") || strings.Contains(tag, "block")
					if !triesAgain && strings.Contains(tag, "breaker") { // The one contradiction.
						mentions(w, a.engine.Add(w.Context(), endpoint), "breaker", "retry", "onfail=block")
						continue
					}
					endpoints, tags[name], want[name], letters[name] = append(endpoints, endpoint), tag, []string{"a", "b", "c", "twice"}, 2
					if triesAgain {
						want[name], letters[name] = append(want[name], "flaky"), 1
					}
					if tx != "tx=sql" && !strings.Contains(tag, "idempotent") {
						want[name] = append(want[name], "twice")
					}
				}
				w.check(a.engine.Add(w.Context(), endpoints...))
				total := 0
				for name := range tags {
					w.awaitDrained(name, w.topic)
					w.awaitDrained(name, name+"."+w.topic+"-retry-1")
					total += len(want[name])
				}
				outputs := w.expect(w.output(), total)
				a.stop()
				for _, dead := range eventsOf[event.DeadLettered](a) {
					letters[dead.Listener]--
				}
				for name, tag := range tags {
					same(w, "outputs of "+tag, sorted(idsOf(outputs, name)), sorted(want[name])...)
					equal(w, "dead letters missing from "+tag, letters[name], 0)
				}
			})
		})
	}
}

func idsOf(outputs []*kgo.Record, key string) (ids []string) {
	for _, r := range slices.DeleteFunc(slices.Clone(outputs), func(r *kgo.Record) bool { return string(r.Key) != key }) {
		ids = append(ids, strings.Split(string(r.Value), `"`)[3])
	}
	return ids
}

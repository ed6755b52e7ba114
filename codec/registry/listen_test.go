package registry_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"go.uber.org/fx"

	"github.com/fxharbor/harbor/codec/avro"
	"github.com/fxharbor/harbor/codec/internal/shop"
	"github.com/fxharbor/harbor/codec/protobuf"
	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/harbortest"
	"github.com/fxharbor/harbor/internal/testdrivers"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/record"
)

type Orders struct {
	listener.KeyedOf[string, *shop.Order] `harbor:"topic=orders,codec=protobuf,codec.key=avro"`
	seen                                  chan string
}

func (o *Orders) Handle(_ context.Context, m *listener.KeyedMessage[string, *shop.Order]) error {
	o.seen <- m.Key + "=" + m.Value.GetId()
	return nil
}

func listen(t *testing.T, d driver.Driver, s *server, inHeader bool) (app *harbortest.App, seen func() []string) {
	orders := &Orders{seen: make(chan string, 10)}
	app = harbortest.Start(t, harbortest.Driver(d), harbortest.Topic("orders", 1),
		fxharbor.Codec(avro.New), fxharbor.Codec(protobuf.New), fx.Supply(orders), fxharbor.Listen[*Orders](),
		harbortest.Configure(func(c *config.Config) {
			c.Registry = config.Registry{URLs: []string{s.url}, Register: true, IDInHeader: inHeader}
		}))
	return app, func() (all []string) {
		app.Drain()
		for len(orders.seen) > 0 {
			all = append(all, <-orders.seen)
		}
		return all
	}
}

func TestKeysAndValuesReachAListener(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		for _, inHeader := range []bool{false, true} {
			s := newServer(t)
			app, seen := listen(t, d, s, inHeader)
			sender := producer.ForKeyed[string, *shop.Order](app.Producer(), "orders", producer.Codec("protobuf"), producer.KeyCodec("avro"))
			if err := errors.Join(sender.Send(t.Context(), "a", &shop.Order{Id: "o-1"}), sender.Tombstone(t.Context(), "b")); err != nil {
				t.Fatal(err)
			}
			if got := seen(); !slices.Equal(got, []string{"a=o-1", "b="}) || !s.SubjectExists("orders-key") {
				t.Errorf("id in header %v: saw %q", inHeader, got)
			}
		}
	})
}

func TestOutageHoldsAndBadRecordsAreDeadLettered(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		s := newServer(t)
		s.seed(1, sr.TypeProtobuf, `syntax = "proto3"; package shop; message Order { string id = 1; }`)
		s.failWith(status(503))
		app, seen := listen(t, d, s, false)
		valid := record.Record{Topic: "orders", Value: framed(1, "\x00\x0a\x03o-1").Data}
		unknown := record.Record{Topic: "orders", Value: framed(2, "\x00").Data}
		unframed := record.Record{Topic: "orders", Value: []byte("{}")}
		app.PublishRecords(slices.Concat([]record.Record{valid, unframed}, slices.Repeat([]record.Record{unknown}, 200), []record.Record{valid})...)

		app.Await("several lookups", func() bool { return s.requests.Load() >= 3 })
		if dead, committed := app.DeadLetters("Orders"), app.Committed("Orders", "orders"); len(dead) > 0 || committed[0] > 0 {
			t.Fatalf("in the outage: %d dead letters, committed %d", len(dead), committed)
		}
		s.fault.Store(nil)
		before := s.requests.Load()
		if got := seen(); !slices.Equal(got, []string{"=o-1", "=o-1"}) {
			t.Errorf("saw %q", got)
		}
		dead := app.DeadLetters("Orders")
		if len(dead) != 201 || dead[0].Trail.Kind != "decode" || !strings.Contains(dead[200].Trail.Error, "schema 2 is unknown") {
			t.Errorf("%d dead letters", len(dead))
		}
		if n := s.requests.Load() - before; n > 20 {
			t.Errorf("%d requests for two ids", n)
		}
	})
}

type Forwarder struct {
	listener.Of[string] `harbor:"topic=ids"`
	orders              *producer.Sender[*shop.Order]
}

func (f *Forwarder) Handle(ctx context.Context, m *listener.Message[string]) error {
	return f.orders.Send(ctx, "", &shop.Order{Id: m.Value})
}

func TestOutageHoldsAHandlerThatSends(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		s := newServer(t)
		s.failWith(status(503))
		app := harbortest.Start(t, harbortest.Driver(d), harbortest.Topic("ids", 1), harbortest.Topic("orders", 1), fxharbor.Codec(protobuf.New),
			fxharbor.Listen[*Forwarder](func(p *producer.Producer) *Forwarder {
				return &Forwarder{orders: producer.For[*shop.Order](p, "orders", producer.Codec("protobuf"))}
			}),
			harbortest.Configure(func(c *config.Config) { c.Registry = config.Registry{URLs: []string{s.url}, Register: true} }))
		harbortest.Publish(app, "ids", "", "o-1")
		failures := func() int { return len(app.DeadLetters("Forwarder")) + len(app.Retries("Forwarder")) }

		app.Await("several lookups", func() bool { return s.requests.Load() >= 3 || failures() > 0 })
		if committed := app.Committed("Forwarder", "ids"); committed[0] > 0 {
			t.Errorf("committed %d in the outage", committed)
		}
		s.fault.Store(nil)
		app.Drain()
		if sent, failed := len(app.Records("orders")), failures(); sent != 1 || failed > 0 {
			t.Errorf("%d sent and %d failed, want 1 and 0", sent, failed)
		}
	})
}

func TestAnAnswerThatComesAfterTheDeadlineIsStillEncoded(t *testing.T) {
	t.Parallel()
	type Late struct {
		Answer listener.ReplyFunc[string, Evolved] `harbor:"topic=ask,codec=avro,timeout=1ms"`
	}
	s := newServer(t)
	s.seed(1, sr.TypeAvro, `"string"`)
	app := harbortest.Start(t, harbortest.Topic("ask.reply", 1), fxharbor.Codec(avro.New),
		fxharbor.Controller[*Late](func() *Late {
			return &Late{func(ctx context.Context, _ *listener.Message[string]) (Evolved, error) {
				<-ctx.Done()
				return Evolved{}, nil
			}}
		}),
		harbortest.Configure(func(c *config.Config) { c.Registry = config.Registry{URLs: []string{s.url}, Register: true} }))
	request := record.Record{Topic: "ask", Value: framed(1, "\x02a").Data}
	request.Headers.Add("kafka_correlationId", "id")
	request.Headers.Add("kafka_replyTopic", "ask.reply")
	request.Headers.Add("kafka_replyPartition", "0")
	app.PublishRecords(request)
	app.Drain()
	if answers, failed := len(app.Records("ask.reply")), len(app.DeadLetters("Answer")); answers != 1 || failed > 0 {
		t.Errorf("%d answers and %d failures, want 1 and 0", answers, failed)
	}
}

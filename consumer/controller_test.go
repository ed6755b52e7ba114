package consumer_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/producer"
)

type refund struct {
	Cents int `json:"cents" validate:"gt=0"`
}

type shop struct {
	Created  listener.Func[order]       `harbor:"when=type:created,retry=10ms"`
	Refunded listener.BatchFunc[refund] `harbor:"when=type:refunded,wait=10ms"`
}

func TestAControllersFieldsShareOneOrder(t *testing.T) {
	each(t, func(w *world) {
		w.create(w.topic, 1)
		typed := func(kind, value string) *kgo.Record {
			r := orderRecord("", "type="+kind)
			r.Value = []byte(value)
			return r
		}
		w.send(orderRecord("a", "type=created"), typed("refunded", `{"cents":1}`), typed("other", "never decoded"), orderRecord("untyped"),
			typed("refunded", `{"cents":2}`), orderRecord("bad", "type=created"), typed("refunded", `{"cents":3}`))
		var seen tape[string]
		a := w.start("", fxharbor.Controller[*shop](func() *shop {
			return &shop{
				Created: func(_ context.Context, m *message) error {
					if m.Attempt == 1 {
						seen.add(m.Value.ID)
					}
					if m.Value.ID == "bad" {
						return errBoom
					}
					return nil
				},
				Refunded: func(_ context.Context, b *listener.Batch[refund]) error {
					for _, m := range b.Messages {
						seen.add(fmt.Sprint(m.Value.Cents))
					}
					return nil
				},
			}
		}), setting(func(c *config.Config) {
			c.Listeners = map[string]string{"created": "topic=" + w.topic, "REFUNDED": "topic=" + w.topic}
		}))
		equal(w, "levels failed", header(w.expect(w.dlq(), 1)[0], "x-retry-count"), "2")
		w.awaitDrained(w.group())
		same(w, "order", seen.all(), "a", "1", "2", "bad", "3")
		equal(w, "skipped", a.status().Groups[0].Skipped, 2)
	})
}

func TestAControllersSubscriptionsMayShareAGroupUnderTx(t *testing.T) {
	type twoTopics struct {
		First, Second listener.Func[order] `harbor:"when=type:created,tx"`
	}
	each(t, func(w *world) {
		other := w.topic + "-other"
		w.create(w.topic, 1)
		w.create(other, 1)
		w.send(orderRecord("a", "type=created"), to(other, orderRecord("b", "type=created")))
		a := w.start("", fxharbor.Controller[*twoTopics](func() *twoTopics { return &twoTopics{succeed, succeed} }), setting(func(c *config.Config) {
			c.Listeners = map[string]string{"first": "topic=" + w.topic + ",group=" + w.group(), "second": "topic=" + other + ",group=" + w.group()}
		}))
		w.until("both have committed", func() bool {
			offsets, _ := w.admin.FetchOffsets(w.Context(), w.group())
			return offsets[w.topic][0].At == 1 && offsets[other][0].At == 1
		})
		a.stop()
	})
}

func TestSendsFollowFromTheMessageAndPassProducerMiddleware(t *testing.T) {
	each(t, func(w *world) {
		w.create(w.topic, 1)
		w.create(w.output(), 1)
		w.send(orderRecord("a", "x-message-id=m-1", "x-correlation-id=c-1"), orderRecord("b"))
		a := w.start("",
			w.handleAndSend(func(ctx context.Context, m *message, out *producer.Sender[order]) error {
				m.Logger().Info("forwarding")
				return out.Send(ctx, "", m.Value)
			}),
			fxharbor.ProducerMiddleware(func(next producer.SendFunc) producer.SendFunc {
				return func(ctx context.Context, out *producer.Outgoing) error {
					out.Records[0].Headers.Add("tenant", "t-1")
					return next(ctx, out)
				}
			}))
		var got []string
		for _, r := range w.expect(w.output(), 2) {
			got = append(got, header(r, "x-correlation-id"), header(r, "x-causation-id"), header(r, "tenant"))
		}
		same(w, "headers", got, "c-1", "m-1", "t-1", w.topic+"/0/1", w.topic+"/0/1", "t-1")
		mentions(w, a.logs.FilterMessage("forwarding").All()[0].ContextMap(), "correlation_id:c-1", "listener:orders", "offset:0")
	})
}

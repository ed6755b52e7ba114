package reply_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/fxharbor/harbor/consumer"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/harbortest"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/reply"
)

func inBothModes(t *testing.T, tag string, test func(*rig), options ...fx.Option) {
	t.Parallel()
	for _, mode := range []string{"tx=off", "tx"} {
		t.Run(mode, func(t *testing.T) {
			each(t, test, append(slices.Clip(options), harbortest.Override("Price", mode+","+tag))...)
		})
	}
}

func TestEachRequestGetsOneFinalReply(t *testing.T) {
	inBothModes(t, "", func(r *rig) {
		r.quotes(r.price, "tea", 2, 200)
		r.quotes(r.price, "flaky", 3, 300)
		r.quotes(r.price, "audited", 4, 400)
		r.quotes(r.price, "nothing", 5, 0)
		r.fails(errOf(r.price.Call(r.Context(), "", Ask{"broken", 1})), "the … failed")
		r.fails(errOf(r.price.Call(r.Context(), "", Ask{"tea", -1})), "the answer cannot be sent")
		r.fails(errOf(reply.For[string, Quote](r.caller, "price").Call(r.Context(), "", "{not json")), "json")
		r.Drain()
		if replies, dead, audits := len(r.Records("price.reply")), len(r.DeadLetters("Price")), len(r.Records("audit")); replies != 7 || dead != 3 || audits != 1 {
			r.Errorf("%d replies, %d dead letters and %d audits; want 7, 3 and 1", replies, dead, audits)
		}
		r.fails(errOf(reply.For[string, string](r.caller, "shout").Call(r.Context(), "", "long")), "too large")
	})
}

func TestAnAnswerThatMiddlewareOverturnsIsNotSent(t *testing.T) {
	overturn := listener.Middleware(func(next listener.Handler) listener.Handler {
		return func(ctx context.Context, call *listener.Call) error {
			if call.Messages[0].Attempt > 1 {
				return nil
			}
			return errors.Join(next(ctx, call), errors.New("overturned"))
		}
	})
	each(t, func(r *rig) {
		r.PublishRecords(request("price.reply", "0"))
		r.Drain()
		if replies := r.Records("price.reply"); len(replies) > 0 || r.shop.calls.Load() != 1 {
			r.Errorf("replies: %v", replies)
		}
	}, fxharbor.Middleware(overturn), harbortest.Override("Price", "attempts=2"))
}

func request(topic, partition string) record.Record {
	r := record.Record{Topic: "price", Value: []byte(`{"sku":"tea","count":1}`)}
	r.Headers.Add("kafka_correlationId", "id")
	r.Headers.Add("kafka_replyTopic", topic)
	r.Headers.Add("kafka_replyPartition", partition)
	return r
}

func TestABadAddressIsDeadLetteredAndWedgesNothing(t *testing.T) {
	inBothModes(t, "reply=price.reply|second|missing", func(r *rig) {
		r.PublishRecords(
			request("payments", "0"), request("missing", "0"), request("price.reply", "3"), request("price.reply", "-2"), request("price.reply", "NaN"),
			request("", ""), request("second", ""), request("price.reply", "2"),
		)
		r.Drain()
		var why []string
		for _, dead := range r.DeadLetters("Price") {
			why = append(why, dead.Trail.Error)
		}
		for _, want := range []string{"not allowed", "no such topic", "no partition 3", "not a partition"} {
			if !strings.Contains(strings.Join(why, "\n"), want) || len(why) != 5 {
				r.Errorf("dead letters %q; want 5, one with %q", why, want)
			}
		}
		replies := r.Records("price.reply")
		if len(r.Records("payments")) > 0 || len(r.Records("second")) != 1 || len(replies) != 1 || replies[0].Partition != 2 || r.shop.calls.Load() != 3 {
			r.Errorf("%d calls, with replies %v", r.shop.calls.Load(), replies)
		}
		r.quotes(reply.For[Ask, Quote](r.caller, "price", reply.To("second")), "tea", 1, 100)
	}, append(slices.Clip(noNewTopics), harbortest.Topic("payments", 1), harbortest.Topic("second", 1))...)
}

func TestARefusedReplyFailsItsRequestAndWedgesNothing(t *testing.T) {
	inBothModes(t, "", func(r *rig) {
		r.Broker().RefuseWrites("price.reply")
		if got := r.PublishRecords(request("price.reply", "1"))[0].Outcome(); got != harbortest.DeadLettered || r.shop.calls.Load() != 2 {
			r.Errorf("%s after %d calls; want a dead letter after one on each level", got, r.shop.calls.Load())
		}
	})
}

func TestARequestWithReplyHeadersIsNotGivenUp(t *testing.T) {
	inBothModes(t, "retry=none", func(r *rig) {
		group := func() consumer.GroupStatus { return r.Status().Listeners[0].Groups[0] }
		heal := r.Broker().RefuseWrites(group().DeadLetters[0])
		copied := request("price.reply", "1")
		copied.Value = []byte(`{"sku":"broken","count":1}`)
		copied.Headers.Add("kafka_nest-is-disposed", "\x00")
		sent := r.PublishRecords(copied)[0]
		r.Await("its partition to hold", func() bool {
			return slices.ContainsFunc(group().Partitions, func(p consumer.PartitionStatus) bool { return strings.Contains(p.Why, "refused") })
		})
		if heal(); sent.Outcome() != harbortest.DeadLettered {
			r.Errorf("it was %s", sent.Outcome())
		}
	})
}

func TestACallerHearsOnlyAPublicErrorsText(t *testing.T) {
	each(t, func(r *rig) {
		for sku, want := range map[string]string{"private": "the request failed", "panic": "the request failed", "broken": "the … failed"} {
			failure, _ := errors.AsType[*reply.Error](errOf(r.price.Call(r.Context(), "", Ask{sku, 1})))
			if failure == nil || failure.Message != want {
				r.Errorf("%s: the caller heard %v, want %q", sku, failure, want)
			}
		}
		r.Drain()
		for _, dead := range r.DeadLetters("Price") {
			if !strings.Contains(dead.Trail.Error, "db-7") {
				r.Errorf("a dead letter says only %q", dead.Trail.Error)
			}
		}
	})
}

func TestInstancesGetTheirOwnRepliesAcrossRebalances(t *testing.T) {
	each(t, func(r *rig) {
		var calls sync.WaitGroup
		calls.Go(func() { r.quotes(r.price, "slow", 7, 700) })
		r.Await("the slow call", func() bool { return r.shop.calls.Load() == 1 })

		// More instances than partitions join and leave while that call waits.
		for instance := range 4 {
			var caller *reply.Caller
			app := r.Alongside(harbortest.Driver(r.driver), fx.Populate(&caller))
			client := reply.For[Ask, Quote](caller, "price")
			var own sync.WaitGroup
			for n := range 10 {
				own.Go(func() { r.quotes(client, "tea", 10*instance+n, 100*(10*instance+n)) })
			}
			if own.Wait(); instance == 0 {
				r.stop(app)
			}
		}
		r.Evict() // The reader too, which then starts again where it left off.
		close(r.shop.release)
		calls.Wait()
		r.quotes(r.price, "tea", 1, 100)
	})
}

func TestACallEndsAtItsDeadlineOrAtTheClose(t *testing.T) {
	each(t, func(r *rig) {
		silent := reply.For[Ask, Quote](r.caller, "silent")
		r.Await("a request to be sent within its deadline", func() bool {
			ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
			defer cancel()
			err := errOf(silent.Call(ctx, "", Ask{SKU: "tea"}))
			return errors.Is(err, reply.ErrNoReply) && errors.Is(err, context.DeadlineExceeded)
		})
		if err := errOf(silent.Call(r.Context(), "", Ask{})); !errors.Is(err, producer.ErrNotSent) {
			r.Errorf("an invalid request: %v", err)
		}
		before, ended := len(r.Records("silent")), make(chan error)
		go func() { ended <- errOf(silent.Call(r.Context(), "", Ask{SKU: "tea"})) }()
		r.Await("the request", func() bool { return len(r.Records("silent")) > before })
		r.stop(r.App)
		for _, err := range []error{<-ended, errOf(silent.Call(r.Context(), "", Ask{SKU: "tea"}))} {
			if !errors.Is(err, reply.ErrClosed) {
				r.Errorf("got %v, want ErrClosed", err)
			}
		}
	})
}

type relay struct {
	listener.ReplyOf[Ask, Quote] `harbor:"topic=relay,tx"`
	price                        *reply.Client[Ask, Quote]
}

func (l *relay) Handle(ctx context.Context, m *listener.Message[Ask]) (Quote, error) {
	return l.price.Call(ctx, "", m.Value)
}

func TestAHandlerCanCallInsideItsTransaction(t *testing.T) {
	each(t, func(r *rig) {
		r.quotes(reply.For[Ask, Quote](r.caller, "relay"), "tea", 2, 200)
	}, fxharbor.Respond[*relay](func(c *reply.Caller) *relay { return &relay{price: reply.For[Ask, Quote](c, "price")} }))
}

func TestAMissingReplyTopicFailsTheStart(t *testing.T) {
	t.Parallel()
	_, err := harbortest.TryStart(t, append(slices.Clip(noNewTopics), fx.Invoke(NewQuoteClient))...)
	if err == nil || !strings.Contains(err.Error(), `topic "quotes.reply" does not exist (no such topic); create it`) {
		t.Errorf("got %v", err)
	}
}

func TestARequestWithAReplysHeadersIsAnswered(t *testing.T) {
	each(t, func(r *rig) {
		for _, header := range []string{"kafka_nest-is-disposed", "kafka_nest-err"} {
			asked, stray := request("price.reply", "0"), request("price.reply", "0")
			asked.Headers.Add(header, "x")
			stray.Headers.Add(header, "x")
			stray.Headers.Delete("kafka_replyTopic")
			r.PublishRecords(asked, stray)
		}
		r.Drain()
		if replies, calls := len(r.Records("price.reply")), r.shop.calls.Load(); replies != 2 || calls != 2 {
			r.Errorf("%d replies and %d calls, want two of each", replies, calls)
		}
	})
}

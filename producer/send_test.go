package producer_test

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/testdrivers"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/record"
)

func TestF21NilStaysNilAndEmptyStaysEmpty(t *testing.T) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		testdrivers.EachBroker(t, func(t *testing.T, brokers []string) {
			topic, p, ctx := testdrivers.NewTopic(t, brokers, 1, nil), open(t, d, brokers), t.Context()
			text, binary := producer.For[string](p, topic.Name), producer.ForKeyed[[]byte, []byte](p, topic.Name)
			must(t, errors.Join(text.Tombstone(ctx, "k"), text.Send(ctx, "", ""),
				binary.Send(ctx, []byte{}, nil), binary.Send(ctx, nil, []byte{}),
				p.SendRecords(ctx, "", record.Record{Topic: topic.Name, Key: []byte{}})))
			var got [][2][]byte
			for _, r := range topic.Committed() {
				got = append(got, [2][]byte{r.Key, r.Value})
			}
			if want := [][2][]byte{{[]byte("k"), nil}, {nil, {}}, {{}, {}}, {nil, {}}, {{}, nil}}; !reflect.DeepEqual(got, want) {
				t.Errorf("keys and values = %#v, want %#v", got, want)
			}
		})
	})
}

func TestOptionsAndTypedKeysReachTheTopic(t *testing.T) {
	t.Parallel()
	type key struct {
		Shop int `json:"shop" validate:"gt=0"`
	}
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		brokers := testdrivers.Broker(t).Addrs()
		topic, at := testdrivers.NewTopic(t, brokers, 3, nil), time.Now().Add(-time.Hour).Truncate(time.Millisecond)
		orders := producer.ForKeyed[key, Order](open(t, d, brokers), topic.Name)
		must(t, orders.Send(t.Context(), key{7}, Order{"o-1", 5}, producer.Partition(2), producer.Timestamp(at), producer.Header("a", "1")))
		wantError(t, orders.Send(t.Context(), key{}, Order{"o-1", 5}), "key: invalid", producer.ErrNotSent, codec.ErrInvalid)
		wantError(t, orders.Send(t.Context(), key{7}, Order{"o-1", 5}, producer.Partition(3)), "no partition 3", producer.ErrNotSent)
		got := topic.Committed()
		if r := got[0]; len(got) != 1 || string(r.Key) != `{"shop":7}` || string(r.Value) != `{"id":"o-1","total":5}` ||
			r.Partition != 2 || !r.Timestamp.Equal(at) || r.Headers[0].Key != "a" {
			t.Errorf("got %d records, the first %+v", len(got), r)
		}
	})
}

func TestSendHeaders(t *testing.T) {
	t.Parallel()
	handling, _ := inHandler(t.Context())
	uuid := regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`)
	for _, tc := range []struct {
		ctx  context.Context
		opts []producer.Option
		want string // The message, correlation and causation ids.
	}{
		{t.Context(), nil, "uuid uuid "},
		{t.Context(), []producer.Option{producer.MessageID("")}, "uuid uuid "},
		{t.Context(), []producer.Option{producer.MessageID("m")}, "m m "},
		{producer.WithCorrelationID(t.Context(), "c"), nil, "uuid c "},
		{handling, nil, "uuid request-1 message-1"},
		{producer.WithCorrelationID(handling, "c"), nil, "uuid c message-1"},
		{producer.WithCorrelationID(handling, "c"), []producer.Option{producer.CorrelationID("o")}, "uuid o message-1"},
	} {
		r, before := producer.NewRecorder(), time.Now().Truncate(time.Millisecond)
		must(t, producer.For[int](r.Producer, "t").Send(tc.ctx, "", 1, tc.opts...))
		h := r.Records()[0].Headers
		if inherited := producer.CorrelationIDFrom(tc.ctx); tc.opts == nil && cmp.Or(inherited, h.Get(record.HeaderMessageID)) != h.Get(record.HeaderCorrelationID) {
			t.Errorf("CorrelationIDFrom gives %q, and the send has %v", inherited, h)
		}
		id := h.Get(record.HeaderMessageID)
		got := id + " " + h.Get(record.HeaderCorrelationID) + " " + h.Get(record.HeaderCausationID)
		if uuid.MatchString(id) {
			got = strings.ReplaceAll(got, id, "uuid")
		}
		at, err := time.Parse(record.TimeLayout, h.Get(record.HeaderProducedAt))
		if got != tc.want || len(h) != len(strings.Fields(got))+2 || h.Get(record.HeaderProducer) != "test" ||
			err != nil || at.Before(before) || at.After(time.Now()) {
			t.Errorf("headers = %q, want the ids %q", h, tc.want)
		}
	}
}

func TestBatchIsCheckedBeforeAnyOfItIsSent(t *testing.T) {
	t.Parallel()
	r, ctx := producer.NewRecorder(), t.Context()
	orders, good := producer.For[Order](r.Producer, "orders"), producer.Item[string, Order]{Value: Order{"o-1", 1}}
	batch := func(last Order) []producer.Item[string, Order] {
		return []producer.Item[string, Order]{good, {Value: last}}
	}
	wantError(t, orders.SendBatch(ctx, batch(Order{})), "item 1: invalid", producer.ErrNotSent, codec.ErrInvalid)
	wantError(t, orders.SendBatch(ctx, batch(Order{strings.Repeat("a", 1<<20), 1})), "record 1", producer.ErrNotSent, producer.ErrTooLarge)
	wantError(t, orders.SendBatch(ctx, batch(good.Value), producer.MessageID("m")), "each item's Options", producer.ErrNotSent)
	must(t, orders.SendBatch(ctx, nil))
	must(t, orders.SendBatch(ctx, batch(good.Value)))
	if got := r.Records(); len(got) != 2 || got[0].Headers.Get(record.HeaderMessageID) == got[1].Headers.Get(record.HeaderMessageID) {
		t.Errorf("want only the last batch, with an id for each record; got %v", got)
	}
}

func TestAPartlySentBatchIsNotCalledUnsent(t *testing.T) {
	eachScene(t, func(t *testing.T, s scene) {
		small := testdrivers.NewTopic(t, s.broker.Addrs(), 1, map[string]*string{"max.message.bytes": new("100")})
		err := s.open(t).SendRecords(t.Context(), "",
			record.Record{Topic: s.topic.Name, Value: []byte("fits")}, record.Record{Topic: small.Name, Value: []byte("does not")})
		wantError(t, err, "max.message.bytes", producer.ErrTooLarge)
		batch, _ := errors.AsType[*producer.BatchError](err)
		if errors.Is(err, producer.ErrNotSent) || batch.Errs[0] != nil || !errors.Is(batch.Errs[1], producer.ErrNotSent) {
			t.Errorf("results = %v", batch.Errs)
		}
	})
}

func TestForwardGivesEachRecordItsResult(t *testing.T) {
	eachScene(t, func(t *testing.T, s scene) {
		refuse := func(producer.SendFunc) producer.SendFunc {
			return func(context.Context, *producer.Outgoing) error { return errors.New("not for forwarded records") }
		}
		errs := s.open(t, with(refuse)).Forward(t.Context(), "", []record.Record{
			{Topic: "missing"},
			{Topic: s.topic.Name, Value: make([]byte, 2<<20)},
			{Topic: s.topic.Name, Value: []byte("a")},
		})
		wantError(t, errs[0], "create it", producer.ErrNotSent, producer.ErrUnknownTopic)
		wantError(t, errs[1], "over the limit", producer.ErrNotSent, producer.ErrTooLarge)
		must(t, errs[2])
		if got := s.topic.Committed(); len(got) != 1 || len(got[0].Headers) > 0 {
			t.Errorf("want one record with no headers, got %+v", got)
		}
	})
}

func TestOnlySendAtMostOnceGoesUnacknowledged(t *testing.T) {
	eachScene(t, func(t *testing.T, s scene) {
		acks := make(chan int16, 100)
		s.broker.Cluster().ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
			acks <- r.(*kmsg.ProduceRequest).Acks
			return nil, nil, false
		})
		p, r := s.open(t), record.Record{Topic: s.topic.Name}
		must(t, p.SendAtMostOnce(t.Context(), "", r))
		first := <-acks
		must(t, p.SendRecords(t.Context(), "", r))
		if second := <-acks; first != 0 || second != -1 {
			t.Errorf("acks = %d, then %d; want 0, then -1", first, second)
		}
	})
}

func TestAsyncSendsKeepTheirOrderAndOutliveTheHandler(t *testing.T) {
	t.Parallel()
	for name, path := range bothPaths {
		t.Run(name, func(t *testing.T) {
			eachScene(t, func(t *testing.T, s scene) {
				_, release := s.stall(t)
				sender := producer.For[string](s.open(t, path), s.topic.Name)
				ctx, end := context.WithCancel(t.Context())
				ctx, h := inHandler(ctx)
				var want []string
				for i := range 300 {
					want = append(want, strconv.Itoa(i))
					sender.SendAsync(ctx, "k", want[i])
				}
				end()
				if len(h.results) > 0 {
					t.Fatalf("a send was finished before the broker answered: %v", <-h.results)
				}
				release()
				for range want {
					must(t, <-h.results)
				}
				if got := s.topic.Values(); !slices.Equal(got, want) {
					t.Errorf("the topic holds %v", got)
				}
			})
		})
	}
}

func TestABrokenClientIsReplaced(t *testing.T) {
	eachScene(t, func(t *testing.T, s scene) {
		s.driver = &testdrivers.FatalOnce{Driver: s.driver}
		sender := producer.For[string](s.open(t), s.topic.Name)
		wantError(t, sender.Send(t.Context(), "", "a"), "cannot recover", producer.ErrUnknownOutcome)
		must(t, sender.Send(t.Context(), "", "b"))
	})
}

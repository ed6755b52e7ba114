package reply_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/fxharbor/harbor/driver/franz"
	"github.com/fxharbor/harbor/embedded"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/reply"
)

type Ask struct {
	SKU   string `json:"sku" validate:"required"`
	Count int    `json:"count"`
}

type Quote struct {
	Cents int `json:"cents" validate:"gte=0"`
}

type Quotes struct {
	listener.ReplyOf[Ask, Quote] `harbor:"topic=quotes,order=none,attempts=2"`
}

func (*Quotes) Handle(_ context.Context, m *listener.Message[Ask]) (Quote, error) {
	if m.Value.Count > 100 {
		return Quote{}, listener.Permanent(listener.Public(errors.New("no stock")))
	}
	return Quote{Cents: 250 * m.Value.Count}, nil
}

func NewQuoteClient(caller *reply.Caller) *reply.Client[Ask, Quote] {
	return reply.For[Ask, Quote](caller, "quotes")
}

func Example() {
	broker, err := embedded.Start(embedded.Options{Topics: map[string]int32{"quotes": 1, "quotes.reply": 1}})
	if err != nil {
		log.Panic(err)
	}
	defer broker.Close()
	cfg := fxharbor.Config{Service: "shop"}
	cfg.Brokers = broker.Addrs()

	var quotes *reply.Client[Ask, Quote]
	app := fx.New(
		fxharbor.Module,
		fxharbor.Respond[*Quotes](),
		fx.Provide(franz.New, NewQuoteClient),
		fx.Supply(cfg, zap.NewNop()), fx.Populate(&quotes), fx.NopLogger,
	)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := app.Start(ctx); err != nil {
		log.Panic(err)
	}

	quote, err := quotes.Call(ctx, "", Ask{SKU: "tea", Count: 2})
	fmt.Println(quote.Cents, err)

	_, err = quotes.Call(ctx, "", Ask{SKU: "tea", Count: 500})
	if failure, ok := errors.AsType[*reply.Error](err); ok {
		fmt.Println(failure.Message)
	}

	if err := app.Stop(ctx); err != nil {
		log.Panic(err)
	}
	// Output:
	// 500 <nil>
	// no stock
}

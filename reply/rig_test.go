package reply_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/fx"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/harbortest"
	"github.com/fxharbor/harbor/internal/leaks"
	"github.com/fxharbor/harbor/internal/testdrivers"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/producer"
	"github.com/fxharbor/harbor/reply"
)

func TestMain(m *testing.M) { leaks.Main(m) }

// A shop answers by the SKU that it is asked for.
type shop struct {
	Price listener.ReplyFunc[Ask, *Quote]    `harbor:"topic=price,order=none,retry=1s"`
	Shout listener.ReplyFunc[string, string] `harbor:"topic=shout"`

	calls   atomic.Int64
	release chan struct{} // Ends the calls for "slow".
}

func newShop(p *producer.Producer) *shop {
	s, audit := &shop{release: make(chan struct{})}, producer.For[string](p, "audit")
	s.Shout = func(_ context.Context, m *listener.Message[string]) (string, error) {
		if m.Value == "long" {
			return strings.Repeat("x", 2<<20), nil
		}
		return strings.ToUpper(m.Value), nil
	}
	s.Price = func(ctx context.Context, m *listener.Message[Ask]) (*Quote, error) {
		s.calls.Add(1)
		switch sku := m.Value.SKU; {
		case sku == "broken" || sku == "flaky" && m.Attempt == 1:
			return nil, fmt.Errorf("on db-7: %w", listener.Public(errors.New("the secret failed")))
		case sku == "private":
			return nil, errors.New("db-7 is down")
		case sku == "panic":
			panic("db-7 is down")
		case sku == "nothing":
			return nil, nil
		case sku == "audited":
			audit.SendAsync(ctx, "", sku)
		case sku == "slow":
			select {
			case <-s.release:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		return &Quote{Cents: 100 * m.Value.Count}, nil
	}
	return s
}

type rig struct {
	*testing.T
	*harbortest.App
	driver driver.Driver
	shop   *shop
	caller *reply.Caller
	price  *reply.Client[Ask, Quote]
}

func each(t *testing.T, test func(*rig), options ...fx.Option) {
	t.Parallel()
	testdrivers.Each(t, func(t *testing.T, d driver.Driver) {
		r := &rig{T: t, driver: d}
		r.App = harbortest.Start(t, append([]fx.Option{
			harbortest.Driver(d), harbortest.Topic("price", 2), harbortest.Topic("price.reply", 3), harbortest.Topic("shout.reply", 1),
			fxharbor.Controller[*shop](newShop), fx.Populate(&r.shop, &r.caller),
			fxharbor.Redact(func(err error) string { return strings.ReplaceAll(err.Error(), "secret", "…") }),
		}, options...)...)
		r.price = reply.For[Ask, Quote](r.caller, "price")
		test(r)
	})
}

var noNewTopics = []fx.Option{
	harbortest.Topic("shout", 1), harbortest.Configure(func(c *config.Config) { c.CreateTopics = config.CreateFailure }),
}

func (r *rig) quotes(c *reply.Client[Ask, Quote], sku string, count, cents int) {
	r.Helper()
	if got, err := c.Call(r.Context(), "", Ask{sku, count}); err != nil || got.Cents != cents {
		r.Errorf("%d of %s: got %+v, %v; want %d", count, sku, got, err, cents)
	}
}

func (r *rig) fails(err error, message string) {
	r.Helper()
	if failure, ok := errors.AsType[*reply.Error](err); !ok || !strings.Contains(failure.Message, message) {
		r.Errorf("got %v, want the responder's error %q", err, message)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (r *rig) stop(app *harbortest.App) {
	r.Helper()
	if err := app.Stop(); err != nil {
		r.Error(err)
	}
}

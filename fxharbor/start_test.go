package fxharbor_test

import (
	"context"
	"strings"
	"testing"

	"github.com/go-playground/validator/v10"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/fxharbor/harbor/driver/franz"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/listener"
)

// accepts gives the listeners below their Handle.
type accepts[T any] struct{}

func (accepts[T]) Handle(context.Context, *listener.Message[T]) error { return nil }

type (
	bare struct {
		listener.Of[string] `harbor:"topic=orders"`
		accepts[string]
	}
	rival struct {
		listener.Of[string] `harbor:"topic=orders,name=Bare"`
		accepts[string]
	}
	misspelt struct {
		listener.Of[string] `harbor:"topic=a,retyr=5s,timeout=soon"`
		accepts[string]
	}
	untagged struct {
		listener.Of[string]
		accepts[string]
	}
	wanting struct {
		listener.Of[string] `harbor:"topic=b,use=audti,codec=jsno,idempotent,cluster=east"`
		accepts[string]
	}
	needy struct {
		listener.Of[string] `harbor:"topic=c"`
		accepts[string]
		_ *strings.Builder
	}
	sku struct {
		Code string `validate:"sku"`
	}
	skus struct {
		listener.Of[sku] `harbor:"topic=skus"`
		accepts[sku]
	}
	muddled struct {
		Unset   listener.Func[string] `harbor:"topic=d"`
		Missing listener.Func[string]
		First   listener.Func[string] `harbor:"topic=e,when=type:a|b,order=key,retry=1s"`
		Second  listener.Func[string] `harbor:"topic=e,when=type:b,order=none"`
		Third   listener.Func[string] `harbor:"topic=e,when=type:c,retry=2s"`
		Single  listener.Func[string] `harbor:"topic=f,batch=5"`
	}
)

func newMuddled() *muddled {
	handle := accepts[string]{}.Handle
	return &muddled{Missing: handle, First: handle, Second: handle, Third: handle, Single: handle}
}

// built is an app that is never started, so its broker is never dialled.
func built(cfg fxharbor.Config, options ...fx.Option) error {
	cfg.Brokers = []string{"127.0.0.1:1"}
	return fx.New(fx.NopLogger, fxharbor.Module, fx.Supply(cfg), fx.Provide(franz.New), fx.Options(options...)).Err()
}

func wantAll(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%q is missing from: %v", part, err)
		}
	}
}

func TestEveryMistakeIsListedAtOnce(t *testing.T) {
	err := built(fxharbor.Config{Service: "shop", Naming: "dottde", Listeners: map[string]string{"skus": "ordre=key"}},
		fxharbor.Listen[*bare](), fxharbor.Listen[*rival](), fxharbor.Listen[*misspelt](), fxharbor.Listen[*untagged](),
		fxharbor.Listen[*wanting](), fxharbor.Listen[*skus](), fxharbor.Controller[*muddled](newMuddled),
		fxharbor.NamedMiddleware("audit", func(next listener.Handler) listener.Handler { return next }))
	wantAll(t, err,
		"HARBOR_NAMING", `did you mean "dotted"?`,
		`fxharbor_test.misspelt: unknown key "retyr"; did you mean "retry"?`, `"soon"`,
		`fxharbor_test.skus: with HARBOR_LISTENER_SKUS: override: unknown key "ordre"`,
		"fxharbor_test.untagged: it has no harbor tag",
		`did you mean "audit"?`, `did you mean "json"?`, "idempotent needs a store", "east",
		`is named "Bare" too`, `reads "orders" in group "shop.orders" too`,
		"muddled.Unset: it is nil", "muddled.Missing: it has no harbor tag", "muddled.Second: order= differs",
		"both take the same records", "their delays differ", "muddled.Single: ",
	)
}

func TestAPatternSharesNoTopicWithinItsGroup(t *testing.T) {
	type regions struct {
		All    listener.Func[string] `harbor:"pattern='orders-.*',when=type:created,name=everywhere"`
		Europe listener.Func[string] `harbor:"pattern='orders-eu-.*',when=type:refund"`
		Refund listener.Func[string] `harbor:"pattern='refunds-.*',group=g"`
		Late   listener.Func[string] `harbor:"topic=refunds-late,group=g"`
		Apart  listener.Func[string] `harbor:"topic=invoices,group=g"`
	}
	idle := func(context.Context, *listener.Message[string]) error { return nil }
	err := built(fxharbor.Config{Service: "shop"}, fxharbor.Controller[*regions](func() *regions { return &regions{idle, idle, idle, idle, idle} }))
	wantAll(t, err, "regions.Europe: fxharbor_test.regions.All has a pattern in group \"shop.regions\" too", `regions.Late: fxharbor_test.regions.Refund reads "refunds-late" in group "g" too`)
	if err != nil && strings.Contains(err.Error(), "Apart") {
		t.Errorf("a topic that the pattern does not match is refused: %v", err)
	}
}

func TestAFieldIsOffOnlyWithItsWholeSubscription(t *testing.T) {
	type accounts struct {
		Opened listener.Func[string] `harbor:"topic=accounts,when=type:opened"`
		Closed listener.Func[string] `harbor:"topic=accounts,when=type:closed"`
		Audit  listener.Func[string] `harbor:"topic=audit"`
	}
	idle := func(context.Context, *listener.Message[string]) error { return nil }
	controller := fxharbor.Controller[*accounts](func() *accounts { return &accounts{idle, idle, idle} })
	wantAll(t, built(fxharbor.Config{Service: "shop", Listeners: map[string]string{"closed": "off"}}, controller),
		"accounts.Closed: it is off, but fxharbor_test.accounts.Opened would commit past its messages")
	for _, off := range []map[string]string{{"closed": "off", "opened": "off"}, {"audit": "off"}} {
		if err := built(fxharbor.Config{Service: "shop", Listeners: off}, controller); err != nil {
			t.Error(err)
		}
	}
}

func TestWhatIsForgottenIsNamed(t *testing.T) {
	wantAll(t, fx.New(fx.NopLogger, fxharbor.Listen[*bare]()).Err(), "add fxharbor.Module")
	wantAll(t, fx.New(fx.NopLogger, fxharbor.Module).Err(), "HARBOR_BROKERS", "ConfigFromEnv", "franz.New")
	wantAll(t, built(fxharbor.Config{}), "HARBOR_SERVICE")
	wantAll(t, built(fxharbor.Config{Service: "shop", Listeners: map[string]string{"bare": "name=other"}}, fxharbor.Listen[*bare]()), "cannot change name=")
	wantAll(t, built(fxharbor.Config{Service: "shop"}, fxharbor.Listen[*needy]()), "missing type: *fxharbor_test.needy")
	wantAll(t, built(fxharbor.Config{Service: "shop", Listeners: map[string]string{"bare": "group=a:b"}}, fxharbor.Listen[*bare]()), "a:b.orders-retry-1")
}

func TestAnOverrideTurnsAListenerOffAndAStrayOneIsLogged(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	cfg := fxharbor.Config{Service: "shop", Listeners: map[string]string{"WANTING": "off", "BAER": "order=key"}}
	if err := built(cfg, fx.Supply(zap.New(core)), fxharbor.Listen[*bare](), fxharbor.Listen[*wanting]()); err != nil {
		t.Fatal(err)
	}
	if lines := logs.FilterMessageSnippet("HARBOR_LISTENER_BAER").All(); len(lines) != 1 || lines[0].ContextMap()["fix"] != `did you mean "BARE"?` {
		t.Errorf("logged %v", logs.All())
	}
}

func TestTheAppsOwnValidatorIsUsed(t *testing.T) {
	cfg := fxharbor.Config{Service: "shop"}
	wantAll(t, built(cfg, fxharbor.Listen[*skus]()), "fxharbor_test.skus", "sku")
	own := validator.New()
	if err := own.RegisterValidation("sku", func(validator.FieldLevel) bool { return true }); err != nil {
		t.Fatal(err)
	}
	if err := built(cfg, fx.Supply(own), fxharbor.Listen[*skus]()); err != nil {
		t.Error(err)
	}
}

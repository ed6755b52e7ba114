package naming_test

import (
	"testing"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/naming"
)

func TestNames(t *testing.T) {
	t.Parallel()
	owned := [3]string{"billing.orders-retry-12", "billing.orders-dlq", "billing.orders-dlq"}
	for choice, want := range map[config.Naming][3]string{
		"":         owned,
		"owned":    owned,
		"shared":   {"orders-retry-12", "orders-dlq", "orders-dlq"},
		" Dotted ": {"orders.billing.retry.12", "orders.billing.error", "orders.billing.deserr"},
	} {
		for _, prefix := range []string{"", "team."} {
			s := naming.Prefixed(prefix, naming.Of(choice))
			for i, got := range []string{s.Retry("billing", "orders", 12), s.Dead("billing", "orders"), s.Invalid("billing", "orders")} {
				if got != prefix+want[i] || !topicrules.IsFailure(got) {
					t.Errorf("%q: got %s (failure: %v), want %s", choice, got, topicrules.IsFailure(got), prefix+want[i])
				}
			}
		}
	}
}

package errorgroup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fxharbor/harbor/cmd/harbor/internal/errorgroup"
	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/record"
)

func letter(kind, text string) *record.Record {
	return &record.Record{Headers: trail.Stamp(nil, trail.Trail{Topic: "orders", Kind: kind, Error: text})}
}

func TestErrorsThatDifferInParticularsAreOne(t *testing.T) {
	t.Parallel()
	var tally errorgroup.Tally
	for _, text := range []string{
		"dial tcp 10.0.0.7:5432: refused", "dial tcp 10.0.0.8:5432: refused", "dial tcp 10.0.0.7:5432: refused",
		`no customer "Ann Lee" (ann@example.com)`, `no customer "Bo" (bo@example.com)`,
		"GET /stock/3f2a: status 503", "GET /stock/77b1: status 503", "GET /stock/77b1: status 404", "",
	} {
		tally.Add(letter("handler", text))
	}
	tally.Add(letter("validation", `field "id" is required`))
	tally.Add(letter("validation", `field "total" is required`))
	var got []string
	for _, g := range tally.Groups() {
		got = append(got, fmt.Sprint(g.Count, " ", g.Error))
	}
	want := []string{
		"3 dial tcp …:5432: refused", "2 GET /stock/…: status 503", "2 no customer … (…)",
		"1 ", "1 GET /stock/77b1: status 404", `1 field "id" is required`, `1 field "total" is required`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("groups:\n%s", strings.Join(got, "\n"))
	}
}

func TestGroupsAreBoundedAndCountEveryLetter(t *testing.T) {
	t.Parallel()
	const letters = 20_000
	var tally errorgroup.Tally
	for n := range letters {
		tally.Add(letter("handler", strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, fmt.Sprint(n))+" failed"))
	}
	groups, total := tally.Groups(), int64(0)
	for _, g := range groups {
		total += g.Count
	}
	if len(groups) > letters/4 || total != letters {
		t.Errorf("%d groups count %d of %d letters", len(groups), total, letters)
	}
}

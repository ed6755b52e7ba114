package aep_test

import (
	"testing"

	"github.com/fxharbor/harbor/internal/aep"
)

func TestKeys(t *testing.T) {
	for _, tc := range []struct{ prefix, routing, cluster, want string }{
		{"", "", "", `topic=aep.events,group=aep-s1,codec=harmovela,`},
		{" lab ", "Single", "a,b's", `topic=lab.events,cluster='a,b''s',group=lab-s1,codec=harmovela,`},
		{"", "type", "", `pattern='aep\.events|aep\.type\..+',group=aep-s1,codec=harmovela,`},
		{"a.b", " Session ", "", `pattern='a\.b\.events|a\.b\.sess\..+',group=a.b-s1,codec=harmovela,`},
	} {
		names, err := aep.New(tc.prefix, tc.routing, tc.cluster)
		if got := names.Keys("s1"); got != tc.want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, tc.want)
		}
	}
}

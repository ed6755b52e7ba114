package tags_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxharbor/harbor/tags"
)

func parse(t *testing.T, text string, overrides ...string) tags.Tag {
	t.Helper()
	tag, err := tags.Parse(text, overrides...)
	if err != nil {
		t.Fatalf("Parse(%q, %q): %v", text, overrides, err)
	}
	return tag
}

func mistakes(err error) tags.Errors {
	errs, _ := errors.AsType[tags.Errors](err)
	return errs
}

// show prints a tag's exported fields.
func show(tag tags.Tag) string {
	var out strings.Builder
	for field, value := range reflect.ValueOf(tag).Fields() {
		if field.IsExported() {
			fmt.Fprintf(&out, "%s:%#v ", field.Name, fmt.Sprint(value))
		}
	}
	return out.String()
}

func given(tag tags.Tag) (names []string) {
	for _, key := range tags.Keys() {
		if tag.Has(key.Name) {
			names = append(names, key.Name)
		}
	}
	return names
}

func TestDefaults(t *testing.T) {
	t.Parallel()
	want := tags.Tag{
		Topics: []string{"a"}, Start: tags.Earliest, Attempts: 1, Backoff: 100 * time.Millisecond, Order: tags.ByPartition,
		Timeout: 5 * time.Minute, Batch: 100, Wait: time.Second, Idempotent: tags.Idempotent{TTL: 168 * time.Hour},
		Breaker: tags.Breaker{Ratio: 0.5, Min: 10, Window: 30 * time.Second, Open: 30 * time.Second},
	}
	if got := parse(t, "topic=a"); show(got) != show(want) || !slices.Equal(given(got), []string{"topic"}) {
		t.Errorf("got  %s %v\nwant %s", show(got), given(got), show(want))
	}
}

func TestEveryKeyAtOnce(t *testing.T) {
	t.Parallel()
	got := parse(t, "topic=a|B,name=n,group=g,cluster=eu,start=committed,retry=5s|1m,attempts=3,backoff=2s,onfail=dlq,order=key,"+
		"concurrency=7,timeout=3s,batch=9,wait=4s,rate=5/10s,when=type:x|y,use=u|v,codec=avro,codec.key=Mine,reply=r|s,"+
		"breaker=b,breaker.ratio=0.8,breaker.min=2,breaker.window=6s,breaker.open=7s,tx=sql,idempotent=field:ID,idempotent.ttl=8s")
	const s = time.Second
	want := tags.Tag{
		Topics: []string{"a", "B"}, Name: "n", Group: "g", Cluster: "eu", Start: tags.Committed,
		Retry: []time.Duration{5 * s, time.Minute}, Attempts: 3, Backoff: 2 * s, Order: tags.ByKey, Concurrency: 7,
		Timeout: 3 * s, Batch: 9, Wait: 4 * s, Rate: tags.Rate{Count: 5, Per: 10 * s},
		When: tags.When{Header: "type", Values: []string{"x", "y"}}, Use: []string{"u", "v"}, Codec: "avro", KeyCodec: "Mine",
		Reply: []string{"r", "s"}, Breaker: tags.Breaker{On: true, Name: "b", Ratio: 0.8, Min: 2, Window: 6 * s, Open: 7 * s},
		Tx: tags.SQLTx, Idempotent: tags.Idempotent{By: tags.IdentityField, Name: "ID", TTL: 8 * s},
	}
	if show(got) != show(want) {
		t.Errorf("got  %s\nwant %s", show(got), show(want))
	}
}

func TestValues(t *testing.T) {
	t.Parallel()
	for item, want := range map[string]string{
		"tx":                        `Tx:"kafka"`,
		"onfail=block":              `Block:"true"`,
		"order=none":                `Order:"none"`,
		"group='none'":              `Group:"none"`,
		"group='it''s, a|b c=d'":    `Group:"it's, a|b c=d"`,
		"rate=100/s":                `Rate:"{100 1s}"`,
		"rate='3/min'":              `Rate:"{3 1m0s}"`,
		"when='type:a,b'":           `When:"{type [a,b]}"`,
		"when='a:b':'c|d'|urn:e":    `When:"{a:b [c|d urn:e]}"`,
		"idempotent":                `Idempotent:"{id  168h0m0s}"`,
		"idempotent=key":            `Idempotent:"{key  168h0m0s}"`,
		"idempotent=Header:X-Id":    `Idempotent:"{header X-Id 168h0m0s}"`,
		"retry=0s,breaker":          `Breaker:"{true  0.5`,
		"onfail=block,breaker=true": `Breaker:"{true  0.5`,
		"breaker=false":             `Breaker:"{false  0.5`,
		"tx=sql,idempotent.ttl=1h":  `Idempotent:"{  1h0m0s}"`,
	} {
		if got := show(parse(t, "topic=a,"+item)); !strings.Contains(got, want) {
			t.Errorf("%s: no %s in %s", item, want, got)
		}
	}
}

func TestPatternMatchesWholeNames(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"pattern='a{1,2}|b.'", "pattern=aa?|b."} {
		pattern := parse(t, text).Pattern
		for topic, want := range map[string]bool{"aa": true, "bx": true, "aaa": false, "abx": false} {
			if pattern.MatchString(topic) != want {
				t.Errorf("%s on %s: want %v", text, topic, want)
			}
		}
	}
}

func TestTextsThatMeanTheSame(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ tag, override, want string }{
		{"\ufeff Topic = a | b ,, RETRY = 5S|1m, Order=KEY, codec=JSON, TX ,\r\n", "", "topic=a|b,retry=5s|1m,order=key,codec=json,tx"},
		{"topic=a,retry=5s,tx", "retry=1s|2s,order=key", "topic=a,retry=1s|2s,order=key,tx"},
		{"topic=a,retry=5s,tx,rate=1/s,use=x,when=a:b,group=g", "retry=none,tx=off,rate=none,use=NONE,when=off,group=none", "topic=a"},
		{"topic=a,retry=5s,breaker=b,breaker.min=3", "breaker=off", "topic=a,retry=5s"},
		{"topic=a,retry=5s,breaker=b,breaker.min=3", "breaker", "topic=a,retry=5s,breaker,breaker.min=3"},
		{"topic=a,idempotent,idempotent.ttl=1h", "idempotent=off", "topic=a"},
		{"topic=a,tx=sql,idempotent.ttl=1h", "tx=kafka", "topic=a,tx"},
		{"topic=a,tx=sql,idempotent,idempotent.ttl=1h", "idempotent=off", "topic=a,tx=sql,idempotent.ttl=1h"},
		{"topic=a", "pattern=b.*", "pattern=b.*"},
		{"pattern=b.*", "topic=a", "topic=a"},
		{"topic=a,retry=5s,attempts=3,breaker", "onfail=block", "topic=a,onfail=block,breaker"},
		{"topic=a,onfail=block", "retry=5s", "topic=a,retry=5s"},
		{"topic=a,onfail=block", "attempts=2", "topic=a,attempts=2"},
		{"topic=a,onfail=block", "retry=none,attempts=1", "topic=a,onfail=block,attempts=1"},
		{"", "topic=a", "topic=a"},
	} {
		got, want := parse(t, tc.tag, tc.override), parse(t, tc.want)
		if show(got) != show(want) || !slices.Equal(given(got), given(want)) {
			t.Errorf("%q under %q:\ngot  %s %v\nwant %s %v", tc.tag, tc.override, show(got), given(got), show(want), given(want))
		}
	}
	if tag := parse(t, "topic=a", " OFF ", "order=key", "order=none"); !tag.Off || tag.Order != tags.Unordered {
		t.Errorf("three overrides gave %s", show(tag))
	}
}

func TestOneMistakeGivesOneError(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ text, at, says, fixed string }{
		{"topic=a, retyr=5s,breaker", "retyr", `unknown key "retyr"; did you mean "retry"?`, "topic=a, retry=5s,breaker"},
		{"topics=a", "topics", `did you mean "topic"?`, "topic=a"},
		{"topic=a,retry=1s,breakr", "breakr", `did you mean "breaker"?`, "topic=a,retry=1s,breaker"},
		{"topic=a,when=x-failure-kind:timeout", "x-failure-kind", "each hop rewrites", ""},
		{"topic=a,idempotent=header:x-original-offset", "x-original-offset", "each hop rewrites", ""},
		{"topic=a,zzz=1", "zzz", "use one of topic, pattern", ""},
		{"topic=a, b", ", ", "put | between items", "topic=a|b"},
		{"topic=a,retry=5s,1m", ",", "put | between items", "topic=a,retry=5s|1m"},
		{"name=n topic=a", " ", "put a comma between keys", "name=n,topic=a"},
		{"topic=a; tx=sql", "; ", "put a comma between keys", "topic=a,tx=sql"},
		{"topic: a", ": ", "colon", "topic=a"},
		{"topic=a,order=kye", "kye", `did you mean "key"?`, "topic=a,order=key"},
		{"topic=a,retry=5s|1d", "1d", "not a duration", "topic=a,retry=5s|24h"},
		{"topic=a,when=t:x|t:y", "t:y", "names the header again", "topic=a,when=t:x|y"},
		{"topic=a,idempotent=heder:x", "heder", `did you mean "header"?`, "topic=a,idempotent=header:x"},
		{"topic=a,idempotent=key:x", "key:x", "takes no name", "topic=a,idempotent=key"},
		{"pattern=a{1,2}", "2}", "single quotes", ""},
		{"pattern='a", "pattern='a", "not closed", ""},
		{"pattern=a)|(b", "a)|(b", "regular expression", ""},
		{"topic=a,topic=b", "topic=b", "given twice", ""},
		{"topic=a|b|a", "a", "listed twice", ""},
		{"topic=a||b", "a||b", "empty item", ""},
		{"topic=a|b c", "b c", "ASCII", ""},
		{"topic=orders-*", "orders-*", "pattern=", ""},
		{"topic=", "topic=", "needs a value", ""},
		{"topic=a,batch", "batch", "batch=500", ""},
		{"topic=a,tx=", "tx=", "needs a value", ""},
		{"topic=a,off", "off", "override", ""},
		{"topic=a,group=a|b", "a|b", "not one name", ""},
		{"topic=a,name=a\x1bb", "a\x1bb", `"a\x1bb"`, ""},
		{"topic=a,timeout=30", "30", "with its unit", ""},
		{"topic=a,timeout=none", "none", "not a duration", ""},
		{"topic=a,timeout=0s", "0s", "at least 1ms", ""},
		{"topic=a,retry=-1s", "-1s", "at least 0s", ""},
		{"topic=a,retry=87601h", "87601h", "at most 87600h", ""},
		{"topic=a,attempts=1001", "1001", "from 1 to 1000", ""},
		{"topic=a,concurrency=0", "0", "from 1 to 1000000", ""},
		{"topic=a,rate=100", "100", "100/s", ""},
		{"topic=a,rate=1/0s", "0s", "at least 1ms", ""},
		{"topic=a,when=type", "type", "header:value", ""},
		{"topic=a,idempotent=field", "field", "needs a name", ""},
		{"topic=a,retry=1s,breaker,breaker.ratio=NaN", "NaN", "above 0", ""},
		{"topic=a,breaker,onfail=blok", "blok", `"block"`, "topic=a,breaker,onfail=block"},

		{"", "", "nothing to read", ""},
		{"topic=a,pattern=b", "pattern=b", "keep one", ""},
		{"topic=a,retry=5s,onfail=block", "retry=5s", "overtake", ""},
		{"topic=a,attempts=2,onfail=block", "attempts=2", "for ever", ""},
		{"topic=a,breaker", "breaker", "add retry", ""},
		{"topic=a,breaker.min=3", "breaker.min=3", "is off", ""},
		{"topic=a,tx,idempotent.ttl=1h", "idempotent.ttl=1h", "nothing to expire", ""},
	} {
		_, err := tags.Parse(tc.text)
		errs := mistakes(err)
		if len(errs) != 1 {
			t.Errorf("%q: want one mistake, got %v", tc.text, err)
			continue
		}
		e, fixed := errs[0], ""
		if e.Replacement != "" {
			fixed = tc.text[:e.Pos] + e.Replacement + tc.text[e.End:]
			parse(t, fixed)
		}
		if tc.text[e.Pos:e.End] != tc.at || !strings.Contains(e.Message, tc.says) || fixed != tc.fixed {
			t.Errorf("%q: at %q, fixed to %q: %s", tc.text, tc.text[e.Pos:e.End], fixed, e.Message)
		}
	}
}

func TestEveryMistakeAtOnce(t *testing.T) {
	t.Parallel()
	_, err := tags.Parse("breaker.min=3,order=x,topic=a,b,c,retry=5s,breaker.open=1s", "tx=y,retry=1s,onfail=block")
	var got []string
	for _, e := range mistakes(err) {
		got = append(got, fmt.Sprint(e.Override, e.Key))
	}
	if want := []string{"0breaker.min", "0order", "0topic", "0topic", "0breaker.open", "1tx", "1retry"}; !slices.Equal(got, want) {
		t.Errorf("got %v:\n%v", got, err)
	}
	if first, ok := errors.AsType[*tags.Error](err); !ok || first.Key != "breaker.min" || !strings.Contains(err.Error(), "\noverride: tx: ") {
		t.Errorf("first %v of:\n%v", first, err)
	}
}

func TestLadderLength(t *testing.T) {
	t.Parallel()
	longest := "topic=a,retry=1s" + strings.Repeat("|1s", tags.MaxLevels-1)
	parse(t, longest)
	if _, err := tags.Parse(longest + "|1s"); err == nil || !strings.Contains(err.Error(), "at most 20") {
		t.Errorf("21 levels: %v", err)
	}
}

func TestFits(t *testing.T) {
	t.Parallel()
	tag := parse(t, "topic=a,batch=100,wait=1s,codec.key=raw,reply=b")
	for shape, want := range map[tags.Shape]string{
		{}:                           "batch wait codec.key reply ",
		{Batch: true}:                "codec.key reply ",
		{Keyed: true, Replies: true}: "batch wait ",
		{Batch: true, Keyed: true}:   "reply ",
	} {
		var got strings.Builder
		for _, e := range mistakes(tag.Fits(shape)) {
			got.WriteString(e.Key + " ")
		}
		if got.String() != want {
			t.Errorf("%+v refuses %q, want %q", shape, &got, want)
		}
	}
	if err := errors.Join(tag.Fits(tags.Shape{Batch: true, Keyed: true, Replies: true}), parse(t, "topic=a").Fits(tags.Shape{})); err != nil {
		t.Error(err)
	}
}

func TestGroupAndOwner(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][2]string{
		"topic=a|b":           {"svc.a", "svc"},
		"topic=a,group=g":     {"g", "g"},
		"pattern=a.*":         {"svc.Orders", "svc.Orders"},
		"pattern=a.*,name=n":  {"svc.n", "svc.n"},
		"pattern=a.*,group=g": {"g", "g"},
	} {
		tag := parse(t, text)
		if got := [2]string{tag.GroupFor("svc", "Orders", "a"), tag.Owner("svc", "Orders")}; got != want {
			t.Errorf("%s: %v, want %v", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, key := range tags.Keys() {
		f.Add("topic=a,"+key.Example, key.Name+"=none")
		f.Add(key.Name+"='a:/''|", "off,"+key.Name+"=' /:'|,x")
	}
	f.Fuzz(func(t *testing.T, text, override string) {
		tag, err := tags.Parse(text, override)
		for _, e := range mistakes(err) {
			if source := []string{text, override}[e.Override]; e.Pos < 0 || e.Pos > e.End || e.End > len(source) {
				t.Fatalf("%+v points outside %q", *e, source)
			}
			if strings.ContainsAny(e.Message, "\x1b\r\n") {
				t.Fatalf("%q holds a control code", e.Message)
			}
		}
		if err != nil {
			return
		}
		if (len(tag.Topics) > 0) == (tag.Pattern != nil) || len(tag.Retry) > tags.MaxLevels || tag.Attempts < 1 || tag.Batch < 1 ||
			tag.Timeout <= 0 || tag.Block && (len(tag.Retry) > 0 || tag.Attempts > 1) || tag.Rate.Count > 0 && tag.Rate.Per <= 0 {
			t.Fatalf("accepted %s", show(tag))
		}
		if again := parse(t, text, override, override); show(again) != show(tag) {
			t.Fatalf("the same override twice turned %s into %s", show(tag), show(again))
		}
	})
}

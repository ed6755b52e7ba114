package codec_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fxharbor/harbor/codec"
)

// secret marks payload text, which no error may repeat.
const secret = "s3cret"

func typed[T any](t testing.TB, name string) *codec.Typed[T] {
	t.Helper()
	set, err := codec.NewSet(nil)
	if err != nil {
		t.Fatal(err)
	}
	c, err := codec.For[T](set, name)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func decode[T any](t testing.TB, name, text string) (v T, err error) {
	t.Helper()
	err = typed[T](t, name).Decode(context.Background(), codec.Payload{Data: []byte(text)}, &v)
	return v, err
}

func decodeErr[T any](t testing.TB, text string) error {
	t.Helper()
	_, err := decode[T](t, "", text)
	return err
}

func encode[T any](t testing.TB, v T) (string, error) {
	t.Helper()
	var p codec.Payload
	err := typed[T](t, "json").Encode(context.Background(), &p, &v)
	return string(p.Data), err
}

func encodeErr[T any](t testing.TB, v T) error {
	t.Helper()
	_, err := encode(t, v)
	return err
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		t.Errorf("error = %v, want one that says %q and quotes no payload", err, want)
	}
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestDecodeRefuses(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		``:                           "empty",
		" \r\n":                      "empty",
		` null `:                     "bare null",
		`{"s":"a"} s3cret`:           "more text follows",
		`{"s":"a"}{}`:                "more text follows",
		`{s3cret`:                    "bad syntax at byte 2",
		`{"s":"s3cret`:               "ends in the middle",
		`{"i":30000000000000000000}`: "number at i does not fit int64",
		`{"u":30000000000000000000}`: "number at u does not fit uint64",
		`{"i":9223372036854775808}`:  "number at i does not fit int64",
		`{"i":1.5}`:                  "number at i does not fit int64",
		`{"b":128}`:                  "number at b does not fit int8",
		`{"u":-1}`:                   "number at u does not fit uint64",
		`{"h":1e39}`:                 "number at h does not fit float32",
		`{"f":1e999}`:                "number at f does not fit float64",
		`{"l":[{"i":"s3cret"}]}`:     "string at l.i does not fit int64",
		`{"m":{"s3cret":1}}`:         "number at m does not fit string",
		`{"t":"s3cret"}`:             "not in the form",
		"{\"s\":\"s3cret\xff\"}":     "not valid UTF-8",
		`{"s":"s3cret\ud83d"}`:       "half of a surrogate pair",
		`{"s":"\ude00\ud83d"}`:       "half of a surrogate pair",
	} {
		wantError(t, decodeErr[plain](t, text), want)
	}
	wantError(t, decodeErr[[2]int](t, `[1,2 3]`), "bad syntax")
}

func TestDecodeAccepts(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"\ufeff{\"s\":\"a\"}\r\n":          "a",
		`{"S":"a","unknown":[1]}`:          "a",
		`{"s":"\ud83d\ude00 \\ud83d"}`:     `😀 \ud83d`,
		`{"s":"123456789012345678901234"}`: "123456789012345678901234",
		`{"s":"` + nested(500) + `"}`:      nested(500),
	} {
		if got, err := decode[plain](t, "json", text); err != nil || got.S != want {
			t.Errorf("%q gives %q, %v; want %q", text, got.S, err, want)
		}
	}
}

func TestNumbersInAnAny(t *testing.T) {
	t.Parallel()
	const id = json.Number("9007199254740993")
	for text, want := range map[string]any{
		"9007199254740991":               float64(1<<53 - 1),
		"9007199254740992":               json.Number("9007199254740992"),
		"9007199254740993":               id,
		"-9007199254740993":              "-" + id,
		"18446744073709551615":           json.Number("18446744073709551615"),
		"18446744073709551616":           json.Number("18446744073709551616"),
		"123456789012345678901234567890": json.Number("123456789012345678901234567890"),
		"9007199254740993.0":             float64(1 << 53),
		"0.9007199254740993":             0.9007199254740993,
		"1e23":                           1e23,
		`"9007199254740993"`:             string(id),
	} {
		if got, err := decode[any](t, "json", text); err != nil || got != want {
			t.Errorf("%s gives %#v, %v; want %#v", text, got, err, want)
		}
		got, err := decode[map[string]any](t, "json-strict", `{"id":9007199254740993,"l":[`+text+`,null]}`)
		if err != nil || !reflect.DeepEqual(got, map[string]any{"id": id, "l": []any{want, nil}}) {
			t.Errorf("beside an id, %s gives %#v, %v; want %#v", text, got, err, want)
		}
	}
	wantError(t, decodeErr[plain](t, `{"a":[9007199254740993,1e999]}`), "does not fit float64")
}

// numbered puts a json.Number of its own in an any.
type numbered struct{ V any }

func (n *numbered) UnmarshalJSON(data []byte) error { n.V = json.Number(data); return nil }

func TestLargeIntegersAreKeptAtAnyDepth(t *testing.T) {
	t.Parallel()
	type deep struct {
		field[any]
		M   map[int]field[[2]any]
		P   *deep
		N   json.Number
		Own numbered
	}
	const id = json.Number("9007199254740993")
	got, err := decode[deep](t, "json", `{"z":1,"M":{"7":{"z":[2,9007199254740993]}},"P":{"z":3},"N":4,"Own":5}`)
	want := deep{field[any]{1.0}, map[int]field[[2]any]{7: {[2]any{2.0, id}}}, &deep{field: field[any]{3.0}}, "4", numbered{json.Number("5")}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v; want %#v", got, err, want)
	}
}

func TestArraysDropNoElement(t *testing.T) {
	t.Parallel()
	type route struct {
		field[*[1]string]
		Legs map[string][][2]int
		Wide [3]int `json:"legs"`
		Next *route
		Own  [1]greedy
	}
	wantError(t, decodeErr[[0]int](t, `[1]`), "more elements than [0]int holds; use a slice")
	for text, want := range map[string]string{
		`{"Z":["a","s3cret"]}`:                "array at z has more elements than [1]string",
		`{"Legs":{"s3cret":[[1,2],[1,2,3]]}}`: "array at Legs has more elements than [2]int",
		`{"next":{"legs":[1,2,3,null]}}`:      "array at Next.legs has more elements than [3]int",
	} {
		wantError(t, decodeErr[route](t, text), want)
	}
	for _, text := range []string{
		`{"z":["a,b"],"legs":[1,2,3],"Legs":{"a":[[1],[],null]}}`, `{"z":null,"other":[1,2,3,1e999],"Own":[[1,2,3]]}`,
	} {
		if err := decodeErr[route](t, text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestStrictRefusesUnknownFields(t *testing.T) {
	t.Parallel()
	_, err := decode[order](t, "json-strict", `{"lines":[{"s3cret":1}]}`)
	wantError(t, err, "a field is unknown")
	_, err = decode[order](t, "json-strict", `{"curency":"EUR"}`)
	wantError(t, err, `did you mean "currency"?`)
}

func TestLimits(t *testing.T) {
	t.Parallel()
	if err := decodeErr[any](t, nested(codec.MaxJSONDepth)); err != nil {
		t.Errorf("at the depth limit: %v", err)
	}
	wantError(t, decodeErr[any](t, nested(codec.MaxJSONDepth+1)), "128 levels")
	wantError(t, decodeErr[plain](t, `{"unknown":`+strings.Repeat("[", 4<<20)), "128 levels")
	wantError(t, decodeErr[any](t, `"`+strings.Repeat("a", codec.MaxJSONSize)+`"`), "over the limit of 8388608")
	wantError(t, decodeErr[[]plain](t, "["+strings.Repeat("{},", codec.MaxJSONValues)+"{}]"), "values are over the limit")
	wantError(t, encodeErr(t, json.RawMessage(nested(codec.MaxJSONDepth+1))), "128 levels")
}

// greedy keeps the bytes that it is given.
type greedy struct{ kept []byte }

func (g *greedy) UnmarshalJSON(data []byte) error { g.kept = data; return nil }

func TestDecodedValuesCannotChangeThePayload(t *testing.T) {
	t.Parallel()
	const text = `{"r":[1],"y":"YWJj"}`
	data := []byte(text)
	var p plain
	var g greedy
	var raw []byte
	err := errors.Join(
		typed[plain](t, "").Decode(t.Context(), codec.Payload{Data: data}, &p),
		typed[greedy](t, "").Decode(t.Context(), codec.Payload{Data: data}, &g),
		typed[[]byte](t, "").Decode(t.Context(), codec.Payload{Data: data}, &raw))
	if err != nil {
		t.Fatal(err)
	}
	p.R[0], p.Y[0], g.kept[0], raw[1] = 'x', 'x', 'x', 'x'
	if string(data) != text {
		t.Errorf("the payload became %s", data)
	}
}

type (
	hidden    struct{ id string }
	byPointer struct{ id string }
	asText    struct{ text string }
)

func (b *byPointer) MarshalJSON() ([]byte, error) { return json.Marshal(b.id) }
func (a asText) MarshalText() ([]byte, error)     { return []byte(a.text), nil }

func TestEncodeRefuses(t *testing.T) {
	t.Parallel()
	loop := &plain{}
	loop.P = loop
	ring := tree{}
	ring[secret] = ring
	wantError(t, encodeErr(t, plain{F: math.NaN()}), "NaN or infinite")
	wantError(t, encodeErr(t, plain{A: math.Inf(1)}), "NaN or infinite")
	wantError(t, encodeErr(t, plain{L: []plain{{S: secret + "\xff"}}}), "plain.S holds invalid UTF-8")
	wantError(t, encodeErr(t, plain{M: map[string]string{secret + "\xff": ""}}), "plain.M holds invalid UTF-8")
	wantError(t, encodeErr(t, plain{R: []byte("\"\xff\"")}), "not valid UTF-8")
	wantError(t, encodeErr(t, asText{"\xff"}), "invalid UTF-8")
	wantError(t, encodeErr(t, plain{R: []byte(secret)}), "marshaler of json.RawMessage failed")
	wantError(t, encodeErr(t, plain{N: secret}), "not valid for its type")
	wantError(t, encodeErr(t, plain{A: errors.New(secret)}), "only unexported fields")
	wantError(t, encodeErr(t, plain{A: []any{hidden{secret}}}), "only unexported fields")
	wantError(t, encodeErr(t, plain{A: map[string]byPointer{"k": {secret}}}), "only unexported fields")
	wantError(t, encodeErr(t, greedy{}), "only unexported fields")
	wantError(t, encodeErr(t, ring), "refers to itself")
	wantError(t, encodeErr(t, loop), "refers to itself")
	wantError(t, encodeErr[*plain](t, nil), "it is nil")
	wantError(t, encodeErr[any](t, nil), "bare null")
}

func TestEncodeWrites(t *testing.T) {
	t.Parallel()
	check := func(want string) func(string, error) {
		return func(got string, err error) {
			t.Helper()
			if got != want || err != nil {
				t.Errorf("got %s, %v; want %s", got, err, want)
			}
		}
	}
	check(`[]`)(encode[[]plain](t, nil))
	check(`{}`)(encode[map[string]int](t, nil))
	check(`{}`)(encode(t, struct{}{}))
	check(`"a"`)(encode(t, byPointer{"a"}))
	check(`["::1"]`)(encode(t, []any{netip.IPv6Loopback()}))
	check("\"\ufffd \\\\ufffd\"")(encode(t, "\ufffd \\ufffd"))
	check(`{"D":1000}`)(encode(t, struct {
		D time.Duration
		T time.Time `json:",omitzero"`
	}{D: time.Microsecond}))
}

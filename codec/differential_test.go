package codec_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	randv1 "math/rand"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/quick"
	"time"
	"unicode/utf8"

	"github.com/fxharbor/harbor/codec"
)

// plain has a field of each kind that the fast decoder reads.
type plain struct {
	base
	S string            `json:"s"`
	I int64             `json:"i"`
	U uint64            `json:"u"`
	B int8              `json:"b"`
	F float64           `json:"f"`
	H float32           `json:"h"`
	O *bool             `json:"o"`
	T time.Time         `json:"t"`
	Y []byte            `json:"y"`
	R json.RawMessage   `json:"r"`
	N json.Number       `json:"n"`
	A any               `json:"a"`
	L []plain           `json:"l"`
	P *plain            `json:"p"`
	M map[string]string `json:"m"`
}

type base struct {
	K map[string]uint16   `json:"k"`
	W map[string][]string `json:"w"`
	V map[string]bool     `json:"v"`
	Z []int32             `json:"z"`
}

type (
	tree     map[string]tree
	shadowed struct {
		base
		K string `json:"k"`
	}
	quoted struct {
		I int64 `json:"i,string"`
	}
	converting struct {
		S netip.Addr  `json:"s"`
		P *netip.Addr `json:"p"`
		A greedy      `json:"a"`
		R *greedy     `json:"r"`
	}
	field[T any] struct {
		Z T `json:"z"`
	}
)

var (
	surrogate = regexp.MustCompile(`(?i)\\ud[89a-f]`)
	subjects  = []func(testing.TB) func(testing.TB, []byte){
		agrees[plain], agrees[any], agrees[map[string]any], agrees[[]int], agrees[tree], agrees[shadowed],
		agrees[quoted], agrees[converting], agrees[field[[2]int]], agrees[field[time.Duration]], agrees[field[**int]],
		agrees[field[map[int]int]], agrees[field[net.IP]], agrees[field[*json.RawMessage]], agrees[field[*time.Time]],
	}
)

// pair refuses the elements that a [2]int drops.
type pair struct{}

func (*pair) UnmarshalJSON(data []byte) error {
	var elements []json.RawMessage
	if err := json.Unmarshal(data, &elements); err != nil || len(elements) > 2 {
		return errors.New("not a pair")
	}
	return nil
}

// amend gives what encoding/json has accepted the codecs' two differences, or reports that they refuse it.
func amend[T any](text []byte, want *T) bool {
	switch any(want).(type) {
	case *field[[2]int]:
		return json.Unmarshal(text, new(field[pair])) == nil
	case *plain, *any, *map[string]any:
		*want = *new(T)
		exact := json.NewDecoder(bytes.NewReader(text))
		exact.UseNumber()
		defer round(want)
		return exact.Decode(want) == nil
	}
	return true
}

// round makes a float64 of each number in an any, except an integer of more than 53 bits.
func round(v any) any {
	switch v := v.(type) {
	case json.Number:
		f, _ := v.Float64()
		if n, integer := new(big.Int).SetString(string(v), 10); !integer || n.BitLen() <= 53 {
			return f
		}
	case *any:
		*v = round(*v)
	case *map[string]any:
		round(*v)
	case map[string]any:
		for key := range v {
			v[key] = round(v[key])
		}
	case []any:
		for i := range v {
			round(&v[i])
		}
	case *plain:
		if v != nil {
			round(&v.A)
			round(v.P)
			for i := range v.L {
				round(&v.L[i])
			}
		}
	}
	return v
}

// agrees returns a check that both JSON codecs read a text into a T as encoding/json does, once amended.
func agrees[T any](t testing.TB) func(testing.TB, []byte) {
	lenient, strict := typed[T](t, "json"), typed[T](t, "json-strict")
	return func(t testing.TB, data []byte) {
		text := bytes.TrimPrefix(data, []byte("\ufeff"))
		for _, c := range []*codec.Typed[T]{lenient, strict} {
			var got, want T
			reference := json.NewDecoder(bytes.NewReader(text))
			if c == strict {
				reference.DisallowUnknownFields()
			}
			valid := json.Valid(text) && utf8.Valid(text) && string(bytes.TrimSpace(text)) != "null" && reference.Decode(&want) == nil
			valid = valid && amend(text, &want)
			switch err := c.Decode(context.Background(), codec.Payload{Data: data}, &got); {
			case err == nil && !valid:
				t.Fatalf("%T accepts %q, which encoding/json refuses", got, data)
			case err == nil && !reflect.DeepEqual(got, want):
				t.Fatalf("%q gives\n%#v, but encoding/json gives\n%#v", data, got, want)
			case err != nil && valid && !surrogate.Match(text) && !strings.Contains(err.Error(), "over the limit"):
				t.Fatalf("%T refuses %q: %v", got, data, err)
			}
		}
	}
}

var (
	keys    = strings.Fields(`s i u b f h o t y r n a l p m k w v z z z S K ſ K s\u0000 \u0073 1 01 x`)
	scalars = append(strings.Fields(`null true false 0 -0 1 -1 01 127 128 65536 1.0 1e2 1E+2 1e 1. .5 - +1 1e39 1e999 1e-999
		9007199254740992 9007199254740993 -9007199254740993 9007199254740993.0 9007199254740993e0 [1,2] [1,2,3]
		9223372036854775807 9223372036854775808 -9223372036854775808 -9223372036854775809 18446744073709551615
		18446744073709551616 30000000000000000000 "" "a" "1" "007" "1s" "é" "\n" "\x" "\u00e9" "\u12" "\ud83d\ude00"
		"YWJj" "YQ==" "YQ" "YR==" "YQ==YQ==" "YW\nJj" "YWJjYWJjYWJjYWJjYWJjYWJjYWJjYWJjYWJjYWJjYWJjYWJj*WJjYWJjYWJjYWJj" "::1"
		"2024-02-29T12:00:00Z" "2023-02-29T12:00:00Z" "2024-01-01T24:00:00Z" "2024-01-01T00:00:00.123456789Z"
		"2024-01-01T00:00:00.Z" "2024-01-01T00:00:00,5Z" "2024-01-01T00:00:00+02:00" "2024-00-01T00:00:00Z"
		"0000-01-01T00:00:00Z" "2024/01/01T00;00;00Z" "2024-01-01t00:00:00z" nul tru NaN`), "\"\t\"", "\"\x7f\"", "\"\xff\"")
)

func randomJSON(r *rand.Rand, depth int) string {
	kind := r.IntN(4)
	if depth == 0 {
		kind = min(r.IntN(8)^1, 1)
	} else if kind > 1 || depth > 2 {
		return scalars[r.IntN(len(scalars))]
	}
	parts := make([]string, r.IntN(3)+1-min(depth, 1))
	for i := range parts {
		if parts[i] = randomJSON(r, depth+1); kind == 1 {
			parts[i] = `"` + keys[r.IntN(len(keys))] + `": ` + parts[i]
		}
	}
	return "[{"[kind:kind+1] + strings.Join(parts, ",") + "]}"[kind:kind+1]
}

func allAgree(t testing.TB) func(testing.TB, []byte) {
	var checks []func(testing.TB, []byte)
	for _, subject := range subjects {
		checks = append(checks, subject(t))
	}
	return func(t testing.TB, data []byte) {
		for _, check := range checks {
			check(t, data)
		}
	}
}

func TestAgreesWithEncodingJSON(t *testing.T) {
	t.Parallel()
	check := allAgree(t)
	for _, key := range keys {
		for _, scalar := range scalars {
			check(t, []byte(`{"`+key+`":`+scalar+`}`))
		}
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		data := []byte(randomJSON(r, 0))
		if r.IntN(4) == 0 {
			const noise = ` ,:"\{}[]0e-`
			data[r.IntN(len(data))] = noise[r.IntN(len(noise))]
		}
		check(t, data)
	}
}

func FuzzJSON(f *testing.F) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 30 {
		f.Add([]byte(randomJSON(r, 0)))
	}
	f.Add([]byte(`{"t":"2024-02-29T12:00:00.5Z","y":"YWJj","l":[{"i":1}],"m":{"a":"b"},"w":{"a":["b"]},"z":[1,2]}`))
	f.Add([]byte(`{"a":[9007199254740993,1.5,{"a":2}],"l":[{"a":3}],"p":{"a":-9007199254740993},"n":4}`))
	f.Add([]byte(`{"Z":[1,2,3],"z":[1]}`))
	check := allAgree(f)
	f.Fuzz(func(t *testing.T, data []byte) { check(t, data) })
}

// simple is a type that the fast encoder writes.
type simple struct {
	S string
	I int64   `json:"i,omitempty"`
	U uint64  `json:"u-1"`
	F float64 `json:"f,omitempty"`
	H float32 `json:"h"`
	O bool    `json:"o,omitempty"`
	X string  `json:"-"`
	N struct {
		L []string `json:"l,omitempty"`
		Z [][]int32
	} `json:"n,omitempty"`
}

func TestWritesWhatEncodingJSONWrites(t *testing.T) {
	t.Parallel()
	c, r := typed[simple](t, "json"), randv1.New(randv1.NewSource(7))
	for i := range 2000 {
		value, _ := quick.Value(reflect.TypeFor[simple](), r)
		v := value.Interface().(simple)
		if i%4 == 0 {
			v = simple{S: string(rune(i / 4)), F: math.Pow(10, float64(i%60-30)), H: float32(i) / 7}
		}
		var p codec.Payload
		var got, want any
		reference, err := json.Marshal(v)
		if err := errors.Join(err, c.Encode(t.Context(), &p, &v), json.Unmarshal(p.Data, &got), json.Unmarshal(reference, &want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("wrote %s (%v), but encoding/json writes %s", p.Data, err, reference)
		}
	}
}

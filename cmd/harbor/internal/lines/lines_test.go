package lines_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/fxharbor/harbor/cmd/harbor/internal/console"
	"github.com/fxharbor/harbor/cmd/harbor/internal/lines"
	"github.com/fxharbor/harbor/record"
)

func TestWhatIsWrittenIsPrintableAndReadsBack(t *testing.T) {
	t.Parallel()
	parts := []string{"", "null", "1", " ", "\n", `{"a": [1, "<é>"]}`, `"`, "x", "\x1b", "\x7f", "\u009b", "\u202e", "\u2028", "\ufeff", "\ufffd", "\U000e0001", "\xff", "\x00", `\`}
	random := rand.New(rand.NewPCG(1, 2))
	data := func() (b []byte) {
		for range random.IntN(4) {
			b = append(append([]byte{}, b...), parts[random.IntN(len(parts))]...)
		}
		return b
	}
	for range 5000 {
		want := record.Record{Partition: record.AnyPartition, Key: data(), Value: data(), Headers: record.Headers{{Key: "h" + string(data()), Value: data()}}}
		out, err := lines.Line{Record: &want, Key: lines.Opaque(want.Key), Value: lines.Plain(want.Value)}.Append(nil)
		if err != nil {
			t.Fatal(err)
		}
		line := strings.TrimSuffix(string(out), "\n")
		if console.Safe(line) != line {
			t.Fatalf("%q is not printable", line)
		}
		var got []record.Record
		for entry, err := range (&lines.Reader{Format: lines.Auto, Finish: func(*record.Record) error { return nil }}).All(bytes.NewReader(out)) {
			if got = append(got, entry.Record); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
		}
		if fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", []record.Record{want}) {
			t.Fatalf("%s\n got %#v\nwant %#v", line, got, want)
		}
	}
}

func read(format, line string) (value string, err error) {
	for entry, err := range (&lines.Reader{Format: format, Finish: func(*record.Record) error { return nil }}).All(strings.NewReader(line)) {
		return string(entry.Value), err
	}
	return "", nil
}

func TestAPlainValueNeedsAKeyHeadersOrAnOffsetToBeARecord(t *testing.T) {
	t.Parallel()
	for member, isRecord := range map[string]bool{
		`"timestamp":"2026-01-01T00:00:00Z"`: false, `"topic":"t"`: false, `"partition":0`: false, `"key":"k","unit":"C"`: false,
		`"KEY":"k"`: true, `"\u006bey":"k"`: true, `"key_base64":"aw=="`: true, `"headers":{}`: true, `"offset":1`: true,
	} {
		line := "{" + member + `,"value":21.5}`
		if got, err := read(lines.Auto, line); err != nil || got != map[bool]string{true: "21.5", false: line}[isRecord] {
			t.Errorf("%s gives %s, %v", line, got, err)
		}
	}
}

func TestATextOrBase64ValueAloneMakesARecord(t *testing.T) {
	t.Parallel()
	for _, line := range []string{`{"value_text":"hi"}`, `{"value_base64":"aGk="}`} {
		if got, err := read(lines.Auto, line); err != nil || got != "hi" {
			t.Errorf("%s gives %s, %v", line, got, err)
		}
	}
}

func TestHeadersAsAnObjectKeepTheirOrderAndAnyValue(t *testing.T) {
	t.Parallel()
	const line = `{ "headers" : { "b" : "" , "\u0061":{"x":[{},"}",":"]}, "b":null, "":"\n,", "n": 1.0 }, "value":{"k":[{"id":1}], "id" : "o-1"} }`
	want := record.Headers{{Key: "b", Value: []byte{}}, {Key: "a", Value: []byte(`{"x":[{},"}",":"]}`)}, {Key: "b"}, {Value: []byte("\n,")}, {Key: "n", Value: []byte("1.0")}}
	var got *lines.Entry
	var err error
	for got, err = range (&lines.Reader{Format: lines.Auto, KeyField: "id", Finish: func(*record.Record) error { return nil }}).All(strings.NewReader(line)) {
	}
	if err != nil || string(got.Key) != "o-1" || !reflect.DeepEqual(got.Headers, want) {
		t.Errorf("got key %q and headers %q, %v", got.Key, got.Headers, err)
	}
}

func TestALineIsJSONExactlyIfTheStandardSaysSo(t *testing.T) {
	t.Parallel()
	parts := []string{"{", "}", "[", "]", ",", ":", `"`, `"a"`, `\`, `\u12`, "0", "1", "-", ".", "e", "+", "null", "tru", " ", "\t", "\x01", "é"}
	random := rand.New(rand.NewPCG(3, 4))
	for range 20_000 {
		var line string
		for range 1 + random.IntN(6) {
			line += parts[random.IntN(len(parts))]
		}
		if _, err := read(lines.Values, line); strings.TrimSpace(line) != "" && (err == nil) != json.Valid([]byte(line)) {
			t.Fatalf("%q: %v", line, err)
		}
	}
}

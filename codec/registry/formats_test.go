package registry_test

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/codec/avro"
	"github.com/fxharbor/harbor/codec/internal/shop"
	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/internal/testenv"
	"github.com/fxharbor/harbor/record"
)

// travel sends a value with each way to carry the id, and reads it with codecs that know nothing yet.
func travel[T any](t *testing.T, settings config.Registry, name string, value T, wantJSON string) {
	t.Helper()
	topic := rand.Text()
	for _, inHeader := range []bool{false, true} {
		// The second round registers nothing, and so must find what the first one did.
		settings.IDInHeader, settings.Register = inHeader, !inHeader
		p := codec.Payload{Topic: topic}
		if err := must(codec.For[T](codecsOf(t, settings), name)).Encode(t.Context(), &p, &value); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if _, ok := p.Headers.Lookup("__value_schema_id"); ok != inHeader || p.Data == nil {
			t.Errorf("%s: id in header %v gave %+v", name, inHeader, p)
		}
		reader := codecsOf(t, settings)
		if got, err := decode[T](t, reader, name, p); err != nil || string(must(json.Marshal(got))) != string(must(json.Marshal(value))) {
			t.Errorf("%s: read %v, %v; want %v", name, got, err, value)
		}
		if got, err := decode[json.RawMessage](t, reader, name, p); err != nil || string(got) != wantJSON {
			t.Errorf("%s: read %s, %v; want %s", name, got, err, wantJSON)
		}
	}
}

func travelAll(t *testing.T, url string) {
	settings := config.Registry{URLs: []string{url}}
	travel(t, settings, "avro", AvroOrder{"o-1", Money{5}}, `{"id":"o-1","total":{"cents":5}}`)
	travel(t, settings, "avro", &AvroOrder{"o-1", Money{5}}, `{"id":"o-1","total":{"cents":5}}`)
	travel(t, settings, "avro", "key", `"key"`)
	travel(t, settings, "avro", int64(-7), `-7`)
	travel(t, settings, "avro", []byte("abc"), `"abc"`)
	travel(t, settings, "json-schema", JSONOrder{"o-1", Money{5}}, `{"id":"o-1","total":{"cents":5}}`)
	travel(t, settings, "protobuf", &shop.Order{Id: "o-1", Total: &shop.Money{Cents: 5}, Placed: timestamppb.New(time.Unix(60, 0))},
		`{"id":"o-1","total":{"cents":"5"},"placed":"1970-01-01T00:01:00Z"}`)
	travel(t, settings, "protobuf", &shop.Refund_Line{Sku: "a"}, `{"sku":"a"}`)
	travel(t, settings, "protobuf", &shop.Refund{}, `{}`)
}

func TestValuesTravel(t *testing.T) {
	t.Parallel()
	travelAll(t, newServer(t).url)
}

func TestRealRegistry(t *testing.T) {
	t.Parallel()
	url := os.Getenv("TEST_REGISTRY_URL")
	testenv.Need(t, url != "", "a Schema Registry: set TEST_REGISTRY_URL")
	travelAll(t, url)
	set := codecsOf(t, config.Registry{URLs: []string{url}})
	refused(t, errorOf(decode[string](t, set, "avro", framed(1<<30, ""))), "unknown")
	refused(t, errorOf(decode[string](t, set, "avro", codec.Payload{Data: []byte("\x01sixteen odd bytes")})), "unknown")
	refused(t, errorOf(encode(t, set, "avro", 1.5)), "HARBOR_REGISTRY_REGISTER")
}

func TestWireBytes(t *testing.T) {
	t.Parallel()
	set := newServer(t).codecs(t)
	for want, got := range map[string]codec.Payload{
		"\x06key":               must(encode(t, set, "avro", "key")),
		"abc":                   must(encode(t, newServer(t).codecs(t), "avro", []byte("abc"))),
		"\x00\x0a\x01a":         must(encode(t, newServer(t).codecs(t), "protobuf", &shop.Order{Id: "a"})),
		"\x04\x02\x00\x0a\x01a": must(encode(t, newServer(t).codecs(t), "protobuf", &shop.Refund_Line{Sku: "a"})),
	} {
		if got.Data[0] != 0 || string(got.Data[5:]) != want {
			t.Errorf("got %q, want the id and %q", got.Data, want)
		}
	}
	stale := codec.Payload{Topic: "orders", Headers: record.Headers{{Key: "__value_schema_id", Value: framed(9, "").Data}}}
	if err := must(codec.For[string](set, "avro")).Encode(t.Context(), &stale, new("key")); err != nil || len(stale.Headers) > 0 {
		t.Errorf("a forwarded id header gave %v, %v", stale.Headers, err)
	}
}

type Evolved struct {
	Count int64  `avro:"count,alias=qty"`
	Note  string `avro:"note,default=none"`
}

func (Evolved) AvroSchema() string { return avro.SchemaFor[Evolved]("shop") }

func TestAvroResolvesWriterAgainstReader(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.seed(1, sr.TypeAvro, `{"type":"record","name":"shop.Evolved","fields":[{"name":"gone","type":"string"},{"name":"qty","type":"int"}]}`)
	s.seed(2, sr.TypeAvro, `{"type":"record","name":"shop.Evolved","fields":[{"name":"count","type":"string"}]}`)
	set := s.codecs(t)
	if got, err := decode[Evolved](t, set, "avro", framed(1, "\x02x\x0e")); err != nil || got != (Evolved{7, "none"}) {
		t.Errorf("got %v, %v", got, err)
	}
	refused(t, errorOf(decode[Evolved](t, set, "avro", framed(2, "\x0c"+secret))), "incompatible at")
}

type Visit struct {
	At   time.Time   `avro:"at"`
	Seen []time.Time `avro:"seen"`
}

func (Visit) AvroSchema() string { return avro.SchemaFor[Visit]("shop") }

func TestAvroNeverReadsATimeInAnotherUnit(t *testing.T) {
	t.Parallel()
	const millis, micros = `{"type":"long","logicalType":"timestamp-millis"}`, `{"type":"long","logicalType":"timestamp-micros"}`
	s := newServer(t)
	for i, types := range [][2]string{
		{`{"type":"long","logicalType":"local-timestamp-millis"}`, `"long"`},
		{micros, millis}, {`{"type":"int","logicalType":"date"}`, millis}, {millis, `["null",` + micros + `]`},
	} {
		s.seed(i+1, sr.TypeAvro, fmt.Sprintf(`{"type":"record","name":"shop.Visit","fields":[{"name":"at","type":%s},{"name":"seen","type":{"type":"array","items":%s}}]}`, types[0], types[1]))
	}
	set := s.codecs(t)
	if got, err := decode[Visit](t, set, "avro", framed(1, "\x0e\x00")); err != nil || got.At.UnixMilli() != 7 {
		t.Errorf("got %v, %v", got, err)
	}
	refused(t, errorOf(decode[Visit](t, set, "avro", framed(2, "\x0e\x00"))), "field at is timestamp-micros")
	refused(t, errorOf(decode[Visit](t, set, "avro", framed(3, "\x0e\x00"))), "field at is date")
	refused(t, errorOf(decode[Visit](t, set, "avro", framed(4, "\x0e\x00"))), "field seen is timestamp-micros")
}

func TestProtobufReadsWhatJavaRegisters(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.seed(1, sr.TypeProtobuf, `syntax = "proto3"; import "confluent/type/decimal.proto"; import "confluent/meta.proto";
		message M { repeated TagsEntry tags = 1; confluent.type.Decimal price = 2 [(confluent.field_meta) = {doc: "net"}];
			message TagsEntry { option map_entry = true; string key = 1; string value = 2; } }`)
	got, err := decode[json.RawMessage](t, s.codecs(t), "protobuf", framed(1, "\x02\x00\x0a\x06\x0a\x01k\x12\x01v\x12\x02\x18\x02"))
	if want := `{"tags":{"k":"v"},"price":{"scale":2}}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestPlainProtobuf(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	set, order := s.codecs(t), &shop.Order{Id: "o-1"}
	p := must(encode(t, set, "protobuf-plain", order))
	if got, err := decode[*shop.Order](t, set, "protobuf-plain", p); err != nil || !proto.Equal(got, order) || string(p.Data) != "\x0a\x03o-1" {
		t.Errorf("wrote %q, read %v, %v", p.Data, got, err)
	}
	if must(encode(t, set, "protobuf-plain", &shop.Order{})).Data == nil {
		t.Error("an empty message became a tombstone")
	}
	refused(t, errorOf(encode[*shop.Order](t, set, "protobuf-plain", nil)), "nil")
	refused(t, errorOf(decode[*shop.Order](t, set, "protobuf-plain", framed(1, "\x00"))), "codec=protobuf")
	if n := s.requests.Load(); n > 0 {
		t.Errorf("%d requests to the registry", n)
	}
}

func TestBadRecordsAreRefused(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.seed(1, sr.TypeAvro, `"string"`)
	s.seed(2, sr.TypeAvro, `{"type":"array","items":"null"}`)
	s.seed(3, sr.TypeAvro, `{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}`)
	s.seed(4, sr.TypeProtobuf, `syntax = "proto3"; package shop; message Order { Order replaces = 4; } message Refund {}`)
	s.seed(5, sr.TypeJSON, `{"additionalProperties":{"type":"integer"},"required":["id"]}`)
	s.seed(6, sr.TypeAvro, `{"type":"map","values":{"type":"enum","name":"E","symbols":["A"]}}`)
	set, huge := s.codecs(t), string(binary.AppendVarint(nil, 1<<50))
	deep := &shop.Order{}
	for range 200 {
		deep = &shop.Order{Replaces: deep}
	}
	for _, tc := range []struct {
		name    string
		payload codec.Payload
		why     string
	}{
		{"avro", codec.Payload{Data: []byte(`{"id":"` + secret + `"}`)}, "magic byte"},
		{"avro", codec.Payload{Data: []byte{}}, "magic byte"},
		{"avro", codec.Payload{Data: []byte{0, 0, 0}}, "magic byte"},
		{"avro", codec.Payload{Headers: record.Headers{{Key: "__value_schema_id"}}}, "__value_schema_id"},
		{"avro", framed(99, ""), "schema 99 is unknown"},
		{"avro", framed(4, "\x00"), "codec=protobuf"},
		{"avro", framed(1, huge+secret), "claims more"},
		{"avro", framed(1, "\x00"+secret), "follow the value"},
		{"avro", framed(2, huge), "claims more"},
		{"avro", framed(3, strings.Repeat("\x02", 1<<20)), "nests"},
		{"avro", framed(6, "\x02\x0c"+secret+"\x08\x00"), "malformed"},
		{"protobuf", framed(4, ""), "indexes"},
		{"protobuf", framed(4, huge), "indexes"},
		{"protobuf", framed(4, "\x02\x0e"), "no message"},
		{"protobuf", framed(4, "\x00\x22"+huge), "wire-format"},
		{"protobuf", framed(4, "\x00"+string(must(proto.Marshal(deep)))), "recursion"},
		{"json-schema", framed(5, `{"id":1,"`+secret+`":"`+secret+`"}`), "#/additionalProperties/type"},
		{"json-schema", framed(5, `{}`), "required (id)"},
		{"json-schema", framed(5, secret), "not one JSON value"},
		{"json-schema", framed(5, strings.Repeat("[", codec.MaxJSONSize+1)), "bytes are over the limit"},
		{"json-schema", framed(5, strings.Repeat("[", 1<<20)), "128 deep"},
		{"json-schema", framed(5, strings.Repeat("[", 200)+strings.Repeat("]", 200)), "128 deep"},
		{"json-schema", framed(5, `{"id":1e999999}`), "exponent"},
	} {
		refused(t, errorOf(decode[json.RawMessage](t, set, tc.name, tc.payload)), tc.why)
	}
	refused(t, errorOf(decode[*shop.Order](t, set, "protobuf", framed(4, "\x02\x02"))), "is a shop.Refund")
	for _, order := range []JSONOrder{{ID: secret}, {Total: Money{-1}}} {
		if _, err := encode(t, set, "json-schema", order); !errors.Is(err, codec.ErrInvalid) || strings.Contains(err.Error(), secret) {
			t.Errorf("sending %v gave %v", order, err)
		}
	}
}

func TestJSONSchemaFetchesNothing(t *testing.T) {
	t.Parallel()
	s, elsewhere := newServer(t), newServer(t)
	file := filepath.Join(t.TempDir(), "any.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	var id uint32
	for _, keyword := range []string{"$ref", "$schema"} {
		for _, target := range []string{elsewhere.url + "/any.json", "file://" + file, file} {
			id++
			s.seed(int(id), sr.TypeJSON, fmt.Sprintf(`{%q:%q}`, keyword, target))
			refused(t, errorOf(decode[json.RawMessage](t, s.codecs(t), "json-schema", framed(id, "1"))), "never fetched")
		}
	}
	if n := elsewhere.requests.Load(); n > 0 {
		t.Errorf("%d requests left for a $ref", n)
	}
}

type (
	untagged struct{ Count int64 }
	mistyped struct {
		Count bool `avro:"count"`
	}
	uninferable struct{ C chan int }
	unparsable  struct{}
)

func (untagged) AvroSchema() string { return Evolved{}.AvroSchema() }
func (mistyped) AvroSchema() string {
	return `{"type":"record","name":"M","fields":[{"name":"count","type":"long"}]}`
}
func (uninferable) AvroSchema() string { return avro.SchemaFor[uninferable]("") }
func (unparsable) JSONSchema() string  { return `{"type":"integre"}` }

func TestMistakesShowAtStartUp(t *testing.T) {
	t.Parallel()
	set := newServer(t).codecs(t)
	refused(t, errorOf(codec.For[Money](set, "avro")), "AvroSchema()")
	refused(t, errorOf(codec.For[untagged](set, "avro")), "missing field count")
	refused(t, errorOf(codec.For[mistyped](set, "avro")), "does not fit")
	refused(t, errorOf(codec.For[uninferable](set, "avro")), "chan int")
	refused(t, errorOf(codec.For[unparsable](set, "json-schema")), "the schema of")
	refused(t, errorOf(codec.For[shop.Order](set, "protobuf")), "use *shop.Order")
	refused(t, errorOf(codec.For[proto.Message](set, "protobuf-plain")), "not a generated message")
	refused(t, errorOf(avro.New(config.Config{})), "HARBOR_REGISTRY_URL")
}

func TestRealRegistryFindsTheOriginalProtoFile(t *testing.T) {
	t.Parallel()
	url := os.Getenv("TEST_REGISTRY_URL")
	testenv.Need(t, url != "", "a Schema Registry: set TEST_REGISTRY_URL")
	p := codec.Payload{Topic: rand.Text()}
	original := sr.Schema{Type: sr.TypeProtobuf, Schema: "// As its authors keep it.\n" + string(must(os.ReadFile("../internal/shop/money.proto")))}
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	id := must(must(sr.NewClient(sr.URLs(url), sr.HTTPClient(web))).RegisterSchema(t.Context(), p.Topic+"-value", original, -1, -1))
	err := must(codec.For[*shop.Money](codecsOf(t, config.Registry{URLs: []string{url}}), "protobuf")).Encode(t.Context(), &p, new(&shop.Money{}))
	if err != nil || int(binary.BigEndian.Uint32(p.Data[1:])) != id {
		t.Errorf("wrote %q, %v; want schema %d", p.Data, err, id)
	}
}

func TestALookupThatMissesIsNormalised(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.SeedSchema("orders-value", 1, 7, sr.Schema{Schema: `"string"`})
	s.failWith(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("normalize") != "true" {
			r.URL.Path = "/subjects/absent"
		}
		s.Handler().ServeHTTP(w, r)
	})
	if p, err := encode(t, codecsOf(t, config.Registry{URLs: []string{s.url}}), "avro", ""); err != nil || p.Data[4] != 7 {
		t.Errorf("wrote %q, %v", p.Data, err)
	}
}

type Ticket struct {
	State string  `avro:"state"`
	Owner string  `avro:"owner"`
	Note  *string `avro:"note"`
}

func (Ticket) AvroSchema() string {
	return `{"type":"record","name":"Ticket","fields":[{"name":"state","type":{"type":"enum","name":"State","symbols":["OPEN","DONE"]}},
		{"name":"owner","type":"string"},{"name":"note","type":["null","string"]}]}`
}

func TestAvroRefusesOnlyTheRecordsThatDoNotFit(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.seed(1, sr.TypeAvro, `{"type":"record","name":"Ticket","fields":[{"name":"state","type":{"type":"enum","name":"State","symbols":["NEW","OPEN","DONE"]}},
		{"name":"owner","type":["null","string"]},{"name":"note","type":["long","null","string"]}]}`)
	set := s.codecs(t)
	if got, err := decode[Ticket](t, set, "avro", framed(1, "\x04\x02\x02a\x04\x02b")); err != nil || !reflect.DeepEqual(got, Ticket{"DONE", "a", new("b")}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, body := range []string{"\x00\x02\x02a\x02", "\x02\x00\x02", "\x02\x02\x02a\x00\x02"} { // A new symbol, a null, a new branch.
		refused(t, errorOf(decode[Ticket](t, set, "avro", framed(1, body))), "incompatible at")
	}
}

func TestSloppyWriterSchemasAreRead(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.seed(1, sr.TypeAvro, `{"type":"record","name":"Evolved","namespace":"my-shop","fields":[
		{"name":"old-note","type":"string","default":null},{"name":"count","type":"long","default":"none"}]}`)
	s.seed(2, sr.TypeJSON, `{"properties":{"a":{"pattern":"^(?!x)"},"b":{"pattern":"^b"}},"patternProperties":{"^(?=n)":{"type":"integer"}}}`)
	set := s.codecs(t)
	if got, err := decode[Evolved](t, set, "avro", framed(1, "\x00\x0e")); err != nil || got != (Evolved{7, "none"}) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := decode[json.RawMessage](t, set, "json-schema", framed(2, `{"a":"a","b":"b"}`)); err != nil {
		t.Error(err)
	}
	refused(t, errorOf(decode[json.RawMessage](t, set, "json-schema", framed(2, `{"b":"a"}`))), "b/pattern")
}

func TestBranchesThatRecurseTakeBoundedWork(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.seed(1, sr.TypeJSON, `{"oneOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"},"minItems":2}]}`)
	set := s.codecs(t)
	nested := func(depth int) codec.Payload { return framed(1, strings.Repeat("[", depth)+strings.Repeat("]", depth)) }
	refused(t, errorOf(decode[json.RawMessage](t, set, "json-schema", nested(60))), "too many $refs")
	if _, err := decode[json.RawMessage](t, set, "json-schema", nested(8)); err != nil {
		t.Error(err)
	}
}

func BenchmarkProtobufDecode(b *testing.B) {
	set, order := newServer(b).codecs(b), &shop.Order{Id: "o-1", Total: &shop.Money{Cents: 5}, Placed: timestamppb.Now()}
	p, orders, body := must(encode(b, set, "protobuf", order)), must(codec.For[*shop.Order](set, "protobuf")), must(proto.Marshal(order))
	for name, read := range map[string]func(context.Context) error{
		"codec":   func(ctx context.Context) error { return orders.Decode(ctx, p, &order) },
		"library": func(context.Context) error { return proto.Unmarshal(body, new(shop.Order)) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for ctx := b.Context(); b.Loop(); {
				if err := read(ctx); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestASenderFindsItsOriginalFilesAndNoOthers(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	money, order := string(must(os.ReadFile("../internal/shop/money.proto"))), string(must(os.ReadFile("../internal/shop/order.proto")))
	references := []sr.SchemaReference{{Name: "money.proto", Subject: "money.proto", Version: 1}}
	s.SeedSchema("money.proto", 1, 1, sr.Schema{Type: sr.TypeProtobuf, Schema: "// Ours.\n" + money})
	s.SeedSchema("orders-value", 1, 2, sr.Schema{Type: sr.TypeProtobuf, Schema: "// Ours.\n" + order, References: references})
	s.SeedSchema("orders-value", 2, 3, sr.Schema{Type: sr.TypeProtobuf, Schema: strings.Replace(order, "= 4", "= 5", 1), References: references})
	set := codecsOf(t, config.Registry{URLs: []string{s.url}})
	if p, err := encode(t, set, "protobuf", &shop.Order{}); err != nil || p.Data[4] != 2 {
		t.Errorf("wrote %q, %v; want schema 2", p.Data, err)
	}
	refused(t, errorOf(encode(t, set, "protobuf", &shop.Money{})), "does not hold")
}

// Package avro is the codec named avro: Avro binary in the Schema Registry's frame.
//
// Add it with fxharbor.Codec(avro.New). A struct gives its schema by being a [Record], and maps its
// fields with `avro:"name"` tags. Strings, []byte, bool, int32, int64, int and floats need nothing.
// A json.RawMessage reads any record, as JSON.
package avro

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/twmb/avro"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/codec/internal/memo"
	"github.com/fxharbor/harbor/codec/registry"
	"github.com/fxharbor/harbor/config"
)

// A Record is a type with an Avro schema. It is written with that schema, and what others wrote is
// resolved against it. If the schema uses others, the type is a [registry.Referrer] too.
type Record interface {
	AvroSchema() string
}

// SchemaFor infers the schema of a struct, for its AvroSchema method to return.
// If it cannot, start-up fails with the reason.
func SchemaFor[T any](namespace string) string {
	schema, err := avro.SchemaFor[T](avro.WithNamespace(namespace))
	if err != nil {
		panic(err)
	}
	return schema.String()
}

type avroCodec struct {
	client   *registry.Client
	declared func(reflect.Type) (*declaration, error)
	resolved func(pair) (*resolution, error)
}

// A pair is a writer's schema and the type that reads it.
type pair struct {
	writer *registry.Registered
	reader reflect.Type
}

type resolution struct {
	schema    *avro.Schema
	narrowing *narrowing // Nil if all of the writer's records fit.
	bare      bool       // The writer's schema is "bytes".
}

// New returns the codec, on the registry of cfg.
func New(cfg config.Config) (codec.Codec, error) {
	client, err := registry.New(cfg)
	if err != nil {
		return nil, fmt.Errorf("avro: %w", err)
	}
	return On(client), nil
}

// On returns the codec, on a client that others may share.
func On(client *registry.Client) codec.Codec {
	c := &avroCodec{client: client, declared: memo.Func(declare)}
	c.resolved = memo.Func(c.resolve)
	return c
}

func (*avroCodec) Name() string { return string(registry.Avro) }

var rawJSON = reflect.TypeFor[json.RawMessage]()

func (c *avroCodec) Check(t reflect.Type) error {
	if t == rawJSON {
		return nil
	}
	_, err := c.declared(t)
	return err
}

func (c *avroCodec) Encode(ctx context.Context, p *codec.Payload, v any) error {
	d, err := c.declared(reflect.TypeOf(v).Elem())
	if err != nil {
		return fmt.Errorf("avro: %w", err)
	}
	body, err := d.schema.Encode(v)
	if err != nil {
		return explain(err, "the value does not fit its schema")
	}
	if d.bare {
		_, width := binary.Varint(body)
		body = body[width:]
	}
	if err := c.client.Begin(ctx, p, &d.writer); err != nil {
		return err
	}
	p.Data = append(p.Data, body...)
	return nil
}

func (c *avroCodec) Decode(ctx context.Context, p codec.Payload, v any) error {
	frame, err := c.client.Open(ctx, p, registry.Avro)
	if err != nil {
		return err
	}
	r, err := c.resolved(pair{frame.Schema, reflect.TypeOf(v).Elem()})
	if err != nil {
		return err
	}
	if r.bare {
		frame.Body = append(binary.AppendVarint(nil, int64(len(frame.Body))), frame.Body...)
	}
	if r.narrowing != nil {
		if frame.Body, err = r.narrowing.rewrite(frame.Body); err != nil {
			return err
		}
	}
	text, asJSON := v.(*json.RawMessage)
	if !asJSON {
		return read(r.schema, frame.Body, v)
	}
	var value any
	if err := read(r.schema, frame.Body, &value, avro.TaggedUnions()); err != nil {
		return err
	}
	*text, err = r.schema.EncodeJSON(value)
	return explain(err, "the value has no JSON form")
}

func read(schema *avro.Schema, body []byte, v any, opts ...avro.Opt) error {
	rest, err := schema.Decode(body, v, opts...)
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("avro: %d bytes follow the value, so it was not written with the schema that it names", len(rest))
	}
	return explain(err, "the record is malformed, claims more than it holds, or nests too deeply")
}

func (c *avroCodec) resolve(p pair) (*resolution, error) {
	writer, err := parse(p.writer.Schema, parseWritten)
	if err != nil {
		return nil, fmt.Errorf("avro: %s: %w", p.writer, err)
	}
	r := &resolution{schema: writer, bare: isBare(writer)}
	if p.reader == rawJSON {
		return r, nil
	}
	d, err := c.declared(p.reader)
	if err != nil {
		return nil, fmt.Errorf("avro: %w", err)
	}
	if err := checkUnits(writer, d.schema); err != nil {
		return nil, fmt.Errorf("avro: %s cannot read %s: %w", p.reader, p.writer, err)
	}
	if r.schema, err = avro.Resolve(writer, d.schema); err == nil {
		return r, nil
	}
	misfit := fmt.Errorf("%w; give the schema of %s a default or an alias, so that it can read %s", err, p.reader, p.writer)
	narrowed, err := narrow(writer, d.schema)
	if err == nil {
		r.schema, err = avro.Resolve(narrowed, d.schema)
	}
	if err != nil {
		return nil, misfit
	}
	r.narrowing = &narrowing{writer, narrowed, misfit}
	return r, nil
}

// isBare reports the one schema whose values Confluent's serializers write with no length.
func isBare(schema *avro.Schema) bool { return bytes.Equal(schema.Canonical(), []byte(`"bytes"`)) }

// explain keeps the names in the library's errors and drops their causes, which quote values.
func explain(err error, problem string) error {
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*avro.SemanticError](err); ok && mismatch.Field != "" {
		return fmt.Errorf("avro: %s, at field %.200s", problem, mismatch.Field)
	}
	return errors.New("avro: " + problem)
}

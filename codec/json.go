package codec

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/fxharbor/harbor/internal/suggest"
)

// maxShared is the largest payload that decoded strings point into. A string that a handler
// keeps holds its whole payload in memory.
const maxShared = 1 << 10

const whitespace = " \t\r\n"

// jsonCodec means what encoding/json means, and keeps or refuses what that would silently change.
//
// segmentio/encoding decodes several times faster, but is wrong about some types and some texts.
// It reads only those that shape and survey clear it for, and never has the last word on a refusal.
type jsonCodec struct{ strict bool }

func (c jsonCodec) Name() string {
	if c.strict {
		return "json-strict"
	}
	return "json"
}

// Check lets a type pass that works in one direction. [ForDecoding] and [ForEncoding] know which is wanted.
func (jsonCodec) Check(t reflect.Type) error {
	if shapeOf(t, reading).err == nil {
		return nil
	}
	return shapeOf(t, writing).err
}

func (c jsonCodec) Decode(_ context.Context, p Payload, v any) error {
	if err := c.decode(bytes.TrimPrefix(p.Data, []byte("\ufeff")), v); err != nil {
		return fmt.Errorf("json: %w", err)
	}
	return nil
}

func (c jsonCodec) decode(data []byte, v any) error {
	shape := shapeOf(reflect.TypeOf(v).Elem(), reading)
	if shape.err != nil {
		return shape.err
	}
	ordinary, err := survey(data, shape)
	if err != nil {
		return err
	}
	inexact := shape.dynamic && hasInexactInteger(data)
	if ordinary && !inexact && !shape.unusual && (!shape.timed || !hasOddTime(data)) {
		if c.decodeFast(data, v, shape) {
			return nil
		}
		reflect.ValueOf(v).Elem().SetZero()
	}
	// A Decoder reads from a copy, which keeps the payload from a type's own unmarshaler.
	decoder := json.NewDecoder(bytes.NewReader(data))
	if c.strict {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(v); err != nil {
		return explainDecode(err, shape)
	}
	if end := decoder.InputOffset(); len(bytes.TrimLeft(data[end:], whitespace)) > 0 {
		return fmt.Errorf("more text follows the value, after byte %d; send one value a record", end)
	}
	if shape.arrays {
		if err := checkArrays(json.NewDecoder(bytes.NewReader(data)), reflect.TypeOf(v).Elem(), ""); err != nil {
			return err
		}
	}
	if inexact {
		return keepIntegers(data, v, shape)
	}
	return nil
}

func (c jsonCodec) decodeFast(data []byte, v any, shape *shape) bool {
	var flags fastjson.ParseFlags
	if c.strict {
		flags = fastjson.DisallowUnknownFields
	}
	if shape.custom {
		data = bytes.Clone(data) // An unmarshaler could keep or change what it is given.
	} else if len(data) <= maxShared {
		flags |= fastjson.DontCopyString
	}
	rest, err := fastjson.Parse(data, v, flags)
	return err == nil && len(rest) == 0
}

// explainDecode rewords encoding/json's errors, which quote the payload.
func explainDecode(err error, shape *shape) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("bad syntax at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		if !slices.Contains([]string{"number", "string", "bool", "array", "object"}, kind) {
			kind = "value"
		}
		return fmt.Errorf("the %s%s does not fit %s", kind, shape.locate(mismatch.Field), mismatch.Type)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the text ends in the middle of a value")
	}
	if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fmt.Errorf("a field is unknown, which json-strict refuses; %s", suggest.Hint(strings.Trim(name, `"`), shape.names))
	}
	return discreetError{"a value is not in the form that its field's type reads", err}
}

// A discreetError wraps an error whose own text may quote a payload.
type discreetError struct {
	text  string
	cause error
}

func (e discreetError) Error() string { return fmt.Sprintf("%s (%T)", e.text, e.cause) }
func (e discreetError) Unwrap() error { return e.cause }

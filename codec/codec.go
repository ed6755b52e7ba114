// Package codec turns values into record bytes and back, and validates them on the way.
//
// Invariants:
//   - No error quotes a payload's values or map keys.
//   - A type or a validate tag that cannot work is an error of [For], at start-up.
//   - JSON that is accepted decodes to the same value as with encoding/json, except that an
//     integer of 2⁵³ or more, of either sign, is a json.Number in an any.
//   - A JSON array with more elements than its Go array is refused.
package codec

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/fxharbor/harbor/record"
)

var (
	// ErrInvalid is wrapped by every validation failure.
	ErrInvalid = errors.New("invalid")
	// ErrUnavailable says that the codec cannot work just now, and nothing about the record.
	ErrUnavailable = errors.New("codec unavailable")
)

// Unavailable marks an outage of something that a codec needs, such as its registry.
// A listener then holds the record instead of dead-lettering it. It returns nil for nil.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// A Codec is one wire format. It is safe for many goroutines, and its errors quote no payload value.
type Codec interface {
	// Name is what a tag's codec= calls it.
	Name() string
	// Check reports, at start-up, why values of type t cannot travel in this format.
	Check(t reflect.Type) error
	// Encode writes the value that v points to into p.Data, which shares no bytes with it.
	// It may add to p.Headers.
	Encode(ctx context.Context, p *Payload, v any) error
	// Decode reads p into the value that v points to. It never changes p's bytes, and leaves the
	// value no way to change them.
	Decode(ctx context.Context, p Payload, v any) error
}

// JSON returns the codec named json, for a format that builds on it.
func JSON() Codec { return jsonCodec{} }

// A Payload is a record's value or key, with what a codec may need to know about the record.
type Payload struct {
	Topic   string // The source topic, also on a retry.
	IsKey   bool
	Data    []byte // Never changed once it has been decoded: strings may point into it.
	Headers record.Headers
	// When the record reached this process, if known. Whatever it refers to existed before then.
	Received time.Time
}

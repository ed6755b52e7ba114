package lines

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/fxharbor/harbor/internal/suggest"
	"github.com/fxharbor/harbor/record"
)

// The formats of input.
const (
	Auto    = "auto"    // The first line decides, and the others must agree.
	Values  = "values"  // Each line is a record's value.
	Records = "records" // Each line is an object with a key, a value and headers, as Append makes.
)

var (
	valueNames = []string{"value", "value_text", "value_base64"}
	// Plain data, such as a sensor's, may well have a value beside a timestamp or a topic, but seldom beside these.
	tellingNames = []string{"key", "key_base64", "headers", "offset", "value_text", "value_base64"}
	memberNames  = slices.Concat([]string{"value"}, tellingNames, []string{"partition", "timestamp", "topic", "redriven"})
)

// members are all that a line can have.
type members struct {
	Topic       string          `json:"topic"`
	Partition   *int32          `json:"partition"`
	Offset      *int64          `json:"offset"`
	Timestamp   string          `json:"timestamp"`
	Redriven    *bool           `json:"redriven"`
	Key         json.RawMessage `json:"key"`
	KeyBase64   []byte          `json:"key_base64"`
	Headers     headers         `json:"headers"`
	ValueText   *string         `json:"value_text"`
	ValueBase64 []byte          `json:"value_base64"`
	Value       json.RawMessage `json:"value"`
}

type header struct {
	Key    string  `json:"key"`
	RawKey []byte  `json:"key_base64"` // Kafka wants UTF-8 here, and does not check.
	Value  *string `json:"value"`
	Base64 []byte  `json:"value_base64"`
}

type headers []header

// A Reader turns one input's lines into records with no topic. It checks less on a second pass.
type Reader struct {
	Format   string
	KeyField string                     // The member of the value that gives the key, if any.
	Finish   func(*record.Record) error // Completes and checks each record.
	Found    string                     // What Auto has settled on.

	trusted bool
}

// An Entry is a record and the line on which it began.
type Entry struct {
	record.Record
	Line int
}

// All yields r's records, and ends after the first error, which names its line.
func (d *Reader) All(r io.Reader) iter.Seq2[*Entry, error] {
	return d.entries(r, func(value []byte) *Entry { return &Entry{Record: record.Record{Value: bytes.Clone(value)}} })
}

// Skim is All, but faster, as each entry lasts only until the next.
func (d *Reader) Skim(r io.Reader) iter.Seq2[*Entry, error] {
	entry := new(Entry)
	return d.entries(r, func(value []byte) *Entry {
		entry.Record = record.Record{Value: value}
		return entry
	})
}

func (d *Reader) entries(r io.Reader, hold func(value []byte) *Entry) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		input := newValues(r)
		for input.trusted = d.trusted; ; {
			value, line, err := input.next()
			if errors.Is(err, io.EOF) {
				d.trusted = input.first == 0 // No value ran over several lines.
				return
			}
			entry := hold(value)
			if entry.Partition, entry.Line = record.AnyPartition, line; err == nil {
				err = d.fill(&entry.Record)
			}
			if err != nil {
				yield(entry, fmt.Errorf("line %d: %w", line, err))
				return
			}
			if !yield(entry, nil) {
				return
			}
		}
	}
}

func (d *Reader) fill(r *record.Record) (err error) {
	format := d.Format
	if format == Auto {
		if format, err = d.detect(r.Value); err != nil {
			return err
		}
	}
	if format == Records {
		if err := parseRecord(r); err != nil {
			return err
		}
	}
	if d.KeyField != "" {
		if r.Key = keyOf(memberOf(r.Value, d.KeyField)); r.Key == nil {
			return fmt.Errorf("its value has no member %q to take the key from", d.KeyField)
		}
	}
	return d.Finish(r)
}

func (d *Reader) detect(line []byte) (string, error) {
	if d.Found == Records {
		return Records, nil // parseRecord says what is amiss.
	}
	format := Values
	if isRecord(line) {
		format = Records
	}
	switch {
	case d.Found == "" && line[0] == '[':
		return "", errors.New("it is an array; send its items with jq -c '.[]', or the array as one record with --format values")
	case d.Found == Values && format == Records:
		return "", errors.New("it looks like a record with a key and a value, but the first line is a bare value; choose with --format values or --format records")
	}
	d.Found = format
	return format, nil
}

func isRecord(line []byte) bool {
	// Most lines are told by their first member, with no parsing.
	if rest, ok := bytes.CutPrefix(line, []byte(`{"`)); ok {
		if first, _, _ := bytes.Cut(rest, []byte(`"`)); bytes.IndexByte(first, '\\') < 0 && isForeign(string(first)) {
			return false
		}
	}
	names := namesOf(line)
	return slices.ContainsFunc(names, isValue) && slices.ContainsFunc(names, isTelling) && !slices.ContainsFunc(names, isForeign)
}

// among compares as encoding/json does, in any letter case.
func among(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func isValue(name string) bool   { return among(valueNames, name) }
func isTelling(name string) bool { return among(tellingNames, name) }
func isForeign(name string) bool { return !among(memberNames, name) }

// membersOf yields the members of valid JSON in their order, and nothing for what is not an object.
func membersOf(value []byte) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		if !bytes.HasPrefix(value, []byte("{")) {
			return
		}
		var name string
		depth, start := 0, 0 // The member's value begins at start, which is zero until its colon.
		for t := fastjson.NewTokenizer(value); t.Next(); {
			switch end := len(value) - t.Remaining(); {
			case depth == 1 && start == 0 && t.Delim == 0:
				name = string(keyOf(json.RawMessage(t.Value)))
			case depth == 1 && t.Delim == ':':
				start = end
			case depth == 1 && start > 0 && (t.Delim == ',' || t.Delim == '}'):
				if !yield(name, bytes.TrimSpace(value[start:end-1])) {
					return
				}
				start = 0
			case t.Delim == '{' || t.Delim == '[':
				depth++
			case t.Delim == '}' || t.Delim == ']':
				depth--
			}
		}
	}
}

func namesOf(value []byte) (names []string) {
	for name := range membersOf(value) {
		names = append(names, name)
	}
	return names
}

// memberOf takes any bytes. Of two members with one name, the last counts.
func memberOf(value []byte, name string) (found json.RawMessage) {
	if isJSON(value) {
		for other, member := range membersOf(bytes.TrimSpace(value)) {
			if other == name {
				found = member
			}
		}
	}
	return found
}

// decodeMembers leaves what is wrong to the standard parser, whose errors say more.
func decodeMembers(line []byte) (m members, _ error) {
	if len(line) <= shallow && fastjson.Unmarshal(line, &m) == nil {
		return m, nil
	}
	m = members{}
	err := json.Unmarshal(line, &m)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return m, fmt.Errorf("member %q cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	return m, err
}

// parseRecord replaces r, whose value is a whole line, with the record that the line describes.
func parseRecord(r *record.Record) error {
	names := namesOf(r.Value)
	if i := slices.IndexFunc(names, isForeign); i >= 0 {
		return fmt.Errorf("a record has no member %q; %s", names[i], suggest.Hint(names[i], memberNames))
	}
	if !slices.ContainsFunc(names, isValue) {
		return errors.New(`a record needs a value; write it like {"key":"k","value":{…}}, with null for a tombstone`)
	}
	m, err := decodeMembers(r.Value)
	if err != nil {
		return err
	}
	if r.Key = m.KeyBase64; r.Key == nil {
		r.Key = keyOf(m.Key)
	}
	if r.Value = exact(m.ValueText, m.ValueBase64); r.Value == nil && string(m.Value) != "null" {
		r.Value = m.Value
	}
	r.Headers = slices.Grow(r.Headers, len(m.Headers))
	for _, h := range m.Headers {
		r.Headers = append(r.Headers, record.Header{Key: string(exact(&h.Key, h.RawKey)), Value: exact(h.Value, h.Base64)})
	}
	if m.Offset != nil {
		return nil // The line says where a record was, not where this one must go.
	}
	if m.Partition != nil {
		r.Partition = *m.Partition
	}
	if m.Timestamp != "" {
		if r.Timestamp, err = time.Parse(time.RFC3339, m.Timestamp); err != nil {
			return fmt.Errorf("timestamp %q is not a time; write it like 2026-03-04T05:06:01Z", m.Timestamp)
		}
	}
	return nil
}

func exact(text *string, base64 []byte) []byte {
	if base64 == nil && text != nil {
		return []byte(*text)
	}
	return base64
}

// keyOf takes a string's text, and any other JSON as it is written.
func keyOf(value json.RawMessage) []byte {
	if len(value) >= len(`""`) && value[0] == '"' && bytes.IndexByte(value, '\\') < 0 && utf8.Valid(value) {
		return slices.Clip(value[1 : len(value)-1])
	}
	var text *string
	if json.Unmarshal(value, &text) != nil {
		return value
	}
	return exact(text, nil)
}

// UnmarshalJSON takes the list that Append makes, or an object, whose order it keeps.
func (hs *headers) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		if _, err := fastjson.Parse(data, (*[]header)(hs), fastjson.DisallowUnknownFields); err != nil {
			return errors.New(`its headers are neither like {"type":"created"} nor like [{"key":"type","value":"created"}]`)
		}
		return nil
	}
	for name, value := range membersOf(data) {
		*hs = append(*hs, header{Key: name, Base64: bytes.Clone(keyOf(value))})
	}
	return nil
}

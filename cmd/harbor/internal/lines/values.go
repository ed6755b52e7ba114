package lines

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	fastjson "github.com/segmentio/encoding/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// longestValue bounds what is held of one value, whose record's own limit comes later.
const longestValue = 256 << 20

// values reads JSON values that each begin on a line of their own, and may run over several.
// It feeds its decoder a line at a time, and so knows where each value began and ended.
type values struct {
	decoder *json.Decoder
	scanner *bufio.Scanner
	unfed   []byte // The rest of the current line.
	line    int    // The current one.
	first   int    // Where the value began.
	size    int
	trusted bool // Each line is known to be one JSON value.
}

func newValues(r io.Reader) *values {
	r = bufio.NewReaderSize(r, 64<<10) // The transformer asks for 4 KiB at a time.
	v := &values{scanner: bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))}
	v.scanner.Buffer(make([]byte, 64<<10), longestValue)
	v.scanner.Split(splitLines)
	v.decoder = json.NewDecoder(v)
	return v
}

// splitLines is bufio.ScanLines, with a lone CR as a line end too.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	line, _, _ := bytes.Cut(data, []byte("\n"))
	if i := bytes.IndexByte(line, '\r'); i >= 0 && i+1 < len(data) && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// JSON that is longer than shallow may be deep, and is left to the standard parser, which bounds nesting.
const shallow = 10_000

func isJSON(data []byte) bool {
	if len(data) > shallow {
		return json.Valid(data)
	}
	return fastjson.Valid(data)
}

// nextLine returns the next line that is not blank. It is valid until the next call.
func (v *values) nextLine() ([]byte, error) {
	for v.scanner.Scan() && v.scanner.Err() == nil { // A failed read leaves a torn line.
		v.line++
		// Files that were joined bring their byte order marks along, and old editors end one with ^Z.
		text := bytes.TrimSpace(bytes.Trim(v.scanner.Bytes(), "\ufeff\x1a"))
		switch v.size += len(text); {
		case len(text) == 0:
			continue
		case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
			return nil, errors.New("it is not UTF-8 text; save the file as UTF-8")
		case v.size > longestValue:
			return nil, bufio.ErrTooLong
		}
		return text, nil
	}
	if err := v.scanner.Err(); err != nil {
		v.line++
		return nil, err
	}
	return nil, io.EOF
}

func (v *values) feed(text []byte) { v.unfed = append(append(v.unfed[:0], text...), '\n') }

// Read is for the decoder.
func (v *values) Read(p []byte) (int, error) {
	if len(v.unfed) == 0 {
		text, err := v.nextLine()
		if err != nil {
			return 0, err
		}
		v.feed(text)
	}
	n := copy(p, v.unfed)
	v.unfed = v.unfed[n:]
	return n, nil
}

// next returns a value and its first line, or io.EOF. The value is valid until the next call.
func (v *values) next() (value json.RawMessage, line int, err error) {
	v.size = 0
	text, err := v.nextLine()
	if err != nil {
		return nil, v.line, err
	}
	if v.trusted || isJSON(text) {
		return text, v.line, nil
	}
	v.first = v.line
	v.feed(text)
	return v.decode()
}

// decode reads a value that is wrong, or runs over several lines, which it makes compact.
func (v *values) decode() (value json.RawMessage, line int, err error) {
	err = v.decoder.Decode(&value)
	_, syntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case syntax && v.first < v.line:
		return nil, v.first, fmt.Errorf("the value that begins here is not JSON: %w, on line %d; close it, or mend that line", err, v.line)
	case syntax:
		return nil, v.first, fmt.Errorf("it is not JSON: %w; write one JSON value a line", err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, v.first, errors.New("the value that begins here never ends; close it")
	case err != nil:
		return nil, v.line, err
	}
	rest, _ := io.ReadAll(v.decoder.Buffered())
	if len(bytes.TrimSpace(rest))+len(bytes.TrimSpace(v.unfed)) > 0 {
		return nil, v.line, errors.New("more follows its JSON value; write one value a line, with no comma after it")
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, value)
	return compact.Bytes(), v.first, err
}

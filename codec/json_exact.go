package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// exactDigits is how many digits an integer may have and always fit a float64.
const exactDigits = 15

// hasInexactInteger finds an integer too large for a float64. They may be in a string, or go into an int64.
func hasInexactInteger(text []byte) bool {
	for start, end := 0, 0; start < len(text); start = end + 1 {
		for end = start; end < len(text) && text[end]-'0' <= 9; {
			end++
		}
		if end-start > exactDigits && (start == 0 || text[start-1] != '.') {
			if _, ok := asFloat(string(text[start:end])); !ok {
				return true
			}
		}
	}
	return false
}

// asFloat converts a number, unless it is an integer from 2⁵³ on, where a float64 stands for several.
func asFloat(number string) (f float64, ok bool) {
	f, err := strconv.ParseFloat(number, 64)
	return f, err == nil && (math.Abs(f) < 1<<53 || strings.ContainsAny(number, ".eE"))
}

// keepIntegers reads an accepted text again, so that no integer in an any is rounded.
func keepIntegers(data []byte, v any, shape *shape) error {
	value := reflect.ValueOf(v).Elem()
	value.SetZero()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return explainDecode(err, shape)
	}
	restoreFloats(value)
	return nil
}

// restoreFloats undoes UseNumber wherever asFloat allows. It leaves alone types that convert themselves.
func restoreFloats(v reflect.Value) {
	if !v.IsValid() || !shapeOf(v.Type(), reading).dynamic {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		restoreFloats(v.Elem())
	case reflect.Interface:
		if number, ok := v.Interface().(json.Number); !ok {
			restoreFloats(v.Elem())
		} else if f, ok := asFloat(string(number)); ok {
			v.Set(reflect.ValueOf(f))
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			restoreFloats(v.Index(i))
		}
	case reflect.Map:
		settable := reflect.New(v.Type().Elem()).Elem()
		for key, element := range v.Seq2() {
			settable.Set(element)
			restoreFloats(settable)
			v.SetMapIndex(key, settable)
		}
	case reflect.Struct:
		for _, f := range shapeOf(v.Type(), reading).fields {
			if inner, absent := v.FieldByIndexErr(f.Index); absent == nil {
				restoreFloats(inner)
			}
		}
	}
}

// checkArrays refuses elements that a Go array has dropped. The decoder's next value has been
// accepted for a t, which is nil for an unknown field. path holds the names that lead to it, each after a dot.
func checkArrays(d *json.Decoder, t reflect.Type, path string) error {
	if t == nil || !shapeOf(t, reading).arrays {
		return d.Decode(new(json.RawMessage))
	}
	if t.Kind() == reflect.Pointer {
		return checkArrays(d, t.Elem(), path)
	}
	open, err := d.Token()
	if _, ok := open.(json.Delim); !ok {
		return err
	}
	for i := 0; d.More(); i++ {
		if t.Kind() == reflect.Array && i == t.Len() {
			return fmt.Errorf("the array%s has more elements than %s holds; use a slice or a longer array", strings.Replace(path, ".", " at ", 1), t)
		}
		var key json.Token
		if open == json.Delim('{') {
			if key, err = d.Token(); err != nil {
				return err
			}
		}
		if name, _ := key.(string); t.Kind() == reflect.Struct {
			f := shapeOf(t, reading).field(name)
			err = checkArrays(d, f.Type, path+"."+f.name)
		} else {
			err = checkArrays(d, t.Elem(), path)
		}
		if err != nil {
			return err
		}
	}
	_, err = d.Token()
	return err
}

// field finds a key's field as encoding/json does: by its name, or else the first declared in another letter case.
func (s *shape) field(key string) (found jsonField) {
	for _, f := range s.fields {
		if f.name == key {
			return f
		}
		if strings.EqualFold(f.name, key) && (found.Type == nil || slices.Compare(f.Index, found.Index) < 0) {
			found = f
		}
	}
	return found
}

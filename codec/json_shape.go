package codec

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// A mode is a way in which a value meets JSON.
type mode int

const (
	reading     mode = iota
	writing          // Through a pointer, so that methods on the pointer count.
	writingCopy      // From a map or an interface, where they do not.
)

var (
	jsonUnmarshaler = reflect.TypeFor[json.Unmarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()
	jsonMarshaler   = reflect.TypeFor[json.Marshaler]()
	textMarshaler   = reflect.TypeFor[encoding.TextMarshaler]()
	timeType        = reflect.TypeFor[time.Time]()
	durationType    = reflect.TypeFor[time.Duration]()
	rawMessageType  = reflect.TypeFor[json.RawMessage]()
)

// custom reports whether t converts itself.
func (m mode) custom(t reflect.Type) bool {
	own, text := jsonMarshaler, textMarshaler
	if m == reading {
		own, text = jsonUnmarshaler, textUnmarshaler
	}
	if m != writingCopy && t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(own) || t.Implements(text)
}

// A shape is what the JSON codecs know about a type and everything in it.
type shape struct {
	err       error       // Why the type cannot travel without loss.
	unusual   bool        // segmentio/encoding reads it differently from encoding/json.
	custom    bool        // Part of it is converted by the app's own code.
	timed     bool        // Part of it is a time.Time.
	dynamic   bool        // Part of it is an interface, whose type only a value shows.
	arrays    bool        // Part of it is a Go array.
	openEnded bool        // It holds a map, an interface, or itself.
	elaborate bool        // It holds more than structs, slices, strings, numbers and booleans, with at most omitempty.
	names     []string    // The JSON name of every field, at any depth.
	fields    []jsonField // The type's own fields, if it is a struct.
}

var shapes [writingCopy + 1]sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type, m mode) *shape {
	if known, ok := shapes[m].Load(t); ok {
		return known.(*shape)
	}
	s := &shape{}
	s.err = s.add(t, m, t.String(), map[visit]bool{})
	if t.Kind() == reflect.Struct {
		s.fields, _ = s.fieldsOf(t) // add has reported the error.
	}
	slices.Sort(s.names)
	s.names = slices.Compact(s.names)
	shapes[m].Store(t, s)
	return s
}

type visit struct {
	t reflect.Type
	m mode
}

// add takes in a type found at where. open tells, for each type seen, whether add is still inside it.
func (s *shape) add(t reflect.Type, m mode, where string, open map[visit]bool) error {
	if inside, seen := open[visit{t, m}]; seen {
		// segmentio/encoding overflows the stack on a type like "type Tree map[string]Tree".
		s.unusual = s.unusual || inside && t.Kind() != reflect.Struct && t.Name() != ""
		s.elaborate, s.openEnded = s.elaborate || inside, s.openEnded || inside
		return nil
	}
	s.elaborate = s.elaborate || m.custom(t) || t == reflect.TypeFor[json.Number]() ||
		slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Map, reflect.Interface, reflect.Uint8}, t.Kind())
	s.openEnded = s.openEnded || t.Kind() == reflect.Map || t.Kind() == reflect.Interface
	open[visit{t, m}] = true
	defer func() { open[visit{t, m}] = false }()

	if t.Kind() != reflect.Pointer && m.custom(t) {
		s.timed = s.timed || t == timeType
		s.custom = s.custom || t != timeType && t != rawMessageType
		s.unusual = s.unusual || t != rawMessageType && !plainWithMethods(t)
		return nil
	}
	addressed := min(m, writing)
	switch t.Kind() {
	case reflect.Pointer:
		s.unusual = s.unusual || t.Elem().Kind() == reflect.Pointer || t.Name() != ""
		return s.add(t.Elem(), addressed, where, open)
	case reflect.Slice:
		return s.add(t.Elem(), addressed, where, open)
	case reflect.Array:
		s.arrays = true
		s.unusual = true // It would take [1 2] for [1,2].
		return s.add(t.Elem(), m, where, open)
	case reflect.Map:
		return s.addMap(t, m, where, open)
	case reflect.Struct:
		return s.addStruct(t, m, where, open)
	case reflect.Interface:
		s.dynamic = true
		s.unusual = s.unusual || t != reflect.TypeFor[any]()
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf(`%s is a %s, which has no JSON form; change its type or tag it json:"-"`, where, t.Kind())
	default:
		s.unusual = s.unusual || t == durationType
	}
	return nil
}

// plainWithMethods reports whether the two decoders call t's unmarshaler alike. They differ on
// unnamed types, on null for maps and slices, and on slices of one-byte types.
func plainWithMethods(t reflect.Type) bool {
	return t.Name() != "" && !slices.Contains([]reflect.Kind{reflect.Map, reflect.Slice, reflect.Uint8}, t.Kind())
}

func (s *shape) addMap(t reflect.Type, m mode, where string, open map[visit]bool) error {
	if m == writing {
		m = writingCopy
	}
	key := reflect.Zero(t.Key())
	text := key.Kind() == reflect.String
	if !text && !key.CanInt() && !key.CanUint() && !m.custom(t.Key()) {
		return fmt.Errorf("%s has keys of type %s, which JSON cannot hold; use strings or integers", where, t.Key())
	}
	s.unusual = s.unusual || !text || reading.custom(t.Key()) || writing.custom(t.Key())
	return s.add(t.Elem(), m, where, open)
}

func (s *shape) addStruct(t reflect.Type, m mode, where string, open map[visit]bool) error {
	fields, err := s.fieldsOf(t)
	if err != nil {
		return err
	}
	if len(fields) == 0 && hidesData(t) {
		if where != t.String() {
			where += " (" + t.String() + ")"
		}
		return fmt.Errorf("%s has only unexported fields, so its data would vanish; export them, or add MarshalJSON and UnmarshalJSON", where)
	}
	for _, f := range fields {
		s.names = append(s.names, f.name)
		if err := s.add(f.Type, m, f.path, open); err != nil {
			return err
		}
	}
	return nil
}

func hidesData(t reflect.Type) bool {
	return slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool {
		return !f.IsExported() && f.Name != "_" && f.Type.Size() > 0 && f.Tag.Get("json") != "-"
	})
}

// A jsonField is a struct field that encoding/json reads and writes.
type jsonField struct {
	reflect.StructField        // Its Index leads through embedded structs.
	name                string // In JSON.
	path                string // In messages.
	rank                int    // Of the fields with one name, the lowest wins.
}

// fieldsOf lists a struct's fields. It reports two that hide each other, which encoding/json drops.
func (s *shape) fieldsOf(t reflect.Type) ([]jsonField, error) {
	all := s.candidates(t, nil, []reflect.Type{t})
	slices.SortStableFunc(all, func(a, b jsonField) int { return cmp.Compare(a.rank, b.rank) })
	var fields []jsonField
	for _, f := range all {
		s.unusual = s.unusual || slices.ContainsFunc(fields, func(g jsonField) bool { return strings.EqualFold(g.name, f.name) })
		switch i := slices.IndexFunc(fields, func(g jsonField) bool { return g.name == f.name }); {
		case i < 0:
			fields = append(fields, f)
		case fields[i].rank == f.rank:
			return nil, fmt.Errorf("%s and %s are both %q in JSON, so both would vanish; rename one", fields[i].path, f.path, f.name)
		}
	}
	return fields, nil
}

func (s *shape) candidates(t reflect.Type, index []int, outer []reflect.Type) []jsonField {
	var fields []jsonField
	for f := range t.Fields() {
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		tag := f.Tag.Get("json")
		if tag == "-" || !f.IsExported() && !embedded {
			continue
		}
		name, options, _ := strings.Cut(tag, ",")
		f.Index = slices.Concat(index, f.Index)
		s.elaborate = s.elaborate || f.Anonymous || options != "" && options != "omitempty" || strings.ContainsAny(name, `"'\<>&`+"`")
		s.unusual = s.unusual || strings.Contains(options, "string") || f.Anonymous && inner != f.Type ||
			strings.ContainsFunc(cmp.Or(name, f.Name), func(r rune) bool { return r > '~' || r == ';' })
		switch {
		case name != "":
			fields = append(fields, jsonField{f, name, t.String() + "." + f.Name, 2 * len(index)})
		case !embedded:
			fields = append(fields, jsonField{f, f.Name, t.String() + "." + f.Name, 2*len(index) + 1})
		case !slices.Contains(outer, inner):
			fields = append(fields, s.candidates(inner, f.Index, append(outer, inner))...)
		}
	}
	return fields
}

// locate words a decoder's path to a field, keeping only the names that the type itself declares.
func (s *shape) locate(path string) string {
	known := slices.DeleteFunc(strings.Split(path, "."), func(name string) bool { return !slices.Contains(s.names, name) })
	if len(known) == 0 {
		return ""
	}
	return " at " + strings.Join(known, ".")
}

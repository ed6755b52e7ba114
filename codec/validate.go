package codec

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-playground/validator/v10"

	"github.com/fxharbor/harbor/internal/validation"
)

// maxFailures is how many broken rules one error lists.
const maxFailures = 8

var valuerType = reflect.TypeFor[validator.Valuer]()

// rules validate the values of one type.
type rules struct {
	validator *validator.Validate
	name      string
	dive      string // The tag that leads from a slice or map to its structs. Empty for a struct.
	keyed     bool   // A failure's path may hold a map key.
	loops     bool   // A value may lead back to itself.
	idle      bool   // No field has a rule, so only nil and cycles are refused.
	veiled    atomic.Bool
}

// unveiler validates a value from behind an unexported field. Anywhere else the validator allocates a
// copy of every field, only to ask whether it is a [validator.Valuer], which is a fifth of its time.
var unveiler = sync.OnceValue(func() *validator.Validate {
	return validation.New(validator.WithPrivateFieldValidation())
})

func stockValidator() *validator.Validate { return validation.New() }

// clears reports whether the value in veil is valid for certain. A few rules, such as unique,
// cannot look behind a veil and panic. Their type then goes without one.
func (r *rules) clears(ctx context.Context, veil any) bool {
	if r == nil || !r.veiled.Load() {
		return r == nil
	}
	defer func() {
		if recover() != nil {
			r.veiled.Store(false)
		}
	}()
	return unveiler().StructCtx(ctx, veil) == nil
}

// rulesFor returns nil for a type that leads to no struct.
func (s *Set) rulesFor(t reflect.Type) *rules {
	var tag []string
	var outer []reflect.Type
	leaf := t
	for ; hasElem(leaf) && !slices.Contains(outer, leaf); leaf = leaf.Elem() {
		outer = append(outer, leaf)
		if leaf.Kind() != reflect.Pointer {
			tag = append(tag, "dive")
		} else if len(tag) > 0 && leaf.Elem().Kind() == reflect.Struct {
			tag = append(tag, "required") // Or [null] would reach a handler as a nil pointer.
		}
	}
	if leaf.Kind() != reflect.Struct || leaf.ConvertibleTo(timeType) {
		return nil
	}
	r := &rules{validator: s.validator, name: t.String(), dive: strings.Join(tag, ",")}
	r.idle = s.stock && r.dive == "" && !slices.ContainsFunc(reach(t, isPointer), mayHaveRules)
	exposed := s.stock && t.Kind() == reflect.Struct
	for _, inner := range reachable(t) {
		r.loops = r.loops || mayLoop(inner)
		exposed = exposed && !hasPrivateField(inner)
		r.keyed = r.keyed || inner.Kind() == reflect.Map || inner.Kind() == reflect.Interface || inner.Implements(valuerType)
	}
	r.veiled.Store(exposed && !r.keyed && !r.loops && !r.idle)
	return r
}

func validate[T any](ctx context.Context, r *rules, v *T) error {
	if r.clears(ctx, struct{ value *T }{v}) {
		return nil
	}
	return r.check(ctx, v)
}

// check validates the value that v points to.
func (r *rules) check(ctx context.Context, v any) error {
	value := reflect.ValueOf(v).Elem()
	for value.Kind() == reflect.Pointer {
		if value.IsNil() {
			return fmt.Errorf("%w %s: it is nil; send a tombstone to say that there is no value", ErrInvalid, r.name)
		}
		value = value.Elem()
	}
	if r.loops && endless(value, r.dive != "", 0) {
		return fmt.Errorf(`%w %s: it refers to itself; break the cycle, or tag the field that leads back validate:"-"`, ErrInvalid, r.name)
	}
	var err error
	switch {
	case r.idle:
	case r.dive != "":
		err = r.validator.VarCtx(ctx, value.Interface(), r.dive)
	default:
		err = r.validator.StructCtx(ctx, value.Addr().Interface())
	}
	if failures, ok := errors.AsType[validator.ValidationErrors](err); ok {
		return r.explain(failures)
	}
	return err
}

// explain does not wrap the validator's error, which holds the values.
func (r *rules) explain(failures validator.ValidationErrors) error {
	var lines []string
	for _, failure := range failures[:min(len(failures), maxFailures)] {
		path, rule := failure.Namespace(), failure.Tag()
		// A key can hold brackets itself, so all from the first to the last must go.
		if first, last := strings.Index(path, "["), strings.LastIndex(path, "]"); r.keyed && 0 <= first && first < last {
			path = path[:first] + "[*" + path[last:]
		}
		if failure.Param() != "" && rule == failure.ActualTag() && !strings.Contains(rule, "=") {
			rule += "=" + failure.Param()
		}
		lines = append(lines, fmt.Sprintf("%s fails %q", path, rule))
	}
	if more := len(failures) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("%w %s: %s", ErrInvalid, r.name, strings.Join(lines, ", "))
}

// hasPrivateField reports whether t holds something that only the unveiler would walk into.
func hasPrivateField(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != timeType &&
		slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return !f.IsExported() })
}

func mayHaveRules(t reflect.Type) bool {
	return t.Kind() == reflect.Interface || t.Implements(valuerType) ||
		slices.ContainsFunc(validated(t), func(f reflect.StructField) bool { return len(rulesOf(f)) > 0 })
}

func mayLoop(t reflect.Type) bool {
	return t.Kind() == reflect.Interface || slices.ContainsFunc(validated(t), func(f reflect.StructField) bool {
		return slices.Contains(reachable(f.Type), t)
	})
}

// endless goes where the validator would, which on a cycle overflows the stack and ends the process.
func endless(v reflect.Value, dive bool, depth int) bool {
	const deepest = 10_000
	if depth > deepest {
		return true
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return endless(v.Elem(), dive, depth+1)
	case reflect.Struct:
		return slices.ContainsFunc(validated(v.Type()), func(f reflect.StructField) bool {
			return endless(v.Field(f.Index[0]), strings.Contains(string(f.Tag), "dive"), depth+1)
		})
	case reflect.Slice, reflect.Array, reflect.Map:
		if !dive {
			return false
		}
		for _, element := range v.Seq2() {
			if endless(element, dive, depth+1) {
				return true
			}
		}
	}
	return false
}

func hasElem(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Array || t.Kind() == reflect.Map
}

func isPointer(t reflect.Type) bool { return t.Kind() == reflect.Pointer }

// reachable lists t and every type in it that the validator can get to.
func reachable(t reflect.Type) []reflect.Type { return reach(t, hasElem) }

// reach lists t and the types in it, following fields, and the elements of those types that it enters.
// With no rule that dives, the validator enters only pointers.
func reach(t reflect.Type, enters func(reflect.Type) bool) []reflect.Type {
	types := []reflect.Type{t}
	add := func(t reflect.Type) {
		if !slices.Contains(types, t) {
			types = append(types, t)
		}
	}
	for i := 0; i < len(types); i++ {
		if enters(types[i]) {
			add(types[i].Elem())
		}
		for _, f := range validated(types[i]) {
			add(f.Type)
		}
	}
	return types
}

var validatedFields sync.Map // reflect.Type to []reflect.StructField

// validated lists the fields that the validator looks at, if t is a struct.
func validated(t reflect.Type) []reflect.StructField {
	if t.Kind() != reflect.Struct {
		return nil
	}
	if known, ok := validatedFields.Load(t); ok {
		return known.([]reflect.StructField)
	}
	fields := slices.DeleteFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool {
		return !f.IsExported() && !f.Anonymous || f.Tag.Get("validate") == "-"
	})
	validatedFields.Store(t, fields)
	return fields
}

func rulesOf(f reflect.StructField) []string {
	if tag := f.Tag.Get("validate"); tag != "" {
		return strings.Split(tag, ",")
	}
	return nil
}

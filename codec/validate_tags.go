package codec

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-playground/validator/v10"

	"github.com/fxharbor/harbor/internal/suggest"
	"github.com/fxharbor/harbor/internal/validation"
)

// checkTags makes the validator panic now over what it would panic over with some later record.
//
// It parses a struct's tags when it first meets the struct, but looks at a rule's parameter and
// its field's type only once every rule before it has passed. So each rule is also tried alone.
func checkTags(v *validator.Validate, root reflect.Type) error {
	var errs []error
	for _, t := range reachable(root) {
		if t.Kind() != reflect.Struct {
			continue
		}
		skipAll := func([]byte) bool { return true }
		if cause := validation.PanicOf(func() error { return v.StructFiltered(reflect.New(t).Interface(), skipAll) }); cause != nil {
			errs = append(errs, fmt.Errorf("%s: bad validate tag: %v; correct it, or register the rule with the app's validator", t, cause))
			continue
		}
		for _, f := range validated(t) {
			if err := checkRules(v, t, f.Type, rulesOf(f)); err != nil {
				errs = append(errs, fmt.Errorf("%s.%s: bad validate tag: %w", t, f.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}

// checkRules tries rules on a value of type t, somewhere in a field of parent.
func checkRules(v *validator.Validate, parent, t reflect.Type, rules []string) error {
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	for i, rule := range rules {
		switch rule {
		case "keys":
			return errors.New(`"keys" needs a map; remove it`)
		case "endkeys":
			return nil
		}
		for alternative := range strings.SplitSeq(rule, "|") {
			if cause := validation.PanicOf(func() error { return tryRule(v, parent, t, alternative) }); cause != nil {
				return fmt.Errorf("%q cannot check a %s (%v); correct the rule or the type", alternative, t, cause)
			}
			if err := checkSiblings(parent, alternative); err != nil {
				return err
			}
		}
		if rule == "dive" {
			return checkElements(v, parent, t, rules[i+1:])
		}
	}
	return nil
}

func checkElements(v *validator.Validate, parent, t reflect.Type, rules []string) error {
	if !hasElem(t) {
		return nil // An interface, or a type that the app's validator converts.
	}
	if end := slices.Index(rules, "endkeys"); end > 0 && rules[0] == "keys" && t.Kind() == reflect.Map {
		return errors.Join(checkRules(v, parent, t.Key(), rules[1:end]), checkRules(v, parent, t.Elem(), rules[end+1:]))
	}
	return checkRules(v, parent, t.Elem(), rules)
}

// tryRule gives the rule a parent, for one that looks at other fields.
func tryRule(v *validator.Validate, parent, t reflect.Type, rule string) error {
	if t.Kind() == reflect.Struct { // The validator tries no rule on one that has no name.
		_ = v.VarWithKey("field", reflect.Zero(t).Interface(), rule)
	}
	return v.VarWithValue(reflect.Zero(t).Interface(), reflect.Zero(parent).Interface(), rule)
}

var paramWord = regexp.MustCompile(`'[^']*'|\S+`)

// checkSiblings finds the fields that a rule names. The validator takes one that it cannot find for empty.
func checkSiblings(parent reflect.Type, rule string) error {
	name, param, _ := strings.Cut(rule, "=")
	step := 1
	switch name {
	case "required_if", "required_unless", "excluded_if", "excluded_unless", "skip_unless":
		step = 2 // A value follows each field.
	case "required_with", "required_with_all", "required_without", "required_without_all",
		"excluded_with", "excluded_with_all", "excluded_without", "excluded_without_all",
		"eqfield", "nefield", "gtfield", "gtefield", "ltfield", "ltefield", "fieldcontains", "fieldexcludes":
	default:
		return nil
	}
	var fields []string
	for _, f := range reflect.VisibleFields(parent) {
		fields = append(fields, f.Name)
	}
	for words := range slices.Chunk(paramWord.FindAllString(param, -1), step) {
		field, _, _ := strings.Cut(strings.Trim(words[0], "'"), ".")
		if field, _, _ = strings.Cut(field, "["); !slices.Contains(fields, field) {
			return fmt.Errorf("%q: the struct has no field %q; %s", rule, field, suggest.Hint(field, fields))
		}
	}
	return nil
}

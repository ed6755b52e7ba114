package vet

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-playground/validator/v10"

	"github.com/fxharbor/harbor/internal/source"
	"github.com/fxharbor/harbor/internal/suggest"
	"github.com/fxharbor/harbor/internal/validation"
)

// judge is the validator that services run. It tells a bad tag by panicking.
var judge = sync.OnceValue(func() *validator.Validate { return validation.New() })

// commonRules only feed suggestions: the validator does not list its rules.
var commonRules = strings.Fields(`required omitempty omitzero omitnil dive keys endkeys min max len eq ne gt gte lt lte oneof unique
	email url uri uuid hostname ip datetime alpha alphanum numeric lowercase uppercase contains startswith endswith
	required_if required_unless required_with required_without eqfield nefield gtfield ltfield`)

// A ruleChecker checks the validate tags of the types that travel. With one package in view it
// reports what no app could put right, and with a whole program the rest.
type ruleChecker struct {
	*checker
	registered []string
	whole      bool
	seen       map[string]bool
}

func newRuleChecker(c *checker, registered []string, whole bool) *ruleChecker {
	return &ruleChecker{c, registered, whole, map[string]bool{}}
}

func (c *ruleChecker) checkMessage(m source.Message) {
	for _, t := range []source.Type{m.Key, m.Value, m.Reply} {
		if t.Known() {
			c.checkType(t)
		}
	}
}

func (c *ruleChecker) checkType(t source.Type) {
	def := t.Def()
	if c.seen[def.ID] {
		return
	}
	c.seen[def.ID] = true
	if def.Kind == reflect.Pointer || isCollection(def.Kind) {
		c.checkType(t.Elem())
	}
	for _, f := range def.Fields {
		tag := f.Tag.Get("validate")
		if tag == "-" {
			continue
		}
		if s, certain := c.firstSlip(t.At(f.Type), tag); s.message != "" && certain != c.whole {
			c.reportInTag("validate", "validate", f.Place, def.Name+"."+f.Name, s)
		}
		c.checkType(t.At(f.Type))
	}
}

// firstSlip tries each rule alone, as the validator looks at one only once those before it have passed.
func (c *ruleChecker) firstSlip(t source.Type, tag string) (s slip, certain bool) {
	if tag == "" {
		return slip{}, false
	}
	var collection source.Type // The one last dived into.
	at, previous, inKeys := 0, "", false
	for rule := range strings.SplitSeq(tag, ",") {
		t = t.Pointee()
		here := slip{from: at, to: at + len(rule)}
		switch kind := t.Def().Kind; {
		case rule == "dive" && isCollection(kind):
			collection, t = t, t.Elem()
		case rule == "dive" && (kind == reflect.Interface || c.converts(t)):
			return slip{}, false
		case rule == "dive":
			here.message = fmt.Sprintf(`"dive" needs a slice or a map, not a %s; remove it`, t.Def().Name)
			return here, !t.Def().Named
		case rule == "keys" && previous == "dive" && collection.Def().Kind == reflect.Map:
			t, inKeys = collection.At(collection.Def().Key), true
		case rule == "endkeys" && inKeys:
			t, inKeys = collection.Elem(), false
		case rule == "keys" || rule == "endkeys":
			here.message = fmt.Sprintf(`%q is out of place; for a map, write dive,keys,…,endkeys`, rule)
			return here, true
		default:
			from := at
			for alternative := range strings.SplitSeq(rule, "|") {
				if s, certain := c.try(t, alternative); s.message != "" {
					s.from, s.to = from+s.from, from+s.to
					return s, certain
				}
				from += len(alternative) + 1
			}
		}
		at, previous = at+len(rule)+1, rule
	}
	return slip{}, false
}

func (c *ruleChecker) try(t source.Type, rule string) (s slip, certain bool) {
	name, _, _ := strings.Cut(rule, "=")
	switch {
	case name == "":
		return slip{message: "a rule is empty; remove the stray separator"}, true
	case slices.Contains(c.registered, name):
		return slip{}, false
	case complaint(nil, name) != nil:
		if trimmed := strings.TrimSpace(name); trimmed != name {
			return slip{0, len(name), fmt.Sprintf("the validator does not skip the space in %q; remove it", name), trimmed}, true
		} else if slices.Contains(c.registered, source.AnyRule) {
			return slip{}, false
		}
		s = slip{to: len(name), message: fmt.Sprintf("unknown rule %q; correct it, or register it with the app's validator", name)}
		if guess, ok := suggest.Closest(name, slices.Concat(commonRules, c.registered)); ok {
			s.message, s.replacement = fmt.Sprintf("unknown rule %q; did you mean %q?", name, guess), guess
		}
		return s, false
	case c.converts(t):
		return slip{}, false
	}
	if cause := complaint(zeroOf(t), rule); cause != nil {
		s = slip{to: len(rule), message: fmt.Sprintf("%q cannot check a %s (%v); correct the rule or the type", rule, t.Def().Name, cause)}
	}
	return s, !t.Def().Named
}

// converts says whether the validator may see another type in t's place.
func (c *ruleChecker) converts(t source.Type) bool {
	return t.Def().OwnValue || t.Def().Named && slices.Contains(c.registered, source.CustomTypes)
}

// complaint returns what the validator panics with when it tries rule on value.
func complaint(value any, rule string) any {
	return validation.PanicOf(func() error { return judge().VarWithValue(value, struct{}{}, rule) })
}

// zeroOf returns a value that the validator treats as it would an empty t.
func zeroOf(t source.Type) any {
	switch {
	case t.Def().ID == "time.Time":
		return time.Time{}
	case t.Def().ID == "time.Duration":
		return time.Duration(0)
	case t.IsBytes():
		return []byte(nil)
	}
	for _, zero := range []any{
		false, "", 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0), float32(0), 0.0,
		[]any(nil), [0]any{}, map[string]any(nil),
	} {
		if reflect.TypeOf(zero).Kind() == t.Def().Kind {
			return zero
		}
	}
	return nil // No rule is tried on it.
}

func isCollection(kind reflect.Kind) bool {
	return kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map
}

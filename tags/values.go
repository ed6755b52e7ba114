package tags

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fxharbor/harbor/internal/suggest"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/internal/trail"
)

// A value is the text after a key's =, or a part of that. Each method reads it as one type and
// reports to errs if it is not one.
type value struct {
	span
	key  string
	errs *Errors
}

func (v value) part(s span) value { return value{s, v.key, v.errs} }

func (v value) fail(format string, args ...any) *reported {
	return v.errs.add(v.mistake(v.key, "%s: %s", v.key, fmt.Sprintf(format, args...)))
}

// bare says whether a key that may stand alone does. breaker=true must not name a breaker "true".
func (v value) bare() bool {
	return slices.Contains([]string{"", "on", "true", "yes"}, strings.ToLower(v.text))
}

// clears is false for a quoted word, so that group='none' is a name.
func (v value) clears() bool {
	return slices.Contains([]string{"none", "off", "false", "no"}, strings.ToLower(v.text))
}

func (v value) items() (items []value) {
	for _, item := range v.split('|') {
		if item.plain() == "" {
			v.fail("the list has an empty item; remove the stray |")
			return nil
		}
		items = append(items, v.part(item))
	}
	return items
}

// set reads a list in which no item may repeat.
func (v value) set(read func(value) string) (list []string) {
	seen := map[string]bool{}
	for _, item := range v.items() {
		text := read(item)
		if seen[text] {
			item.fail("%q is listed twice; remove one", text)
		}
		list, seen[text] = append(list, text), true
	}
	return list
}

func oneOf[T ~string](v value, choices ...T) T {
	if got := T(v.word()); slices.Contains(choices, got) {
		return got
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	guess, _ := suggest.Closest(v.plain(), names)
	v.fail("unknown value %q; %s", v.plain(), suggest.Hint(v.plain(), names)).Replacement = guess
	return ""
}

func (v value) topic() string {
	topic := v.plain()
	if err := topicrules.Check(topic); err != nil {
		if v.key == "topic" && strings.Contains(topic, "*") {
			err = fmt.Errorf("%w, or match several topics with pattern='orders-.*'", err)
		}
		v.fail("%v", err)
	}
	return topic
}

func (v value) name() string {
	name := v.plain()
	switch {
	case name == "":
		v.fail("the name is empty; give one")
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		v.fail("%q holds a character that does not print; remove it", name)
	case !v.quoted() && strings.ContainsAny(name, ` |="`):
		v.fail("%q is not one name; give one, in single quotes if it holds a space, |, = or \"", name)
	}
	return name
}

// codec leaves an unknown name for start-up to judge, since apps register their own.
func (v value) codec() string {
	if slices.Contains([]string{"json", "json-strict", "raw", "avro", "protobuf", "json-schema"}, v.word()) {
		return v.word()
	}
	return v.name()
}

func (v value) pattern() *regexp.Regexp {
	// Alone first: inside the brackets below, an unbalanced a)|(b would compile.
	pattern, err := regexp.Compile(v.plain())
	if err == nil {
		pattern, err = regexp.Compile(`^(?:` + v.plain() + `)$`)
	}
	if err != nil {
		v.fail("%q; write a Go regular expression, such as 'orders-.*'", err)
	}
	return pattern
}

func (v value) count(most int) int {
	n, err := strconv.Atoi(v.plain())
	if err != nil || n < 1 || n > most {
		v.fail("%q is not allowed; give a whole number from 1 to %d", v.plain(), most)
		return 0
	}
	return n
}

func (v value) ratio() float64 {
	ratio, err := strconv.ParseFloat(v.plain(), 64)
	if inRange := ratio > 0 && ratio <= 1; err != nil || !inRange {
		v.fail("%q is not allowed; give a number above 0 and at most 1, such as 0.5", v.plain())
	}
	return ratio
}

func (v value) duration(least time.Duration) time.Duration {
	d, err := time.ParseDuration(v.word())
	switch {
	case err != nil:
		failure := v.fail("%q is not a duration; %s", v.plain(), suggest.DurationHint(v.plain()))
		if guess, ok := suggest.Duration(v.plain()); ok {
			failure.Replacement = guess
		}
	case d < least:
		v.fail("%v is too short; give at least %v", d, least)
	case d > maxDuration:
		v.fail("%v is too long; give at most %.0fh", d, maxDuration.Hours())
	}
	return d
}

func (v value) ladder() (delays []time.Duration) {
	for _, item := range v.items() {
		delays = append(delays, item.duration(0))
	}
	if len(delays) > MaxLevels {
		v.fail("%d levels are too many; give at most %d, and use attempts for more tries on each", len(delays), MaxLevels)
	}
	return delays
}

func (v value) rate() Rate {
	count, period, _ := v.pair('/')
	if period.plain() == "" {
		v.fail("%q has no period; write it like 100/s, 30/m or 5/10s", v.plain())
		return Rate{}
	}
	rate := Rate{Count: count.count(maxRate)}
	if unit, ok := suggest.Duration("1" + period.word()); ok && unicode.IsLetter(rune(period.word()[0])) {
		period.text = unit // Always legal, so no error can point at it.
	}
	rate.Per = period.duration(time.Millisecond)
	return rate
}

// pair reads two halves with a separator between, which may be in quotes as a whole.
func (v value) pair(separator byte) (head, rest value, found bool) {
	before, after, found := v.cut(separator)
	if i := strings.IndexByte(v.text, separator); !found && i >= 0 {
		// The separator is inside quotes: let a quote stand in its place for both halves.
		before.text = v.text[:i] + "'"
		after, found = span{"'" + v.text[i+1:], v.pos + i, v.override}, true
	}
	return v.part(before), v.part(after), found
}

func (v value) when() When {
	name, values, _ := v.pair(':')
	header := name.plain()
	if header == "" || values.plain() == "" {
		v.fail("%q is not header:value; write it like type:created, or type:created|updated", v.plain())
		return When{}
	}
	name.mustLast(header)
	return When{Header: header, Values: values.set(func(item value) string {
		if rest, repeats := strings.CutPrefix(item.text, header+":"); repeats {
			item.fail("%q names the header again; list only values after the first, or put this one in single quotes", item.text).Replacement = rest
		}
		return item.plain()
	})}
}

// mustLast refuses a header by which a listener would not know its own retries.
func (v value) mustLast(header string) {
	if trail.IsHeader(header) {
		v.fail("each hop rewrites %s, so retries and redrives would be skipped; name a header of the sender's, or decide in the handler", header)
	}
}

func (v value) identity() (Identity, string) {
	if v.bare() {
		return IdentityID, ""
	}
	kind, name, hasName := v.pair(':')
	by := oneOf(kind, IdentityID, IdentityKey, IdentityHeader, IdentityField)
	switch needsName := by == IdentityHeader || by == IdentityField; {
	case needsName && name.plain() == "":
		v.fail("%s needs a name; write it like header:order-id or field:OrderID", by)
	case needsName:
		if by == IdentityHeader {
			name.mustLast(name.plain())
		}
		return by, name.name()
	case hasName && by != NoIdentity:
		v.fail("%s takes no name; remove what follows it", by).Replacement = string(by)
	}
	return by, ""
}

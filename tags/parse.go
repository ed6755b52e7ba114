package tags

import (
	"maps"
	"regexp"
	"strings"

	"github.com/fxharbor/harbor/internal/suggest"
)

// An entry is one key=value item.
type entry struct {
	span
	key    *keySpec
	value  span
	alone  Tag  // What the value means by itself.
	clears bool // It is retry=none or the like.
	broken bool // Its mistake is reported already, and must not cause more.
}

// entries are by the name of their key.
type entries map[string]entry

func (es entries) has(key string) bool {
	_, ok := es[key]
	return ok
}

// Parse reads a tag, and lays each override over it key by key. The error is an [Errors] with
// every mistake in them; the Tag then holds the keys that were right.
func Parse(text string, overrides ...string) (Tag, error) {
	p := parser{given: entries{}}
	for i, layer := range append([]string{text}, overrides...) {
		p.overlay(p.read(span{text: layer, override: i}))
	}
	tag := defaults()
	tag.Off, tag.given = p.off, p.given
	for _, e := range p.given {
		if !e.broken {
			e.key.set(&tag, value{e.value, e.key.Name, &p.errs})
		}
	}
	if !p.unreadable {
		p.errs = append(p.errs, tag.contradictions(span{text: text})...)
	}
	return tag, p.errs.orNil()
}

type parser struct {
	given      entries
	off        bool
	errs       Errors
	unreadable bool // Some keys could not be told apart, so none can be said to be missing.
}

func (p *parser) fail(at span, key, format string, args ...any) *reported {
	return p.errs.add(at.mistake(key, format, args...))
}

// read returns the entries of one text.
func (p *parser) read(text span) entries {
	layer := entries{}
	var previous entry
	for _, item := range text.split(',') {
		e, ok := p.readItem(item, previous)
		if !ok {
			previous.span = item
			continue
		}
		if previous = e; !layer.has(e.key.Name) {
			layer[e.key.Name] = e
		} else if !e.broken && !layer[e.key.Name].broken {
			fix := "keep one"
			if e.key.List {
				fix = "give it once, with a list such as " + e.key.Example
			}
			p.fail(item, e.key.Name, "%q is given twice; %s", e.key.Name, fix)
		}
	}
	return layer
}

func (p *parser) readItem(item span, previous entry) (entry, bool) {
	name, text, hasValue := item.cut('=')
	key, known := lookup(name.word())
	switch {
	case item.text == "":
		return entry{}, false
	case strings.Count(item.text, "'")%2 == 1:
		p.unreadable = true
		p.fail(item, name.word(), "a quote is not closed in %q; close it, and inside quotes write '' for one", item.text)
		return entry{}, false
	case strings.EqualFold(item.text, "off"):
		if p.off = item.override > 0; !p.off {
			p.fail(item, "off", `"off" belongs in an override; set HARBOR_LISTENER_<NAME>=off to disable a listener`)
		}
		return entry{}, false
	case !known:
		key, known = p.explainUnknown(name, hasValue, previous)
		return entry{span: item, key: key, broken: true}, known
	}

	e := entry{span: item, key: key, value: text}
	v, mistakes := value{text, key.Name, &p.errs}, len(p.errs)
	switch {
	case text.plain() == "" && (hasValue || !key.Bare):
		p.fail(item, key.Name, "%q needs a value; write it like %s", key.Name, key.Example)
	case p.missesComma(v):
	case key.Clearable && v.clears():
		e.clears = true
	default:
		key.set(&e.alone, v)
	}
	e.broken = len(p.errs) > mistakes
	return e, true
}

// explainUnknown reports a name that is no key, and returns the key that it seems to stand for.
func (p *parser) explainUnknown(name span, hasValue bool, previous entry) (*keySpec, bool) {
	if before, after, found := name.cut(':'); found && !hasValue {
		if key, ok := lookup(before.word()); ok {
			colon := name.slice(len(before.text), after.pos-name.pos)
			p.fail(colon, key.Name, "%q is followed by a colon; write it like %s", key.Name, key.Example).Replacement = "="
			return key, true
		}
	}
	_, nearBareKey := suggest.Closest(name.text, keyNames(func(k keySpec) bool { return k.Bare }))
	if !hasValue && !nearBareKey && previous.key != nil && p.explainComma(name, previous) {
		return nil, false
	}
	names := keyNames(func(keySpec) bool { return true })
	guess, _ := suggest.Closest(name.text, names)
	p.fail(name, name.text, "unknown key %q; %s", name.text, suggest.Hint(name.text, names)).Replacement = guess
	return lookup(guess)
}

// explainComma reports an item that is really more of the value before it.
func (p *parser) explainComma(item span, previous entry) bool {
	switch key := previous.key; {
	case key.List:
		err := p.fail(item, key.Name, "%s: a comma ends the list before %q; put | between items, as in %s", key.Name, item.text, key.Example)
		err.Pos, err.End, err.Replacement = previous.end(), item.pos, "|"
	case key.Name == "pattern" && !previous.value.quoted():
		p.fail(item, key.Name, "pattern: a comma ends it before %q; put the pattern in single quotes", item.text)
	default:
		return false
	}
	return true
}

var nextKey = regexp.MustCompile(`([\s;]+)([\w.]+)\s*=`)

// missesComma reports a value that runs on into the next key, as in "topic=a retry=5s".
func (p *parser) missesComma(v value) bool {
	match := nextKey.FindStringSubmatchIndex(v.text)
	if match == nil || strings.Count(v.text[:match[0]], "'")%2 == 1 {
		return false
	}
	p.unreadable = true
	gap, next := v.slice(match[2], match[3]), v.text[match[4]:match[5]]
	v.part(gap).fail("the value runs on into %q; put a comma between keys", next).Replacement = ","
	return true
}

// overlay lays one text's entries over those before it. What the layer displaces goes first, so
// that contradictions within the layer remain to be reported.
func (p *parser) overlay(layer entries) {
	for name, e := range layer {
		for _, displaced := range e.displaces() {
			delete(p.given, displaced)
		}
		if e.clears && name == "breaker" {
			maps.DeleteFunc(p.given, func(key string, _ entry) bool { return strings.HasPrefix(key, "breaker.") })
		}
	}
	remembered := p.given.remembers()
	maps.Copy(p.given, layer)
	maps.DeleteFunc(p.given, func(_ string, e entry) bool { return e.clears })
	if remembered && !p.given.remembers() && !layer.has("idempotent.ttl") {
		delete(p.given, "idempotent.ttl")
	}
}

// displaces names the inherited keys that cannot stand beside e.
func (e entry) displaces() []string {
	switch {
	case e.key.Name == "topic":
		return []string{"pattern"}
	case e.key.Name == "pattern":
		return []string{"topic"}
	case e.alone.Block:
		return []string{"retry", "attempts"}
	case len(e.alone.Retry) > 0 || e.alone.Attempts > 1:
		return []string{"onfail"}
	}
	return nil
}

package source

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/tags"
)

// Reads says whether a listener with that tag gets the records of a topic.
func Reads(tag tags.Tag, cluster, topic string) bool {
	return config.EnvName(tag.Cluster) == config.EnvName(cluster) &&
		(slices.Contains(tag.Topics, topic) || tag.Pattern != nil && tag.Pattern.MatchString(topic) && !topicrules.IsFailure(topic))
}

// A Disagreement is a listener that cannot read what a sender writes.
type Disagreement struct {
	Sender  Sender
	Message string
}

// Disagreements compares a struct's handlers with the senders to their topics.
func (s Struct) Disagreements(senders []Sender) (found []Disagreement) {
	for _, f := range s.Families("") {
		l := f.Listeners[0]
		if l.Tag.When.Header != "" {
			continue // Headers, which are set at run time, decide who gets which record.
		}
		for _, sender := range senders {
			if sender.Dynamic || sender.Opaque || !Reads(l.Tag, sender.Cluster, sender.Topic) {
				continue
			}
			problem := cmp.Or(
				mismatch("value", sender.Value, sender.Codec, l.Item.Value, l.Tag.Codec),
				mismatch("key", sender.Key, sender.KeyCodec, l.Item.Key, l.Tag.KeyCodec),
				mismatch("reply", l.Item.Reply, l.Tag.Codec, sender.Reply, sender.Codec),
			)
			if problem != "" {
				found = append(found, Disagreement{sender, fmt.Sprintf("%s and this sender disagree on topic %q: %s", l.Where, sender.Topic, problem)})
			}
		}
	}
	return found
}

// formats leaves out raw, and an app's own codecs, which may read and write anything.
var formats = map[string]string{
	"json": "json", "json-strict": "json", "json-schema": "json-schema", "avro": "avro", "protobuf": "protobuf", "protobuf-plain": "protobuf-plain",
}

func mismatch(part string, written Type, writer string, read Type, reader string) string {
	if !written.Known() || !read.Known() {
		return ""
	}
	writer, reader = written.Codec(writer), read.Codec(reader)
	switch from, to := formats[writer], formats[reader]; {
	case from == "" || to == "":
		return ""
	case from != to:
		return fmt.Sprintf("the %s is written as %s but read as %s; give both one codec", part, writer, reader)
	case !strings.HasPrefix(from, "json"):
		return "" // The registry judges these by their schemas.
	}
	c := comparison{strict: reader == "json-strict", seen: map[[2]int]bool{}}
	if problem := c.compare(part, Property{Type: written, JSON: written.JSON()}, Property{Type: read, JSON: read.JSON()}); problem != "" {
		return fmt.Sprintf("%s is read as %s, but %s", written.Def().Name, read.Def().Name, problem)
	}
	return ""
}

type comparison struct {
	strict bool
	seen   map[[2]int]bool
}

func (c comparison) compare(path string, written, read Property) string {
	from, to := written.Type.Pointee(), read.Type.Pointee()
	switch {
	case written.JSON == "" || read.JSON == "" || written.JSON == "integer" && read.JSON == "number":
		return ""
	case written.JSON != read.JSON:
		return fmt.Sprintf("%s is written as a JSON %s and read as a JSON %s; give both one type", path, written.JSON, read.JSON)
	case written.JSON != "array" && written.JSON != "object" || c.seen[[2]int{from.Index, to.Index}]:
		return ""
	}
	c.seen[[2]int{from.Index, to.Index}] = true
	switch fromStruct, toStruct := from.Def().Kind == reflect.Struct, to.Def().Kind == reflect.Struct; {
	case fromStruct && toStruct:
		return c.structs(path, from.Properties(), to.Properties())
	case fromStruct || toStruct:
		return "" // A map may have any keys.
	}
	from, to = from.Elem(), to.Elem()
	return c.compare(path+"[]", Property{Type: from, JSON: from.JSON()}, Property{Type: to, JSON: to.JSON()})
}

func (c comparison) structs(path string, written, read []Property) string {
	shared := false
	for _, p := range read {
		if i := match(written, p.Name); i >= 0 {
			shared = true
			if problem := c.compare(path+"."+p.Name, written[i], p); problem != "" {
				return problem
			}
		} else if p.Required() {
			return fmt.Sprintf("%s.%s is required and never written; add it to the sender's type", path, p.Name)
		} else if !p.Omittable && p.Type.Def().Kind != reflect.Pointer {
			return fmt.Sprintf("%s.%s is never written; add it to the sender's type, or mark it omitempty in the reader's", path, p.Name)
		}
	}
	if !shared && len(read) > 0 {
		return fmt.Sprintf("they share no field of %s; give both one type", path)
	}
	for _, p := range written {
		if c.strict && match(read, p.Name) < 0 {
			return fmt.Sprintf("json-strict refuses %s.%s; add it to the reader's type", path, p.Name)
		}
	}
	return ""
}

// match finds a property as encoding/json does: by its exact name, or else in any letter case.
func match(properties []Property, name string) int {
	if i := slices.IndexFunc(properties, func(p Property) bool { return p.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(properties, func(p Property) bool { return strings.EqualFold(p.Name, name) })
}

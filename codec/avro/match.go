package avro

import (
	"slices"
	"strings"

	"github.com/twmb/avro"
)

var promotions = map[string][]string{
	"int": {"long", "float", "double"}, "long": {"float", "double"}, "float": {"double"}, "string": {"bytes"}, "bytes": {"string"},
}

// eachNamedPair visits each named type of the writer's with the reader's type that reads it.
func eachNamedPair(writer, reader *avro.SchemaNode, visit func(w, r *avro.SchemaNode)) {
	eachNode(writer, func(w *avro.SchemaNode) {
		if w.Name == "" {
			return
		}
		eachNode(reader, func(r *avro.SchemaNode) {
			if w.Type == r.Type && answersTo(r, kindOf(w)) {
				visit(w, r)
			}
		})
	})
}

// eachFieldPair does the same for the fields of two records.
func eachFieldPair(w, r *avro.SchemaNode, visit func(w, r *avro.SchemaField)) {
	for i := range w.Fields {
		for j, field := range r.Fields {
			if name := w.Fields[i].Name; field.Name == name || slices.Contains(field.Aliases, name) {
				visit(&w.Fields[i], &r.Fields[j])
			}
		}
	}
}

// kindOf is the same for a named type and for a reference to it.
func kindOf(n *avro.SchemaNode) string {
	if n.Name != "" {
		return unqualified(n.Name)
	}
	return unqualified(n.Type)
}

func answersTo(n *avro.SchemaNode, kind string) bool {
	return kindOf(n) == kind || slices.ContainsFunc(n.Aliases, func(alias string) bool { return unqualified(alias) == kind })
}

func unqualified(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

func eachNode(n *avro.SchemaNode, visit func(*avro.SchemaNode)) {
	if n == nil {
		return
	}
	visit(n)
	eachNode(n.Items, visit)
	eachNode(n.Values, visit)
	for i := range n.Fields {
		eachNode(&n.Fields[i].Type, visit)
	}
	for i := range n.Branches {
		eachNode(&n.Branches[i], visit)
	}
}

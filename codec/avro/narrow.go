package avro

import (
	"reflect"
	"slices"

	"github.com/twmb/avro"
)

// A narrowing reads the records that fit, of a writer that can also write some that do not.
// Avro judges enum symbols and union branches record by record, but the library only whole schemas.
type narrowing struct {
	writer, narrowed *avro.Schema
	misfit           error
}

// rewrite returns the record as the narrowed schema spells it.
func (n *narrowing) rewrite(body []byte) ([]byte, error) {
	var value, kept any
	if err := read(n.writer, body, &value, avro.TaggedUnions()); err != nil {
		return nil, err
	}
	// The encoder may press the value of a dropped branch into another, so the result is read back.
	body, err := n.narrowed.Encode(value)
	if err != nil || read(n.narrowed, body, &kept, avro.TaggedUnions()) != nil || !reflect.DeepEqual(value, kept) {
		return nil, n.misfit
	}
	return body, nil
}

// narrow returns the writer's schema without the symbols and branches that the reader has no place for.
func narrow(writer, reader *avro.Schema) (*avro.Schema, error) {
	root, readerRoot := writer.Root(), reader.Root()
	dropBranches(root, readerRoot)
	eachNamedPair(root, readerRoot, func(w, r *avro.SchemaNode) {
		if !r.HasEnumDefault {
			w.Symbols = slices.DeleteFunc(w.Symbols, func(symbol string) bool { return !slices.Contains(r.Symbols, symbol) })
		}
		eachFieldPair(w, r, func(w, r *avro.SchemaField) { dropBranches(&w.Type, &r.Type) })
	})
	return root.Schema(laxNames)
}

// dropBranches reports whether the reader has a place for anything of w.
func dropBranches(w, r *avro.SchemaNode) bool {
	switch {
	case len(w.Branches) > 0:
		var kept []avro.SchemaNode
		for _, branch := range w.Branches {
			if dropBranches(&branch, r) {
				kept = append(kept, branch)
			}
		}
		w.Branches = kept
		return len(kept) > 0
	case len(r.Branches) > 0:
		return slices.ContainsFunc(r.Branches, func(branch avro.SchemaNode) bool { return dropBranches(w, &branch) })
	case w.Items != nil && r.Items != nil:
		return dropBranches(w.Items, r.Items)
	case w.Values != nil && r.Values != nil:
		return dropBranches(w.Values, r.Values)
	}
	return answersTo(r, kindOf(w)) || slices.Contains(promotions[w.Type], r.Type)
}

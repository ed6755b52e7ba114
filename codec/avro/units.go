package avro

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

// checkUnits refuses a writer that counts a time in another unit than the reader.
// Avro's rules pass the bare number on, so that microseconds would be taken for milliseconds.
func checkUnits(writer, reader *avro.Schema) error {
	root, readerRoot := writer.Root(), reader.Root()
	err := unitClash("the value", root, readerRoot)
	eachNamedPair(root, readerRoot, func(w, r *avro.SchemaNode) {
		eachFieldPair(w, r, func(w, r *avro.SchemaField) { err = cmp.Or(err, unitClash("field "+r.Name, &w.Type, &r.Type)) })
	})
	return err
}

func unitClash(where string, w, r *avro.SchemaNode) (err error) {
	switch {
	case len(w.Branches) > 0:
		for i := range w.Branches {
			err = cmp.Or(err, unitClash(where, &w.Branches[i], r))
		}
	case len(r.Branches) > 0:
		for _, kind := range append([]string{w.Type}, promotions[w.Type]...) {
			if i := slices.IndexFunc(r.Branches, func(branch avro.SchemaNode) bool { return branch.Type == kind }); i >= 0 {
				return unitClash(where, w, &r.Branches[i])
			}
		}
	case w.Items != nil && r.Items != nil:
		return unitClash(where, w.Items, r.Items)
	case w.Values != nil && r.Values != nil:
		return unitClash(where, w.Values, r.Values)
	case unitOf(w) != "" && unitOf(r) != "" && unitOf(w) != unitOf(r):
		return fmt.Errorf("%s is %s, and would be read as %s; give it the writer's logical type", where, w.LogicalType, r.LogicalType)
	}
	return err
}

// unitOf is empty for what is not a date or a time.
func unitOf(n *avro.SchemaNode) string {
	if unit := strings.TrimPrefix(n.LogicalType, "local-"); unit == "date" || strings.HasPrefix(unit, "time") {
		return unit
	}
	return ""
}

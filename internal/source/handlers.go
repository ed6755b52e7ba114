package source

import (
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/fxharbor/harbor/tags"
)

// structOf describes t, or what it points to. A type that is no listener has no Handlers.
// The rules are those of listener.Bind and listener.BindController.
func (x *extractor) structOf(t types.Type) Struct {
	t = pointee(t)
	s := Struct{ID: typeID(t), Name: shortName(t)}
	name := s.Name
	if named, ok := t.(*types.Named); ok {
		name, s.Place, s.Exported = named.Obj().Name(), x.place(named.Obj().Pos()), named.Obj().Exported()
	}
	fields, embeds := visibleFields(t)
	s.Embeds = embeds
	if h, ok := x.session(t, fields); ok {
		h.Where, h.Name = s.Name, name
		s.Handlers = []Handler{h}
		return s
	}
	handle := embeddedHandler(t)
	for _, f := range fields {
		tag, tagged := f.tag.Lookup("harbor")
		h := Handler{Where: s.Name + "." + f.Name(), Name: f.Name(), Controller: s.Name, Place: x.place(f.Pos()), Tag: tag}
		signature := fieldHandler(f.Type())
		switch {
		case handle != nil && f.Embedded() && tagged:
			h.Where, h.Name, h.Controller, signature = s.Name, name, "", handle
			if _, ok := types.Unalias(f.Type()).(*types.Pointer); ok {
				h.Problem = "it embeds a pointer to the listener type; drop the *"
			}
		case handle != nil && tagged:
			h.Problem = "only the embedded listener type takes a harbor tag; for several tagged fields, use a controller"
		case !tagged && (handle != nil || signature == nil):
			continue
		case signature == nil:
			h.Problem = "it has a harbor tag but is no handler; make it a listener.Func or listener.BatchFunc"
		case !tagged:
			h.Problem = untagged(f.tag)
		case !f.Exported():
			h.Problem = "it is not exported; start its name with a capital"
		}
		if signature != nil {
			h.Shape, h.Message = x.shapeOf(signature)
		}
		s.Handlers = append(s.Handlers, h)
	}
	if handle != nil && len(s.Handlers) == 0 && member(t, "Handle") != nil {
		if i := slices.IndexFunc(fields, func(f field) bool { return f.Embedded() && embeddedHandler(f.Type()) != nil }); i >= 0 {
			s.Handlers = []Handler{{Where: s.Name, Name: name, Place: x.place(fields[i].Pos()), Problem: untagged(fields[i].tag)}}
		}
	}
	return s
}

// isMeant tells a listener from a struct that merely holds a handler, or another program's harbor tag.
func (s Struct) isMeant() bool {
	return slices.ContainsFunc(s.Handlers, func(h Handler) bool {
		return h.Controller == "" || h.Value.Known() && h.Problem != untagged("")
	})
}

func untagged(tag reflect.StructTag) string {
	if strings.Contains(strings.ToLower(string(tag)), "harbor") {
		return "Go cannot read its harbor tag; write `harbor:\"topic=…\"` with no space around the colon, and double each backslash"
	}
	return "it has no harbor tag; add `harbor:\"topic=…\"`"
}

// embeddedHandler returns the Handle that t's marker asks for. A marker is known by its shape,
// so that a new one needs nothing here: an unexported method from a handler to an endpoint.
func embeddedHandler(t types.Type) *types.Signature {
	if binder := binderOf(t); binder != nil && binder.Params().Len() == 1 {
		return asHandler(binder.Params().At(0).Type())
	}
	return nil
}

// fieldHandler is embeddedHandler for a controller's field: a function that can make its own endpoint.
func fieldHandler(t types.Type) *types.Signature {
	if handler := asHandler(t); handler != nil && binderOf(t) != nil {
		return handler
	}
	return nil
}

func asHandler(t types.Type) *types.Signature {
	if signature, ok := t.Underlying().(*types.Signature); ok && signature.Params().Len() == 2 {
		return signature
	}
	return nil
}

func binderOf(t types.Type) *types.Signature {
	for method := range types.NewMethodSet(t).Methods() {
		signature := method.Type().(*types.Signature)
		if fn := method.Obj(); !fn.Exported() && isHarbors(fn.Pkg().Path()) && resultID(signature) == bindingType {
			return signature
		}
	}
	return nil
}

// shapeOf reads the types from what a handler takes and returns.
func (x *extractor) shapeOf(handler *types.Signature) (shape tags.Shape, m Message) {
	message := handler.Params().At(1).Type()
	if list, ok := member(message, "Messages").(*types.Slice); ok {
		shape.Batch, message = true, list.Elem()
	}
	if m.Value = x.describe(message); member(message, "Value") != nil {
		m.Value = x.describe(member(message, "Value"))
	}
	if shape.Keyed = member(message, "NoKey") != nil; shape.Keyed {
		m.Key = x.describe(member(message, "Key"))
	}
	if shape.Replies = handler.Results().Len() == 2; shape.Replies {
		m.Reply = x.describe(handler.Results().At(0).Type())
	}
	return shape, m
}

// member returns the type of an exported field or method, or nil.
func member(t types.Type, name string) types.Type {
	if found, _, _ := types.LookupFieldOrMethod(t, true, nil, name); found != nil {
		return found.Type()
	}
	return nil
}

type field struct {
	*types.Var
	tag reflect.StructTag
}

// visibleFields is reflect.VisibleFields. It also names the structs that t embeds.
func visibleFields(t types.Type) (fields []field, embeds []string) {
	var walk func(types.Type)
	walk = func(inner types.Type) {
		s, ok := inner.Underlying().(*types.Struct)
		for i := 0; ok && i < s.NumFields(); i++ {
			f := s.Field(i)
			if found, _, _ := types.LookupFieldOrMethod(t, true, f.Pkg(), f.Name()); found == f {
				fields = append(fields, field{f, reflect.StructTag(s.Tag(i))})
			}
			if id := typeID(pointee(f.Type())); f.Embedded() && !slices.Contains(embeds, id) {
				embeds = append(embeds, id)
				walk(pointee(f.Type()))
			}
		}
	}
	walk(t)
	return fields, embeds
}

func pointee(t types.Type) types.Type {
	if p, ok := types.Unalias(t).(*types.Pointer); ok {
		t = p.Elem()
	}
	return types.Unalias(t)
}

func typeID(t types.Type) string {
	if named, ok := types.Unalias(t).(*types.Named); ok && named.Obj().Pkg() != nil {
		return objectID(named.Obj())
	}
	return t.String()
}

func objectID(o types.Object) string { return o.Pkg().Path() + "." + o.Name() }

// resultID names a function's first result, or its elements.
func resultID(signature *types.Signature) string {
	if signature.Results().Len() == 0 {
		return ""
	}
	t := signature.Results().At(0).Type()
	if list, ok := t.(*types.Slice); ok {
		t = list.Elem()
	}
	return typeID(pointee(t))
}

func shortName(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }

package source

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/fxharbor/harbor/internal/nest"
)

const (
	endpointType = harbor + "/internal/pipeline.Endpoint"
	bindingType  = harbor + "/internal/pipeline.Binding"
	fxModule     = harbor + "/fxharbor.Module"
	fxOption     = "go.uber.org/fx.Option"
	fxNew        = "go.uber.org/fx.New"
)

// settings are the fields that names depend on, by their struct.
var settings = map[string][]string{
	harbor + "/config.Config": {"Service"},
	harmovela + ".Options":    {"Prefix", "Routing", "Cluster"},
}

// A Unit is a package that has been type-checked.
type Unit struct {
	Fset    *token.FileSet
	Files   []*ast.File
	Types   *types.Package
	Info    *types.Info
	Module  string
	Imports []string // As in [Package].
}

type extractor struct {
	Unit
	pkg         *Package
	decl, owner string // Of the declaration being read.
}

// Extract reads one package.
func Extract(unit Unit) *Package {
	x := &extractor{Unit: unit, pkg: &Package{
		Path: unit.Types.Path(), Module: unit.Module, Main: unit.Types.Name() == "main", Imports: unit.Imports, Uses: map[string][]string{},
	}}
	for _, file := range unit.Files {
		if name := x.place(file.Package).File; strings.HasSuffix(name, "_test.go") {
			continue
		} else if filepath.Ext(name) == ".go" && !strings.HasPrefix(filepath.Base(name), "_") { // Not one that cgo wrote.
			x.pkg.Dir = filepath.Dir(name)
		}
		for _, decl := range file.Decls {
			x.declaration(decl)
		}
	}
	for id, uses := range x.pkg.Uses {
		slices.Sort(uses)
		x.pkg.Uses[id] = slices.Compact(uses)
	}
	return x.pkg
}

func (x *extractor) place(pos token.Pos) Place {
	p := x.Fset.Position(pos)
	return Place{p.Filename, p.Line, p.Column}
}

func (x *extractor) declaration(decl ast.Decl) {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		fn := x.Info.Defs[decl.Name].(*types.Func)
		owner := declID(fn)
		if built := resultID(fn.Signature()); decl.Recv == nil && strings.HasPrefix(built, x.pkg.Path+".") {
			owner = built
		}
		x.walk(decl, declID(fn), owner)
	case *ast.GenDecl:
		for _, spec := range decl.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				id := x.pkg.Path + "." + spec.Name.Name
				x.walk(spec, id, id)
			case *ast.ValueSpec:
				id := x.pkg.Path + "." + spec.Names[0].Name
				x.walk(spec, id, id)
				for _, name := range spec.Names[1:] {
					other := x.pkg.Path + "." + name.Name
					x.pkg.Uses[other] = append(x.pkg.Uses[other], id)
				}
			}
		}
	}
}

// declID returns the top-level declaration that o is, or is a method of. It is empty for any other.
func declID(o types.Object) string {
	fn, isFunc := o.(*types.Func)
	switch {
	case isFunc && fn.Signature().Recv() != nil:
		return typeID(pointee(fn.Signature().Recv().Type()))
	case isFunc || o.Parent() == o.Pkg().Scope():
		return objectID(o)
	}
	return ""
}

func (x *extractor) walk(root ast.Node, decl, owner string) {
	x.decl, x.owner = decl, owner
	ast.PreorderStack(root, nil, func(node ast.Node, stack []ast.Node) bool {
		switch node := node.(type) {
		case *ast.Ident:
			x.mention(node, stack)
		case *ast.CallExpr:
			x.call(node, stack)
		case *ast.TypeSpec:
			if s := x.structOf(x.Info.Defs[node.Name].Type()); !node.Assign.IsValid() && s.isMeant() {
				x.pkg.Structs = append(x.pkg.Structs, s)
			}
		case *ast.KeyValueExpr:
			if literal, ok := stack[len(stack)-1].(*ast.CompositeLit); ok {
				x.setting(literal, node.Key, node.Value)
			}
		case *ast.AssignStmt:
			for i, left := range node.Lhs {
				if selector, ok := left.(*ast.SelectorExpr); ok && len(node.Lhs) == len(node.Rhs) {
					x.setting(selector.X, selector.Sel, node.Rhs[i])
				}
			}
		}
		return true
	})
}

func (x *extractor) setting(of, field, value ast.Expr) {
	name, isName := field.(*ast.Ident)
	text, _ := x.text(value)
	if t := x.Info.TypeOf(of); isName && text != "" && t != nil && slices.Contains(settings[typeID(pointee(t))], name.Name) {
		x.pkg.Settings = append(x.pkg.Settings, Setting{x.decl, name.Name, text})
	}
}

func (x *extractor) mention(name *ast.Ident, stack []ast.Node) {
	o := x.Info.Uses[name]
	if o == nil || o.Pkg() == nil {
		return
	}
	if id := declID(o); id == fxModule || id != "" && !isHarbors(o.Pkg().Path()) && x.mayMatter(o.Pkg()) {
		x.pkg.Uses[x.decl] = append(x.pkg.Uses[x.decl], id)
	}
	// A registration is known by its shape, so that an app's own generic wrapper counts too.
	fn, isFunc := o.(*types.Func)
	if !isFunc || fn.Pkg().Path() == harbor+"/harbortest" {
		return
	}
	if result := resultID(fn.Signature()); result == fxOption || result == endpointType {
		for t := range x.Info.Instances[name].TypeArgs.Types() {
			if s := x.structOf(t); len(s.Handlers) > 0 {
				x.register(s, name, stack, result == fxOption)
			}
		}
	}
}

// mayMatter keeps the standard library out of the facts.
func (x *extractor) mayMatter(pkg *types.Package) bool {
	first, _, _ := strings.Cut(pkg.Path(), "/")
	return pkg == x.Types || strings.Contains(first, ".") || strings.HasPrefix(x.Module+"/", first+"/") || slices.Contains(x.Imports, pkg.Path())
}

func (x *extractor) register(s Struct, at ast.Node, stack []ast.Node, fx bool) {
	r := Registration{Struct: s, At: x.place(at.Pos()), Decl: x.decl, Fx: fx}
	for i, node := range stack[1:] {
		_, underIf := stack[i].(*ast.IfStmt)
		_, isCase := node.(*ast.CaseClause)
		if call, isCall := node.(*ast.CallExpr); underIf || isCase || isCall && x.callee(call) == fxNew {
			r.Branch = x.place(node.Pos())
		}
	}
	x.pkg.Registrations = append(x.pkg.Registrations, r)
}

func (x *extractor) callee(call *ast.CallExpr) string {
	if fn, ok := typeutil.Callee(x.Info, call).(*types.Func); ok && fn.Pkg() != nil {
		return objectID(fn)
	}
	return ""
}

func (x *extractor) call(call *ast.CallExpr, stack []ast.Node) {
	switch x.callee(call) {
	case fxNew:
		x.pkg.Apps = append(x.pkg.Apps, x.decl)
	case harbor + "/producer.For", harbor + "/producer.ForKeyed", harbor + "/reply.For":
		x.sender(call)
	case harmovela + ".Bind":
		if s := x.structOf(x.Info.TypeOf(call.Args[len(call.Args)-1])); len(s.Handlers) > 0 {
			x.register(s, call, stack, false)
		}
	case harbor + "/listener.Bind":
		x.boundFunc(call, stack)
	case validatorPath + ".RegisterValidation", validatorPath + ".RegisterValidationCtx", validatorPath + ".RegisterAlias":
		rule, known := x.text(call.Args[0])
		if !known {
			rule = AnyRule
		}
		x.pkg.Rules = append(x.pkg.Rules, rule)
	case validatorPath + ".RegisterCustomTypeFunc":
		x.pkg.Rules = append(x.pkg.Rules, CustomTypes)
	}
}

// boundFunc reads handler.Bind(name, tag).
func (x *extractor) boundFunc(call *ast.CallExpr, stack []ast.Node) {
	method, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || len(call.Args) != 2 {
		return
	}
	name, named := x.text(call.Args[0])
	tag, tagged := x.text(call.Args[1])
	if signature := fieldHandler(x.Info.TypeOf(method.X)); signature != nil && named && tagged {
		h := Handler{Where: name, Name: name, Place: x.place(call.Args[1].Pos()), Tag: tag}
		h.Shape, h.Message = x.shapeOf(signature)
		s := Struct{ID: h.Place.String(), Name: name, Place: h.Place, Handlers: []Handler{h}}
		x.pkg.Structs = append(x.pkg.Structs, s)
		x.register(s, call, stack, false)
	}
}

func (x *extractor) sender(call *ast.CallExpr) {
	sender, ok := pointee(x.Info.TypeOf(call)).(*types.Named)
	if !ok || len(call.Args) < 2 {
		return
	}
	topic, known := x.text(call.Args[1])
	s := Sender{
		Place: x.place(call.Args[1].Pos()), Topic: topic, Dynamic: !known,
		Decl: x.decl, Owner: x.owner, OwnerName: strings.TrimPrefix(x.owner, x.pkg.Path+"."),
	}
	for i := range sender.TypeArgs().Len() {
		switch t := x.describe(sender.TypeArgs().At(i)); sender.TypeParams().At(i).Obj().Name() {
		case "K":
			s.Key = t
		case "R":
			s.Reply, s.ReplyTo = t, nest.ReplyTopic(topic)
		default:
			s.Value = t
		}
	}
	options := map[string]*string{"Codec": &s.Codec, "KeyCodec": &s.KeyCodec, "Cluster": &s.Cluster, "To": &s.ReplyTo}
	for _, arg := range call.Args[2:] {
		name, value, known := x.option(arg)
		if setting := options[name]; setting != nil && known {
			*setting = value
		} else {
			s.Opaque, s.Dynamic = true, s.Dynamic || name == "Cluster"
		}
	}
	x.pkg.Senders = append(x.pkg.Senders, s)
}

// option reads an argument such as producer.Codec("avro").
func (x *extractor) option(arg ast.Expr) (name, value string, known bool) {
	call, ok := ast.Unparen(arg).(*ast.CallExpr)
	if !ok || len(call.Args) != 1 || !isHarbors(x.callee(call)) {
		return "", "", false
	}
	value, known = x.text(call.Args[0])
	return typeutil.Callee(x.Info, call).Name(), value, known
}

func (x *extractor) text(e ast.Expr) (string, bool) {
	if value := x.Info.Types[e].Value; value != nil && value.Kind() == constant.String {
		return constant.StringVal(value), true
	}
	return "", false
}

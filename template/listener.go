package template

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/internal/topicrules"
)

// A Listener describes a listener to add to a service.
type Listener struct {
	Name  string // In any case: order-events gives the type OrderEvents.
	Topic string
}

// Added is what [Listener.Add] did.
type Added struct {
	Type         string
	Files        []string // The listener and its test.
	RegisteredIn string
	Group        string // Empty unless another listener reads the topic, and so has the default group.
}

var listenerName = regexp.MustCompile(`^[A-Za-z][\w. -]{0,99}$`)

// Add writes the listener and its test into the package in dir, and registers it in the list of
// fx options that holds fxharbor.Module or, if none does, other listeners.
func (l Listener) Add(dir string) (Added, error) {
	l.Name, l.Topic = strings.TrimSpace(l.Name), strings.TrimSpace(l.Topic)
	if !listenerName.MatchString(l.Name) {
		return Added{}, invalidf("%q cannot name a Go type; begin with a letter and use up to 100 ASCII letters, digits, - and _, as in order-events", l.Name)
	}
	if err := topicrules.Check(l.Topic); err != nil {
		return Added{}, invalid{err}
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Added{}, err
	}
	pkg, err := parsePackage(dir)
	if err != nil {
		return Added{}, err
	}
	added := Added{Type: typeName(l.Name)}
	for _, name := range []string{added.Type, "New" + added.Type, added.Type + "Message", "Test" + added.Type + "Listener"} {
		if at, ok := pkg.declaration(name); ok {
			return Added{}, fmt.Errorf("%s: %s is already declared; choose another name for the listener", at, name)
		}
	}
	if pkg.reads(l.Topic) {
		added.Group = ServiceName(dir) + "." + slug(config.EnvName(l.Name))
	}
	list, err := pkg.options()
	if err != nil {
		return Added{}, fmt.Errorf("%s: %w", dir, err)
	}
	edited, err := list.with(fmt.Sprintf("Listen[*%s](New%[1]s)", added.Type))
	if err != nil {
		return Added{}, err
	}

	rendered, err := render("listener", map[string]string{"Package": list.file.Name.Name, "Type": added.Type, "Topic": l.Topic, "Group": added.Group})
	if err != nil {
		return Added{}, err
	}
	// The name comes first because the go command reads a meaning into an ending such as _test or _linux.
	named := files{}
	for name, content := range rendered {
		named[strings.ToLower(config.EnvName(l.Name))+"_"+name] = content
	}
	added.Files, added.RegisteredIn = named.names(), filepath.Base(list.file.path)
	return added, named.create(dir, func() error { return os.WriteFile(list.file.path, edited, 0o666) })
}

// typeName joins a name's words in upper camel case. It keeps an acronym such as HTTP in HTTPEvents.
func typeName(name string) string {
	if name == strings.ToUpper(name) {
		name = strings.ToLower(name)
	}
	var joined strings.Builder
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return strings.ContainsRune("-_. ", r) }) {
		joined.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return joined.String()
}

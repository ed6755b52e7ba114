package source

import (
	"go/types"
	"regexp"
	"slices"
	"strings"

	"github.com/fxharbor/harbor/internal/aep"
	"github.com/fxharbor/harbor/internal/topicrules"
)

const harmovela = harbor + "/harmovela"

var sessionKey = regexp.MustCompile(`(?i)(?:^|,)\s*session\s*=\s*'?([^,']*)`)

// session describes a struct that embeds harmovela.Listener. Its harbor tag is optional, and never says what to read.
func (x *extractor) session(t types.Type, fields []field) (Handler, bool) {
	i := slices.IndexFunc(fields, func(f field) bool { return f.Embedded() && typeID(f.Type()) == harmovela+".Listener" })
	if i < 0 {
		return Handler{}, false
	}
	h := Handler{Place: x.place(fields[i].Pos()), Tag: fields[i].tag.Get("harbor")}
	if key := sessionKey.FindStringSubmatch(fields[i].tag.Get("harmovela")); key != nil {
		h.Session = strings.TrimSpace(key[1])
	}
	if topicrules.Check(h.Session) != nil {
		h.Problem = "it names no session that can be part of a topic's name; write `harmovela:\"session=sess_01,types=task.*\"`"
	}
	h.Implied = sessionKeys(h.Session, "", "", "")
	if handle := member(t, "Handle"); handle != nil && asHandler(handle) != nil {
		h.Shape, h.Message = x.shapeOf(asHandler(handle))
	}
	return h, true
}

// sessionKeys returns the keys that an agent with those options gives a session.
func sessionKeys(session, prefix, routing, cluster string) string {
	names, _ := aep.New(prefix, routing, cluster) // The agent reports bad options when it starts.
	return names.Keys(session)
}

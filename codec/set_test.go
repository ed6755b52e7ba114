package codec_test

import (
	"errors"
	"io"
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/fxharbor/harbor/codec"
)

func mistake[T any](name string) error {
	set, _ := codec.NewSet(nil)
	_, err := codec.For[T](set, name)
	return err
}

func TestForReportsMistakes(t *testing.T) {
	t.Parallel()
	type (
		misspelt struct {
			A string `validate:"requird"`
		}
		badParam struct {
			A *int `validate:"required,gt=abc"`
		}
		badKind struct {
			A []float64 `validate:"omitempty,dive,oneof=1 2"`
		}
		badDive struct {
			A string `validate:"required,dive"`
		}
		badKey struct {
			A map[string]int `validate:"dive,keys,min=x,endkeys"`
		}
		badStruct struct {
			A *line `validate:"omitempty,gt=0"`
		}
		badSibling struct {
			Kind string
			A    string `validate:"required_if=Kind 'a b' kind c"`
		}
		badOther struct {
			A []int `validate:"dive,eq=1|nefield=B.C"`
		}
		left  struct{ ID int }
		right struct{ ID int }
		clash struct {
			left
			right
		}
	)
	for want, err := range map[string]error{
		`did you mean "json"?`:                  mistake[line]("jsno"),
		"harbor/codec/avro":                     mistake[line]("avro"),
		"neither []byte nor string":             mistake[line]("raw"),
		"hidden has only unexported fields":     mistake[hidden](""),
		".Z (codec_test.hidden) has only":       mistake[field[[]*hidden]](""),
		".Z is a chan":                          mistake[field[chan int]](""),
		"keys of type float64":                  mistake[map[float64]int](""),
		`are both "ID"`:                         mistake[clash](""),
		"function 'requird' on field 'A'":       mistake[field[map[string][]*misspelt]](""),
		`badParam.A: bad validate tag: "gt=abc`: mistake[field[*badParam]](""),
		`"oneof=1 2" cannot check a float64`:    mistake[badKind](""),
		`"dive" cannot check a string`:          mistake[badDive](""),
		`"min=x" cannot check a string`:         mistake[badKey](""),
		`"gt=0" cannot check a codec_test.line`: mistake[badStruct](""),
		`no field "kind"; did you mean "Kind"?`: mistake[badSibling](""),
		`no field "B"`:                          mistake[badOther](""),
	} {
		wantError(t, err, want)
	}
}

func TestRulesThatNameTheirSiblingsPass(t *testing.T) {
	t.Parallel()
	type Base struct{ Kind string }
	type sound struct {
		Base
		From, To time.Time `validate:"required,gtefield=From"`
		Lines    []line    `validate:"required_unless=Kind 'no lines' Base.Kind x"`
		First    line      `validate:"required_with=Lines[0] Kind,nefield=Last"`
		Last     *line     `validate:"excluded_if=Kind one"`
	}
	if err := mistake[sound](""); err != nil {
		t.Error(err)
	}
}

type named struct {
	codec.Codec
	name string
}

func (n named) Name() string { return n.name }

func TestNamesAreUnique(t *testing.T) {
	t.Parallel()
	_, err := codec.NewSet(nil, named{name: "JSON"})
	wantError(t, err, `both named "json"`)
	_, err = codec.NewSet(nil, named{})
	wantError(t, err, "has no name")
}

func roundTrip[T any](t *testing.T, v T, want []byte) {
	t.Helper()
	c := typed[T](t, "")
	var p codec.Payload
	var back T
	err := errors.Join(c.Encode(t.Context(), &p, &v), c.Decode(t.Context(), p, &back))
	if err != nil || !reflect.DeepEqual(p.Data, want) || !reflect.DeepEqual(back, v) {
		t.Errorf("%#v is sent as %#v and read as %#v, %v; want %#v", v, p.Data, back, err, want)
	}
}

func TestDefaultCodecs(t *testing.T) {
	t.Parallel()
	type id string
	roundTrip(t, []byte(nil), nil)
	roundTrip(t, []byte{}, []byte{})
	roundTrip(t, "", []byte{})
	roundTrip(t, id("a\xff"), []byte("a\xff"))
	roundTrip(t, 42, []byte("42"))
	roundTrip(t, net.IPv6loopback, []byte(`"::1"`))
}

func TestUnavailableKeepsItsCause(t *testing.T) {
	t.Parallel()
	if err := codec.Unavailable(io.EOF); !errors.Is(err, codec.ErrUnavailable) || !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
	if err := codec.Unavailable(nil); err != nil {
		t.Errorf("nil became %v", err)
	}
}

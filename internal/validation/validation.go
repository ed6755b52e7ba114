// Package validation holds what the codecs and vet must agree on: Harbor's default validator, and how it tells a bad tag.
package validation

import (
	"runtime"

	"github.com/go-playground/validator/v10"
)

// New returns the default validator, under which "required" also applies to structs.
func New(more ...validator.Option) *validator.Validate {
	return validator.New(append(more, validator.WithRequiredStructEnabled())...)
}

// PanicOf returns what validate panics with. A runtime error does not count: it comes from a
// rule that did not expect an empty value, and says nothing about the tag.
func PanicOf(validate func() error) (cause any) {
	defer func() {
		cause = recover()
		if _, crashed := cause.(runtime.Error); crashed {
			cause = nil
		}
	}()
	_ = validate() // An empty value may well be invalid.
	return nil
}

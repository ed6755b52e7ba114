package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fxharbor/harbor/cmd/harbor/internal/lines"
	"github.com/fxharbor/harbor/record"
)

func TestAFileThatShrinksAfterItsCheckSendsNoTornLine(t *testing.T) {
	t.Parallel()
	name := filepath.Join(t.TempDir(), "values.jsonl")
	if err := os.WriteFile(name, []byte("1\n12345\n3\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader := &lines.Reader{Format: lines.Values, Finish: func(*record.Record) error { return nil }}
	checked, _, err := rehearse(t.Context(), reader, file)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(name, int64(len("1\n123"))); err != nil {
		t.Fatal(err)
	}
	var values []string
	for entry, failure := range reader.All(checked) {
		if err = failure; err == nil {
			values = append(values, string(entry.Value))
		}
	}
	if !slices.Equal(values, []string{"1"}) || err == nil || !strings.Contains(err.Error(), "shrank") {
		t.Errorf("read %q and %v, want the first value and that the file shrank", values, err)
	}
}

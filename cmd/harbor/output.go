package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/fxharbor/harbor/cmd/harbor/internal/console"
	"github.com/fxharbor/harbor/internal/suggest"
)

// list prints rows as JSON lines, or as a table.
func list[T any](con *console.Console, asJSON bool, rows []T, ifNone, heading string, cells func(T) []any) error {
	var table [][]any
	for _, row := range rows {
		if !asJSON {
			table = append(table, cells(row))
		} else if err := con.JSON(row); err != nil {
			return err
		}
	}
	if len(table) > 0 {
		con.Table(heading, table)
	} else if !asJSON {
		con.Printf("%s", ifNone)
	}
	return nil
}

func didYouMean(got string, choices []string) string {
	if guess, ok := suggest.Closest(got, choices); ok {
		return fmt.Sprintf("; did you mean %q?", guess)
	}
	return ""
}

// counted reads "1 letter" or "2 letters".
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

// Package suggest guesses what a user meant to type.
package suggest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hbollon/go-edlib"
)

// Hint returns the "how to fix" half of an error about got, which is none of choices:
// `did you mean "x"?` or `use one of a, b`.
func Hint(got string, choices []string) string {
	if guess, ok := Closest(got, choices); ok {
		return fmt.Sprintf("did you mean %q?", guess)
	}
	if len(choices) == 0 {
		return "there are none to choose from"
	}
	return "use one of " + strings.Join(choices, ", ")
}

// Registered is [Hint] for a name that an app adds to a table itself, by the call given.
func Registered[V any](got string, table map[string]V, call string) string {
	if len(table) == 0 {
		return "register it with " + call
	}
	return Hint(got, slices.Sorted(maps.Keys(table)))
}

// Closest returns the choice that got is most likely a slip for. Letter case is ignored, and the
// first of equals wins.
func Closest(got string, choices []string) (string, bool) {
	got = strings.ToLower(got)
	const mostEdits = 3
	best, limit := -1, min(mostEdits, (len(got)+1)/3)
	for i, choice := range choices {
		if len(got) > len(choice)+mostEdits {
			continue // Too far anyway, and the distance costs the product of the lengths.
		}
		if edits := edlib.OSADamerauLevenshteinDistance(got, strings.ToLower(choice)); edits <= limit {
			best, limit = i, edits-1
		}
	}
	if best < 0 {
		return "", false
	}
	return choices[best], true
}

var spokenDuration = regexp.MustCompile(`^(\d{1,5}) *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)$`)

// Duration respells text such as "7d" or "5 min" as [time.ParseDuration] wants it. It makes no
// guess at the unit of a bare number.
func Duration(got string) (string, bool) {
	match := spokenDuration.FindStringSubmatch(strings.ToLower(got))
	if match == nil {
		return "", false
	}
	count, _ := strconv.Atoi(match[1]) // At most five digits.
	unit := match[2]
	switch {
	case unit[0] == 'd':
		count, unit = count*24, "h"
	case unit[0] == 'w':
		count, unit = count*24*7, "h"
	case unit != "ms":
		unit = unit[:1]
	}
	guess := strconv.Itoa(count) + unit
	_, err := time.ParseDuration(guess)
	return guess, err == nil
}

// DurationHint is [Hint] for text that is not a duration.
func DurationHint(got string) string {
	if guess, ok := Duration(got); ok {
		return fmt.Sprintf("did you mean %q?", guess)
	}
	return "write a number with its unit, such as 500ms, 30s, 5m or 24h"
}

package health

import "time"

// Uncached makes every scrape begin a new count.
func Uncached(s Sources) Sources {
	s.maxAge = time.Nanosecond
	return s
}

// Package topicrules says which names a topic may have, which are Harbor's own, and how those are set up.
package topicrules

import (
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"
)

// Ledger names the topic that records which of a dead-letter topic's letters have been redriven.
// A name that would be too long is cut, and gets a checksum of the whole.
func Ledger(dead string) string {
	const suffix = "-redrive-ledger"
	if room := maxTopicLength - len(suffix); len(dead) > room {
		dead = fmt.Sprintf("%s-%08x", dead[:room-len("-12345678")], crc32.ChecksumIEEE([]byte(dead)))
	}
	return dead + suffix
}

var (
	deadShape  = regexp.MustCompile(`^(.+-dlq|.+\..+\.(error|deserr))$`)
	otherShape = regexp.MustCompile(`^(.+-(retry-\d+|redrive-ledger)|.+\..+\.retry\.\d+)$`)
)

// IsDead says whether topic is shaped like a dead-letter topic of any built-in scheme and any owner.
func IsDead(topic string) bool { return deadShape.MatchString(topic) }

// IsFailure says whether topic is shaped like a failure topic of any built-in scheme and any owner.
func IsFailure(topic string) bool { return IsDead(topic) || otherShape.MatchString(topic) }

const maxTopicLength = 249

// Check returns an error if Kafka would refuse topic as a name. It allocates nothing for a legal one.
func Check(topic string) error {
	switch {
	case topic == "":
		return errors.New("the topic name is empty; give one")
	case len(topic) > maxTopicLength:
		return fmt.Errorf("topic name %.40q… has %d bytes; shorten it to %d", topic, len(topic), maxTopicLength)
	case topic == "." || topic == "..":
		return fmt.Errorf("topic name %q is reserved; choose another", topic)
	}
	if i := strings.IndexFunc(topic, illegal); i >= 0 {
		return fmt.Errorf("topic name %q holds %+q; use only ASCII letters, digits, ., _ and -", topic, []rune(topic[i:])[0])
	}
	return nil
}

func illegal(r rune) bool {
	letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	digit := '0' <= r && r <= '9'
	return !letter && !digit && r != '.' && r != '_' && r != '-'
}

package harmovela

import (
	"errors"
	"strconv"
	"strings"

	"github.com/fxharbor/harbor/internal/topicrules"
)

// A Cursor is a place in a partition. Offset is the first record to read.
type Cursor struct {
	Group     string
	Topic     string
	Partition int32
	Offset    int64
}

var errCursor = errors.New("from_cursor is malformed; write it as group:topic:partition:offset")

// ParseCursor reads group:topic:partition:offset from the right, since a group may hold colons.
func ParseCursor(text string) (Cursor, error) {
	parts := strings.Split(strings.TrimSpace(text), ":")
	n := len(parts) - 3
	if n < 1 {
		return Cursor{}, errCursor
	}
	group, topic := strings.Join(parts[:n], ":"), parts[n]
	partition, partitionErr := strconv.ParseUint(parts[n+1], 10, 31)
	offset, offsetErr := strconv.ParseUint(parts[n+2], 10, 63)
	if group == "" || topicrules.Check(topic) != nil || partitionErr != nil || offsetErr != nil {
		return Cursor{}, errCursor
	}
	return Cursor{group, topic, int32(partition), int64(offset)}, nil
}

func (c Cursor) String() string {
	return c.Group + ":" + c.Topic + ":" + strconv.Itoa(int(c.Partition)) + ":" + strconv.FormatInt(c.Offset, 10)
}

package trail

import (
	"strconv"
	"time"

	"github.com/fxharbor/harbor/record"
)

const (
	mostHeaders = 13
	fixedRoom   = 3*len("9223372036854775807") + 4*len(record.TimeLayout) // Three numbers and four times.
)

// Stamp returns a new slice: what [Strip] returns, and then the trail. It leaves out what is not
// set: an empty text, a zero time, a negative number. It allocates twice.
func Stamp(headers record.Headers, t Trail) record.Headers {
	t.Error, t.Stack = Clip(t.Error, MaxError), Clip(t.Stack, MaxStack)
	w := writer{
		headers: strip(headers, mostHeaders),
		buffer:  make([]byte, 0, fixedRoom+len(t.Topic)+len(t.Group)+len(t.Error)+len(t.Kind)+len(t.Stack)+len(t.RedrivenFrom)),
	}
	w.number(record.HeaderRetryCount, int64(t.Count))
	w.text(record.HeaderOriginalTopic, t.Topic)
	w.number(record.HeaderOriginalPartition, int64(t.Partition))
	w.number(record.HeaderOriginalOffset, t.Offset)
	w.time(record.HeaderOriginalTimestamp, t.Timestamp)
	w.text(record.HeaderConsumerGroup, t.Group)
	w.time(record.HeaderFirstFailureAt, t.FirstFailure)
	w.text(record.HeaderLastError, t.Error)
	w.text(record.HeaderFailureKind, t.Kind)
	w.time(record.HeaderDeadLetteredAt, t.DeadLetteredAt)
	w.text(record.HeaderStacktrace, t.Stack)
	w.text(record.HeaderRedrivenFrom, t.RedrivenFrom)
	w.time(record.HeaderRedrivenAt, t.RedrivenAt)
	return w.headers
}

// A writer carves every value out of one buffer.
type writer struct {
	headers record.Headers
	buffer  []byte // Empty, with the room that is left.
}

func (w *writer) add(key string, value []byte) {
	w.headers = append(w.headers, record.Header{Key: key, Value: value[:len(value):len(value)]})
	w.buffer = value[len(value):]
}

func (w *writer) text(key, text string) {
	if text != "" {
		w.add(key, append(w.buffer, text...))
	}
}

func (w *writer) number(key string, n int64) {
	if n >= 0 {
		w.add(key, strconv.AppendInt(w.buffer, n, 10))
	}
}

func (w *writer) time(key string, t time.Time) {
	if writable(t) {
		w.add(key, t.UTC().AppendFormat(w.buffer, record.TimeLayout))
	}
}

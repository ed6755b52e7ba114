// Package stamp writes the headers that every send carries.
package stamp

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fxharbor/harbor/record"
)

const (
	uuidSize = 36
	// headerRoom fits the headers that Add writes, and a trace's.
	headerRoom = 6
)

// Add adds the send headers that r lacks. Their values share one allocation.
func Add(r *record.Record, service, correlation, causation string) {
	id, _ := r.Headers.Lookup(record.HeaderMessageID)
	text := make([]byte, 0, uuidSize+max(uuidSize, len(id), len(correlation))+len(causation)+len(record.TimeLayout)+len(service))
	own := r.Headers
	r.Headers = slices.Grow(r.Headers, headerRoom)
	put := func(key string, grown []byte) []byte {
		value := slices.Clip(grown)
		text = grown[len(grown):]
		if given, _ := own.Lookup(key); len(given) > 0 {
			return given
		}
		if len(value) > 0 {
			r.Headers = append(r.Headers, record.Header{Key: key, Value: value})
		}
		return value
	}
	id = put(record.HeaderMessageID, appendUUID(text))
	if correlation == "" {
		put(record.HeaderCorrelationID, append(text, id...))
	} else {
		put(record.HeaderCorrelationID, append(text, correlation...))
	}
	put(record.HeaderCausationID, append(text, causation...))
	put(record.HeaderProducedAt, append(text, now()...))
	put(record.HeaderProducer, append(text, service...))
}

// appendUUID appends a version 4 UUID. The runtime's generator is ChaCha8, seeded by the system.
func appendUUID(text []byte) []byte {
	var id [16]byte
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	text = hex.AppendEncode(text, id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		text = hex.AppendEncode(append(text, '-'), group)
	}
	return text
}

type instant struct {
	milli int64
	text  string
}

// lastInstant saves formatting one millisecond for each of its many sends.
var lastInstant atomic.Pointer[instant]

func now() string {
	t := time.Now()
	last := lastInstant.Load()
	if last == nil || last.milli != t.UnixMilli() {
		last = &instant{t.UnixMilli(), t.UTC().Format(record.TimeLayout)}
		lastInstant.Store(last)
	}
	return last.text
}

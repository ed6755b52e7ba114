// Package sending holds what the drivers' producers share.
package sending

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"
)

// ErrOvertaken fails a record whose second try would come after a later record.
var ErrOvertaken = errors.New("the broker refused its batch, and sending it again would break the partition's order")

const (
	queueBytes = 32 << 20
	// overhead is about what a client and its driver spend on a queued record, beyond its bytes.
	overhead = 512
)

// A Room bounds the memory of a producer's queue. A record that is larger than all of it goes alone.
type Room struct{ bytes *semaphore.Weighted }

// NewRoom returns an empty room.
func NewRoom() Room { return Room{semaphore.NewWeighted(queueBytes)} }

// Enter waits until a record of that size fits. An ended ctx fails only a record that would have to wait.
func (r Room) Enter(ctx context.Context, size int) error {
	if r.bytes.TryAcquire(weight(size)) {
		return nil
	}
	return r.bytes.Acquire(ctx, weight(size))
}

// Leave gives back what Enter took.
func (r Room) Leave(size int) { r.bytes.Release(weight(size)) }

// Empty reports whether no record is queued or waiting.
func (r Room) Empty() bool {
	empty := r.bytes.TryAcquire(queueBytes)
	if empty {
		r.bytes.Release(queueBytes)
	}
	return empty
}

func weight(size int) int64 { return int64(min(size+overhead, queueBytes)) }

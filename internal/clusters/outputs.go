package clusters

import (
	"fmt"
	"sync"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/record"
)

// LargestRecord is what a hop or a redrive may write, so that only its topic's own limit refuses it.
const LargestRecord = 95 * config.MiB

// Outputs remembers the topics that records go to, so that one which the broker would refuse can be
// turned down at once. A client takes up to its send timeout to say the same, and leaves the outcome in doubt.
type Outputs struct {
	partitions sync.Map // From a topic to its int32 count.
}

// Note remembers a topic's number of partitions.
func (o *Outputs) Note(topic string, partitions int32) { o.partitions.Store(topic, partitions) }

// Forget has a topic looked up again.
func (o *Outputs) Forget(topic string) { o.partitions.Delete(topic) }

// Has reports whether r's topic and partition are known to exist.
func (o *Outputs) Has(r *record.Record) bool { return o.count(r.Topic) > max(r.Partition, 0) }

// CheckPartition is for a record whose topic has just been noted.
func (o *Outputs) CheckPartition(r *record.Record) error {
	if count := o.count(r.Topic); count > 0 && r.Partition >= count {
		return fmt.Errorf("topic %q has no partition %d; it has %d, counted from 0", r.Topic, r.Partition, count)
	}
	return nil
}

func (o *Outputs) count(topic string) int32 {
	known, _ := o.partitions.Load(topic)
	count, _ := known.(int32)
	return count
}

// CheckSize refuses a record that is larger than limit.
func CheckSize(r *record.Record, limit config.Size) error {
	if size := r.Size(); size > int(limit) {
		return fmt.Errorf("%w: %d bytes are over the limit of %d; send less, or raise HARBOR_MAX_RECORD_SIZE and the topic's max.message.bytes",
			driver.ErrTooLarge, size, int64(limit))
	}
	return nil
}

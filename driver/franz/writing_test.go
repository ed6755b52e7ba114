package franz_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/franz"
	"github.com/fxharbor/harbor/embedded"
	"github.com/fxharbor/harbor/internal/failover"
	"github.com/fxharbor/harbor/record"
)

// numbered makes records whose keys count up, spread over the partitions.
func numbered(n, size int, partitions int32) []record.Record {
	records := make([]record.Record, n)
	for i := range records {
		records[i] = record.Record{Topic: topic, Partition: int32(i) % partitions, Key: []byte(strconv.Itoa(i)), Value: make([]byte, size)}
	}
	return records
}

// expect checks that the topic holds these records, each partition's in order.
func (r *rig) expect(c driver.Consumer, want []record.Record) {
	r.Helper()
	keys := func(records []record.Record) string {
		byPartition := map[int32][]string{}
		for _, rec := range records {
			byPartition[rec.Partition] = append(byPartition[rec.Partition], string(rec.Key))
		}
		return fmt.Sprint(byPartition)
	}
	if got, want := keys(slices.Concat(r.read(c, len(want))...)), keys(want); got != want {
		r.Errorf("read %s, want %s", got, want)
	}
}

func TestBatchesShrinkToFitASmallTopic(t *testing.T) {
	t.Parallel()
	small := func(t *testing.T) *rig {
		t.Helper()
		r := newRig(t, embedded.Options{})
		r.must(r.broker.Cluster().CreateTopic(topic, 2, map[string]string{"max.message.bytes": "200"}))
		return r
	}
	t.Run("transactor", func(t *testing.T) {
		t.Parallel()
		r, records := small(t), numbered(200, 50, 2)
		r.must(r.transactor().Transact(r.ctx, driver.Transaction{Records: records}))
		r.expect(r.consumer(1<<20), records)
	})
	t.Run("producer", func(t *testing.T) {
		t.Parallel()
		r, records := small(t), numbered(200, 50, 2)
		p := r.producer(sending(config.Uncompressed))
		// One refusal makes the producer wary of the topic, and from then on nothing can overtake.
		if err := r.send(p, numbered(1, 500, 1))[0]; !errors.Is(err, driver.ErrTooLarge) {
			t.Fatalf("error = %v, want ErrTooLarge", err)
		}
		r.must(errors.Join(r.send(p, records)...))
		r.expect(r.consumer(1<<20), records)
	})
}

func TestLargeRecordsKeepTheirPlace(t *testing.T) {
	t.Parallel()
	r, records := newRig(t, embedded.Options{Topics: map[string]int32{topic: 2}}), numbered(100, 10, 2)
	records[30].Value, records[61].Value = make([]byte, 3<<20), make([]byte, 2<<20)
	r.must(errors.Join(r.send(r.producer(sending(config.Zstd)), records)...))
	r.expect(r.consumer(1<<20), records)
}

func TestTransactionsOnEachProtocol(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		versions *kversion.Versions
		enlists  bool
	}{
		"Kafka 2.8": {kversion.V2_8_0(), true},
		"Kafka 3.7": {kversion.V3_7_0(), true},
		"Kafka 4":   {kversion.Stable(), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, embedded.Options{Brokers: 3, Topics: map[string]int32{topic: 6}, Kfake: []kfake.Opt{kfake.MaxVersions(tc.versions)}})
			cluster, tx, early := r.broker.Cluster(), r.transactor(), numbered(12, 10, 6)
			r.must(tx.Transact(r.ctx, driver.Transaction{Records: early[:6]}))
			cluster.ShufflePartitionLeaders()
			r.must(tx.Transact(r.ctx, driver.Transaction{Records: early[6:]}))
			c := r.consumer(1 << 20)
			r.expect(c, early)

			enlisted := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn}, Observe: true, Count: -1})
			commit := func(records []record.Record) {
				t.Helper()
				r.must(tx.Transact(r.ctx, driver.Transaction{Records: records}))
				r.expect(c, records)
			}
			commit(numbered(30, 300<<10, 6)) // Several batches for each partition.

			cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{1}, Err: kerr.InvalidRecord, Count: 1})
			err := tx.Transact(r.ctx, driver.Transaction{Records: numbered(6, 10, 6)})
			if refused, ok := errors.AsType[*driver.RefusedError](err); !ok || len(refused.Records) != 1 || refused.Records[1] == nil {
				t.Fatalf("error = %v, want record 1 refused", err)
			}

			cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, Count: 2}) // Written all the same.
			commit(numbered(18, 10, 6))
			commit(numbered(6, 10, 6)) // Any duplicate would be read here.

			claims := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Observe: true, Count: -1})
			gone := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.AddPartitionsToTxn}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
			defer time.AfterFunc(failover.Stall+time.Second, gone.Remove).Stop()
			commit(numbered(6, 10, 6))
			if got := claims.Hits() > 0; got != tc.enlists {
				t.Errorf("claimed a new epoch after a stall = %t, want %t", got, tc.enlists)
			}

			first := record.TopicPartition{Topic: topic}
			want := driver.Offset{At: 3, Metadata: "ranges"}
			r.must(tx.Transact(r.ctx, driver.Transaction{Offsets: driver.Offsets{first: want}, Member: c}))
			admin, err := franz.New().Admin(r.client)
			r.closeLater(admin, err)
			committed, err := admin.Committed(r.ctx, "readers", []record.TopicPartition{first})
			if err != nil || committed[first] != want {
				t.Errorf("committed = %v, %v; want %v", committed, err, want)
			}
			if got := enlisted.Hits() > 0; got != tc.enlists {
				t.Errorf("enlisted by request = %t, want %t", got, tc.enlists)
			}
		})
	}
}

func TestNoSendFailsForARecreatedTopic(t *testing.T) {
	t.Parallel()
	r, records := newRig(t, embedded.Options{Topics: map[string]int32{topic: 2}}), numbered(20, 10, 2)
	p := r.producer(sending(config.Uncompressed))
	r.must(errors.Join(r.send(p, numbered(4, 10, 2))...))
	r.must(r.broker.Cluster().DeleteTopic(topic))
	r.must(r.broker.Cluster().CreateTopic(topic, 2, nil))
	r.must(errors.Join(slices.Concat(r.send(p, records[:10]), r.send(p, records[10:]))...))
	r.expect(r.consumer(1<<20), records)
}

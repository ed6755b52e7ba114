package drivertest

import (
	"context"
	"hash/crc32"
	"hash/fnv"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/record"
)

var producerCases = []contract{
	{"producer keeps records exact", producerKeepsRecordsExact, anyBroker},
	{"producer honours partition 0", producerHonoursPartition, anyBroker},
	{"producer partitions like Java", partitionsLike(config.Murmur2, javaHash), anyBroker},
	{"producer partitions like librdkafka", partitionsLike(config.CRC32, librdkafkaHash), anyBroker},
	{"producer partitions like Sarama", partitionsLike(config.FNV1a, saramaHash), anyBroker},
	{"producer compresses", producerCompresses, anyBroker},
	{"producer waits for all replicas", producerAsksFor(-1), fakeBroker},
	{"producer unacknowledged", producerAsksFor(0), fakeBroker},
	{"producer keeps order through retries", producerKeepsOrder, fakeBroker},
	{"producer fails a record above its limit alone", tooLargeFailsAlone(config.MiB+config.MiB/2, 8*config.MiB), anyBroker},
	{"producer fails a record above the topic limit alone", tooLargeFailsAlone(32*config.KiB, 16*config.KiB), anyBroker},
	{"producer fails an invalid record alone", invalidFailsAlone, realBroker},
	{"producer keeps order through a refused batch", producerKeepsOrderThroughARefusal, fakeBroker},
	{"producer lets no large record pass a refused batch", largeRecordPassesNoRefusal, fakeBroker},
	{"producer sends large records", producerSendsLargeRecords, anyBroker},
	{"producer missing topic", producerMissingTopic, anyBroker},
	{"producer forbidden topic", producerForbiddenTopic, fakeBroker},
	{"producer ignores a cancelled send", producerIgnoresCancellation, fakeBroker},
	{"producer waits on a full queue", producerWaitsOnFullQueue, fakeBroker},
	{"producer close flushes", producerCloseFlushes, anyBroker},
	{"producer close fails the rest", producerCloseFailsTheRest, fakeBroker},
	{"producer closes under load", producerClosesUnderLoad, anyBroker},
}

// queue produces r, and returns where its result will come.
func (s *scene) queue(ctx context.Context, p driver.Producer, r *record.Record) <-chan error {
	result := make(chan error, 1)
	var called atomic.Bool
	p.Produce(ctx, r, func(err error) {
		if called.Swap(true) {
			s.Errorf("done was called again, with %v", err)
			return
		}
		result <- err
	})
	return result
}

func (s *scene) send(p driver.Producer, r record.Record) error {
	s.Helper()
	return receive(s, "done", s.queue(s.ctx, p, &r))
}

// sendAll queues every record before it waits for any.
func (s *scene) sendAll(p driver.Producer, records []record.Record) {
	s.Helper()
	s.delivered(s.queueAll(s.ctx, p, records))
}

func (s *scene) queueAll(ctx context.Context, p driver.Producer, records []record.Record) (results []<-chan error) {
	for i := range records {
		results = append(results, s.queue(ctx, p, &records[i]))
	}
	return results
}

func (s *scene) delivered(results []<-chan error) {
	s.Helper()
	for i, result := range results {
		s.ok("record "+strconv.Itoa(i), receive(s, "done", result))
	}
}

func numbered(tp record.TopicPartition, count int) (records []record.Record, values []string) {
	for i := range count {
		records, values = append(records, text(tp, strconv.Itoa(i))), append(values, strconv.Itoa(i))
	}
	return records, values
}

func (s *scene) stored(tp record.TopicPartition) (records []record.Record) {
	s.Helper()
	for _, r := range s.read(tp) {
		stored := record.Record{Key: r.Key, Value: r.Value, Timestamp: r.Timestamp}
		for _, h := range r.Headers {
			stored.Headers = append(stored.Headers, record.Header(h))
		}
		records = append(records, stored)
	}
	return records
}

func lingering(o *driver.ProducerOptions) { o.Linger = 100 * time.Millisecond }

func producerKeepsRecordsExact(s *scene) {
	tps, p := s.topic(2), s.producer()
	sent := oddRecords(tps[1])
	want := make([]record.Record, len(sent))
	copy(want, sent)
	s.sendAll(p, sent)
	s.sameRecords(s.stored(tps[1]), want)
	for i, r := range sent {
		equal(s, "the reported offset", r.Offset, int64(i))
	}

	before := time.Now().Add(-time.Second)
	s.ok("send", s.send(p, text(tps[0], "now")))
	if stamp := s.stored(tps[0])[0].Timestamp; stamp.Before(before) || stamp.After(time.Now()) {
		s.Errorf("a zero timestamp became %v, want now", stamp)
	}
}

func producerHonoursPartition(s *scene) {
	tps, p := s.topic(7), s.producer()
	records, values := numbered(tps[0], 20)
	for i := range records {
		records[i].Key = records[i].Value
	}
	s.sendAll(p, records)
	s.holds(tps[0], values...)

	anywhere := []record.Record{text(partition(s.topic(3)[0].Topic, record.AnyPartition), "no key")}
	s.sendAll(p, anywhere)
	s.holds(anywhere[0].TopicPartition(), "no key")
}

// murmur2 holds hashes that Apache Kafka's own tests fix.
var murmur2 = map[string]int32{
	"21":                         -973932308,
	"abc":                        479470107,
	"foobar":                     -790332482,
	"a-little-bit-long-string":   -985981536,
	"a-little-bit-longer-string": -1486304829,
	"lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8": -58897971,
}

func javaHash(key string) int64       { return int64(murmur2[key] & math.MaxInt32) }
func librdkafkaHash(key string) int64 { return int64(crc32.ChecksumIEEE([]byte(key))) }

func saramaHash(key string) int64 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(key))
	signed := int64(int32(hash.Sum32()))
	return max(signed, -signed)
}

func partitionsLike(partitioner config.Partitioner, hash func(string) int64) func(*scene) {
	return func(s *scene) {
		const count = 7 // Not a power of two, so that a hash's sign matters.
		topic := s.topic(count)[0].Topic
		var records []record.Record
		for key := range murmur2 {
			records = append(records, record.Record{Topic: topic, Partition: record.AnyPartition, Key: []byte(key)})
		}
		s.sendAll(s.producer(func(o *driver.ProducerOptions) { o.Partitioner = partitioner }), records)
		for _, r := range records {
			equal(s, "the partition of "+string(r.Key), int64(r.Partition), hash(string(r.Key))%count)
		}
	}
}

func producerCompresses(s *scene) {
	tp, value := s.topic(1)[0], strings.Repeat("squeeze ", 500)
	byWireID := []config.Compression{config.Uncompressed, config.Gzip, config.Snappy, config.LZ4, config.Zstd}
	for _, compression := range byWireID {
		p := s.producer(func(o *driver.ProducerOptions) { o.Compression = compression })
		s.ok("send with "+string(compression), s.send(p, text(tp, value)))
	}
	var used []config.Compression
	for _, r := range s.read(tp) {
		used = append(used, byWireID[r.Attrs.CompressionType()])
	}
	equal(s, "the compressions", used, byWireID)
	for _, r := range s.join(tp).records(tp, len(byWireID))[:len(byWireID)] {
		equal(s, "the value read back", string(r.Value), value)
	}
}

func producerAsksFor(acks int16) func(*scene) {
	return func(s *scene) {
		tp, first := s.topic(1)[0], make(chan int16, 1)
		var once sync.Once
		observe(s, kmsg.Produce, func(request *kmsg.ProduceRequest) { once.Do(func() { first <- request.Acks }) })
		s.ok("send", s.send(s.producer(func(o *driver.ProducerOptions) { o.Unacknowledged = acks == 0 }), text(tp, "a")))
		equal(s, "acks", receive(s, "the request", first), acks)
		equal(s, "idempotence", s.read(tp)[0].ProducerID >= 0, acks != 0)
	}
}

func producerKeepsOrder(s *scene) {
	tp, p := s.topic(1)[0], s.producer()
	produce := []kmsg.Key{kmsg.Produce}
	s.fake.Fault(
		kfake.Fault{Keys: produce, Err: kerr.NotEnoughReplicas},
		kfake.Fault{Keys: produce, Err: kerr.NotEnoughReplicasAfterAppend},
	)
	records, values := numbered(tp, 500)
	s.sendAll(p, records)
	s.holds(tp, values...)
}

func tooLargeFailsAlone(size, topicLimit config.Size) func(*scene) {
	return func(s *scene) {
		tp, p := s.topic(1, "max.message.bytes", strconv.Itoa(int(topicLimit)))[0], s.producer(lingering)
		results := s.queueAll(s.ctx, p, []record.Record{text(tp, "a"), text(tp, string(noise(size))), text(tp, "b")})
		s.fails("the large record", receive(s, "done", results[1]), driver.ErrTooLarge, driver.ErrNotSent)
		s.delivered([]<-chan error{results[0], results[2]})
		s.ok("a later record", s.send(p, text(tp, "c")))
		s.holds(tp, "a", "b", "c")
	}
}

func invalidFailsAlone(s *scene) {
	tp, p := s.topic(1, "cleanup.policy", "compact")[0], s.producer(lingering)
	records := []record.Record{text(tp, "a"), text(tp, "with no key"), text(tp, "b")}
	records[0].Key, records[2].Key = []byte("a"), []byte("b")
	results := s.queueAll(s.ctx, p, records)
	s.fails("the invalid record", receive(s, "done", results[1]), driver.ErrNotSent)
	s.delivered([]<-chan error{results[0], results[2]})
	s.holds(tp, "a", "b")
}

// producerKeepsOrderThroughARefusal lets a driver send the refused batch again, or fail it.
func producerKeepsOrderThroughARefusal(s *scene) {
	tp := s.topic(1)[0]
	records, _ := numbered(tp, 2000)
	s.refuseOneBatch(s.producer(), tp, records)
}

func largeRecordPassesNoRefusal(s *scene) {
	tp := s.topic(1)[0]
	p := s.producer(func(o *driver.ProducerOptions) {
		o.MaxRecordSize, o.Compression, o.Linger = 8*config.MiB, config.LZ4, 100*time.Millisecond
	})
	s.refuseOneBatch(p, tp, []record.Record{text(tp, "a"), text(tp, "b"), text(tp, strings.Repeat("large ", int(config.MiB)/2))})
}

// refuseOneBatch checks that those of the records that are reported sent have landed in order.
func (s *scene) refuseOneBatch(p driver.Producer, tp record.TopicPartition, records []record.Record) {
	s.ok("the first send", s.send(p, text(tp, "first")))
	s.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: tp.Topic, Err: kerr.MessageTooLarge, Count: 1})
	landed := []string{"first"}
	for i, result := range s.queueAll(s.ctx, p, records) {
		if err := receive(s, "done", result); err == nil {
			landed = append(landed, string(records[i].Value))
		} else {
			s.fails("a refused record", err, driver.ErrNotSent)
		}
	}
	s.holds(tp, landed...)
}

func producerSendsLargeRecords(s *scene) {
	tp := s.topic(1)[0]
	p := s.producer(lingering, func(o *driver.ProducerOptions) { o.MaxRecordSize, o.Compression = 8*config.MiB, config.LZ4 })
	records := []record.Record{text(tp, strings.Repeat("large ", int(config.MiB)/2))}
	for range 30 { // Together they are well past the topic's limit.
		records = append(records, text(tp, string(noise(100*config.KiB))))
	}
	records = append(records, records[0])
	s.sendAll(p, records)
	stored := s.stored(tp)
	equal(s, "the number of records", len(stored), len(records))
	for i := range min(len(stored), len(records)) {
		equal(s, "whether record "+strconv.Itoa(i)+" is whole and in its place", string(stored[i].Value) == string(records[i].Value), true)
	}
}

func producerMissingTopic(s *scene) {
	tp, missing, p := s.topic(1)[0], partition(s.name(), record.AnyPartition), s.producer()
	start := time.Now()
	lost := s.queueAll(s.ctx, p, []record.Record{text(missing, "lost")})[0]
	s.ok("a send to another topic", s.send(p, text(tp, "a")))
	s.fails("the send", receive(s, "done", lost), driver.ErrUnknownTopic, driver.ErrNotSent)
	if took := time.Since(start); took > s.defaults.Producer.Timeout/2 {
		s.Errorf("the missing topic was reported after %v", took)
	}
	equal(s, "whether the topic exists", s.exists(missing.Topic), false)

	_, err := s.inspect.CreateTopic(s.ctx, 1, -1, nil, missing.Topic)
	s.ok("create the topic", err)
	s.eventually("a send to the new topic", func() bool { return s.send(p, text(missing, "a")) == nil })
	s.holds(partition(missing.Topic, 0), "a")
}

func (s *scene) forbidWrites(topic string) *kfake.FaultHandle {
	keys := []kmsg.Key{kmsg.Produce, kmsg.AddPartitionsToTxn}
	return s.fake.Fault(kfake.Fault{Keys: keys, Topic: topic, Err: kerr.TopicAuthorizationFailed, Count: -1})
}

func producerForbiddenTopic(s *scene) {
	tp, p := s.topic(1)[0], s.producer()
	ban := s.forbidWrites(tp.Topic)
	s.fails("the send", s.send(p, text(tp, "forbidden")), driver.ErrDenied, driver.ErrNotSent)
	ban.Remove()
	s.eventually("a send once it is allowed", func() bool { return s.send(p, text(tp, "a")) == nil })
	s.holds(tp, "a")
}

func producerIgnoresCancellation(s *scene) {
	tp, p := s.topic(1)[0], s.producer(lingering)
	slow := s.delay(kmsg.Produce)
	records, values := numbered(tp, 1001)
	ctx, cancel := context.WithCancel(s.ctx)
	abandoned := s.queueAll(ctx, p, records[:1])
	cancel()
	rest := s.queueAll(s.ctx, p, records[1:])
	receive(s, "a produce request", slow.hit)
	slow.lift()
	s.delivered(append(abandoned, rest...))
	s.holds(tp, values...)
}

func producerWaitsOnFullQueue(s *scene) {
	const size, limit = 2 * config.KiB, 512 * config.MiB
	tp, p, value := s.topic(1)[0], s.producer(), make([]byte, size)
	s.ok("send", s.send(p, text(tp, "first")))
	slow := s.delay(kmsg.Produce)
	var queued []<-chan error
	for full := false; !full; {
		if len(queued) > int(limit/size) {
			s.Fatalf("the queue took %d bytes without filling", limit)
		}
		ctx, cancel := context.WithTimeout(s.ctx, moment)
		result := s.queue(ctx, p, &record.Record{Topic: tp.Topic, Value: value})
		waited := ctx.Err() != nil
		cancel()
		select {
		case err := <-result:
			s.fails("a send to a full queue", err, driver.ErrNotSent)
			equal(s, "whether it waited for its context", waited, true)
			full = true
		default:
			queued = append(queued, result)
		}
	}
	last := inBackground(func() error { return <-s.queue(s.ctx, p, &record.Record{Topic: tp.Topic, Value: value}) })
	slow.lift()
	s.delivered(append(queued, last))
}

// settled returns a result that must have come already.
func (s *scene) settled(result <-chan error) error {
	s.Helper()
	if len(result) == 0 {
		s.Fatal("Close returned before done was called")
	}
	return <-result
}

func producerCloseFlushes(s *scene) {
	tp, p := s.topic(1)[0], s.producer(lingering)
	records, values := numbered(tp, 200)
	results := s.queueAll(s.ctx, p, records)
	s.ok("Close", p.Close(s.ctx))
	for _, result := range results {
		s.ok("a queued record", s.settled(result))
	}
	s.fails("a send after Close", s.send(p, text(tp, "late")), driver.ErrClosed, driver.ErrNotSent)
	s.closesAgain(p)
	s.holds(tp, values...)
}

func producerCloseFailsTheRest(s *scene) {
	tp, p := s.topic(1)[0], s.producer()
	slow := s.delay(kmsg.Produce)
	records, _ := numbered(tp, 50)
	inFlight := s.queue(s.ctx, p, &records[0])
	receive(s, "a produce request", slow.hit)
	rest := s.queueAll(s.ctx, p, records[1:])
	_ = s.briefly("Close", p.Close)
	s.failsWithout("a record that the broker has", s.settled(inFlight), driver.ErrNotSent)
	for _, result := range rest {
		s.fails("a queued record", s.settled(result))
	}
}

func producerClosesUnderLoad(s *scene) {
	tp, p := s.topic(1)[0], s.producer()
	var senders sync.WaitGroup
	var tries, acknowledged atomic.Int64
	var results sync.Map
	for range 8 {
		senders.Go(func() {
			for s.ctx.Err() == nil {
				r := text(tp, strconv.FormatInt(tries.Add(1), 10))
				select {
				case err := <-s.queue(s.ctx, p, &r):
					if err != nil {
						s.fails("a send during Close", err, driver.ErrClosed, driver.ErrNotSent)
						return
					}
					results.Store(string(r.Value), true)
					acknowledged.Add(1)
				case <-s.ctx.Done():
					s.Error("done was never called")
				}
			}
		})
	}
	defer senders.Wait()
	s.eventually("some sends", func() bool { return acknowledged.Load() > 50 })
	s.ok("Close", p.Close(s.ctx))
	senders.Wait()
	stored := s.read(tp)
	equal(s, "the number of records", int64(len(stored)), acknowledged.Load())
	for _, r := range stored {
		if _, ok := results.LoadAndDelete(string(r.Value)); !ok {
			s.Errorf("record %s is on the topic twice, or was not acknowledged", r.Value)
		}
	}
}

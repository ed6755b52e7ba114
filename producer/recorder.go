package producer

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/record"
)

// A Recorder stands in for Kafka in a unit test. Every topic and cluster exists on it.
// It is safe for many goroutines, and needs no Start or Close.
type Recorder struct {
	// Producer validates, encodes and stamps as any other does, and then records.
	Producer *Producer

	memory *memory
}

// NewRecorder returns a recorder with the built-in codecs and the default validator.
func NewRecorder() *Recorder { return NewRecorderWith(Options{}) }

// NewRecorderWith returns a recorder with an app's own settings, codecs or middleware.
// It does not use the driver.
func NewRecorderWith(o Options) *Recorder {
	o.Config.Service = cmp.Or(o.Config.Service, "test")
	o.Config.Start = config.StartBackground
	r := &Recorder{Producer: assemble(o), memory: &memory{}}
	r.Producer.backend = r.memory
	return r
}

// Records returns what has been sent to any topic, in order.
func (r *Recorder) Records() []record.Record {
	r.memory.mu.Lock()
	defer r.memory.mu.Unlock()
	return deepCopy(r.memory.records)
}

// Fail makes the sends that follow fail with err, as not sent unless err wraps
// [ErrUnknownOutcome]. Nil lets them succeed again.
func (r *Recorder) Fail(err error) {
	r.memory.mu.Lock()
	defer r.memory.mu.Unlock()
	r.memory.err = err
}

// Sent is a recorded record with its value decoded.
type Sent[T any] struct {
	Key       string
	Value     T
	Headers   record.Headers
	Tombstone bool
}

// Recorded decodes what has been sent to a topic, in order. Of the options, [Codec] counts.
func Recorded[T any](r *Recorder, topic string, opts ...SenderOption) ([]Sent[T], error) {
	values, err := codec.For[T](r.Producer.codecs, settle(opts).codec)
	if err != nil {
		return nil, fmt.Errorf("producer: records of %q: %w", topic, err)
	}
	var all []Sent[T]
	for _, rec := range slices.DeleteFunc(r.Records(), func(rec record.Record) bool { return rec.Topic != topic }) {
		sent := Sent[T]{Key: string(rec.Key), Headers: rec.Headers, Tombstone: rec.Value == nil}
		if !sent.Tombstone {
			payload := codec.Payload{Topic: topic, Data: rec.Value, Headers: rec.Headers}
			if err := values.Decode(context.Background(), payload, &sent.Value); err != nil {
				return nil, fmt.Errorf("producer: record %d of %q: %w", len(all), topic, err)
			}
		}
		all = append(all, sent)
	}
	return all, nil
}

// memory is a backend, and each of its own clients.
type memory struct {
	mu      sync.Mutex
	records []record.Record
	err     error
}

func (m *memory) check(string) error                     { return nil }
func (m *memory) admin(string) (clusters.Catalog, error) { return m, nil }

func (m *memory) producer(string, driver.ProducerOptions) (driver.Producer, error) { return m, nil }

func (m *memory) transactor(string, driver.TransactorOptions) (driver.Transactor, error) {
	return m, nil
}

func (m *memory) Init(context.Context) error                       { return nil }
func (m *memory) Close(context.Context) error                      { return nil }
func (m *memory) Create(context.Context, ...driver.NewTopic) error { return nil }

func (m *memory) Topics(_ context.Context, names ...string) (map[string]driver.Topic, error) {
	topics := map[string]driver.Topic{}
	for _, name := range names {
		topics[name] = driver.Topic{Partitions: math.MaxInt32}
	}
	return topics, nil
}

func (m *memory) Produce(ctx context.Context, r *record.Record, done func(error)) {
	done(m.Transact(ctx, driver.Transaction{Records: []record.Record{*r}}))
}

func (m *memory) Transact(_ context.Context, tx driver.Transaction) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil {
		return withOutcome(ErrNotSent, m.err)
	}
	m.records = append(m.records, tx.Records...)
	return nil
}

//go:build cgo

package confluent

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/confluent/internal/native"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/record"
)

// A sender moves records through librdkafka, for a producer or a transactor. Each passes its
// topic's gate, and ends in exactly one call of its done.
type sender struct {
	*admin
	producer *kafka.Producer
	options  config.Producer
	// resend gives a second, lone try to a record whose batch was too large, or held an invalid one.
	// A transaction cannot: it has failed as a whole by then.
	resend bool

	sending   sync.RWMutex // Keeps abandon from ending a send while its record is being copied. Taken before mu.
	mu        sync.Mutex
	gates     map[string]*gate
	inFlight  map[*send]struct{}
	abandoned error
}

// A send is one record on its way.
type send struct {
	record *record.Record
	done   func(*send, error) // Called with the sender's lock held.
	index  int                // Its place in a transaction.
	alone  bool               // It shares no batch, so the broker's verdict is about this record.

	gate      *gate
	size      int
	deadline  time.Time // For its wait at the gate.
	partition int32
	offset    int64
}

func (o *opener) sender(c driver.Client, options config.Producer, kind kafka.ConfigMap) (*sender, error) {
	settings, err := o.settings(c, kind)
	if err != nil {
		return nil, err
	}
	producer, err := kafka.NewProducer(settings)
	if err != nil {
		return nil, openError(err)
	}
	requests, _ := kafka.NewAdminClientFromProducer(producer) // It fails only on a closed producer.
	s := &sender{
		admin:    &admin{client: newClient(producer, c, producer.Close), requests: requests, opener: o, options: c},
		producer: producer,
		options:  options,
		resend:   kind["transactional.id"] == nil,
		gates:    map[string]*gate{},
		inFlight: map[*send]struct{}{},
	}
	go func() {
		for event := range producer.Events() {
			s.handle(event)
		}
	}()
	return s, nil
}

func (s *sender) send(m *send) {
	s.sending.RLock()
	defer s.sending.RUnlock()
	if !s.admit(m) {
		return
	}
	// This is most of a send's cost, so senders do it side by side.
	if err := s.handOver(m); err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refuse(m, err)
		s.advance(m.gate)
	}
}

// admit puts m in flight and returns true, or else fails it or leaves it waiting at its gate.
func (s *sender) admit(m *send) bool {
	m.size = wireSize(m.record)
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if m.gate, err = s.gateFor(m.record); err != nil {
		m.alone = true
		m.done(m, notSent(err))
		return false
	}
	if len(m.gate.waiting) == 0 && m.gate.admits(m) {
		s.takeOff(m)
		return true
	}
	m.deadline = time.Now().Add(s.options.Timeout)
	m.gate.waiting = append(m.gate.waiting, m)
	s.advance(m.gate)
	return false
}

// gateFor fails for a record that no broker needs to be asked about.
func (s *sender) gateFor(r *record.Record) (*gate, error) {
	if size := r.Size(); size > int(s.options.MaxRecordSize) {
		return nil, fmt.Errorf("%w: %d bytes, and Producer.MaxRecordSize is %d", driver.ErrTooLarge, size, int64(s.options.MaxRecordSize))
	}
	if s.gates[r.Topic] == nil {
		if err := checkTopic(r.Topic); err != nil {
			return nil, err
		}
		s.gates[r.Topic] = &gate{topic: r.Topic}
	}
	return s.gates[r.Topic], s.abandoned
}

// checkTopic also keeps from the binding names that it would panic on, cut short or read as a pattern.
func checkTopic(name string) error {
	if err := topicrules.Check(name); err != nil {
		return wrap(driver.ErrUnknownTopic, err)
	}
	return nil
}

func (s *sender) takeOff(m *send) {
	m.gate.enter(m)
	s.inFlight[m] = struct{}{}
}

// handOver gives a record to librdkafka, which copies it.
func (s *sender) handOver(m *send) error {
	r := m.record
	headers := make([]kafka.Header, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = kafka.Header(h)
	}
	return s.producer.Produce(&kafka.Message{
		TopicPartition: kafka.TopicPartition{Topic: &m.gate.topic, Partition: r.Partition},
		Key:            r.Key,
		Value:          r.Value,
		Headers:        headers,
		Timestamp:      r.Timestamp,
		Opaque:         m,
	}, nil)
}

// refuse fails a record that librdkafka would not take.
func (s *sender) refuse(m *send, err error) {
	delete(s.inFlight, m)
	m.gate.exit(m)
	m.alone = true
	s.fail(m, notSent(classify(err)))
}

func (s *sender) handle(event kafka.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch event := event.(type) {
	case *kafka.Message:
		m, _ := event.Opaque.(*send)
		if _, ok := s.inFlight[m]; ok {
			s.land(m, event.TopicPartition)
		}
	case kafka.Error:
		s.notice(event)
		if event.Code() == kafka.ErrAllBrokersDown { // What is sent from now on waits where its fate is certain.
			for _, g := range s.gates {
				g.open = false
			}
		}
	}
}

func (s *sender) land(m *send, report kafka.TopicPartition) {
	delete(s.inFlight, m)
	m.gate.exit(m)
	defer s.advance(m.gate)
	m.partition = report.Partition
	err := classify(report.Error)
	if !m.gate.exclusive && (err == nil || !rejected(err)) {
		m.gate.overtake(m.partition)
	}
	if err == nil {
		m.offset = max(int64(report.Offset), driver.NoOffset)
		m.done(m, nil)
		return
	}

	switch {
	case rejected(err) && !ofTopic(err) && !m.alone && s.resend:
		m.alone, m.deadline = true, time.Now().Add(s.options.Timeout)
		m.gate.sendAgain(m)
	case rejected(err):
		s.fail(m, notSent(err))
	default:
		s.fail(m, unknownOutcome{s.explain(err)})
	}
}

// fail also has the topic looked at afresh. librdkafka would otherwise repeat a denial from memory.
func (s *sender) fail(m *send, err error) {
	m.gate.open = false
	m.done(m, err)
}

// rejected reports whether err is a refusal of a record or its batch, as things stand.
func rejected(err error) bool {
	switch codeOf(err) {
	case kafka.ErrInvalidRecord, kafka.ErrInvalidDifferentRecord, kafka.ErrInvalidMsg, kafka.ErrInvalidTimestamp,
		kafka.ErrTopicException, kafka.ErrTopicAuthorizationFailed, kafka.ErrUnsupportedCompressionType:
		return true
	default:
		return errors.Is(err, driver.ErrTooLarge) || errors.Is(err, driver.ErrUnknownTopic)
	}
}

// ofTopic reports whether a refusal would meet any record of its topic.
func ofTopic(err error) bool {
	return errors.Is(err, driver.ErrUnknownTopic) || errors.Is(err, driver.ErrDenied)
}

func notSent(err error) error { return wrap(driver.ErrNotSent, err) }

// An unknownOutcome is the error of a record that may have reached its topic.
type unknownOutcome struct{ cause error }

func (e unknownOutcome) Error() string {
	return fmt.Sprintf("%v: %v", driver.ErrUnknownOutcome, e.cause)
}
func (e unknownOutcome) Unwrap() []error { return []error{driver.ErrUnknownOutcome, e.cause} }

// hurry has librdkafka ignore the linger until stop closes.
func (s *sender) hurry(stop <-chan struct{}) {
	if s.options.Linger == 0 {
		return
	}
	s.spawn(func() {
		for {
			native.Flush(s.producer, retryPause)
			select {
			case <-stop:
				return
			case <-time.After(time.Millisecond):
			}
		}
	})
}

// abandon fails every record now, and all later ones.
func (s *sender) abandon(cause error) {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = cause
	_ = s.producer.Purge(kafka.PurgeQueue | kafka.PurgeInFlight | kafka.PurgeNonBlocking) // Closing drops them too.
	for m := range s.inFlight {
		m.done(m, unknownOutcome{cause})
	}
	clear(s.inFlight)
	s.dropWaiting(cause)
}

// dropWaiting fails the records that librdkafka has not seen. The caller holds the lock.
func (s *sender) dropWaiting(cause error) {
	for _, g := range s.gates {
		g.drop(len(g.waiting), cause)
	}
}

package producer

import (
	"context"
	"sync/atomic"

	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/clusters"
)

// A backend is where records go: Kafka, or a [Recorder]'s memory.
type backend interface {
	check(cluster string) error
	admin(cluster string) (clusters.Catalog, error)
	producer(cluster string, o driver.ProducerOptions) (driver.Producer, error)
	transactor(cluster string, o driver.TransactorOptions) (driver.Transactor, error)
	Close(ctx context.Context) error
}

type kafka struct{ *clusters.Set }

func (k kafka) check(cluster string) error {
	_, err := k.Client(cluster)
	return err
}

func (k kafka) admin(cluster string) (clusters.Catalog, error) { return k.Admin(cluster) }

func (k kafka) producer(cluster string, o driver.ProducerOptions) (driver.Producer, error) {
	client, err := k.Client(cluster)
	if err != nil {
		return nil, err
	}
	return k.Driver.Producer(client, o)
}

func (k kafka) transactor(cluster string, o driver.TransactorOptions) (driver.Transactor, error) {
	client, err := k.Client(cluster)
	if err != nil {
		return nil, err
	}
	return k.Driver.Transactor(client, o)
}

// A cluster holds a producer's clients of one Kafka cluster, and what it knows of its topics.
type cluster struct {
	p              *Producer
	name           string
	acked, unacked clusters.Producer
	transactors    *transactors

	outputs clusters.Outputs
	asking  chan struct{} // Full while a send asks about a topic, so that a burst asks once.
	silence atomic.Pointer[silence]
}

func (p *Producer) cluster(name string) (*cluster, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() {
		return nil, errClosed
	}
	if c, ok := p.clusters[name]; ok {
		return c, nil
	}
	if err := p.backend.check(name); err != nil {
		return nil, err
	}
	c := &cluster{p: p, name: name, asking: make(chan struct{}, 1)}
	opener := func(unacknowledged bool) func() (driver.Producer, error) {
		return func() (driver.Producer, error) {
			return p.backend.producer(name, driver.ProducerOptions{Producer: p.config.Producer, Unacknowledged: unacknowledged})
		}
	}
	c.acked.Open, c.unacked.Open = opener(false), opener(true)
	c.transactors = newTransactors(c)
	p.clusters[name] = c
	return c, nil
}

package harbortest

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/embedded"
	"github.com/fxharbor/harbor/internal/topicrules"
)

// A Broker is a test's own Kafka. Each of its faults lasts until the function that it returns is
// called, or the test ends. They strike the test's own publishing and reading too.
type Broker struct {
	t        testing.TB
	kafka    *embedded.Broker
	door     door
	log      testLog
	apps     []*App
	outcomes outcomes
	writer   driver.Producer // Opened by the first publish.
}

func newBroker(t testing.TB) *Broker {
	t.Helper()
	b := &Broker{t: t, log: testLog{t: t}, outcomes: outcomes{endings: map[place][]ending{}}}
	var err error
	b.kafka, err = embedded.Start(embedded.Options{Wrap: b.door.wrap})
	must(t, "start the broker", err)
	t.Cleanup(func() {
		if b.writer != nil {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			_ = b.writer.Close(ctx) // Every publish has had its answer.
		}
		b.kafka.Close()
		b.log.close()
	})
	return b
}

// Addrs returns the broker's host:port, for clients of the test's own.
func (b *Broker) Addrs() []string { return b.kafka.Addrs() }

// Kfake returns the cluster, for faults and changes that have no method here.
func (b *Broker) Kfake() *kfake.Cluster { return b.kafka.Cluster() }

// RefuseWrites denies every write to a topic, as a missing ACL does.
func (b *Broker) RefuseWrites(topic string) (heal func()) {
	return b.refuse(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Err: kerr.TopicAuthorizationFailed})
}

// RefuseCommits denies every commit of offsets, plain or in a transaction.
func (b *Broker) RefuseCommits() (heal func()) {
	return b.refuse(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit, kmsg.TxnOffsetCommit}, Err: kerr.GroupAuthorizationFailed})
}

func (b *Broker) refuse(fault kfake.Fault) (heal func()) {
	fault.Count = -1
	return b.untilTheEnd(b.Kfake().Fault(fault).Remove)
}

// Outage drops every connection, and each new one. The broker keeps its records and groups.
func (b *Broker) Outage() (heal func()) {
	b.door.set(true)
	return b.untilTheEnd(func() { b.door.set(false) })
}

// untilTheEnd heals before the apps' cleanups, so that a fault left in place does not fail their stop.
func (b *Broker) untilTheEnd(heal func()) func() {
	heal = sync.OnceFunc(heal)
	b.t.Cleanup(heal)
	return heal
}

func (b *Broker) cluster() config.Cluster { return config.Cluster{Brokers: b.Addrs()} }

// declare creates a topic, or checks that it has the partitions asked for.
func (b *Broker) declare(topic string, partitions int32) {
	b.t.Helper()
	if partitions < 1 {
		b.t.Fatalf("harbortest: topic %q cannot have %d partitions; give it at least 1", topic, partitions)
	}
	if have := b.ensure(topic, partitions); have != int(partitions) {
		b.t.Fatalf("harbortest: topic %q has %d partitions already, not %d; declare it in the first Start", topic, have, partitions)
	}
}

// ensure creates a topic unless it exists, and returns its number of partitions.
func (b *Broker) ensure(topic string, partitions int32) int {
	b.t.Helper()
	if have := len(b.Kfake().PartitionInfos(topic)); have > 0 {
		return have
	}
	doing := fmt.Sprintf("create topic %q", topic)
	must(b.t, doing, topicrules.Check(topic)) // kfake takes names that Kafka would not.
	if err := b.Kfake().CreateTopic(topic, partitions, nil); b.Kfake().TopicInfo(topic) == nil {
		must(b.t, doing, err)
	}
	return len(b.Kfake().PartitionInfos(topic))
}

// A door is the broker's listener. Shut, it hangs up on everyone.
type door struct {
	net.Listener

	mu    sync.Mutex
	shut  bool
	conns []net.Conn
}

func (d *door) wrap(l net.Listener) net.Listener {
	d.Listener = l
	return d
}

func (d *door) Accept() (net.Conn, error) {
	conn, err := d.Listener.Accept()
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conns = append(d.conns, conn)
	d.hangUpIfShut()
	return conn, nil
}

func (d *door) set(shut bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shut = shut
	d.hangUpIfShut()
}

func (d *door) hangUpIfShut() {
	if !d.shut {
		return
	}
	for _, conn := range d.conns {
		_ = conn.Close() // Many are closed already.
	}
	d.conns = nil
}

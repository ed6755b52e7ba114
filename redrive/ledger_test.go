package redrive_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/driver/franz"
	"github.com/fxharbor/harbor/internal/topicrules"
	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/redrive"
)

func (o *office) deep(r *redrive.Redriver, want int64) {
	o.Helper()
	depths, err := r.Depths(o.ctx, "", []string{o.dead, "missing"})
	if o.ok(err); len(depths) != 1 || depths[o.dead] != want {
		o.Fatalf("Depths = %v, want only %s, with %d", depths, o.dead, want)
	}
}

func TestLedgerFormat(t *testing.T) {
	t.Parallel()
	o := embeddedOffice(t, franz.New(), "", "orders")
	for n := range 10 {
		letter := o.letter(n)
		letter.Partition = 1
		o.post(letter)
	}
	o.run(redrive.Options{Error: "odd"}, 5, 5, 0)
	topics, err := o.admin.ListTopics(o.ctx, o.dead)
	o.ok(err)
	key := fmt.Sprintf("%x:1:0", [16]byte(topics[o.dead].ID))
	entries := o.read("shop.orders-dlq-redrive-ledger")
	if len(entries) != 1 || string(entries[0].Key) != key || string(entries[0].Value) != "\x01\xaa\x02" {
		t.Fatalf("the ledger holds %d entries, the first %q: %q", len(entries), entries[0].Key, entries[0].Value)
	}
	o.post(&kgo.Record{Topic: entries[0].Topic, Key: []byte(key), Value: []byte{2, 0xff}})
	o.refuses(all, "from a later release")
}

func TestLedgerName(t *testing.T) {
	t.Parallel()
	a, b := topicrules.Ledger(strings.Repeat("x", 244)+"a-dlq"), topicrules.Ledger(strings.Repeat("x", 244)+"b-dlq")
	if a == b || topicrules.Check(a) != nil || !topicrules.IsFailure(a) {
		t.Errorf("the ledgers of two long names are %s and %s", a, b)
	}
}

func TestLedgerMustKeepItsEntries(t *testing.T) {
	t.Parallel()
	o := embeddedOffice(t, franz.New(), "", "orders")
	o.fill(0, 1)
	o.config.CreateTopics = config.CreateNone
	o.refuses(all, `"shop.orders-dlq-redrive-ledger" is missing`)
	o.create(nil, topicrules.Ledger(o.dead))
	o.refuses(all, "lets entries expire")
}

func TestNewTopicOfTheSameNameStartsAfresh(t *testing.T) {
	onBothDrivers(t, func(o *office) {
		r := o.redriver()
		o.fill(0, 4)
		o.run(all, 4, 0, 0)
		o.deep(r, 0)
		_, err := o.admin.DeleteTopic(o.ctx, o.dead)
		o.ok(err)
		o.create(nil, o.dead)
		o.client = o.dial()
		o.fill(4, 8)
		o.deep(r, 4)
		o.run(all, 4, 0, 0)
		o.holds(o.retry, upTo(8)...)
	})
}

func TestDepthCountsOnlyLetters(t *testing.T) {
	onBothBrokers(t, func(o *office) {
		var readers atomic.Int64
		o.driver = counting{o.driver, &readers}
		r := o.redriver()
		o.deep(r, 0)
		writer := o.dial(kgo.TransactionalID(o.source))
		for n, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryCommit, kgo.TryCommit, kgo.TryAbort} {
			o.ok(writer.BeginTransaction())
			o.ok(writer.ProduceSync(o.ctx, o.letter(n)).FirstErr())
			o.ok(writer.EndTransaction(o.ctx, end))
		}
		o.read(o.dead) // It waits for the markers.
		o.deep(r, 3)
		o.run(redrive.Options{Error: "even"}, 2, 1, 0)
		o.read(topicrules.Ledger(o.dead))
		o.deep(r, 1)
		before := readers.Load()
		if o.deep(r, 1); readers.Load() != before {
			o.Error("Depths read a topic although nothing had changed")
		}

		var trim kadm.Offsets
		trim.AddOffset(o.dead, 0, 4, -1)
		_, err := o.admin.DeleteRecords(o.ctx, trim)
		o.ok(err)
		o.deep(r, 0)
		o.holds(o.retry, 0, 2)
	})
}

type counting struct {
	driver.Driver
	readers *atomic.Int64
}

func (c counting) Reader(client driver.Client, o driver.ReaderOptions) (driver.Reader, error) {
	c.readers.Add(1)
	return c.Driver.Reader(client, o)
}

// Scattered filters and maximums over several of the ledger's pages send each letter exactly once.
func TestSparseRunsAddUp(t *testing.T) {
	t.Parallel()
	const letters, kinds = 20_000, 4
	o, random := embeddedOffice(t, franz.New(), "", "orders"), rand.New(rand.NewPCG(1, 2))
	var waiting [kinds]int64
	var records []*kgo.Record
	for n := range letters {
		kind := random.IntN(kinds)
		letter := o.letter(n, func(t *trail.Trail) { t.Error = fmt.Sprint("kind ", kind) })
		letter.Partition, waiting[kind] = int32(min(n%10, 1)), waiting[kind]+1
		records = append(records, letter)
	}
	o.post(records...)
	r, left := o.redriver(), int64(letters)
	for range 6 {
		kind, most := random.IntN(kinds), 1+random.Int64N(letters/kinds)
		result, err := r.Run(o.ctx, o.dead, redrive.Options{Error: fmt.Sprint("kind ", kind), Max: most})
		if o.ok(err); result.Redriven != min(most, waiting[kind]) {
			t.Fatalf("redriven %d of %d with a maximum of %d", result.Redriven, waiting[kind], most)
		}
		waiting[kind], left = waiting[kind]-result.Redriven, left-result.Redriven
		o.deep(r, left)
	}
	o.run(all, left, 0, 0)
	o.deep(o.redriver(), 0)
	o.holds(o.retry, upTo(letters)...)
}

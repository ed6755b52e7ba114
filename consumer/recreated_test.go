package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/event"
)

func TestADeletedDeadLetterTopicIsMadeAndWrittenAgain(t *testing.T) {
	t.Parallel()
	for _, tag := range []string{"", "tx"} {
		t.Run(tag, func(t *testing.T) {
			each(t, func(w *world) {
				w.source(1, 1, 0)
				a := w.start(tag, handle(func(context.Context, *message) error { return errBoom }),
					setting(func(c *config.Config) { c.Refresh = 500 * time.Millisecond }))
				for round := 1; round <= 2; round++ {
					w.awaitCommit(0, int64(round))
					w.check(must(w.admin.DeleteTopic(w.Context(), w.dlq())).Err)
					w.until("it is made again", func() bool { return a.logs.FilterMessage("created failure topics").Len() > round })
					w.send(orderRecord("later"))
				}
				w.awaitCommit(0, 3)
				w.expect(w.dlq(), 1)
			})
		})
	}
}

func TestARecreatedSourceIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	for _, protocol := range []config.Protocol{config.ProtocolClassic, config.ProtocolConsumer} {
		t.Run(string(protocol), func(t *testing.T) {
			each(t, func(w *world) {
				w.source(1, 3, 0)
				var seen tape[string]
				w.start("", idsInto(&seen), setting(func(c *config.Config) { c.Refresh, c.Consumer.Protocol = 500*time.Millisecond, protocol }))
				w.awaitCommit(0, 3)
				w.check(must(w.admin.DeleteTopic(w.Context(), w.topic)).Err)
				w.client.PurgeTopicsFromClient(w.topic)
				w.until("it is gone", func() bool { return !must(w.admin.ListTopics(w.Context())).Has(w.topic) })
				w.create(w.topic, 1)
				w.send(orderRecord("a"), orderRecord("b"))
				same(w, "handled", seen.await(w, 5), "0/0", "0/1", "0/2", "a", "b")
				w.awaitCommit(0, 2)
			})
		})
	}
}

func TestALeaderThatIsSlowToLearnOfATopicCostsNoPartition(t *testing.T) {
	eachWithFaults(t, func(w *world) {
		w.source(1, 1, 0)
		var seen tape[string]
		a := w.start("", idsInto(&seen))
		w.awaitCommit(0, 1)
		fault := w.fault(kmsg.Fetch, kfake.Fault{Topic: w.topic, Err: kerr.UnknownTopicID, Count: 7})
		w.send(orderRecord("a"))
		w.awaitHits(fault, 7)
		w.send(orderRecord("b"))
		same(w, "handled", seen.await(w, 3), "0/0", "a", "b")
		equal(w, "revokes", len(eventsOf[event.Revoked](a)), 0)
	})
}

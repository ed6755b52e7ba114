package harmovela_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/fx"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/fxharbor"
	"github.com/fxharbor/harbor/harbortest"
	"github.com/fxharbor/harbor/harmovela"
	"github.com/fxharbor/harbor/idempotency"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/producer"
)

var noNewTopics = harbortest.Configure(func(c *config.Config) { c.CreateTopics = config.CreateFailure })

func TestKeyHeadersAndAcknowledgement(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		r.open("s1", "", func(m *harmovela.Message) error { m.Value = harmovela.Event{}; return nil }, types("task.*"))
		began := time.Now().Truncate(time.Millisecond)
		full := harmovela.Event{
			ID: "e1", Type: "task.progress", Source: "agent:peer", Topic: "news", SessionID: "s", ConversationID: "c", TaskID: "t",
			CorrelationID: "corr", CausationID: "e0", Delivery: harmovela.Delivery{Mode: harmovela.Replayable},
		}
		const other = "belief.revised"
		r.publish(full, harmovela.Event{Type: other, SessionID: "s", ConversationID: "c"}, harmovela.Event{Type: other, SessionID: "s"}, harmovela.Event{Type: other})
		r.Drain()

		var got []string
		var ack harmovela.Event
		for _, rec := range r.Records(events) {
			line := string(rec.Key)
			for _, h := range rec.Headers {
				if name, ok := strings.CutPrefix(h.Key, "aep-"); ok {
					line += fmt.Sprintf(" %s=%s", name, h.Value)
				}
			}
			if got = append(got, line); rec.Headers.Get("aep-type") == harmovela.TypeAcknowledged {
				ack, _ = harmovela.Parse(rec.Value)
			}
		}
		slices.Sort(got)
		same(r, "records", got,
			"agent:test type=belief.revised source=agent:test",
			"c type=belief.revised source=agent:test session=s conversation=c",
			"s type=belief.revised source=agent:test session=s",
			"t type=event.acknowledged source=agent:test session=s conversation=c task=t correlation=corr causation=e1 delivery-mode=best_effort",
			"t type=task.progress source=agent:peer session=s conversation=c task=t correlation=corr causation=e0 delivery-mode=replayable")
		encodesAs(r, ack, fmt.Appendf(nil, `{"spec_version":"0.2","id":%q,"type":"event.acknowledged","source":"agent:test","target":"agent:peer",
			"created_at":%q,"topic":"news","session_id":"s","conversation_id":"c","task_id":"t","correlation_id":"corr","causation_id":"e1",
			"delivery":{"mode":"best_effort"},"payload":{"acknowledged_event_id":"e1","cursor":"aep-s1:aep.events:0:1"}}`,
			ack.ID, ack.CreatedAt.Format("2006-01-02T15:04:05.000Z")))
		if ack.CreatedAt.Before(began) || ack.CreatedAt.After(time.Now()) || !strings.HasPrefix(ack.ID, "evt_") {
			r.Errorf("acknowledged as %s at %v", ack.ID, ack.CreatedAt)
		}
	})
}

func TestHeadersRuleARecordOutBeforeItIsDecoded(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		in := r.open("s1", "", nil, harmovela.Filter{Types: []string{"task.*"}, Source: []string{"agent:peer"}, Target: []string{"me"}})
		// Decoding any of the first three would dead-letter it, as it does the third.
		r.raw(events, "{not json", "aep-type", "memory.fact.added")
		r.raw(events, "{not json", "aep-type", "task.progress", "aep-source", "agent:other")
		decoded := r.raw(events, "{not json", "aep-type", "task.progress")
		r.raw(events, envelope(`"id":"no headers","target":"me"`))
		r.raw(events, envelope(`"id":"for another","target":"you"`), "aep-type", "task.progress")
		r.raw(events, envelope(`"id":"invalid, for another","target":"you","confidence":2`))
		r.raw(events, envelope(`"id":"header lies","target":"me","type":"belief.revised"`), "aep-type", "task.progress")
		r.Drain()
		if dead := r.DeadLetters("aep-s1"); len(dead) != 1 || dead[0].Trail.Offset != decoded.Offset {
			r.Errorf("dead letters: %+v", dead)
		}
		same(r, "handled", in.ids(), "no headers")
		same(r, "receipts", r.receipts(events), "no headers")
	})
}

func TestRefusalsAreDeadLetteredAndAnsweredOnce(t *testing.T) {
	each(t, harmovela.Options{Types: []string{"own.kind"}}, func(r *rig) {
		r.open("s1", "retry=1s", func(m *harmovela.Message) error {
			switch id := m.Value.ID; {
			case id == "own code":
				return listener.Permanent(&harmovela.Error{Code: "over_budget"})
			case id == "fails" || id == "recovers" && m.Attempt == 1:
				return errors.New("secret")
			}
			return nil
		}, types("*"))
		for _, members := range []string{
			`"id":"version","spec_version":"9"`, `"id":"type","type":"no.such"`, `"id":"envelope","source":7`, `"id":"own type","type":"own.kind"`,
			`"id":"own code"`, `"id":"fails"`, `"id":"recovers"`, `"id":"bad receipt","type":"event.rejected","confidence":2`, `"id":null`,
			`"id":"` + strings.Repeat("x", 400<<10) + `"`,
		} {
			r.raw(events, envelope(members))
		}
		r.must(producer.For[string](r.Producer(), events).Tombstone(r.ctx(), "key"))
		r.Drain()
		same(r, "receipts", r.receipts(events), "envelope:invalid_envelope", "fails:processing_failed", "own code:over_budget",
			"own type", "recovers", "type:invalid_event_type", "version:unsupported_version")
		if dead := r.DeadLetters("aep-s1"); len(dead) != 9 {
			r.Errorf("%d dead letters, want 9", len(dead))
		}
	})
}

func TestARejectionKeepsAHandlersErrorToItself(t *testing.T) {
	const fixed = "the event could not be processed"
	cases := map[string]struct {
		members string
		err     error
		want    string
	}{
		"plain":     {err: errors.New("secret"), want: fixed},
		"permanent": {err: listener.Permanent(errors.New("secret")), want: fixed},
		"invalid":   {err: fmt.Errorf("secret: %w", codec.ErrInvalid), want: fixed},
		"panic":     {err: errors.New("secret"), want: fixed},
		"own":       {err: fmt.Errorf("secret: %w", &harmovela.Error{Code: "over_budget", Message: "ask for less"}), want: "ask for less"},
		"envelope":  {members: `,"delivery":7`, want: "delivery must be an object"},
		"no task":   {members: `,"task_id":null`, want: "idempotent: the value has no TaskID; have the sender set it, or name another identity"},
	}
	each(t, harmovela.Options{}, func(r *rig) {
		r.open("s1", "idempotent=field:TaskID", func(m *harmovela.Message) error {
			if m.Value.ID == "panic" {
				panic(cases["panic"].err)
			}
			return cases[m.Value.ID].err
		}, types("task.*"))
		for id, c := range cases {
			r.raw(events, envelope(`"id":"`+id+`"`+cmp.Or(c.members, `,"task_id":"`+id+`"`)))
		}
		r.Drain()
		told := map[string]string{}
		for _, rec := range r.Records(events) {
			if bytes.Contains(rec.Value, []byte("secret")) {
				r.Errorf("every session can read %s", rec.Value)
			}
			if rec.Headers.Get("aep-type") == harmovela.TypeRejected {
				payload := tree(r, rec.Value)["payload"].(map[string]any)
				told[payload["acknowledged_event_id"].(string)] = payload["error"].(map[string]any)["message"].(string)
			}
		}
		kept := map[string]string{}
		for _, letter := range r.DeadLetters("aep-s1") {
			kept[tree(r, letter.Value)["id"].(string)] = letter.Trail.Error
		}
		for id, c := range cases {
			if told[id] != c.want {
				r.Errorf("%s: the rejection says %q, want %q", id, told[id], c.want)
			}
			if c.err != nil && !strings.Contains(kept[id], c.err.Error()) {
				r.Errorf("%s: the dead letter says %q, want %q", id, kept[id], c.err)
			}
		}
	}, fx.Provide(idempotency.NewMemory))
}

func TestARepeatIsAcknowledgedButNotHandled(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		for _, id := range []string{"a", "a", "b", "a"} {
			r.publish(task(id))
		}
		var inboxes []*inbox
		for i, tag := range []string{"", "order=none", "tx", "idempotent=field:ID"} {
			inboxes = append(inboxes, r.open(fmt.Sprint("s", i), tag, nil, types("task.*")))
		}
		r.Drain()
		for _, in := range inboxes {
			same(r, "handled", slices.Sorted(slices.Values(in.ids())), "a", "b")
		}
		// Only a store outlasts the session.
		r.must(inboxes[3].Close(r.ctx()))
		again := r.open("s3", "idempotent=field:ID", nil, types("task.*"))
		r.must(inboxes[0].Close(r.ctx()))
		r.publish(task("b"))
		r.Drain()
		same(r, "handled after reopening", again.ids())
		same(r, "receipts", r.receipts(events), append(slices.Repeat([]string{"a"}, 3*4), slices.Repeat([]string{"b"}, 4+3)...)...)
	}, fx.Provide(idempotency.NewMemory))
}

func TestWhatAGuardTurnsDownIsNoRepeat(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		r.publish(task("a"))
		r.publish(task("a"))
		in := r.open("s", "", nil, types("task.*"))
		r.Drain()
		same(r, "handled", in.ids(), "a")
	}, fxharbor.Middleware(listener.Guard(func(_ context.Context, m *listener.Message[any]) (bool, error) { return m.Offset > 0, nil })))
}

func TestNothingIsCommittedBeforeItsAcknowledgement(t *testing.T) {
	const source, acks = "aep.type.task.progress", "aep.type.event.acknowledged"
	each(t, harmovela.Options{Routing: harmovela.ByType}, func(r *rig) {
		heal := r.Broker().RefuseWrites(acks)
		r.publish(task("a"))
		async := producer.For[string](r.Producer(), "side")
		config := harmovela.SessionConfig{ID: "s1", Filters: []harmovela.Filter{types("task.*")}, Handle: func(ctx context.Context, _ *harmovela.Message) error {
			async.SendAsync(ctx, "", "an asynchronous send does not displace the acknowledgement")
			return nil
		}}
		s, err := r.agent.Open(r.ctx(), config)
		r.must(err)
		r.Await("the hold", func() bool { return strings.Contains(fmt.Sprintf("%+v", r.Status()), "send refused") })
		r.must(s.Close(r.ctx()))
		_, err = r.agent.Open(r.ctx(), config)
		r.must(err)
		if at := r.Committed("aep-s1", source); at[0] > 0 {
			r.Errorf("committed %d with no acknowledgement", at[0])
		}
		heal()
		r.Drain()
		same(r, "receipts", r.receipts(acks), "a")
	}, harbortest.Topic(acks, 1))
}

func TestOnlyBestEffortGoesWithoutAcks(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		var acks sync.Map
		kafka := r.Broker().Kfake()
		kafka.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
			kafka.KeepControl()
			produce := req.(*kmsg.ProduceRequest)
			for _, mark := range []string{`"id":"loose"`, `"id":"firm"`, `"id":"own receipt"`, `"acknowledged_event_id":"firm"`} {
				if bytes.Contains(produce.Topics[0].Partitions[0].Records, []byte(mark)) {
					acks.LoadOrStore(mark, produce.Acks) // Its dead letter comes later.
				}
			}
			return nil, nil, false
		})
		in := r.open("s1", "retry=1s", func(m *harmovela.Message) error { return map[string]error{"loose": errors.New("no")}[m.Value.ID] }, types("task.*"))
		loose := task("loose")
		loose.Delivery.Mode = harmovela.BestEffort
		r.publish(loose, task("firm"), harmovela.Event{ID: "own receipt", Source: "agent:peer", Type: harmovela.TypeAcknowledged, Delivery: loose.Delivery})
		r.Await("both events", func() bool { return len(in.all()) >= 2 })
		r.Drain()
		same(r, "handled", in.ids(), "firm", "loose")
		same(r, "receipts", r.receipts(events), "firm")
		for mark, want := range map[string]int16{`"id":"loose"`: 0, `"id":"firm"`: -1, `"id":"own receipt"`: -1, `"acknowledged_event_id":"firm"`: -1} {
			if got, _ := acks.Load(mark); got != want {
				r.Errorf("%s went with acks=%v, want %d", mark, got, want)
			}
		}
	})
}

func TestRouting(t *testing.T) {
	t.Parallel()
	for routing, want := range map[harmovela.Routing][2]string{
		harmovela.ByTopic:   {"x.topic.tasks.task_01", "x.topic.tasks.task_01"},
		harmovela.BySource:  {"x.source.agent.peer", "x.source.agent.test"},
		harmovela.ByType:    {"x.type.session.error", "x.type.event.acknowledged"},
		harmovela.BySession: {"x.events", "x.events"},
	} {
		t.Run(string(routing), func(t *testing.T) {
			lookalikes := []string{"x.type.session.error-dlq", "x.type.session.error.billing.error", "x.type.session.error.billing.retry.1", "xatype.session.ready"}
			each(t, harmovela.Options{Prefix: "x", Routing: routing}, func(r *rig) {
				r.publish(harmovela.Event{ID: "a", Type: "session.error", Source: "agent:peer", Topic: "tasks.task_01"})
				for _, topic := range lookalikes {
					r.raw(topic, envelope(`"type":"session.ready"`))
				}
				in := r.open("s1", "", nil, types("session.*"))
				r.Drain()
				same(r, "handled", in.ids(), "a")
				same(r, "receipts", r.receipts(want[1]), "a")
				if got := r.Records(want[0]); len(got) == 0 || !bytes.Contains(got[0].Value, []byte(`"id":"a"`)) {
					r.Errorf("%s holds %v", want[0], got)
				}
			})
		})
	}
}

func TestAFieldThatCannotNameATopic(t *testing.T) {
	const topic = "aep.sess.sess_01"
	each(t, harmovela.Options{Routing: harmovela.BySession}, func(r *rig) {
		for _, id := range []string{"a b", strings.Repeat("x", 241), "s-dlq"} {
			mentions(r, r.agent.Publish(r.ctx(), harmovela.Event{Type: "task.progress", SessionID: "sess_01"}, harmovela.Event{Type: "task.progress", SessionID: id}), "session_id")
		}
		if sent := r.Records(topic); len(sent) > 0 {
			r.Errorf("sent %v beside an invalid event", sent)
		}
		r.raw(topic, envelope(`"id":"illegal","session_id":"a b"`))
		r.raw(topic, envelope(`"id":"missing","session_id":"nowhere"`))
		r.open("s1", "", nil, types("task.*"))
		r.Drain()
		same(r, "receipts", r.receipts(topic), "illegal", "missing")
	}, harbortest.Topic(topic, 1), noNewTopics)
}

func TestARetryThatNoFilterTakesAnyMoreIsDeadLettered(t *testing.T) {
	each(t, harmovela.Options{}, func(r *rig) {
		forOther, otherType := task("a"), task("b")
		forOther.Target, otherType.Target, otherType.Type = "you", "me", "task.started"
		r.publish(forOther, otherType)
		in := r.open("s1", "retry=1h", func(*harmovela.Message) error { return errors.New("no") }, types("task.*"))
		r.Await("both to hop", func() bool { return len(r.Retries("aep-s1")) == 2 })
		r.must(in.Close(r.ctx()))
		in = r.open("s1", "retry=1ms", nil, harmovela.Filter{Types: []string{"task.progress"}, Target: []string{"me"}})
		r.Drain()
		if dead := r.DeadLetters("aep-s1"); len(dead) != 2 || len(in.all()) > 0 {
			r.Errorf("%d dead letters and %d handled, want 2 and 0", len(dead), len(in.all()))
		}
	}, harbortest.RealDelays())
}

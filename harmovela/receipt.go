package harmovela

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/outcome"
	"github.com/fxharbor/harbor/internal/pipeline"
	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/record"
)

const (
	// receiptSize fits a typical receipt with its key and headers.
	receiptSize = 768
	maxMessage  = 1024
)

// acknowledgement returns the record that acknowledges e, or why none can be sent.
func (r *reception) acknowledgement(ctx context.Context, d *pipeline.Delivery, e *Event) ([]record.Record, outcome.Outcome) {
	origin := d.Origin()
	ack, err := r.receipt(ctx, d, e, TypeAcknowledged, func(w writer) writer {
		w.string("cursor", Cursor{r.group, d.Source, origin.Partition, origin.Offset + 1}.String())
		return w
	})
	if err == nil {
		return ack, outcome.Outcome{}
	}
	if err = fmt.Errorf("harmovela: the event cannot be acknowledged: %w", err); errors.Is(err, driver.ErrTooLarge) {
		return nil, outcome.Invalid(err)
	}
	return nil, outcome.Outage(err)
}

// rejection is the event.rejected that goes with a dead letter, if there is an event to name.
func (r *reception) rejection(d *pipeline.Delivery) []record.Record {
	var e Event
	invalid := r.agent.types.parseInto(&e, d.Record.Value) // The handler may have changed its copy.
	if _, reliable := r.match(&e, invalid != nil); !reliable || e.ID == "" || isReceipt(e.Type) {
		return nil
	}
	rejection, err := r.receipt(context.Background(), d, &e, TypeRejected, func(w writer) writer {
		w.raw("error", r.refusal(d.Outcome))
		return w
	})
	if errors.Is(err, driver.ErrTooLarge) {
		r.route.Log.Warn("an event's sender was not told of its rejection", zap.Stringer("event", d.Origin()), zap.Error(err))
		return nil
	}
	return stampNow(rejection) // Any other trouble holds the partition until the broker takes it.
}

// refusal shows an [*Error] as its maker wrote it. Every session can read a rejection, so the only
// other text that it gives is that of Harbor's own checks, which quote no payload.
func (r *reception) refusal(o outcome.Outcome) []byte {
	refusal := Error{Code: CodeProcessingFailed, Message: "the event could not be processed"}
	if own, ok := errors.AsType[*Error](o.Err); ok && own != nil {
		refusal = *own
	} else if o.Kind == outcome.Validation { // No handler's error has this kind, whatever it wraps.
		refusal.Message = r.route.Redact(o.Err)
	}
	refusal.Message = trail.Clip(refusal.Message, maxMessage)
	text, err := json.Marshal(refusal)
	if err != nil {
		refusal.Details = nil
		text, _ = json.Marshal(refusal) // The rest is strings.
	}
	return text
}

// receipt builds an answer to e, whose payload finish completes. With an error, it says why the broker would refuse it.
func (r *reception) receipt(ctx context.Context, d *pipeline.Delivery, e *Event, eventType string, finish func(writer) writer) ([]record.Record, error) {
	receipt := Event{ID: NewID(), Type: eventType, Source: r.agent.source, Delivery: Delivery{Mode: BestEffort}}
	receipt.follow(e)
	w := receipt.begin(make([]byte, 0, receiptSize), record.TimeLayout)
	w.text = append(w.text, `,"delivery":{"mode":"`+BestEffort+`"},"payload":{`...)
	w.string("acknowledged_event_id", e.ID)
	w = finish(w)

	router := &r.agent.router
	topic, err := router.topicOf(&receipt)
	records := []record.Record{receipt.record(topic, append(w.text, "}}"...))}
	if err == nil {
		err = r.route.CheckSend(ctx, &records[0])
	}
	if err != nil && router.byOptionalField() {
		// The sender chose that field, and must not be able to hold the partition with it.
		if records[0].Topic = d.Source; !errors.Is(err, codec.ErrUnavailable) {
			err = r.route.CheckSend(ctx, &records[0])
		}
	}
	return records, err
}

// stampNow writes the time over the layout that holds its place in a receipt.
func stampNow(receipt []record.Record) []record.Record {
	const whole = len("2006-01-02T15:04:05")
	now, place := time.Now().UTC(), receipt[0].Value[len(opening):len(opening)]
	// RFC 3339 has a fast path in package time, which a layout with milliseconds misses.
	ms := now.Nanosecond() / int(time.Millisecond)
	_ = append(now.AppendFormat(place, time.RFC3339)[:whole], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10))
	return receipt
}

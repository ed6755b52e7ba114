package consumer

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/record"
)

// An output is a topic that a route's Sends go to.
type output struct{ cluster, topic string }

// checkSend backs [pipeline.Route.CheckSend]. A client would take up to its send timeout to say the same.
func (e *Engine) checkSend(ctx context.Context, cluster string, r *record.Record) error {
	if size, limit := r.Size(), int(e.opts.Config.Producer.MaxRecordSize); size > limit {
		return fmt.Errorf("%w: %d bytes are over the limit of %d; send less, or raise HARBOR_MAX_RECORD_SIZE", driver.ErrTooLarge, size, limit)
	}
	known, _ := e.outputs.Load(output{cluster, r.Topic})
	if count, _ := known.(int32); count > max(r.Partition, 0) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	topic, err := e.clusters.Require(ctx, cluster, r.Topic)
	if errors.Is(err, driver.ErrUnknownTopic) || errors.Is(err, driver.ErrDenied) {
		return err
	} else if err != nil {
		return codec.Unavailable(err)
	}
	e.outputs.Store(output{cluster, r.Topic}, topic.Partitions)
	if r.Partition >= topic.Partitions {
		return fmt.Errorf("topic %q has no partition %d; it has %d, counted from 0", r.Topic, r.Partition, topic.Partitions)
	}
	return nil
}

// giveUp reports whether a failed send is the reply that goes with a dead letter. The letter keeps
// the request, and its caller has a deadline, so no partition waits for it.
func (m *member) giveUp(j *job, r *record.Record, err error) bool {
	m.engine.outputs.Delete(output{m.tag.Cluster, r.Topic})
	if j.Item.hop() == "" || !j.Item.isReply(r) {
		return false
	}
	m.log(zap.WarnLevel, "a caller was not told of its request's failure", zap.Stringer("request", j.Item.Origin()),
		zap.String("to", r.Topic), zap.Error(err), zap.String("fix", clusters.Cure(err)))
	return true
}

// refuses tells the broker's verdict on a record from an outage.
func refuses(err error) bool {
	return errors.Is(err, driver.ErrDenied) || errors.Is(err, driver.ErrUnknownTopic) || errors.Is(err, driver.ErrTooLarge)
}

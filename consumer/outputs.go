package consumer

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/codec"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/clusters"
	"github.com/fxharbor/harbor/record"
)

// checkSend backs [pipeline.Route.CheckSend].
func (e *Engine) checkSend(ctx context.Context, route *route, r *record.Record) error {
	if err := clusters.CheckSize(r, e.opts.Config.Producer.MaxRecordSize); err != nil || route.outputs.Has(r) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	topic, err := e.clusters.Require(ctx, route.Tag.Cluster, r.Topic)
	if errors.Is(err, driver.ErrUnknownTopic) || errors.Is(err, driver.ErrDenied) {
		return err
	} else if err != nil {
		return codec.Unavailable(err)
	}
	route.outputs.Note(r.Topic, topic.Partitions)
	return route.outputs.CheckPartition(r)
}

// giveUp reports whether a failed send is the reply that goes with a dead letter. The letter keeps
// the request, and its caller has a deadline, so no partition waits for it.
func (m *member) giveUp(j *job, r *record.Record, err error) bool {
	m.routes[j.Kind].outputs.Forget(r.Topic)
	if j.Item.hop() == "" || !j.Item.isReply(r) {
		return false
	}
	m.log(zap.WarnLevel, "a caller was not told of its request's failure", zap.Stringer("request", j.Item.Origin()),
		zap.String("to", r.Topic), zap.Error(err), zap.String("fix", clusters.Cure(err)))
	return true
}

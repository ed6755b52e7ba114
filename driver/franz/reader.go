package franz

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fxharbor/harbor/driver"
)

// readerWait is short because franz-go starts on a partition only between two fetches.
const readerWait = 100 * time.Millisecond

type reader struct {
	intake
	partitions int
}

func (f *franz) Reader(cl driver.Client, o driver.ReaderOptions) (driver.Reader, error) {
	r := &reader{newIntake(driver.ConsumerOptions{Memory: o.Memory}), len(o.From)}
	from := map[string]map[int32]kgo.Offset{}
	for tp, offset := range o.From {
		if from[tp.Topic] == nil {
			from[tp.Topic] = map[int32]kgo.Offset{}
		}
		from[tp.Topic][tp.Partition] = kgo.NewOffset().At(max(offset, 0))
	}
	opts := append(r.settings(), kgo.ConsumePartitions(from), kgo.FetchMaxWait(readerWait))
	var err error
	if r.client, err = f.open(cl, opts...); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *reader) Poll(ctx context.Context) (_ []driver.Fetch, first error) {
	if r.client.life.Err() != nil {
		return nil, fmt.Errorf("franz: reader: %w", driver.ErrClosed)
	}
	r.polled.reset()
	for ctx.Err() == nil && first == nil && len(r.polled.fetches) == 0 {
		r.resize(r.partitions)
		fetches := r.client.PollFetches(ctx)
		r.resize(r.partitions)
		r.polled.reserve(fetches.NumRecords())
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			tp := at(p.Topic, p.Partition)
			if len(p.Records) > 0 {
				r.polled.add(tp, &p.FetchPartition)
			}
			if _, stuck := errors.AsType[*kgo.ErrDecompressTooLarge](p.Err); stuck {
				p.Err = fmt.Errorf("%w: %w", p.Err, driver.ErrFatal)
			}
			if first == nil && !isAny(p.Err, context.Canceled, context.DeadlineExceeded) {
				first = r.client.explain("read "+tp.String(), p.Err)
			}
		})
	}
	return r.polled.fetches, first
}

func (r *reader) Close(ctx context.Context) error {
	r.client.close(ctx)
	return nil
}

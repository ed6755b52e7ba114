package franz

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fxharbor/harbor/driver"
)

// An intake is the fetching that consumers and readers share.
type intake struct {
	client  *client // Opened with settings.
	sizer   *sizer
	fetches *fetchWatch
	polled  polled // The polling goroutine's own.
}

func newIntake(o driver.ConsumerOptions) intake {
	return intake{sizer: newSizer(o), fetches: &fetchWatch{brokers: map[int32]fetchState{}}}
}

func (in *intake) settings() []kgo.Opt {
	total, each := in.sizer.limits(1, sharers)
	return []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // They move Fetch.Next past the end of a transaction.
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxBytes(total),
		kgo.FetchMaxPartitionBytes(each),
		kgo.BrokerMaxReadBytes(maxWireBytes),
		kgo.WithPools(&buffers),
		kgo.WithHooks(in.sizer, in.fetches),
	}
}

// resize fits later fetches to what the last ones took in memory.
func (in *intake) resize(partitions int) {
	if brokers := in.fetches.count(); in.sizer.learn(brokers) {
		in.client.UpdateFetchMaxBytes(in.sizer.limits(brokers, partitions))
	}
}

package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
	"github.com/fxharbor/harbor/internal/together"
	"github.com/fxharbor/harbor/lifecycle"
	"github.com/fxharbor/harbor/listener"
	"github.com/fxharbor/harbor/record"
	"github.com/fxharbor/harbor/tags"
)

// startTimeout bounds a start whose context has no nearer deadline.
const startTimeout = time.Minute

// Start checks brokers and topics, creates the topics that it may, and joins the groups. It does not
// wait for partitions. If anything is wrong it lists all of it, handles nothing, and leaves the engine
// stopped. Under HARBOR_START=background it returns at once, and keeps trying.
func (e *Engine) Start(ctx context.Context) error {
	e.mu.Lock()
	used := e.started || e.life.Err() != nil
	e.mu.Unlock()
	if used {
		return errors.New("harbor: an engine starts only once")
	}
	var later []*subscription
	if e.opts.Config.Start == config.StartBackground {
		later = e.all()
	} else if err := e.connect(ctx, e.all()); err != nil {
		_ = e.Stop(ctx) // Nothing has run, so there is nothing more to tell.
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.started = true; e.life.Err() == nil {
		e.watching.Go(func() { e.watch(later) })
	}
	return nil
}

// Add starts one more listener on a running engine. It stops with the others, or by Remove.
func (e *Engine) Add(ctx context.Context, endpoints ...listener.Endpoint) error {
	added, err := e.plan(endpoints)
	if err != nil {
		return err
	}
	e.mu.Lock()
	all := append(slices.Clone(e.subscriptions), added...)
	if err = clashes(all); !e.started || e.life.Err() != nil {
		err = errors.New("harbor: listeners can be added only while the engine runs")
	} else if err == nil {
		e.subscriptions = all
	}
	e.mu.Unlock()
	if err != nil {
		return err
	}
	if err = e.connect(ctx, added); err != nil {
		_ = e.remove(ctx, added) // Nothing has run, so there is nothing more to tell.
	}
	return err
}

// connect prepares every member before any joins.
func (e *Engine) connect(ctx context.Context, subscriptions []*subscription) error {
	ctx, cancel := lifecycle.Within(ctx, startTimeout)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	err := e.eachMember(ctx, subscriptions, func(m *member, topics map[string]driver.Topic) error { return m.prepare(ctx, topics) })
	if err != nil {
		return err
	}
	if err := together.Each(membersOf(subscriptions), func(m *member) error { return blame(m.routes[0].where, m.open(ctx)) }); err != nil {
		return err
	}
	for _, m := range membersOf(subscriptions) {
		m.join()
	}
	return nil
}

func membersOf(subscriptions []*subscription) []*member {
	var members []*member
	for _, s := range subscriptions {
		members = append(members, s.members...)
	}
	return members
}

// eachMember lists each cluster's topics once, and hands them to its members side by side.
func (e *Engine) eachMember(ctx context.Context, subscriptions []*subscription, fn func(*member, map[string]driver.Topic) error) error {
	byCluster := map[string][]*member{}
	var names []string
	for _, m := range membersOf(subscriptions) {
		name := m.tag.Cluster
		if byCluster[name] == nil {
			names = append(names, name)
		}
		byCluster[name] = append(byCluster[name], m)
	}
	return together.Each(names, func(name string) error {
		topics, err := e.topics(ctx, name)
		if err != nil {
			for _, m := range byCluster[name] {
				m.report("cannot connect", err)
			}
			return err
		}
		return together.Each(byCluster[name], func(m *member) error { return blame(m.routes[0].where, fn(m, topics)) })
	})
}

func (e *Engine) topics(ctx context.Context, cluster string) (map[string]driver.Topic, error) {
	admin, err := e.clusters.Admin(cluster)
	if err != nil {
		return nil, err
	}
	topics, err := admin.Topics(ctx)
	if err != nil {
		client, _ := e.clusters.Client(cluster)
		fix := "check HARBOR_BROKERS and the TLS and SASL settings, or set HARBOR_START=background to start without it"
		if errors.Is(err, driver.ErrDenied) {
			fix = "check the TLS and SASL settings"
		}
		return nil, fmt.Errorf("harbor: cannot reach Kafka at %s: %w; %s", strings.Join(client.Cluster.Brokers, ","), err, fix)
	}
	return topics, nil
}

// watch connects the subscriptions that Start left to it, and looks for new and missing topics.
func (e *Engine) watch(later []*subscription) {
	for failures, connecting := 0, later != nil; ; {
		if !connecting {
			select {
			case <-time.After(e.opts.Config.Refresh):
			case <-e.life.Done():
				return
			}
		}
		ctx, cancel := context.WithTimeout(e.life, commitTimeout)
		err := e.eachMember(ctx, e.all(), func(m *member, topics map[string]driver.Topic) error {
			err := m.refresh(ctx, topics, slices.Contains(later, m.subscription))
			m.report("cannot prepare its topics", err)
			return err
		})
		cancel()
		if connecting = connecting && err != nil; connecting {
			if failures++; !rest(e.life, failures) {
				return
			}
		}
	}
}

func (m *member) refresh(ctx context.Context, topics map[string]driver.Topic, connect bool) error {
	m.mu.Lock()
	joined, stopping := m.joined, m.stopping
	m.mu.Unlock()
	switch {
	case stopping || !joined && !connect:
		return nil
	case joined:
		_, err := m.survey(ctx, topics)
		return err
	}
	if err := m.prepare(ctx, topics); err != nil {
		return err
	}
	if err := m.open(ctx); err != nil {
		return err
	}
	m.join()
	return nil
}

// prepare settles what the member reads and where a new group begins.
func (m *member) prepare(ctx context.Context, topics map[string]driver.Topic) (err error) {
	if m.admin, err = m.engine.clusters.Admin(m.tag.Cluster); err != nil {
		return err
	}
	sources, err := m.survey(ctx, topics)
	partitions := driver.Partitions(sources)
	if err == nil && m.retries != nil {
		err = m.checkSeek(ctx, partitions)
	}
	if err != nil || len(sources) == 0 {
		return err
	}
	if committed, err := m.hasCommits(ctx, partitions...); err != nil || committed {
		return err
	}
	if m.tag.Start == tags.Committed {
		return fmt.Errorf("group %q has no commits on %s, and start=committed refuses a new group; check the group's name, or use start=earliest",
			m.group, strings.Join(m.reads(), ", "))
	}
	bounds, err := m.admin.Bounds(ctx, partitions)
	if err != nil {
		return fmt.Errorf("cannot read the offsets of %s: %w", strings.Join(m.reads(), ", "), err)
	}
	ends, backlog := driver.Offsets{}, int64(0)
	for tp, b := range bounds {
		ends[tp], backlog = driver.Offset{At: b.End}, backlog+b.End-b.Start
	}
	m.engine.opts.Log.Info("starting a new group", zap.String("listener", m.name), zap.String("group", m.group),
		zap.String("start", string(m.tag.Start)), zap.Int64("backlog", backlog))
	// Only a member can commit for a group that has members, as it has if another instance was
	// quicker or the group also reads other topics.
	if m.tag.Start == tags.Latest && m.admin.Commit(ctx, m.group, ends) != nil {
		m.latest = ends
	}
	return nil
}

// hasCommits reports whether the group has committed any of the partitions.
func (m *member) hasCommits(ctx context.Context, partitions ...record.TopicPartition) (bool, error) {
	offsets, err := m.admin.Committed(ctx, m.group, partitions)
	if err != nil {
		return false, fmt.Errorf("cannot read the offsets of group %q: %w", m.group, err)
	}
	for _, offset := range offsets {
		if offset.At != driver.NoOffset {
			return true, nil
		}
	}
	return false, nil
}

// open makes the member's clients.
func (m *member) open(ctx context.Context) error {
	m.ending.opening.RLock()
	defer m.ending.opening.RUnlock()
	if m.ending.polling.Err() != nil {
		return driver.ErrClosed
	}
	if m.client == nil {
		if err := m.newClients(); err != nil {
			return err
		}
	}
	if err := m.settler.open(ctx); err != nil {
		return fmt.Errorf("cannot begin transactions: %w", err)
	}
	return nil
}

func (m *member) newClients() error {
	e := m.engine
	cfg := e.opts.Config
	client, err := e.clusters.Client(m.tag.Cluster)
	if err != nil {
		return err
	}
	client.Log = client.Log.With(zap.String("listener", m.name))
	opts := driver.ConsumerOptions{
		Consumer: cfg.Consumer, Group: m.group, SessionTimeout: cfg.SessionTimeout, Rebalancer: m,
		Memory: e.memory.perClient(len(membersOf(e.all()))),
	}
	if cfg.Consumer.StaticMembership {
		opts.InstanceID = cfg.Instance + "." + m.id()
	}
	consumer, err := e.opts.Driver.Consumer(client, opts)
	if err != nil {
		return err
	}
	m.settler = plain{m}
	if m.tag.Tx == tags.KafkaTx {
		if m.settler, err = m.newTransactional(client); err != nil {
			return errors.Join(err, consumer.Close(m.ending.closing))
		}
	}
	m.client = consumer
	return nil
}

func (m *member) join() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.stopping {
		m.joined, m.trouble = true, trouble{}
		m.loops.Go(m.poll)
		m.loops.Go(m.keepCommitting)
	}
}

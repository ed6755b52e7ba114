package clusters

import (
	"context"
	"fmt"

	"github.com/fxharbor/harbor/config"
	"github.com/fxharbor/harbor/driver"
)

// A Catalog is the part of [driver.Admin] that LookUp needs.
type Catalog interface {
	Topics(ctx context.Context, names ...string) (map[string]driver.Topic, error)
	Create(ctx context.Context, topics ...driver.NewTopic) error
}

// LookUp finds topics. Under HARBOR_CREATE_TOPICS=all it first creates those that are missing.
func LookUp(ctx context.Context, catalog Catalog, mode config.CreateTopics, names ...string) (found map[string]driver.Topic, missing []string, err error) {
	if found, err = catalog.Topics(ctx, names...); err != nil {
		return nil, nil, err
	}
	var create []driver.NewTopic
	for _, name := range names {
		if _, ok := found[name]; !ok {
			missing, create = append(missing, name), append(create, driver.NewTopic{Name: name})
		}
	}
	if len(missing) == 0 || mode != config.CreateAll {
		return found, missing, nil
	}
	if err := catalog.Create(ctx, create...); err != nil {
		return nil, nil, err
	}
	return LookUp(ctx, catalog, config.CreateNone, names...)
}

// Require returns a topic's shape. Under HARBOR_CREATE_TOPICS=all it creates one that is missing.
func (s *Set) Require(ctx context.Context, cluster, name string) (driver.Topic, error) {
	admin, err := s.Admin(cluster)
	if err != nil {
		return driver.Topic{}, err
	}
	found, _, err := LookUp(ctx, admin, s.Config.CreateTopics, name)
	topic, exists := found[name]
	switch {
	case err != nil:
		return topic, fmt.Errorf("cannot look up topic %q: %w", name, err)
	case !exists:
		return topic, fmt.Errorf("topic %q does not exist (%w); create it, or set HARBOR_CREATE_TOPICS=all", name, driver.ErrUnknownTopic)
	}
	return topic, nil
}

package postgres

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/fxharbor/harbor/outbox"
)

const (
	// slotTimeout keeps a tx=sql listener's queue for a connection from outlasting a drain.
	slotTimeout = 3 * time.Second
	// statementTimeout bounds each of Harbor's own statements.
	statementTimeout = 30 * time.Second
	cleanupTimeout   = 2 * time.Second
	// idleMargin lets a handler that overruns its timeout a little still commit.
	idleMargin = 30 * time.Second
	// longestIdle is the most that PostgreSQL's setting holds.
	longestIdle = math.MaxInt32 * time.Millisecond
)

// NewDatabase returns the inbox and outbox in the tables harbor_inbox and harbor_outbox.
//
// Its transactions take at most all but one of the pool's connections, so that a handler that
// also uses the pool cannot deadlock. Its relay opens up to three besides the pool's.
func NewDatabase(pool *pgxpool.Pool) (outbox.Database, error) {
	size := pool.Config().MaxConns
	if size < 2 {
		return nil, errors.New("postgres: the pool has one connection, which a transaction would keep from everything else; set pool_max_conns to 2 or more")
	}
	return &database{pool: pool, connector: stdlib.GetPoolConnector(pool), slots: make(chan struct{}, size-1)}, nil
}

type database struct {
	pool      *pgxpool.Pool
	connector driver.Connector // Gives connections that serve both pgx and database/sql.
	slots     chan struct{}
}

// receive locks in one order, so that two batches cannot deadlock on the inbox.
const receive = `
	insert into harbor_inbox as old (consumer_group, id, expires_at)
	select $1::text, id, now() + $3::bigint * interval '1 millisecond' from unnest($2::uuid[]) as id order by id
	on conflict (consumer_group, id) do update set expires_at = excluded.expires_at where old.expires_at <= now()
	returning id`

const omit = `delete from harbor_inbox where consumer_group = $1::text and id = any($2::uuid[])`

// limitIdling frees the locks of a host that vanishes in mid-transaction.
const limitIdling = `select set_config('idle_in_transaction_session_timeout', $1::text, true)`

func (db *database) Begin(ctx context.Context, inbox outbox.Inbox) (outbox.Tx, []bool, error) {
	if err := db.awaitSlot(ctx, len(inbox.IDs) > 0); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	conn, err := db.connector.Connect(ctx)
	if err != nil {
		<-db.slots
		return nil, nil, unavailable(err)
	}
	pooled := conn.(*stdlib.Conn)

	var batch pgx.Batch
	batch.BeginTx(pgx.TxOptions{})
	if inbox.Timeout > 0 {
		idle := min(inbox.Timeout, longestIdle-idleMargin) + idleMargin
		batch.Queue(limitIdling, strconv.FormatInt(idle.Milliseconds(), 10))
	}
	added := make(map[[16]byte]bool, len(inbox.IDs))
	if len(inbox.IDs) > 0 {
		batch.Queue(receive, inbox.Group, uuids(inbox.IDs), inbox.TTL.Milliseconds()).Query(func(rows pgx.Rows) error {
			var id [16]byte
			_, err := pgx.ForEachRow(rows, []any{&id}, func() error { added[id] = true; return nil })
			return err
		})
	}
	results := pooled.Conn().SendBatch(ctx, &batch)
	tx := &transaction{db: db, conn: pooled.Conn().PgConn(), lent: loan{Tx: results.Tx(), pooled: pooled}, group: inbox.Group}
	if err := results.Close(); err != nil {
		_ = tx.Rollback(nil) // err says more.
		return nil, nil, unavailable(err)
	}
	fresh := make([]bool, len(inbox.IDs))
	for i, id := range inbox.IDs {
		fresh[i] = added[id]
	}
	return tx, fresh, nil
}

func (db *database) awaitSlot(ctx context.Context, briefly bool) error {
	if briefly {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, slotTimeout)
		defer cancel()
	}
	select {
	case db.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: its %d connection(s) for transactions stayed busy: %w; raise pool_max_conns, or lower the concurrency",
			outbox.ErrContended, cap(db.slots), context.Cause(ctx))
	}
}

func (db *database) Backlog(ctx context.Context, service string) (rows int64, oldest time.Duration, err error) {
	err = db.pool.QueryRow(ctx, `
		select count(*), coalesce(extract(epoch from clock_timestamp() - min(created_at)) * 1e9, 0)::bigint
		from harbor_outbox where service = $1::text`, service,
	).Scan(&rows, (*int64)(&oldest))
	if err != nil {
		return 0, 0, fmt.Errorf("postgres: measure the outbox: %w", err)
	}
	return rows, max(oldest, 0), nil
}

// unavailable words a failure of Harbor's own statements, which is never a message's fault.
func unavailable(err error) error {
	if hasCode(err, serializationFailure, deadlockDetected) {
		return fmt.Errorf("%w: %w", outbox.ErrContended, err)
	}
	return fmt.Errorf("%w: %w", outbox.ErrUnavailable, err)
}

package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/fxharbor/harbor/record"
)

// A database's errors wrap one of these when the message is not to blame. Then it is held, and spends no attempt.
var (
	// ErrUnavailable says that the database is down, or cannot do what Harbor needs. A commit that fails so may have happened.
	ErrUnavailable = errors.New("the database is unavailable")
	// ErrContended says that other transactions were in the way.
	ErrContended = errors.New("the database is contended")
)

// A Backlogger measures the rows that wait in an outbox.
type Backlogger interface {
	// Backlog returns their count and the age of the oldest, which is zero if there are none.
	Backlog(ctx context.Context) (rows int64, oldest time.Duration, err error)
}

// A Database holds the inbox and the outbox. Package store/postgres has one.
type Database interface {
	// Backlog is [Backlogger] for one service.
	Backlog(ctx context.Context, service string) (rows int64, oldest time.Duration, err error)
	// Begin starts a transaction that has inbox rows for the ids, and says which of them are new.
	// It waits for any open transaction that has one of the same. With no ids, it waits for a connection until ctx ends.
	Begin(ctx context.Context, inbox Inbox) (tx Tx, fresh []bool, err error)
	// Open returns a service's queue. It fails, with the fix, unless the database is ready for use. The queue
	// calls wake, which does not block, when rows may have come from a transaction that Begin did not start.
	Open(ctx context.Context, service string, wake func()) (Queue, error)
}

// An Inbox is the identities that a transaction handles, each given once.
type Inbox struct {
	Group string
	IDs   [][16]byte
	TTL   time.Duration
	// Timeout is the handler's. The database ends a transaction that idles for well past it, as its host is gone.
	Timeout time.Duration
}

// A Tx is an open transaction. The first Commit or Rollback ends it, whatever that returns.
type Tx interface {
	// Attach returns a context from which the application can take the transaction.
	Attach(ctx context.Context) context.Context
	// Nest runs fn, and undoes its writes unless it succeeds.
	Nest(ctx context.Context, fn func() error) error
	// Omit takes one of its new ids out of the inbox, as part of the commit.
	Omit(id [16]byte)
	// Commit adds rows to a service's outbox, in order, and commits.
	Commit(ctx context.Context, service string, rows []Row) error
	// Rollback gives up because of cause, which may be nil. It returns an error only if the database was to blame.
	Rollback(cause error) error
}

// A Queue is one relay's side of a database.
type Queue interface {
	// Relay gives send the oldest rows that may go, in order, and stores what it returns. It leaves out
	// rows bound for skip, failed rows that are not due, and the later rows of a failed row's key. Failed rows
	// that are due take only a small share of a call, the longest due first.
	// One call runs at a time over all instances of the service; the others return ErrContended.
	Relay(ctx context.Context, skip []Destination, send func([]Row) Receipt) error
	// Expire deletes the inbox rows that have expired. It may run beside Relay.
	Expire(ctx context.Context) error
	Close()
}

// A Row is a record in the outbox.
type Row struct {
	ID       int64
	Cluster  string // Empty for the main one.
	Record   record.Record
	Failures int
	Err      error // Why the row could not be read back, if it could not.
}

// A Destination is a topic on a cluster.
type Destination struct{ Cluster, Topic string }

// A Receipt says what became of rows. One that it does not name stays as it is.
type Receipt struct {
	Sent   []int64
	Failed []Failure
}

// A Failure is a row that stays in the outbox, and is due again after Wait.
type Failure struct {
	ID   int64
	Err  error
	Wait time.Duration
}

// Package config holds Harbor's settings, shared by services and the command.
//
// Fill a [Config] by hand, from YAML or JSON, or with [FromEnv]. Its zero values are the defaults.
package config

import (
	"context"
	"time"
)

// Config is every setting of one service.
type Config struct {
	Service string `json:"service" yaml:"service" env:"SERVICE"` // Required. It prefixes groups and failure topics, and may not hold a dot.

	// The main cluster.
	Brokers []string `json:"brokers" yaml:"brokers" env:"BROKERS"` // Required.
	TLS     TLS      `json:"tls" yaml:"tls" envPrefix:"TLS_"`
	SASL    SASL     `json:"sasl" yaml:"sasl" envPrefix:"SASL_"`
	Raw     Raw      `json:"raw" yaml:"raw" env:"RAW"` // Settings for the client library, under its own names.

	Clusters  map[string]Cluster `json:"clusters" yaml:"clusters" env:"-"`   // Further clusters, by name.
	Listeners map[string]string  `json:"listeners" yaml:"listeners" env:"-"` // Tag text laid over a listener's tag, by the listener's name.

	CreateTopics CreateTopics  `json:"create_topics" yaml:"create_topics" env:"CREATE_TOPICS"`
	Naming       Naming        `json:"naming" yaml:"naming" env:"NAMING"`
	DLQRetention time.Duration `json:"dlq_retention" yaml:"dlq_retention" env:"DLQ_RETENTION"` // Zero keeps dead letters for ever.
	Start        Start         `json:"start" yaml:"start" env:"START"`
	OnAbort      OnAbort       `json:"on_abort" yaml:"on_abort" env:"ON_ABORT"`

	ShutdownTimeout time.Duration `json:"shutdown_timeout" yaml:"shutdown_timeout" env:"SHUTDOWN_TIMEOUT"` // 30s
	SessionTimeout  time.Duration `json:"session_timeout" yaml:"session_timeout" env:"SESSION_TIMEOUT"`    // 45s
	RevokeTimeout   time.Duration `json:"revoke_timeout" yaml:"revoke_timeout" env:"REVOKE_TIMEOUT"`       // 30s
	Refresh         time.Duration `json:"refresh" yaml:"refresh" env:"REFRESH"`                            // 30s. How often to look for new topics and partitions.

	Memory    Size   `json:"memory" yaml:"memory" env:"MEMORY"`             // 128MiB
	Instance  string `json:"instance" yaml:"instance" env:"INSTANCE"`       // Random. Part of each transactional id, and of each static member id.
	AdminAddr string `json:"admin_addr" yaml:"admin_addr" env:"ADMIN_ADDR"` // Off

	Consumer Consumer `json:"consumer" yaml:"consumer"`
	Producer Producer `json:"producer" yaml:"producer"`
	Registry Registry `json:"registry" yaml:"registry" envPrefix:"REGISTRY_"`

	randomInstance string // What WithDefaults made up, to tell it from a given Instance.
	warnings       []string
}

// A Cluster says how to reach one Kafka cluster.
type Cluster struct {
	Brokers []string `json:"brokers" yaml:"brokers" env:"BROKERS"`
	TLS     TLS      `json:"tls" yaml:"tls" envPrefix:"TLS_"`
	SASL    SASL     `json:"sasl" yaml:"sasl" envPrefix:"SASL_"`
	Raw     Raw      `json:"raw" yaml:"raw" env:"RAW"`
}

// TLS is on if Enabled or any other field is set.
type TLS struct {
	Enabled    bool   `json:"enabled" yaml:"enabled" env:"ENABLED"`
	CAFile     string `json:"ca_file" yaml:"ca_file" env:"CA_FILE"`       // The roots to trust. Empty means the system's.
	CertFile   string `json:"cert_file" yaml:"cert_file" env:"CERT_FILE"` // With KeyFile, for mutual TLS.
	KeyFile    string `json:"key_file" yaml:"key_file" env:"KEY_FILE"`
	SkipVerify bool   `json:"skip_verify" yaml:"skip_verify" env:"SKIP_VERIFY"`
}

// SASL is on if Mechanism is set.
type SASL struct {
	Mechanism    Mechanism `json:"mechanism" yaml:"mechanism" env:"MECHANISM"`
	User         string    `json:"user" yaml:"user" env:"USER"` // For Kerberos, the principal.
	Password     Secret    `json:"password" yaml:"password" env:"PASSWORD"`
	PasswordFile string    `json:"password_file" yaml:"password_file" env:"PASSWORD_FILE"`

	// Cleartext allows PLAIN and OAUTHBEARER without TLS, and an http:// TokenURL, beyond loopback.
	Cleartext bool `json:"cleartext" yaml:"cleartext" env:"CLEARTEXT"`

	// OAUTHBEARER takes its tokens from one of these three, and asks again before they expire.
	TokenFile   string                               `json:"token_file" yaml:"token_file" env:"TOKEN_FILE"`
	TokenURL    string                               `json:"token_url" yaml:"token_url" env:"TOKEN_URL"` // OAuth client credentials: User and Password are the client's id and secret.
	TokenSource func(context.Context) (Token, error) `json:"-" yaml:"-" env:"-"`
	Scopes      []string                             `json:"scopes" yaml:"scopes" env:"SCOPES"`

	Keytab          string `json:"keytab" yaml:"keytab" env:"KEYTAB"`
	KerberosService string `json:"kerberos_service" yaml:"kerberos_service" env:"KERBEROS_SERVICE"` // kafka
}

// A Token is an OAuth bearer token.
type Token struct {
	Value   Secret
	Expires time.Time
}

// Consumer tunes every group member.
type Consumer struct {
	Protocol           Protocol      `json:"protocol" yaml:"protocol" env:"GROUP_PROTOCOL"`
	Assignors          []Assignor    `json:"assignors" yaml:"assignors" env:"ASSIGNOR"`                                   // cooperative-sticky. In order of preference, for the classic protocol.
	StaticMembership   bool          `json:"static_membership" yaml:"static_membership" env:"STATIC_MEMBERSHIP"`          // Needs Instance.
	MaxPollInterval    time.Duration `json:"max_poll_interval" yaml:"max_poll_interval" env:"MAX_POLL_INTERVAL"`          // 5m. Handlers do not count against it, but a revoke's wait does.
	CommitInterval     time.Duration `json:"commit_interval" yaml:"commit_interval" env:"COMMIT_INTERVAL"`                // 500ms
	FetchWait          time.Duration `json:"fetch_wait" yaml:"fetch_wait" env:"FETCH_WAIT"`                               // 500ms
	FetchSize          Size          `json:"fetch_size" yaml:"fetch_size" env:"FETCH_SIZE"`                               // Zero sizes fetches from the memory budget.
	PartitionFetchSize Size          `json:"partition_fetch_size" yaml:"partition_fetch_size" env:"PARTITION_FETCH_SIZE"` // Likewise.
}

// Producer tunes sends.
type Producer struct {
	Compression   Compression   `json:"compression" yaml:"compression" env:"COMPRESSION"`
	Partitioner   Partitioner   `json:"partitioner" yaml:"partitioner" env:"PARTITIONER"`
	Linger        time.Duration `json:"linger" yaml:"linger" env:"LINGER"`                            // Zero sends at once, and batches what arrives meanwhile.
	Timeout       time.Duration `json:"timeout" yaml:"timeout" env:"SEND_TIMEOUT"`                    // 30s. How long a send with no deadline is tried.
	MaxRecordSize Size          `json:"max_record_size" yaml:"max_record_size" env:"MAX_RECORD_SIZE"` // 1MiB, before compression.
}

// Registry says how to reach a Schema Registry.
type Registry struct {
	URLs         []string `json:"urls" yaml:"urls" env:"URL"`
	TLS          TLS      `json:"tls" yaml:"tls" envPrefix:"TLS_"`
	User         string   `json:"user" yaml:"user" env:"USER"`
	Password     Secret   `json:"password" yaml:"password" env:"PASSWORD"`
	PasswordFile string   `json:"password_file" yaml:"password_file" env:"PASSWORD_FILE"`
	Token        Secret   `json:"token" yaml:"token" env:"TOKEN"`             // A bearer token, in place of a user.
	Cleartext    bool     `json:"cleartext" yaml:"cleartext" env:"CLEARTEXT"` // Allows credentials for an http:// address beyond loopback.
	Subjects     Subjects `json:"subjects" yaml:"subjects" env:"SUBJECTS"`
	Register     bool     `json:"register" yaml:"register" env:"REGISTER"`             // Producers register their schemas.
	IDInHeader   bool     `json:"id_in_header" yaml:"id_in_header" env:"ID_IN_HEADER"` // Producers put the schema's id in a header instead of before the value.
}

package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fxharbor/harbor/internal/suggest"
)

// Check reports every mistake in c, one a line, each with its variable and the fix. It gives the
// same answer before and after [Config.WithDefaults], and touches neither files nor the network.
func (c Config) Check() error {
	c = c.WithDefaults()
	var errs []error
	r := report{prefix: prefix, errs: &errs}

	c.checkIdentity(r)
	c.main().check(r)
	checkNames(r.within("CLUSTER_"), c.Clusters)
	for _, name := range sortedKeys(c.Clusters) {
		c.Clusters[name].check(report{prefix: clusterVariables(name), errs: &errs})
	}
	checkNames(r.within("LISTENER_"), c.Listeners)
	c.checkChoices(r)
	c.checkDurations(r)
	c.checkSizes(r)
	if _, ok := splitAddress(c.AdminAddr); c.AdminAddr != "" && !ok {
		r.add("ADMIN_ADDR", "%q is not an address to listen on; write it like :8080 or 127.0.0.1:8080", c.AdminAddr)
	}
	c.Registry.check(r.within("REGISTRY_"))

	if len(errs) > 0 { // A misspelt variable is often the reason that another is missing.
		for _, warning := range c.warnings {
			errs = append(errs, errors.New(warning))
		}
	}
	return errors.Join(errs...)
}

// A report collects mistakes in the variables that share a prefix.
type report struct {
	prefix string
	errs   *[]error
}

func (r report) within(part string) report { return report{prefix: r.prefix + part, errs: r.errs} }

func (r report) add(variable, format string, args ...any) {
	*r.errs = append(*r.errs, fmt.Errorf("%s%s: %s", r.prefix, variable, fmt.Sprintf(format, args...)))
}

var (
	serviceName  = regexp.MustCompile(`^[A-Za-z0-9_-]{1,200}$`)
	instanceName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,200}$`)
	hostName     = regexp.MustCompile(`^[\w.:%-]+$`)
)

func (c Config) checkIdentity(r report) {
	switch {
	case c.Service == "":
		r.add("SERVICE", "not set; give the service's name, such as billing")
	case strings.Contains(c.Service, "."):
		r.add("SERVICE", "%q holds a dot, which separates the service from the topic in names; use %q",
			c.Service, strings.ReplaceAll(c.Service, ".", "-"))
	case !serviceName.MatchString(c.Service):
		r.add("SERVICE", "%q cannot be part of a topic name; use up to 200 ASCII letters, digits, - and _", c.Service)
	}
	if !instanceName.MatchString(c.Instance) {
		r.add("INSTANCE", "%q cannot be part of a member id; use up to 200 ASCII letters, digits, ., - and _", c.Instance)
	}
	if c.Consumer.StaticMembership && c.Instance == c.randomInstance {
		r.add("STATIC_MEMBERSHIP", "needs a name that outlives a restart; set %sINSTANCE, for example to the pod's name", prefix)
	}
}

func checkNames[V any](r report, named map[string]V) {
	seen := map[string]string{}
	for _, name := range sortedKeys(named) {
		variable := EnvName(name)
		if variable == "" {
			r.add("<NAME>", "%q is not a name; use letters and digits", name)
		} else if other, taken := seen[variable]; taken {
			r.add(variable, "%q and %q are the same name; keep one", other, name)
		}
		seen[variable] = name
	}
}

func (c Config) checkChoices(r report) {
	oneOf(r, "CREATE_TOPICS", c.CreateTopics, CreateFailure, CreateAll, CreateNone)
	oneOf(r, "NAMING", c.Naming, NamingOwned, NamingShared, NamingDotted)
	oneOf(r, "START", c.Start, StartStrict, StartBackground)
	oneOf(r, "ON_ABORT", c.OnAbort, AbortStop, AbortExit)
	oneOf(r, "GROUP_PROTOCOL", c.Consumer.Protocol, ProtocolClassic, ProtocolConsumer)
	for _, assignor := range c.Consumer.Assignors {
		oneOf(r, "ASSIGNOR", assignor, CooperativeSticky, Range, RoundRobin)
	}
	oneOf(r, "COMPRESSION", c.Producer.Compression, Uncompressed, Gzip, Snappy, LZ4, Zstd)
	oneOf(r, "PARTITIONER", c.Producer.Partitioner, Murmur2, CRC32, FNV1a)
}

func oneOf[T ~string](r report, variable string, got T, choices ...T) {
	if slices.Contains(choices, got) {
		return
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	r.add(variable, "unknown value %q; %s", got, suggest.Hint(string(got), names))
}

func (c Config) checkDurations(r report) {
	const protocolLimit = 24 * 24 * time.Hour // Kafka's requests hold milliseconds in 32 bits.
	poll := c.Consumer.MaxPollInterval
	for _, d := range []struct {
		variable           string
		value, least, most time.Duration
	}{
		{"DLQ_RETENTION", c.DLQRetention, time.Millisecond, math.MaxInt64},
		{"SHUTDOWN_TIMEOUT", c.ShutdownTimeout, time.Millisecond, protocolLimit},
		{"SESSION_TIMEOUT", c.SessionTimeout, time.Millisecond, protocolLimit},
		{"REVOKE_TIMEOUT", c.RevokeTimeout, time.Millisecond, protocolLimit},
		{"REFRESH", c.Refresh, time.Millisecond, protocolLimit},
		{"MAX_POLL_INTERVAL", poll, time.Millisecond, protocolLimit},
		{"COMMIT_INTERVAL", c.Consumer.CommitInterval, time.Millisecond, protocolLimit},
		{"FETCH_WAIT", c.Consumer.FetchWait, time.Millisecond, protocolLimit},
		{"LINGER", c.Producer.Linger, time.Microsecond, protocolLimit},
		{"SEND_TIMEOUT", c.Producer.Timeout, time.Millisecond, protocolLimit},
	} {
		inRange(r, d.variable, d.value, d.least, d.most, "30s")
	}
	if poll > 0 && c.RevokeTimeout >= poll {
		r.add("REVOKE_TIMEOUT", "a wait of %v would get the member evicted; keep it below %sMAX_POLL_INTERVAL (%v), or raise that",
			c.RevokeTimeout, prefix, poll)
	}
	if poll > 0 && c.SessionTimeout > poll {
		r.add("SESSION_TIMEOUT", "%v is longer than %sMAX_POLL_INTERVAL (%v); lower it, or raise that", c.SessionTimeout, prefix, poll)
	}
}

func (c Config) checkSizes(r report) {
	inRange(r, "MEMORY", c.Memory, 16*KiB, math.MaxInt64, "128MiB")
	inRange(r, "FETCH_SIZE", c.Consumer.FetchSize, KiB, GiB, "8MiB")
	inRange(r, "PARTITION_FETCH_SIZE", c.Consumer.PartitionFetchSize, KiB, GiB, "1MiB")
	inRange(r, "MAX_RECORD_SIZE", c.Producer.MaxRecordSize, KiB, GiB, "1MiB")
}

// inRange lets zero pass, since it means the default. Too little is most often a forgotten unit.
func inRange[T ~int64](r report, variable string, value, least, most T, example string) {
	switch {
	case value != 0 && value < least:
		r.add(variable, "%v is too little; give at least %v, with a unit, such as %s", value, least, example)
	case value > most:
		r.add(variable, "%v is too much; give at most %v", value, most)
	}
}

func (c Cluster) check(r report) {
	if len(c.Brokers) == 0 {
		r.add("BROKERS", "not set; give host:port, or several with commas between")
	}
	remote := false
	for _, broker := range c.Brokers {
		host, ok := splitAddress(broker)
		remote = remote || !isLoopback(host)
		_, address, hasScheme := strings.Cut(broker, "://")
		switch {
		case strings.Contains(broker, "@"):
			r.add("BROKERS", "an address holds credentials; move them to %[1]sSASL_USER and %[1]sSASL_PASSWORD", r.prefix)
		case hasScheme:
			r.add("BROKERS", "%q has a scheme; write %q, and set %sTLS_ENABLED=true for TLS", broker, address, r.prefix)
		case !ok || !hostName.MatchString(host) || strings.HasSuffix(broker, ":0"):
			r.add("BROKERS", "%q is not host:port; write it like kafka-1:9092,kafka-2:9092", broker)
		}
	}
	c.TLS.check(r.within("TLS_"))
	c.SASL.check(r.within("SASL_"))
	if m := c.SASL.Mechanism; (m == Plain || m == OAuthBearer) && remote && !c.TLS.On() && !c.SASL.Cleartext {
		r.add("SASL_MECHANISM", "%s without TLS sends its secret in the clear; set %[2]sTLS_ENABLED=true, or %[2]sSASL_CLEARTEXT=true if the network is trusted",
			m, r.prefix)
	}
}

// isLoopback goes by the text alone, since what a name resolves to can change after the check.
func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}

func splitAddress(address string) (host string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return host, err == nil
}

func (t TLS) check(r report) {
	if (t.CertFile == "") != (t.KeyFile == "") {
		r.add("CERT_FILE", "mutual TLS needs both this and %sKEY_FILE; set both, or neither", r.prefix)
	}
	if t.SkipVerify && t.CAFile != "" {
		r.add("SKIP_VERIFY", "would ignore %sCA_FILE; unset one", r.prefix)
	}
}

func (s SASL) check(r report) {
	hasPassword := checkPassword(r, s.Password, s.PasswordFile)
	tokenSources := count(s.TokenFile != "", s.TokenURL != "", s.TokenSource != nil)
	needsLogin := false
	switch s.Mechanism {
	case "":
		if s.User != "" || hasPassword || tokenSources > 0 || s.Keytab != "" {
			r.add("MECHANISM", "not set, so the credentials would go unused; use one of %s, %s, %s, %s, %s",
				Plain, ScramSHA256, ScramSHA512, OAuthBearer, Kerberos)
		}
	case Plain, ScramSHA256, ScramSHA512:
		needsLogin = true
	case OAuthBearer:
		if tokenSources != 1 {
			r.add("MECHANISM", "%s needs one source of tokens; set exactly one of %[2]sTOKEN_FILE, %[2]sTOKEN_URL and SASL.TokenSource",
				s.Mechanism, r.prefix)
		}
		if needsLogin = s.TokenURL != ""; needsLogin {
			checkURL(r, "TOKEN_URL", s.TokenURL, !s.Cleartext)
		}
	case Kerberos:
		if s.User == "" && (s.Keytab != "" || hasPassword) {
			r.add("USER", "not set; give the Kerberos principal")
		}
	default:
		oneOf(r, "MECHANISM", s.Mechanism, Plain, ScramSHA256, ScramSHA512, OAuthBearer, Kerberos)
	}
	if needsLogin && s.User == "" {
		r.add("USER", "not set, and %s needs it; give the user's name or the client's id", s.Mechanism)
	}
	if needsLogin && !hasPassword {
		r.add("PASSWORD", "not set, and %s needs it; set it or %sPASSWORD_FILE", s.Mechanism, r.prefix)
	}
}

func (g Registry) check(r report) {
	hasPassword := checkPassword(r, g.Password, g.PasswordFile)
	if len(g.URLs) == 0 && (g.User != "" || g.Token != "" || g.TLS.On()) {
		r.add("URL", "not set, so the other registry settings would go unused; write it like https://registry:8081")
	}
	for _, address := range g.URLs {
		checkURL(r, "URL", address, (g.User != "" || g.Token != "") && !g.Cleartext)
	}
	if hasPassword && g.User == "" {
		r.add("USER", "not set, so the password would go unused; give the user's name")
	}
	if g.Token != "" && g.User != "" {
		r.add("TOKEN", "takes the place of %sUSER; unset one", r.prefix)
	}
	g.TLS.check(r.within("TLS_"))
	oneOf(r, "SUBJECTS", g.Subjects, SubjectTopic, SubjectRecord, SubjectTopicRecord)
}

func checkPassword(r report, given Secret, file string) (present bool) {
	if given != "" && file != "" {
		r.add("PASSWORD", "set together with %sPASSWORD_FILE; unset one", r.prefix)
	}
	return given != "" || file != ""
}

// checkURL never quotes the address, which may hold a password.
func checkURL(r report, variable, address string, needsTLS bool) {
	switch u, err := url.Parse(address); {
	case err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https"):
		r.add(variable, "not an HTTP address; write it like https://host:port")
	case u.User != nil:
		r.add(variable, "the address holds credentials; move them to %[1]sUSER and %[1]sPASSWORD", r.prefix)
	case needsTLS && u.Scheme == "http" && !isLoopback(u.Hostname()):
		r.add(variable, "http:// sends the credentials in the clear; use https://, or set %sCLEARTEXT=true if the network is trusted", r.prefix)
	}
}

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

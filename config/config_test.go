package config_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxharbor/harbor/config"
)

// parse reads variables that are written without their HARBOR_, over a minimal valid set.
func parse(t *testing.T, variables ...string) config.Config {
	t.Helper()
	environ := []string{"HARBOR_SERVICE=svc", "HARBOR_BROKERS=k:1"}
	for _, v := range variables {
		environ = append(environ, "HARBOR_"+v)
	}
	c, err := config.Parse(environ)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// wantLines checks that err has one line for each part, which holds it.
func wantLines(t *testing.T, err error, parts ...string) {
	t.Helper()
	var lines []string
	if err != nil {
		lines = strings.Split(err.Error(), "\n")
	}
	if !slices.EqualFunc(lines, parts, strings.Contains) {
		t.Errorf("got:\n%v\nwant lines with %q", err, parts)
	}
}

func TestParseTakesInputAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	messy, err := config.Parse([]string{
		"\ufeffHARBOR_SERVICE= svc\r", "HARBOR_BROKERS= A:1 , [::1]:2,a:1,\r", "HARBOR_INSTANCE=i", "HARBOR_NAMING=Dotted ", "HARBOR_START=",
		"HARBOR_MEMORY=64 mb", "HARBOR_LINGER=5MS", "HARBOR_TLS_ENABLED=Yes", "HARBOR_ASSIGNOR=Range, roundrobin",
		"HARBOR_SASL_MECHANISM=scram-sha-512", "HARBOR_SASL_USER=u", "HARBOR_SASL_PASSWORD= p=$q \r",
		"HARBOR_RAW=debug=broker, topic, a.b = c=d,", "HARBOR_LISTENER_ORDERS=retry=1s|2s,order=key",
		"HARBOR_CLUSTER_EU_WEST_BROKERS=e:1", "HARBOR_CLUSTER_EU_WEST_TLS_CA_FILE=ca.pem", "PATH=/bin", "HARBOR_REFRESH=x", "HARBOR_REFRESH=1s",
	})
	clean := config.Config{
		Service: "svc", Brokers: []string{"a:1", "[::1]:2"}, Instance: "i", Naming: config.NamingDotted, Memory: 64_000_000, Refresh: time.Second,
		TLS:       config.TLS{Enabled: true},
		SASL:      config.SASL{Mechanism: config.ScramSHA512, User: "u", Password: " p=$q "},
		Raw:       map[string]string{"debug": "broker,topic", "a.b": "c=d"},
		Listeners: map[string]string{"ORDERS": "retry=1s|2s,order=key"},
		Clusters:  map[string]config.Cluster{"EU_WEST": {Brokers: []string{"e:1"}, TLS: config.TLS{CAFile: "ca.pem"}}},
		Consumer:  config.Consumer{Assignors: []config.Assignor{config.Range, config.RoundRobin}},
		Producer:  config.Producer{Linger: 5 * time.Millisecond},
	}
	if got, want := messy.WithDefaults(), clean.WithDefaults(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v\ngot  %+v\nwant %+v", err, got, want)
	}
	wantLines(t, messy.Check())
}

func TestFromEnv(t *testing.T) {
	t.Setenv("HARBOR_SERVICE", "from-env")
	if c, _ := config.FromEnv(); c.Service != "from-env" {
		t.Errorf("Service = %q", c.Service)
	}
	if c, _ := config.Parse(nil); c.Service != "" {
		t.Errorf("Parse read the process's environment: %q", c.Service)
	}
}

func TestParseReportsEveryBadValue(t *testing.T) {
	t.Parallel()
	_, err := config.Parse([]string{
		"HARBOR_CLUSTER_EU_TLS_ENABLED=maybe", "HARBOR_DLQ_RETENTION=30d", "HARBOR_MEMORY=lots", "HARBOR_RAW=hunter2", "HARBOR_SESSION_TIMEOUT=45",
	})
	wantLines(t, err,
		`HARBOR_CLUSTER_EU_TLS_ENABLED: "maybe" is neither`, `HARBOR_DLQ_RETENTION: "30d" is not a duration; did you mean "720h"?`,
		`HARBOR_MEMORY: "lots" is not a size`, "HARBOR_RAW: a value has no name; write name=value,name=value", `HARBOR_SESSION_TIMEOUT: "45" is not a duration`)
}

func TestWarnings(t *testing.T) {
	t.Parallel()
	for name, hint := range map[string]string{
		"HARBOR_SASL_PASWORD":           `did you mean "HARBOR_SASL_PASSWORD"?`,
		"harbor_brokers":                `did you mean "HARBOR_BROKERS"?`,
		"HARBOR_LISTENERS_ORDERS":       `did you mean "HARBOR_LISTENER_ORDERS"?`,
		"HARBOR_CLUSTER_EU_WEST_BROKER": `did you mean "HARBOR_CLUSTER_EU_WEST_BROKERS"?`,
		"HARBOR_CLUSTER_BROKERS":        "a cluster's variables look like HARBOR_CLUSTER_<NAME>_BROKERS",
		"HARBOR_USER":                   "use one of HARBOR_SASL_USER, HARBOR_REGISTRY_USER",
		"HARBOR_ZZZ":                    "docs/configuration.md lists the variables",
	} {
		c, err := config.Parse([]string{name + "=hunter2"})
		if want := []string{`unknown variable "` + name + `"; ` + hint}; err != nil || !slices.Equal(c.WithDefaults().Warnings(), want) {
			t.Errorf("%s: %q, %v", name, c.Warnings(), err)
		}
	}

	c := parse(t, "SERVICE_HOST=10.0.0.1", "SERVICE_PORT=80", "SERVICE_PORT_HTTP=80", "PORT=tcp://10.0.0.1:80", "PORT_80_TCP=tcp://10.0.0.1:80",
		"CORE_PORT_80_TCP_PROTO=tcp", "CORE_SERVICE_HOST=fd00::1", "LISTENER_API_PORT=tcp://10.0.0.1:80", "LISTENER_CUSTOMER_SERVICE_HOST=off")
	if len(c.Warnings()) > 0 || len(c.Listeners) != 1 || c.Override("CustomerServiceHost") != "off" {
		t.Errorf("under Kubernetes: warnings %q, listeners %v", c.Warnings(), c.Listeners)
	}
}

func TestWithDefaults(t *testing.T) {
	t.Parallel()
	build := func() config.Config {
		return parse(t, "RAW=a=b", "LISTENER_A=off", "CLUSTER_EU_BROKERS=E:1", "CLUSTER_EU_RAW=a=b", "SASL_SCOPES=s", "REGISTRY_URL=http://r", "ASSIGNOR=range")
	}
	given := build()
	filled := given.WithDefaults()
	if again := filled.WithDefaults(); !reflect.DeepEqual(again, filled) {
		t.Errorf("a second call changed %+v to %+v", filled, again)
	}
	if filled.Instance == given.WithDefaults().Instance {
		t.Errorf("two apps share the instance %q", filled.Instance)
	}
	filled.Raw["a"], filled.Listeners["A"], filled.Clusters["EU"].Raw["a"], filled.Clusters["EU"].Brokers[0] = "x", "x", "x", "x"
	filled.Brokers[0], filled.SASL.Scopes[0], filled.Registry.URLs[0], filled.Consumer.Assignors[0] = "x", "x", "x", "x"
	if !reflect.DeepEqual(given, build()) {
		t.Errorf("the caller's Config became %+v", given)
	}
	if short := parse(t, "MAX_POLL_INTERVAL=10s").WithDefaults(); short.SessionTimeout != 10*time.Second || short.RevokeTimeout != 5*time.Second {
		t.Errorf("under a short poll interval: session %v, revoke %v", short.SessionTimeout, short.RevokeTimeout)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	for variables, want := range map[string][]string{
		"MAX_POLL_INTERVAL=10s ADMIN_ADDR=:0 LINGER=500us":            nil,
		"STATIC_MEMBERSHIP=true INSTANCE=pod-0":                       nil,
		"SASL_MECHANISM=oauthbearer SASL_TOKEN_FILE=f TLS_ENABLED=1":  nil,
		"SASL_MECHANISM=gssapi SASL_USER=u SASL_KEYTAB=f":             nil,
		"SERVICE= BROKERS=,":                                          {"HARBOR_SERVICE: not set", "HARBOR_BROKERS: not set"},
		"SERVICE=a.b INSTANCE=a/b":                                    {`use "a-b"`, "HARBOR_INSTANCE"},
		"SERVICE=é":                                                   {"ASCII"},
		"STATIC_MEMBERSHIP=true":                                      {"set HARBOR_INSTANCE"},
		"BROKERS=k,SSL://k:1,u:hunter2@k:1,k:99999,:1,k:0":            {"host:port", `write "k:1"`, "credentials", "99999", `":1"`, "k:0"},
		"REVOKE_TIMEOUT=5m SESSION_TIMEOUT=6m":                        {"HARBOR_REVOKE_TIMEOUT: a wait of 5m0s", "HARBOR_SESSION_TIMEOUT"},
		"SHUTDOWN_TIMEOUT=30ns FETCH_WAIT=-1s SEND_TIMEOUT=577h":      {"SHUTDOWN_TIMEOUT: 30ns is too little", "FETCH_WAIT", "at most 576h"},
		"MEMORY=128 FETCH_SIZE=2GiB":                                  {"HARBOR_MEMORY: 128B is too little", "at most 1GiB"},
		"CREATE_TOPICS=x START=x ON_ABORT=x GROUP_PROTOCOL=x":         {"failure, all, none", "strict, background", "stop, exit", "classic, consumer"},
		"ASSIGNOR=range,round-robin COMPRESSION=zst PARTITIONER=x":    {`"roundrobin"?`, `"zstd"?`, "murmur2, crc32, fnv1a"},
		"ADMIN_ADDR=8080":                                             {":8080"},
		"TLS_KEY_FILE=f TLS_SKIP_VERIFY=1 TLS_CA_FILE=f":              {"HARBOR_TLS_CERT_FILE", "would ignore HARBOR_TLS_CA_FILE"},
		"SASL_PASSWORD=hunter2 SASL_PASSWORD_FILE=f":                  {"unset one", "HARBOR_SASL_MECHANISM: not set"},
		"SASL_MECHANISM=scram-sha256":                                 {`"SCRAM-SHA-256"?`},
		"SASL_MECHANISM=oauthbearer TLS_ENABLED=1":                    {"exactly one of HARBOR_SASL_TOKEN_FILE, HARBOR_SASL_TOKEN_URL"},
		"SASL_MECHANISM=oauthbearer SASL_TOKEN_URL=idp TLS_ENABLED=1": {"TOKEN_URL: not an HTTP address", "SASL_USER", "SASL_PASSWORD"},
		"SASL_MECHANISM=gssapi SASL_KEYTAB=f":                         {"principal"},
		"CLUSTER_EU_SASL_MECHANISM=plain":                             {"HARBOR_CLUSTER_EU_BROKERS", "HARBOR_CLUSTER_EU_SASL_USER", "HARBOR_CLUSTER_EU_SASL_PASSWORD_FILE"},
		"LISTENER_OrderEvents=off LISTENER_ORDER_EVENTS=tx":           {"HARBOR_LISTENER_ORDER_EVENTS: "},
		"REGISTRY_URL=https://u:hunter2@r REGISTRY_PASSWORD=p":        {"credentials", "HARBOR_REGISTRY_USER"},
		"REGISTRY_USER=u REGISTRY_TOKEN=hunter2 REGISTRY_SUBJECTS=x":  {"HARBOR_REGISTRY_URL", "HARBOR_REGISTRY_TOKEN", "topic-record"},
	} {
		t.Run(variables, func(t *testing.T) {
			t.Parallel()
			c := parse(t, strings.Fields(variables)...)
			for _, err := range []error{c.Check(), c.WithDefaults().Check()} {
				wantLines(t, err, want...)
				if err != nil && strings.Contains(err.Error(), "hunter2") {
					t.Errorf("a secret is in %v", err)
				}
			}
		})
	}
}

func TestCheckRefusesSecretsInTheClear(t *testing.T) {
	t.Parallel()
	const (
		login    = "SASL_USER=u SASL_PASSWORD=hunter2 "
		plain    = login + "SASL_MECHANISM=plain "
		oauth    = login + "SASL_MECHANISM=oauthbearer TLS_ENABLED=1 SASL_TOKEN_URL="
		eu       = "CLUSTER_EU_BROKERS=e:1 CLUSTER_EU_SASL_MECHANISM=oauthbearer CLUSTER_EU_SASL_TOKEN_FILE=f "
		registry = "REGISTRY_TOKEN=hunter2 REGISTRY_URL="

		toBroker   = "HARBOR_SASL_MECHANISM: PLAIN without TLS sends its secret in the clear; set HARBOR_TLS_ENABLED=true, or HARBOR_SASL_CLEARTEXT=true"
		toEU       = "OAUTHBEARER without TLS sends its secret in the clear; set HARBOR_CLUSTER_EU_TLS_ENABLED=true, or HARBOR_CLUSTER_EU_SASL_CLEARTEXT=true"
		toTokenURL = "HARBOR_SASL_TOKEN_URL: http:// sends the credentials in the clear; use https://, or set HARBOR_SASL_CLEARTEXT=true"
		toRegistry = "HARBOR_REGISTRY_URL: http:// sends the credentials in the clear; use https://, or set HARBOR_REGISTRY_CLEARTEXT=true"
	)
	for variables, want := range map[string][]string{
		plain:                      {toBroker},
		plain + "TLS_CA_FILE=f":    nil,
		plain + "SASL_CLEARTEXT=1": nil,
		plain + "BROKERS=LocalHost:1,127.0.0.1:1,127.8.9.1:1,[::1]:1,[::ffff:127.0.0.1]:1": nil,
		plain + "BROKERS=localhost:1,k:1,l:1":                                              {toBroker},
		plain + "BROKERS=localhost.example:1":                                              {toBroker},
		plain + "BROKERS=127.0.0.1.example:1":                                              {toBroker},
		plain + "BROKERS=0.0.0.0:1":                                                        {toBroker},
		login + "SASL_MECHANISM=scram-sha-256":                                             nil,

		eu + "TLS_ENABLED=1 SASL_CLEARTEXT=1": {toEU},
		eu + "CLUSTER_EU_SASL_CLEARTEXT=1":    nil,

		oauth + "HTTP://idp/?key=hunter2":        {toTokenURL},
		oauth + "http://idp BROKERS=localhost:1": {toTokenURL},
		oauth + "http://idp SASL_CLEARTEXT=1":    nil,
		oauth + "http://[::1]:80/token":          nil,
		oauth + "https://idp":                    nil,

		registry + "https://r,http://s":              {toRegistry},
		registry + "http://r REGISTRY_TLS_ENABLED=1": {toRegistry},
		registry + "http://r SASL_CLEARTEXT=1":       {toRegistry},
		registry + "http://r REGISTRY_CLEARTEXT=1":   nil,
		registry + "http://LOCALHOST:8081,https://r": nil,

		"REGISTRY_URL=http://r REGISTRY_USER=u REGISTRY_PASSWORD=hunter2": {toRegistry},
		"REGISTRY_URL=http://r": nil,
	} {
		t.Run(variables, func(t *testing.T) {
			t.Parallel()
			err := parse(t, strings.Fields(variables)...).Check()
			wantLines(t, err, want...)
			if err != nil && strings.Contains(err.Error(), "hunter2") {
				t.Errorf("a secret is in %v", err)
			}
		})
	}
}

func TestNames(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"OrderEvents": "ORDER_EVENTS", " order-events ": "ORDER_EVENTS", "order.events": "ORDER_EVENTS", "HTTPEvents": "HTTP_EVENTS",
		"OrdersV2": "ORDERS_V2", "S3Uploads": "S3_UPLOADS", "2fa": "2FA", "k8s": "K8S", "aBcDe": "A_BC_DE", "ÜberÄrger": "ÜBER_ÄRGER",
	} {
		if got := config.EnvName(name); got != want || config.EnvName(got) != got {
			t.Errorf("EnvName(%q) = %q and then %q, want %q", name, got, config.EnvName(got), want)
		}
	}

	c := parse(t, "CLUSTER_EU_WEST_BROKERS=e:1", "LISTENER_ORDER_EVENTS=off")
	if c.Override("OrderEvents") != "off" || c.Override("Order") != "" {
		t.Errorf("overrides are looked up wrongly in %v", c.Listeners)
	}
	for name, want := range map[string]string{"": "k:1", "eu-west": "e:1", "EuWest": "e:1"} {
		if cluster, err := c.Cluster(name); err != nil || cluster.Brokers[0] != want {
			t.Errorf("Cluster(%q) = %v, %v", name, cluster, err)
		}
	}
	_, err := c.Cluster("eu-wst")
	wantLines(t, err, `unknown cluster "eu-wst"; set HARBOR_CLUSTER_EU_WST_BROKERS, or did you mean "EU_WEST"?`)
}

func TestSize(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"128MiB": "128MiB", "64mb": "62500KiB", "1024": "1KiB", " 1.5 gib ": "1536MiB", "512Mi": "512MiB", "0": "0B", "1025": "1025B",
		"": "", "-1": "", "1,5MiB": "", "MiB": "", "9EiB": "", "99999999999999999999999": "",
	} {
		var size config.Size
		if err := size.UnmarshalText([]byte(text)); (err != nil) != (want == "") || err == nil && size.String() != want {
			t.Errorf("%q gives %v, %v; want %q", text, size, err, want)
		}
	}
}

// Package kafka makes Kafka clients from the settings, and holds the calls that several roles share.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/auth"
)

const (
	// CallTimeout bounds one request to the cluster, with its retries.
	CallTimeout = 10 * time.Second
	// FailoverTimeout bounds a call that must outlast the loss of a broker. By default, Kafka replaces a lost broker
	// after 9 s, and takes a few seconds more if that broker was the controller.
	FailoverTimeout = 20 * time.Second
	retryInterval   = 200 * time.Millisecond
)

// CoordinatorID is both the transactional id of a group's coordinators, and the consumer group that holds their
// offset on the control topic. Its form must never change: two releases that disagreed would not fence each other.
func CoordinatorID(group string) string { return "icefence-" + group + "-coordinator" }

// NewClient returns a client for the configured cluster. It does not connect yet.
func NewClient(cfg *Options, log zerolog.Logger, opts ...kgo.Opt) (*kgo.Client, error) {
	// A proxy in front of a dead broker closes new connections, which the client would take for a wrong password.
	watched := []kgo.Opt{kgo.Dialer(monitorOf(cfg, log).dial), kgo.AlwaysRetryEOF()}
	return newClient(cfg, log, append(watched, opts...)...)
}

// newClient returns a client that bypasses the monitor. It is for diagnosing one address.
func newClient(cfg *Options, log zerolog.Logger, opts ...kgo.Opt) (*kgo.Client, error) {
	shared := []kgo.Opt{
		kgo.SeedBrokers(cfg.Brokers...),
		kgo.ClientID("icefence"),
		kgo.WithLogger(clientLog{log}),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(failures int) time.Duration {
			return min(25*time.Millisecond<<min(failures, 6), time.Second)
		}),
	}
	client, err := kgo.NewClient(slices.Concat(shared, securityOptions(cfg), opts)...)
	if err != nil {
		return nil, fmt.Errorf("brokers %s: %w", strings.Join(cfg.Brokers, ","), err)
	}
	return client, nil
}

// Pause waits for d, or until ctx ends.
func Pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Retry repeats a call until ctx ends, for as long as it fails with a network error or a retriable Kafka error.
func Retry(ctx context.Context, cfg *Options, call func() error) error {
	for {
		err := call()
		_, network := errors.AsType[net.Error](err)
		transient := network || kerr.IsRetriable(err) || errors.Is(err, io.EOF)
		if !transient || IsLasting(Explain(cfg, err)) {
			return err
		}
		Pause(ctx, retryInterval)
		if ctx.Err() != nil {
			return NameSilentBrokers(cfg, err)
		}
	}
}

// LastingError is a failure that retries will not cure.
type LastingError struct {
	Cause error
	// Remedy is empty if Cause already states the remedy.
	Remedy string
}

func (e *LastingError) Error() string { return strings.TrimSuffix(e.Cause.Error()+"; "+e.Remedy, "; ") }

func (e *LastingError) Unwrap() error { return e.Cause }

// Explain adds a remedy to an error that needs an operator, and marks it as a [*LastingError]. To a timeout it adds the
// brokers that do not answer. It returns any other error unchanged.
func Explain(cfg *Options, err error) error {
	if IsLasting(err) {
		return err
	}
	if auth.IsSetting(err) {
		return &LastingError{Cause: err}
	}
	if remedy := signInRemedy(cfg.Settings, err); remedy != "" {
		return &LastingError{Cause: err, Remedy: remedy}
	}
	cause, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		if errors.Is(err, context.DeadlineExceeded) {
			return NameSilentBrokers(cfg, err)
		}
		return err
	}
	id := CoordinatorID(cfg.Group)
	topic := cfg.ControlTopic
	remedy := map[*kerr.Error]string{
		kerr.TransactionalIDAuthorizationFailed: "grant Write on the transactional id " + id,
		kerr.GroupAuthorizationFailed:           "grant Read on the groups " + cfg.Group + " and " + id,
		kerr.TopicAuthorizationFailed: "grant Read on the source topics, and Read and Write on the topic " +
			topic + ", with Create if it is missing",
		kerr.ClusterAuthorizationFailed:  "grant Write on the topic " + topic,
		kerr.UnsupportedVersion:          "upgrade to a broker that has transactions and topic ids",
		kerr.UnsupportedForMessageFormat: "upgrade the topic's message format, which has no transactions",
		kerr.InvalidTransactionTimeout:   "raise the broker's transaction.max.timeout.ms to at least 10000",
		kerr.OffsetMetadataTooLarge:      "raise the broker's offset.metadata.max.bytes to at least 256",
		kerr.InvalidRecord:               "set cleanup.policy=delete on the topic " + topic,
		kerr.PolicyViolation:             "create the topic " + topic + " yourself, with one partition",
		kerr.MessageTooLarge: "raise max.message.bytes of the topic " + topic + " to 8388608; " +
			"if it has that, add workers, so that each reports fewer partitions and tables",
		kerr.InvalidSessionTimeout: "set `kafka.session-timeout` within " +
			"the broker's group.min.session.timeout.ms and group.max.session.timeout.ms",
		kerr.InconsistentGroupProtocol: "stop the other program that uses the group " +
			cfg.Group + ", or choose another `group`",
	}[cause]
	if remedy == "" {
		return err
	}
	return &LastingError{Cause: err, Remedy: remedy}
}

// IsLasting reports whether err holds a [*LastingError].
func IsLasting(err error) bool {
	_, lasting := errors.AsType[*LastingError](err)
	return lasting
}

// clientLog logs franz-go's warnings at debug level. The warnings that matter are also returned as errors.
type clientLog struct{ log zerolog.Logger }

func (l clientLog) Level() kgo.LogLevel {
	if l.log.GetLevel() > zerolog.DebugLevel {
		return kgo.LogLevelNone
	}
	return kgo.LogLevelWarn
}

func (l clientLog) Log(_ kgo.LogLevel, message string, fields ...any) {
	l.log.Debug().Fields(fields).Msg("kafka client: " + message)
}

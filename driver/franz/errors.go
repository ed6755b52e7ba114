package franz

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fxharbor/harbor/driver"
)

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// classify wraps err in each of the driver's errors that applies to it.
func classify(err error) error {
	add := func(kind error, applies bool) {
		if applies && !errors.Is(err, kind) {
			err = fmt.Errorf("%w: %w", kind, err)
		}
	}
	add(driver.ErrClosed, errors.Is(err, kgo.ErrClientClosed))
	add(driver.ErrDenied, denied(err))
	add(driver.ErrUnknownTopic, unknownTopic(err))
	add(driver.ErrTooLarge, tooLarge(err))
	return err
}

// answered reports whether err is a broker's answer rather than the lack of one.
func answered(err error) bool {
	_, ok := errors.AsType[*kerr.Error](err)
	return ok
}

func denied(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return true
	}
	// crypto/tls exports no type for the alert with which a broker rejects our certificate.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return true
	}
	return isAny(err, driver.ErrDenied, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed)
}

func unknownTopic(err error) bool {
	return isAny(err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID)
}

// unknownID reports whether a topic has lost the id by which franz-go knows it, or a broker has yet to learn it.
func unknownID(err error) bool { return errors.Is(err, kerr.UnknownTopicID) }

func tooLarge(err error) bool {
	return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge)
}

// badBatch reports whether a broker refused a whole batch for what may be one record's fault.
func badBatch(err error) bool {
	return tooLarge(err) || isAny(err, kerr.InvalidRecord, kerr.InvalidTimestamp)
}

// badTopic reports whether a topic takes no records from this client as things stand.
func badTopic(err error) bool {
	return unknownTopic(err) || isAny(err, kerr.TopicAuthorizationFailed, kerr.InvalidTopicException)
}

// transient reports whether the same request may yet succeed.
func transient(err error) bool {
	if denied(err) || unknownTopic(err) || errors.Is(err, kerr.CorruptMessage) {
		return false
	}
	return !answered(err) || kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions)
}

// transientOrUnknown also waits for a new topic to reach every broker.
func transientOrUnknown(err error) bool {
	return transient(err) || unknownTopic(err)
}

// refusal turns a broker's error code into an error about subject, with the broker's own words.
func refusal(subject any, code int16, message *string) error {
	switch err := kerr.ErrorForCode(code); {
	case err == nil:
		return nil
	case message == nil || *message == "":
		return fmt.Errorf("%v: %w", subject, err)
	default:
		return fmt.Errorf("%v: %w (%s)", subject, err, *message)
	}
}

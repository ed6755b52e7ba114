//go:build cgo

package confluent

import (
	"errors"
	"fmt"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/fxharbor/harbor/driver"
)

var errClosed = fmt.Errorf("confluent: %w", driver.ErrClosed)

// classify wraps one of librdkafka's errors in those of package driver that apply.
func classify(err error) error {
	cause, ok := errors.AsType[kafka.Error](err)
	if !ok {
		return err
	}
	if kind := kindOf(cause); kind != nil {
		err = wrap(kind, err)
	}
	if cause.IsFatal() || cause.Code() == kafka.ErrFatal {
		err = wrap(driver.ErrFatal, err)
	}
	return err
}

func kindOf(err kafka.Error) error {
	switch err.Code() {
	case kafka.ErrAuthentication, kafka.ErrSaslAuthenticationFailed, kafka.ErrUnsupportedSaslMechanism,
		kafka.ErrTopicAuthorizationFailed, kafka.ErrGroupAuthorizationFailed,
		kafka.ErrClusterAuthorizationFailed, kafka.ErrTransactionalIDAuthorizationFailed:
		return driver.ErrDenied
	case kafka.ErrSsl, kafka.ErrTransport:
		// Only OpenSSL's words tell a rejected certificate from a broken connection.
		for _, words := range []string{"certificate verify failed", "SSL alert number"} {
			if strings.Contains(err.Error(), words) {
				return driver.ErrDenied
			}
		}
	case kafka.ErrUnknownTopic, kafka.ErrUnknownTopicOrPart, kafka.ErrUnknownPartition:
		return driver.ErrUnknownTopic
	case kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge:
		return driver.ErrTooLarge
	case kafka.ErrFenced, kafka.ErrProducerFenced, kafka.ErrFencedInstanceID, kafka.ErrUnreleasedInstanceID:
		return driver.ErrFenced
	default:
	}
	return nil
}

// wrap marks err as being of a kind, unless it is already.
func wrap(kind, err error) error {
	if errors.Is(err, kind) {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}

// codeOf returns librdkafka's code for err, or ErrNoError if err is not librdkafka's.
func codeOf(err error) kafka.ErrorCode {
	cause, _ := errors.AsType[kafka.Error](err)
	return cause.Code()
}

// failure turns the error field of a result into an error, or nil.
func failure(err kafka.Error) error {
	if err.Code() == kafka.ErrNoError {
		return nil
	}
	return classify(err)
}

// unanswered reports whether err says only that no broker could answer yet.
func unanswered(err error) bool {
	switch codeOf(err) {
	case kafka.ErrTimedOut, kafka.ErrTimedOutQueue, kafka.ErrTransport, kafka.ErrAllBrokersDown,
		kafka.ErrDestroyBroker, kafka.ErrWaitCoord, kafka.ErrRequestTimedOut,
		kafka.ErrLeaderNotAvailable, kafka.ErrNotLeaderForPartition, kafka.ErrOffsetNotAvailable,
		kafka.ErrUnknownLeaderEpoch, kafka.ErrFencedLeaderEpoch, kafka.ErrReplicaNotAvailable, kafka.ErrBrokerNotAvailable,
		kafka.ErrNotCoordinator, kafka.ErrCoordinatorNotAvailable, kafka.ErrCoordinatorLoadInProgress,
		kafka.ErrUnstableOffsetCommit, kafka.ErrConcurrentTransactions:
		return true
	default:
		return false
	}
}

// during says what the driver was doing when err happened. It returns nil for nil.
func during(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("confluent: %s: %w", action, classify(err))
}

package harmovela

import (
	"fmt"

	"github.com/fxharbor/harbor/codec"
)

// The codes of the errors that this package makes.
const (
	CodeInvalidEnvelope      = "invalid_envelope"
	CodeInvalidEventType     = "invalid_event_type"
	CodeUnsupportedVersion   = "unsupported_version"
	CodeInvalidPayload       = "invalid_payload"
	CodeSubscriptionRejected = "subscription_rejected"
	// CodeProcessingFailed rejects an event whose handler failed for good with no [*Error] of its own.
	CodeProcessingFailed = "processing_failed"
)

// An Error is a refusal, as event.rejected carries it. A handler may return one to choose the code and the
// message, which every session can read. The text of its other errors is not sent.
type Error struct {
	Code      string         `json:"code"`
	Message   string         `json:"message"`
	Retryable bool           `json:"retryable"` // It tells the sender. For no retry here, use listener.Permanent.
	Details   map[string]any `json:"details,omitempty"`
}

func (e *Error) Error() string { return "harmovela: " + e.Code + ": " + e.Message }

// Is makes a validation failure a [codec.ErrInvalid].
func (e *Error) Is(target error) bool {
	return target == codec.ErrInvalid && (e.Code == CodeInvalidEnvelope || e.Code == CodeInvalidEventType || e.Code == CodeUnsupportedVersion)
}

func refuse(code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func mustBe(name, what string) error { return refuse(CodeInvalidEnvelope, "%s must be %s", name, what) }

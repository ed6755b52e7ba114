// Package nest reads and writes the request and reply headers of NestJS's Kafka transport.
package nest

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/fxharbor/harbor/internal/trail"
	"github.com/fxharbor/harbor/record"
)

const (
	headerID        = "kafka_correlationId"
	headerTopic     = "kafka_replyTopic"
	headerPartition = "kafka_replyPartition"
	headerError     = "kafka_nest-err"
	headerLast      = "kafka_nest-is-disposed"
)

const maxMessage = 1024

// ReplyTopic is where NestJS's client expects the replies to a topic's requests.
func ReplyTopic(topic string) string { return topic + ".reply" }

// An Address is where a request wants its reply.
type Address struct {
	ID string
	record.TopicPartition
}

// AddressOf reads a request's address. As in NestJS, a record that lacks the id or the topic is an
// event, which wants no reply, and one that lacks the partition takes any.
func AddressOf(headers record.Headers) (to Address, wanted bool, err error) {
	to.ID, to.Topic, to.Partition = headers.Get(headerID), headers.Get(headerTopic), record.AnyPartition
	if to.ID == "" || to.Topic == "" {
		return Address{}, false, nil
	}
	if text := strings.TrimSpace(headers.Get(headerPartition)); text != "" {
		partition, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return to, true, errors.New(headerPartition + " is not a partition; send a whole number from 0")
		}
		to.Partition = int32(partition)
	}
	return to, true, nil
}

// Stamp makes a record a request that wants its reply here.
func (a Address) Stamp(r *record.Record) {
	r.Headers.Set(headerID, a.ID)
	r.Headers.Set(headerTopic, a.Topic)
	r.Headers.Set(headerPartition, strconv.Itoa(int(a.Partition)))
}

// Reply is a request's last reply, as yet without a value.
func (a Address) Reply() record.Record {
	return record.Record{Topic: a.Topic, Partition: a.Partition, Headers: record.Headers{
		{Key: headerID, Value: []byte(a.ID)}, {Key: headerLast, Value: []byte{0}},
	}}
}

type failure struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

// Failure is a reply in the form of an RpcException.
func (a Address) Failure(message string) record.Record {
	text, _ := json.Marshal(failure{"error", trail.Clip(message, maxMessage)}) // Strings always encode.
	r := a.Reply()
	r.Headers = append(r.Headers, record.Header{Key: headerError, Value: text})
	return r
}

// IDOf returns the id of the request that a reply answers.
func IDOf(reply *record.Record) string { return reply.Headers.Get(headerID) }

// IsLast reports whether r is a reply after which its request gets no more.
func IsLast(r *record.Record) bool {
	_, last := r.Headers.Lookup(headerLast)
	_, failed := r.Headers.Lookup(headerError)
	return last || failed
}

// FailureOf returns a reply's error: its message, and the whole of it, which may be any text or JSON.
func FailureOf(reply *record.Record) (message string, whole []byte, failed bool) {
	if whole, failed = reply.Headers.Lookup(headerError); !failed {
		return "", nil, false
	}
	var f struct{ Message string }
	if json.Unmarshal(whole, &f) != nil || f.Message == "" {
		f.Message = string(whole)
	}
	return f.Message, whole, true
}

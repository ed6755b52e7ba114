// Command lineloop is what a careful team would write in place of harbor produce, on the same client.
// It sends nothing unless every line is JSON, and gives each record the same four headers.
//
//	lineloop BROKERS TOPIC FILE
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"log"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	brokers, topic, file := os.Args[1], os.Args[2], os.Args[3]
	eachLine(file, func(line []byte) {
		if !json.Valid(line) {
			log.Fatal("a line is not JSON")
		}
	})

	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.ProducerBatchCompression(kgo.NoCompression()))
	check(err)
	defer client.Close()
	ctx := context.Background()
	eachLine(file, func(line []byte) {
		id := []byte(uuid.NewString())
		client.Produce(ctx, &kgo.Record{Topic: topic, Value: bytes.Clone(line), Headers: []kgo.RecordHeader{
			{Key: "x-message-id", Value: id},
			{Key: "x-correlation-id", Value: id},
			{Key: "x-produced-at", Value: time.Now().UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z")},
			{Key: "x-producer", Value: []byte("harbor-cli")},
		}}, func(_ *kgo.Record, err error) { check(err) })
	})
	check(client.Flush(ctx))
}

func eachLine(name string, see func([]byte)) {
	file, err := os.Open(name)
	check(err)
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Buffer(make([]byte, 64<<10), 1<<20); lines.Scan(); {
		see(lines.Bytes())
	}
	check(lines.Err())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

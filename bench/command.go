package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/fxharbor/harbor/bench/internal/broker"
	"github.com/fxharbor/harbor/bench/internal/trial"
	"github.com/fxharbor/harbor/bench/internal/workload"
)

const (
	harborCommand = "./target/harbor"
	loopCommand   = "./target/lineloop"
)

// A call is a command line, and a way to count the records in what it prints.
type call struct {
	line  string // $BROKERS, $TOPIC and $FILE are filled in.
	count func(io.Reader) (int, error)
}

// commandJobs time whole runs of the harbor command, start-up included, against kcat.
func commandJobs() []job {
	// With its default queue, kcat stands still for a second each time that the queue fills.
	const read = "kcat -C -b $BROKERS -t $TOPIC -e -q -X fetch.wait.max.ms=10 -X queued.min.messages=2000000 -X queued.max.messages.kbytes=1000000 "
	produce := commandJob("produce", "Send a file of JSON lines",
		call{line: harborCommand + " produce -b $BROKERS $TOPIC $FILE"},
		"kcat, which does not check the lines", call{line: "kcat -P -b $BROKERS -t $TOPIC -X enable.idempotence=true -l $FILE"})
	loop := contender{
		name: "franz-loop", about: "a franz-go loop that checks the file, and writes the same headers",
		outside: call{line: loopCommand + " $BROKERS $TOPIC $FILE"}.run, untracked: true,
	}
	produce.senders, produce.contenders = 1, append(produce.contenders, loop)
	produce.targets = append(produce.targets, target{of: "harbor-cli", against: []contender{loop}, ratio: 1})
	tail := commandJob("tail", "Print a topic as JSON lines",
		call{harborCommand + " tail -b $BROKERS $TOPIC", countLines}, "kcat -J", call{read + "-J", countLines})
	letters := commandJob("dlq-list", "Group dead letters by their error",
		call{harborCommand + " dlq list --json -b $BROKERS $TOPIC", sumCounts}, "kcat, which only prints the headers", call{read + `-f %h\n`, countLines})
	letters.headers = broker.Failed("orders", "billing")
	return []job{produce, tail, letters}
}

func commandJob(name, title string, ours call, about string, theirs call) job {
	kcat := []contender{{name: "kcat", about: about, outside: theirs.run, untracked: true}}
	return job{
		name: "wide-cli-" + name, title: title, workload: workload.Workload{Messages: 1_000_000, Partitions: 12},
		prepare: func(ctx context.Context) error {
			return errors.Join(
				build(ctx, "go", "build", "-C", "..", "-o", "bench/"+harborCommand, "./cmd/harbor"),
				build(ctx, "go", "build", "-o", loopCommand, "./lineloop"))
		},
		contenders: append(kcat, contender{name: "harbor-cli", about: "the harbor command", outside: ours.run, untracked: true}),
		targets:    []target{{of: "harbor-cli", against: kcat, ratio: 1}, {of: "harbor-cli", against: kcat, cost: cpuCost}},
	}
}

// build runs a build tool. Its paths start from the bench folder.
func build(ctx context.Context, tool string, args ...string) error {
	if _, err := os.Stat("spring/pom.xml"); err != nil {
		return errors.New("this job builds a program from source; run it from the bench folder")
	}
	if output, err := exec.CommandContext(ctx, tool, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", tool, strings.Join(args, " "), err, output)
	}
	return nil
}

func (c call) run(ctx context.Context, spec trial.Spec) (result trial.Result, err error) {
	// The input of a sender, and the output of a reader. A pipe would make the harness compete for CPU.
	file, err := os.CreateTemp("", "bench-")
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	args := strings.Fields(c.line)
	for i, arg := range args {
		args[i] = strings.NewReplacer("$BROKERS", strings.Join(spec.Brokers, ","), "$TOPIC", spec.Topic, "$FILE", file.Name()).Replace(arg)
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	if spec.Senders == 0 {
		cmd.Stdout = file
	} else if err := writeLines(file, spec.Workload); err != nil {
		return result, err
	}
	result, err = timeProcess(cmd)
	if result.Messages, result.Acked = spec.Messages, spec.Messages; err != nil || spec.Senders > 0 {
		return result, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return result, err
	}
	counted, err := c.count(file)
	if err == nil && counted != spec.Messages {
		err = fmt.Errorf("it printed %d of %d records", counted, spec.Messages)
	}
	return result, err
}

func timeProcess(cmd *exec.Cmd) (trial.Result, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	result := trial.Result{StartedAt: time.Now()}
	if err := cmd.Start(); err != nil {
		return result, err
	}
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case <-time.After(10 * time.Millisecond):
			result.PeakMemory = max(result.PeakMemory, trial.PeakMemoryOf(cmd.Process.Pid))
		case err := <-exited:
			if err != nil {
				return result, fmt.Errorf("%w\n%s", err, stderr.Bytes())
			}
			result.Elapsed, result.CPU = time.Since(result.StartedAt), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return result, nil
		}
	}
}

func writeLines(file io.Writer, w workload.Workload) error {
	buffer := bufio.NewWriter(file)
	lines := json.NewEncoder(buffer)
	for order := range w.Orders() {
		if err := lines.Encode(&order); err != nil {
			return err
		}
	}
	return buffer.Flush()
}

func countLines(r io.Reader) (n int, _ error) {
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		n++
	}
	return n, lines.Err()
}

func sumCounts(r io.Reader) (n int, _ error) {
	for groups := json.NewDecoder(r); groups.More(); {
		var group struct{ Count int }
		if err := groups.Decode(&group); err != nil {
			return n, err
		}
		n += group.Count
	}
	return n, nil
}

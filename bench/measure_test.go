// Package bench measures real bearerd processes on loopback. It needs Linux and two cores.
// Each benchmark is a whole experiment that prints a table, so run it with -benchtime 1x.
package bench

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/bearerd/bearerd/internal/testenv"
	"github.com/bearerd/bearerd/internal/testenv/fleet"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("CGO_ENABLED", "0") // so that the other Go programs are built as bearerd is
	fleet.MainOnShippedBuild(m)
}

const quiet = "log: {level: info}"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(b *testing.B, name, content string) string {
	path := filepath.Join(b.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		b.Fatal(err)
	}
	return path
}

func build(b *testing.B, name string) string {
	path := filepath.Join(b.TempDir(), name)
	if out, err := exec.Command("go", "build", "-o", path, "./"+name).CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return path
}

func pinned(core int, cmd *exec.Cmd) *exec.Cmd {
	onCore := exec.Command("taskset", append([]string{"-c", strconv.Itoa(core), cmd.Path}, cmd.Args[1:]...)...)
	onCore.Env, onCore.Dir = cmd.Env, cmd.Dir
	return onCore
}

// process is a pid, read through /proc.
type process int

// serve runs cmd until the benchmark ends, and returns once it listens on address.
func serve(b *testing.B, cmd *exec.Cmd, address string) process {
	exited := must(testenv.StartChild(cmd, syscall.SIGKILL))
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
	})
	testenv.Eventually(b, fmt.Sprint(cmd.Args, " to listen"), func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return process(cmd.Process.Pid)
}

func (p process) read(file string) string {
	return string(must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", p, file))))
}

// cpu is user and system time, which the kernel counts in hundredths of a second.
func (p process) cpu() time.Duration {
	_, stat, _ := strings.Cut(p.read("stat"), ") ")
	fields := strings.Fields(stat)
	return time.Duration(must(strconv.Atoi(fields[11]))+must(strconv.Atoi(fields[12]))) * 10 * time.Millisecond
}

func (p process) residentMiB() float64 { return p.statusMiB("VmRSS:") }
func (p process) peakMiB() float64     { return p.statusMiB("VmHWM:") }

func (p process) statusMiB(field string) float64 {
	_, rest, _ := strings.Cut(p.read("status"), field)
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

func quantile[T float64 | time.Duration](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// table prints its rows, with tabs between the cells, when the benchmark ends.
func table(b *testing.B, header string) func(format string, args ...any) {
	var text strings.Builder
	b.ReportMetric(0, "ns/op")
	b.Cleanup(func() {
		out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
		fmt.Fprintf(out, "\n%s\n%s\n%s\n", b.Name(), header, &text)
		_ = out.Flush()
	})
	return func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
}

// storeLayer starts a server that is as durable as the docs advise, and returns its config.
func storeLayer(b *testing.B, kind string) string {
	switch kind {
	case "redis":
		return fleet.RedisStore(testenv.StartRedis(b, testenv.RedisOptions{Persist: true}).URL())
	case "postgres":
		return fleet.PostgresStore(startPostgres(b).URL())
	}
	return "store: sqlite"
}

func startPostgres(b *testing.B) *testenv.Postgres {
	return testenv.StartPostgres(b, "-c", "fsync=on", "-c", "shared_buffers=128MB", "-c", "max_connections=200")
}

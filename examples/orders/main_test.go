package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const childEnv = "WEIR_ORDERS_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childEnv) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func example(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-data", dir)
	cmd.Env, cmd.Stderr = append(os.Environ(), childEnv+"=1"), t.Output()
	return cmd
}

// runUntil kills the example once it prints a line, and returns all that it printed.
func runUntil(t *testing.T, dir, last string) string {
	cmd := example(t, dir)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var printed strings.Builder
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		printed.WriteString(lines.Text() + "\n")
		if lines.Text() == last {
			if err := cmd.Process.Kill(); err != nil {
				t.Error(err)
			}
		}
	}
	if cmd.Wait() == nil {
		t.Fatalf("it ended before it was killed:\n%s", &printed)
	}
	return printed.String()
}

func TestCarriesOnAfterKill(t *testing.T) {
	dir := t.TempDir()
	first := runUntil(t, dir, fmt.Sprintf("order %2d  paid", orders/2))
	second, err := example(t, dir).Output()
	if err != nil {
		t.Fatalf("the second run: %v\n%s", err, second)
	}
	both := first + string(second)

	want := []string{
		fmt.Sprintf("order %2d  was paid in an earlier run", orders/2),
		fmt.Sprintf("%d payments were published", orders),
	}
	for _, service := range services {
		want = append(want, fmt.Sprintf("%d were finished by %s", orders, service))
	}
	for order := 1; order <= orders; order++ {
		if n := strings.Count(both, fmt.Sprintf("order %2d  paid\n", order)); n > 1 {
			t.Errorf("order %d was published %d times", order, n)
		}
		for _, service := range services {
			want = append(want, fmt.Sprintf("order %2d  handled by %s", order, service))
		}
	}
	for _, line := range want {
		if !strings.Contains(both, "\n"+line+"\n") {
			t.Errorf("neither run printed %q", line)
		}
	}
	if t.Failed() {
		t.Logf("the first run:\n%s\nthe second:\n%s", first, second)
	}
}

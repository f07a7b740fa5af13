package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// This file reads figures from /proc.

func processor() string {
	text, _ := os.ReadFile("/proc/cpuinfo")
	_, rest, _ := strings.Cut(string(text), "model name\t: ")
	name, _, _ := strings.Cut(rest, "\n")
	return name
}

// procField reads the number after "name:" in one of a process's files.
func procField(pid int, file, name string) float64 {
	text := must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)))
	_, rest, _ := strings.Cut(string(text), name+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}

func bytesWritten(pid int) float64 { return procField(pid, "io", "write_bytes") }

// megabytesPerKiB converts the unit in which Linux counts memory.
const megabytesPerKiB = 1024 / 1e6

func residentMB(pid int) float64 { return procField(pid, "status", "VmRSS") * megabytesPerKiB }

func peakResidentMB(pid int) float64 { return procField(pid, "status", "VmHWM") * megabytesPerKiB }

// cpuTime adds up the scheduler's count for each thread, which is finer than ticks.
func cpuTime(pid int) time.Duration {
	var total time.Duration
	for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/schedstat", pid, thread.Name()))
		if err != nil {
			continue // The thread has ended.
		}
		nanoseconds := must(strconv.ParseInt(strings.Fields(string(text))[0], 10, 64))
		total += time.Duration(nanoseconds)
	}
	return total
}

package machine

import (
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroup holds the tightest limits on this process, in version 1 or 2 of
// Linux's control groups.
type cgroup struct {
	cores  float64 // 0 without a quota
	memory uint64  // MaxUint64 without a limit
	free   uint64  // likewise
}

// readCgroup reads the limits of the process's groups and of their ancestors,
// from the file system at root.
func readCgroup(root string) cgroup {
	c := cgroup{memory: math.MaxUint64, free: math.MaxUint64}
	for _, dir := range cgroupDirs(root) {
		c.limitMemory(dir, "memory.max", "memory.current", "inactive_file")
		c.limitMemory(dir, "memory.high", "memory.current", "inactive_file")
		c.limitMemory(dir, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
		c.limitCPU(dir.fields("cpu.max"))
		c.limitCPU(append(dir.fields("cpu.cfs_quota_us"), dir.fields("cpu.cfs_period_us")...))
	}
	return c
}

func (c *cgroup) limitMemory(dir cgroupDir, limitFile, usageFile, cacheKey string) {
	limit, ok := number(dir.fields(limitFile), 0)
	if !ok {
		return
	}
	used, _ := number(dir.fields(usageFile), 0)
	stat := dir.fields("memory.stat")
	if i := slices.Index(stat, cacheKey); i >= 0 {
		cache, _ := number(stat, i+1)
		used -= min(used, cache) // the kernel drops this before it kills anything
	}
	c.memory = min(c.memory, limit)
	c.free = min(c.free, limit-min(limit, used))
}

func (c *cgroup) limitCPU(quotaAndPeriod []string) {
	quota, limited := number(quotaAndPeriod, 0)
	period, _ := number(quotaAndPeriod, 1)
	if !limited || period == 0 {
		return
	}
	if cores := float64(quota) / float64(period); c.cores == 0 || cores < c.cores {
		c.cores = cores
	}
}

type cgroupDir string

// fields returns the words of a file, or none if it cannot be read.
func (d cgroupDir) fields(name string) []string {
	data, _ := os.ReadFile(path.Join(string(d), name))
	return strings.Fields(string(data))
}

// number parses fields[i]. "max" and "-1", which mean no limit, are not numbers.
func number(fields []string, i int) (uint64, bool) {
	if i >= len(fields) {
		return 0, false
	}
	n, err := strconv.ParseUint(fields[i], 10, 64)
	return n, err == nil
}

package machine

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestReadingControlGroups(t *testing.T) {
	const (
		none    = math.MaxUint64
		unified = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	)
	for name, test := range map[string]struct {
		files map[string]string
		want  cgroup
	}{
		"no /proc": {nil, cgroup{0, none, none}},
		"no limits": {map[string]string{
			"proc/7/mountinfo": unified, "proc/7/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n", "sys/fs/cgroup/cpu.max": "max 100000\n",
		}, cgroup{0, none, none}},
		"version 2, with a tighter parent": {map[string]string{
			"proc/7/cgroup":                  "0::/a/b\n",
			"proc/7/mountinfo":               unified,
			"sys/fs/cgroup/a/b/memory.max":   "9000\n",
			"sys/fs/cgroup/a/b/cpu.max":      "400000 100000\n",
			"sys/fs/cgroup/a/memory.max":     "1000\n",
			"sys/fs/cgroup/a/memory.current": "700\n",
			"sys/fs/cgroup/a/memory.stat":    "anon 500\ninactive_file 200\n",
			"sys/fs/cgroup/a/cpu.max":        "150000 100000\n",
		}, cgroup{1.5, 1000, 500}},
		"version 1, in a container, with controllers in another order": {map[string]string{
			"proc/7/cgroup": "4:memory:/docker/x\n3:cpuacct,cpu:/docker/x\n",
			"proc/7/mountinfo": "31 25 0:27 /docker/x /sys/fs/cgroup/memory ro master:9 - cgroup cgroup rw,memory\n" +
				"32 25 0:28 /docker/x /sys/fs/cgroup/cpu,cpuacct ro master:10 - cgroup cgroup rw,cpuacct,cpu\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":  "1000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes":  "1200\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "50000\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
		}, cgroup{0.5, 1000, 0}},
		"version 2, mounted elsewhere, and throttled below its limit": {map[string]string{
			"proc/7/cgroup": "0::/a\n", "proc/7/mountinfo": "30 25 0:26 / /groups rw - cgroup2 none rw\n",
			"groups/a/memory.max": "9000\n", "groups/a/memory.high": "2000\n",
		}, cgroup{0, 2000, 2000}},
	} {
		root := t.TempDir()
		for path, text := range test.files {
			path = filepath.Join(root, path)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
				t.Fatal(err)
			}
		}
		if err := os.Symlink("7", filepath.Join(root, "proc/self")); err != nil && test.files != nil {
			t.Fatal(err)
		}
		if got := readCgroup(root); got != test.want {
			t.Errorf("%s: %+v, want %+v", name, got, test.want)
		}
	}
}

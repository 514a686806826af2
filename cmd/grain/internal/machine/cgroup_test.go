package machine

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestReadingControlGroups(t *testing.T) {
	const none = math.MaxUint64
	for name, test := range map[string]struct {
		files map[string]string
		want  cgroup
	}{
		"not Linux": {nil, cgroup{0, none, none}},
		"no limits": {map[string]string{
			"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n", "sys/fs/cgroup/cpu.max": "max 100000\n",
		}, cgroup{0, none, none}},
		"version 2, with a tighter parent": {map[string]string{
			"proc/self/cgroup":               "0::/a/b\n",
			"sys/fs/cgroup/a/b/memory.max":   "9000\n",
			"sys/fs/cgroup/a/b/cpu.max":      "400000 100000\n",
			"sys/fs/cgroup/a/memory.max":     "1000\n",
			"sys/fs/cgroup/a/memory.current": "700\n",
			"sys/fs/cgroup/a/memory.stat":    "anon 500\ninactive_file 200\n",
			"sys/fs/cgroup/a/cpu.max":        "150000 100000\n",
		}, cgroup{1.5, 1000, 500}},
		"version 1, in a container": {map[string]string{
			"proc/self/cgroup":                            "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":  "1000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes":  "1200\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "50000\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
		}, cgroup{0.5, 1000, 0}},
	} {
		root := fstest.MapFS{}
		for path, text := range test.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := readCgroup(root); got != test.want {
			t.Errorf("%s: %+v, want %+v", name, got, test.want)
		}
	}
}

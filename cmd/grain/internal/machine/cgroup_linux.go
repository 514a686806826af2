package machine

import (
	"path"
	"path/filepath"

	"github.com/prometheus/procfs"
)

// cgroupDirs returns the folders of the process's groups and of their ancestors,
// wherever they are mounted. It returns none if /proc does not say.
func cgroupDirs(root string) []cgroupDir {
	proc, err := procfs.NewFS(path.Join(root, "proc"))
	if err != nil {
		return nil
	}
	self, err := proc.Self()
	if err != nil {
		return nil
	}
	groups, _ := self.Cgroups()
	mounts, _ := self.MountInfo()
	var dirs []cgroupDir
	for _, group := range groups {
		for _, mount := range mounts {
			// In a container, the root of the mount is the container's own group.
			below, err := filepath.Rel(mount.Root, group.Path)
			if err != nil || !filepath.IsLocal(below) || !holds(mount, group) {
				continue
			}
			for ; below != "."; below = path.Dir(below) {
				dirs = append(dirs, cgroupDir(path.Join(root, mount.MountPoint, below)))
			}
			dirs = append(dirs, cgroupDir(path.Join(root, mount.MountPoint)))
		}
	}
	return dirs
}

// holds reports whether a mount is of the hierarchy that a group is in.
func holds(mount *procfs.MountInfo, group procfs.Cgroup) bool {
	if len(group.Controllers) == 0 {
		return mount.FSType == "cgroup2"
	}
	_, ok := mount.SuperOptions[group.Controllers[0]]
	return ok && mount.FSType == "cgroup"
}

//go:build !linux

package machine

func cgroupDirs(string) []cgroupDir { return nil }

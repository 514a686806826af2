package main

import "time"

// catalog lists every section. It does no work until a contender is measured.
func catalog(size sizes) []*section {
	return []*section{
		costSection(size),
		shortSection(size),
		unevenSection(size),
		scaleSection(size),
		delaySection(size),
		memorySection(size),
		backendSection(size),
		cpuSection(size),
		phaseSection(size),
		busySection(size),
		burstSection(),
	}
}

// sizes shrinks the jobs of a quick run.
type sizes struct{ quick bool }

const quickDivisor = 50

func (s sizes) count(n int) int {
	if s.quick {
		return n / quickDivisor
	}
	return n
}

func (s sizes) duration(d time.Duration) time.Duration {
	if s.quick {
		return d / quickDivisor
	}
	return d
}

package main

// memorySection gives each contender a process of its own, as a peak cannot be reset.
func memorySection(size sizes) *section {
	peak := func(name string, n int, runners ...runner) *row {
		source := slotlessJobs(size.count(n))
		r := newRow(name, func(r runner) func() (sample, error) {
			return func() (sample, error) {
				_, err := timeRuns(r, source(), 1, 1)
				return sample{peakMemory: peakMiB()}, err
			}
		}, runners...)
		for _, c := range r.contenders {
			c.isolated = true
		}
		return r
	}
	return &section{
		name: "memory", title: "peak memory of the whole process", rounds: 1, listAll: true,
		metrics: []metric{peakMemory},
		rows: []*row{
			peak("for/100M", 100_000_000, grainFor.must(smallMemory), handSplit),
			peak("pipe/100M", 100_000_000, grainPipe.must(smallMemory)),
			peak("pool/10M", 10_000_000, grainPool.must(smallMemory)),
			peak("pool/1M", 1_000_000, pools(grainPool)...),
		},
	}
}

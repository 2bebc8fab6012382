# shellcheck shell=sh
# tags: busybox
# Recordings of format version 1 must open whole in every later pmu, on any machine. They were made
# on the boards, and are never made again; `pmu report --header-only` shows the command of each.
# The figures follow from those commands.

# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"

use() { cp "$TESTS/samples/$1.data" perf.data; }

for name in v1-arm64-stacks v1-arm64-stream v1-arm64-frame-pointers v1-armv7-two-events; do
	use $name
	expect "$name is whole" pmu report --strict
	expect_equal "$name has a name for every sample" "$(accounts samples)" "$(accounts named)"
done

# Two threads each run 10,000,000 cycles and take 1,000 faults, sampled every 200,000 cycles.
use v1-arm64-stacks
expect_near "the loops have their samples" 100 3 row samples sym work
expect_match "a user stack is whole" '^worker-0;.*start;worker;work [0-9]+$' pmu report --folded
expect_match "a fault's stack goes on into the kernel" '^worker-1;.*;work;el0t_64_sync;.*;handle_mm_fault' pmu report --folded

# 300 faults, with their addresses.
use v1-arm64-stream
expect_match "a stream reads from a pipe" ',300,300,touch$' sh -c 'cat perf.data | pmu report -i - -x, -s sym'
expect_output "with an address for each page" 300 sh -c 'pmu report -x, -s daddr,sym | grep -c "000,touch$"'

# A 3:1 split, with the kernel's chains of frame pointers; and a tracepoint that fired once.
use v1-arm64-frame-pointers
expect_near "the split is kept" 75 2 row percent sym heavy
expect_match "and the tracepoint" "^sched:sched_process_exec,100.00,1,1," pmu report -x,

# 20,000,000 cycles, sampled every 100,000; and 200 faults.
use v1-armv7-two-events
expect_output "two events keep their names" "cycles/period=100000/u page-faults/period=1/u" accounts name
expect_output "and their own weights" "20000000 200" row period sym work

# 5,000 faults into a buffer of one page, while the recorder was stopped.
use v1-armv7-lost
expect_error "a loss is kept with the recording" 124 'warning: .* were lost' pmu report --strict
expect_output "and kept + lost = counted" 0 imbalance

if have perf; then
	for file in "$TESTS"/samples/*.data; do
		cp "$file" perf.data
		expect_equal "perf finds as many samples in ${file##*/}" \
			"$(accounts samples | awk '{ print $1 + $2 }')" "$(perf_samples perf.data | tail -n 1)"
	done
fi

# shellcheck shell=sh
# tags: no-sanitize timeout=400
# pmu.h on the boards, where a count of instructions is exact.

# No check here runs pmu, so the boards need not wait for its build.
export BOARD_PMU=/dev/null
counting="$TESTS/header/counting.c -DNOPS" sampling="$TESTS/header/sampling.c -O1"

# What holds on both boards, whichever way a counter is read.
cat >common.sh <<'EOF'
I=instructions:u
list_of() { yes "$1" | head -n "$2" | tr '\n' , | sed 's/,$//'; }

# COUNTERS SLACK, which allows for the instructions of a read
check_counting() {
	expect_near "two reads differ by the loop between" 2000000 "$2" counting difference $I 2000000
	expect "regions of 0 and 1,000, and nested ones, to within 2" counting regions $I,$I 2
	expect "a recursive region is its outermost call" counting recursion $I 2
	expect "a region has its minimum, maximum and total" counting extremes $I 10000 50
	expect "start, stop and reset" counting start-stop-reset $I 100000 3000
	expect "16 threads that preempt each other read their own counts" \
		counting threads $I 1000000 $(($2 + 100))
	expect "other threads and children are refused" counting strangers $I 100000 "$2"
	expect "a signal handler can read" counting signal-handler $I
	expect "nothing is left open" counting leaks $I,$I
	expect "a set that loses the PMU says so for good" counting losing $I,$I $(($1 - 1))
	expect "$1 events fit" counting describe "$(list_of $I "$1")"
	expect_error "one more is refused" 3 "fit $1" counting describe "$(list_of $I $(($1 + 1)))"
	expect_error "and so are $1 beside a watchdog" 3 "fit $(($1 - 1))" \
		hold-counter counting describe "$(list_of $I "$1")"
}

check_sampling() {
	expect "16 threads each get their own overflows" sampling threads $I 30000
	expect "no signal is pending after close" sampling pending $I 30000
	expect "delivered and lost add up to counted" sampling lost cycles:u 12000
	expect_error "a short period is refused" 3 'too short.*10000' sampling open $I 9999
}
EOF

on_board arm64 --sysctl kernel.perf_user_access=1 --put common.sh \
	--build "$counting" --build "$sampling" <<'EOF'
. ./common.sh
expect_output "a set says how each counter is read" "$I exact fast
task-clock exact only the kernel has this count" counting describe $I,task-clock
expect "a read takes no system call" counting no-system-call $I,cycles:u 2000000 200
expect_between "one counter costs at most 40 instructions" 1 40 counting cost $I
for count in 2 3 4 5 6; do
	before=$(cat "$OUT")
	expect_between "counter $count costs at most 25 more" $((before + 1)) $((before + 25)) \
		counting cost "$(list_of $I $count)"
done
check_counting 6 200
expect "a count passes 2^32" counting long $I 4300000000 40000
expect "12 multiplexed events scale to within 0.5%" \
	counting multiplexing "$(list_of $I 12)" 200000000 1000000
check_sampling
expect "16 threads each drain their own ring" sampling threads-draining $I 30000
# Each also counts the handling of the other, which must be small beside the period.
expect "two samplers share a signal" sampling two $I 100000

sysctl -qw kernel.perf_event_paranoid=2
expect_output "a plain user's event is narrowed, and marked" "instructions user-only fast" \
	as_user counting describe instructions

sysctl -qw kernel.perf_user_access=0
expect_match "with user access off, a set names the switch" 'perf_user_access=1' counting describe $I
expect_status "and a read takes a system call" 1 counting no-system-call $I 2000000 1000
expect_near "and is right" 2000000 400 counting difference $I 2000000
expect "and so are regions" counting regions $I,$I 2
EOF

on_board arm64 --cpus 2 --sysctl kernel.perf_user_access=1 --build "$counting" <<'EOF'
expect "16 threads that move between 2 cores read their own counts" \
	counting migrating-threads instructions:u 100000 200
EOF

on_board armv7 --put common.sh --build "$counting" --build "$sampling" <<'EOF'
. ./common.sh
expect_match "a set says why it is slow" 'no user-space counter read' counting describe $I
check_counting 4 600
check_sampling
EOF

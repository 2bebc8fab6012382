# shellcheck shell=sh
# tags: no-sanitize timeout=400
# pmu.h on the boards, where a count of instructions is exact.

# No check here runs pmu, so the boards need not wait for its build.
export BOARD_PMU=/dev/null
counting="$TESTS/header/counting.c -DNOPS" sampling="$TESTS/header/sampling.c -O1"

# What holds on both Arm boards, whichever way a counter is read.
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
	expect_near "a region around pmu_stop keeps its work, whatever regions ran meanwhile" 100000 3000 \
		counting paused-region $I 100000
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

# glibc's read does more once a program has threads; musl's does not.
need aarch64-linux-gnu-gcc || exit 0
aarch64-linux-gnu-gcc -O1 -static -pthread -I"$ROOT" -o counting-glibc "$TESTS/header/counting.c"

on_board arm64 --sysctl kernel.perf_user_access=1 --put common.sh --put counting-glibc \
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
expect_near "a kernel's tracepoint counts" 20 2 counting sleeps sched:sched_switch 20
expect_error "but is refused with :u, as it could only be 0" 3 'false 0' counting describe sched:sched_switch:u
expect_match "a 0 that nothing can prove is marked" '^r1ff unproven ' counting describe r1ff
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
expect_output "also with glibc, once a thread has been created" 0 ./counting-glibc after-thread $I
expect_output "no guest runs, so one counts nothing" 0 counting difference instructions:G 2000000
EOF

on_board arm64 --cpus 2 --sysctl kernel.perf_user_access=1 --build "$counting" <<'EOF'
expect "16 threads that move between 2 cores read their own counts" \
	counting migrating-threads instructions:u 100000 200
EOF

on_board armv7 --put common.sh --build "$counting" --build "$sampling" <<'EOF'
. ./common.sh
expect_match "a set says why it is slow" 'no user-space counter read' counting describe $I
expect_error "a count of guests is refused, as it would be the host's" 3 'cannot tell guests' \
	counting describe cycles:G
expect_near "one of the host is right" 2000000 600 counting difference instructions:uH 2000000
for event in branch-misses cache-misses; do
	expect_match "$event, which never moves here, is no exact 0" "^$event unproven |stays at 0" \
		sh -c "counting describe $event; :"
done
check_counting 4 600
check_sampling
EOF

on_board arm64 --pmus partial --sysctl kernel.perf_user_access=1 \
	--build "$counting" --build "$sampling" <<'EOF'
I=instructions:u
expect "a visit to a CPU with no PMU is an error" counting stray $I,$I 2000000 600
expect "also for a sampler" sampling stray cycles:u 100000
expect_error "a set cannot open there" 3 'CPU that has no PMU' taskset -c 2 counting describe $I
expect_match "and says why it is slow" 'some CPUs have no PMU' taskset -c 0 counting describe $I
EOF

on_board arm64 --pmus big-little --kernel 5.10 --build "$counting" <<'EOF'
expect "a visit to the other cluster is counted" counting clusters instructions:u 2000000 40000
EOF

on_board arm64 --kernel 5.10 --build "$counting" <<'EOF'
expect_output "a kernel without the sysctl is not told to set it" \
	"instructions:u exact this kernel has no user-space counter read" counting describe instructions:u
EOF

# With sstc=false, each timer that is set is a call to the firmware. A sleep sets one, unless the
# tick comes first. The cycle register would give millions.
on_board riscv64 --cpu rv64,sscofpmf=true,sstc=false --build "$counting" <<'EOF'
expect_between "a firmware event is not read from the cycle register" 25 500 \
	counting sleeps r8000000000000005 100
expect_near "a count of all modes is right" 2000000 2% counting difference instructions 2000000
for mode in u k; do
	expect_error ":$mode is refused where it is ignored" 3 'cannot tell user from kernel' \
		counting describe instructions:$mode
done
sysctl -qw kernel.perf_event_paranoid=2
expect_output "and a plain user's count is not called narrowed" "instructions exact fast" \
	as_user counting describe instructions
EOF

on_board riscv64 --cpu rv64 --build "$counting" --build "$sampling" <<'EOF'
expect_error "without Sscofpmf, there are no samples" 3 'no overflow interrupt.*Sscofpmf' \
	sampling open cycles 100000
expect_error "and no modes" 3 'cannot tell user from kernel.*Sscofpmf' counting describe cycles:u
EOF

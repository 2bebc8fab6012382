# shellcheck shell=sh
# tags: no-sanitize timeout=400
# record on the boards, where cycles are exact, hardware can be broken, and root may change anything.

# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"

cat >common.sh <<'END'
. "$TESTS/record/lib.sh"
set_limit() { echo "$2" >"/proc/sys/kernel/perf_event_$1"; }

# Prints the percentage that the last warning like this gave.
warned() { sed -n "s/^pmu: warning: .*$1.*/&/p" said | grep -o '[0-9.]*%' | tr -d %; }

check_sampling() {
	expect_near "cycles are the default, and split 3:1" 75 3 share_of heavy --strict -- split 400
	cp perf.data split.data
	expect_near "light has the rest" 25 3 row percent sym light
	expect_output "the accounts are whole" "cycles true" accounts 'name complete'
	expect_near "a period of 100,000 samples a loop of 50,000,000" 500 2 \
		samples_in loop -e cycles:u -c 100000 -- run-instructions 50000000
	pmu record -q -e cycles:u -c 100000 -- equal-threads 16 5000000 >tids
	expect_output "16 threads get equal shares, under their own ids" "16 16" equal_shares tids
	pmu record -q -e page-faults:u -c 1 -m 1 -- sh -c "$stop_for_a_while" 2>/dev/null
	expect_output "kept + lost = counted" 0 imbalance
	check_slower_function
	expect "a recording with stacks is made" \
		pmu record -g -o home.data -- sh -c 'split 50; dd if=/dev/zero of=/dev/null bs=64k count=300'
	pmu report -i home.data --folded >home.folded

	# The stack is then at the very top, where the kernel cuts its copy to a size that is no multiple of 8.
	sysctl -qw kernel.randomize_va_space=0
	expect_near "without ASLR, stacks are sampled to the end" 75 3 \
		share_of heavy --strict -g -e cycles:u -c 200000 -m 1M -- split 100
	expect_match "and are whole" '^true ([0-9]+) \1$' accounts 'complete samples whole_stacks'
	sysctl -qw kernel.randomize_va_space=2

	mkdir jail
	cp /bin/pmu /workloads/split jail
	expect_match "in a bare chroot, stat counts" '^[0-9]{8}$' chroot jail /pmu stat --value -e instructions /split 20
	expect_match "list lists" ' cycles' chroot jail /pmu list
	expect_no_match "record samples" warning chroot jail /pmu record -g /split 30
	expect_match "and report names" '^split;.*main;heavy [0-9]+$' chroot jail /pmu report --folded
}
END

# BOARD: its recording names here all that it named there, with none of its files at hand.
check_at_home() {
	expect "the host reports $1's recording as the board did" sh -c 'pmu report -i home.data --folded | diff home.folded -'
	expect "with the user's functions" grep -q '^split;.*main;heavy ' home.folded
	expect "and the kernel's" grep -q '^dd;.*vfs_read' home.folded
	rm home.data home.folded
}

on_board arm64 --perf --put common.sh --get 'home.*' <<'EOF' && check_at_home arm64
. ./common.sh
check_sampling

# ---- perf
expect_near "perf gives heavy 75% from pmu's file" 75 3 perf_share heavy split.data
perf record -q -N -B --no-bpf-event -e cycles:u -F 999 -o theirs.data -- split 200
expect_near "pmu gives heavy 75% from perf's file" 75 3 row percent sym heavy -i theirs.data

# ---- Events
expect "a tracepoint is sampled" pmu record --strict -e syscalls:sys_enter_nanosleep -- sleep-often 200 10
expect_output "each time" "200 200" accounts 'samples counted'
expect_perf_reads "a file with a tracepoint" perf.data
expect_no_match "one that counts nanoseconds is whole" warning pmu record --strict -e sched:sched_stat_runtime -- split 50
expect_near "and weighs them" 50000000 25% accounts period
expect "a group of a hardware and a software event" \
	pmu record --strict -e '{cycles,task-clock}:u' -c 1000000 -- run-instructions 50000000
for event in cycles task-clock; do
	expect_near "samples its $event" 50 2 row samples sym loop -e $event:u
done
expect_match "events that take turns say for how long" 'warning: instructions:u: off the PMU for (4[5-9]|5[0-4])\..%.*fewer events' \
	pmu record -e "$(list_of instructions:u 12)" -c 1000000 -- run-instructions 100000000
expect_error "a period that could stall the machine is refused" 125 'under 10,000' pmu record -e cycles -c 9999 -- true
expect_no_match "short processes are healthy" warning pmu record --strict -- fork-many 200 1000000
expect_error "but not those that are shorter than any period" 124 'cover only .*short tasks' pmu record --strict -- fork-many 500
expect_no_match "so is a sleeper" warning pmu record --strict -- sleep-often 200
expect_match "-s withholds what Linux 6.1 does not report" 'warning: .*-s leaves out' \
	pmu record -s -e cycles:u -- equal-threads 2 1000000
expect_status "and stores no count" 125 pmu report -T

# ---- Targets
expect_no_match "-a on an idle machine is healthy" warning pmu record -a --duration 0.3
expect_no_match "with cpu-clock too" warning pmu record -a -e cpu-clock --duration 0.3
split 100000 &
expect_near "-a names what was running" 75 8 share_of heavy -a --duration 0.5
expect_near "-C does" 75 8 share_of heavy -C 0 --duration 0.5
expect_near "-p does" 75 8 share_of heavy -e cycles:u -p $! --duration 0.5
pmu record -q -e cycles:u -c 1000000 -p $! -D 30 --duration 0.1
expect_near "-D and --duration leave the time between them" 70 3 accounts samples
echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control # until then, new cgroups lack perf_event
mkdir /sys/fs/cgroup/box
expect_near "-G takes a cgroup" 200 5 samples_in loop -G box -e cycles:u -c 100000 -- \
	sh -c 'echo $$ >/sys/fs/cgroup/box/cgroup.procs; run-instructions 20000000'
expect_output "and nothing else" "" row samples sym heavy
kill $!
expect "the recorder can sample its own system calls" pmu record -a -e raw_syscalls:sys_enter --duration 1
expect_between "and does not feed on them" 1 2000 accounts samples
expect_near "a program that is gone with its namespaces keeps its names" 75 5 \
	share_of heavy -e cycles:u -- unshare -fpm sh -c "$contained" 200
expect "and it is gone" test ! -e inside/boxed

# ---- A full disk
mkdir small
mount -t tmpfs -o size=64k none small
expect_error "a full disk is an error" 125 'No space left.*cut short' \
	pmu record -e page-faults:u -c 1 -o small/x -- touch-pages 5000
expect_between "what fitted reads back" 1000 1200 row samples sym touch -i small/x
expect_error "marked as cut short" 124 'cut short' pmu report --strict -i small/x
before=$(md5sum small/*)
expect_status "a second cannot start" 125 pmu record -o small/x -- true
expect_equal "and leaves the first" "$before" "$(md5sum small/* small/.p* 2>/dev/null)"

# ---- A plain user
expect_error "Debian's level is named" 125 'paranoid is 3' as_user pmu record -o mine -- true
set_limit paranoid 2
for event in cycles cpu-clock; do
	expect_error "$event: time in the kernel is missed, and why" 124 "warning: $event:u: .* in the kernel.*paranoid=1" \
		as_user pmu record --strict -e $event -o mine -- dd if=/dev/zero of=/dev/null bs=1M count=100
	cp "$ERR" said
	expect_between "$event: which is nearly all" 90 100 warned 'in the kernel'
done
expect_no_match "a program that stays in user mode gets no warning" warning as_user pmu record -o mine -- split 50
set_limit mlock_kb 64
expect_match "buffers shrink to the locked-memory limit" ';main;heavy ' \
	as_user sh -c 'ulimit -l 64; pmu record -g -o mine -- split 50 && pmu report -i mine --folded'
expect_match "and a loss then names that limit" 'were lost.*ulimit -l' \
	as_user sh -c 'ulimit -l 0; pmu record -e page-faults -c 1 -o mine -- sh -c "$0"' "$stop_for_a_while"
set_limit mlock_kb 0
expect_error "no room at all is an error" 125 'ulimit -l' as_user sh -c 'ulimit -l 0; pmu record -o mine -- true'

# ---- Throttling
set_limit max_sample_rate 1000
expect_match "-F is lowered to the limit, and says so" '5000 Hz is lowered to 1000' pmu record -e cycles:u -F 5000 -- true
missed() { pmu report --json | sed -n 's/.*"accounts.*"throttled": \([0-9]*\).*/\1/p'; }
for event in cycles cpu-clock; do
	expect_error "$event: -c is kept, and its throttling reported" 124 "warning: $event: throttled for .*raise -c" \
		pmu record --strict -e $event -c 100000 -- run-instructions 400000000
	cp "$ERR" said
	expect_near "$event: 10 kHz under a limit of 1 kHz loses nine tenths" 90 5 warned throttled
	expect_near "$event: the accounts hold what was missed" 360000000 10% missed
	# Ten bursts of 3 M, and 8 M more to start them. A fifth of that is sampled.
	pmu record -e $event:u -c 100000 2>/dev/null -- \
		sh -c 'for _ in 1 2 3 4 5 6 7 8 9 10; do run-instructions 3000000; usleep 21300; done'
	expect_between "$event: and not the sleep that a throttle spans" 20000000 45000000 missed
done
EOF

on_board armv7 --put common.sh --get 'home.*' <<'EOF' && check_at_home armv7
. ./common.sh
check_sampling
EOF

on_board armv7 --fault wrong-interrupt --put common.sh <<'EOF'
. ./common.sh
expect_match "with a miswired interrupt, the default falls back, and says why" \
	'cpu-clock in place of cycles: .*interrupt never comes' pmu record -- split 200
expect_near "the profile is useful" 75 3 row percent sym heavy
expect_match "and keeps the reason" 'interrupt' pmu report -v
for arguments in 'split 50' '-c 100000 split 50' 'fork-many 100'; do
	expect_error "-e cycles $arguments is not swapped, and says what it missed" 124 \
		'warning: cycles: (9[5-9]|100)\..% were counted but never sampled.*interrupt' pmu record --strict -e cycles $arguments
done
expect_output "the recording is not complete" "cycles false" accounts 'name complete'
EOF

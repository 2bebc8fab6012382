# shellcheck shell=sh
# tags: no-sanitize timeout=400
# stat and list on the boards, where a count of instructions is exact and root may change anything.

cat >common.sh <<'EOF'
. "$TESTS/stat/lib.sh"
I=instructions:u

probed() { pmu list --probe --json >probe && values "$1" probe; }

# The furthest that a count in the last JSON is from the given one.
worst() { values count counts | awk -v truth="$1" '{ d = $1 - truth; d = d < 0 ? -d : d; if (d >= m) m = d } END { print m }'; }

# SLEEPS. Kernel threads preempt a run now and then, which can only add switches.
fewest_switches() { stat_values 'min status' -r 15 -e cs sleep-often "$1"; }

# COUNTERS
check_counting() {
	for event in $I inst_retired:u r8:u cycles:u; do
		expect_near "$event counts the loop" 20000000 0.1% \
			pmu stat --value -e $event -- run-instructions 20000000
	done
	expect_between "inst_retired counts the kernel too" 20000000 23000000 \
		pmu stat --value -e inst_retired -- run-instructions 20000000
	expect_between "none of pmu's own work is counted" 1 2000 pmu stat --value -e $I -- run-instructions 0
	expect_near "page faults match pages touched" 10000 1% beyond_start '-e page-faults' touch-pages 10000

	expect_output "12 events take turns, and say so" "12 scaled" \
		stat_tally status -e "$(list_of $I 12)" -- run-instructions 100000000
	expect_between "each scales to within 0.5%" 0 500000 worst 1e8
	values pcnt-running counts >shares
	expect_near "with the share of its time" $((100 * $1 / 12)) 8 head -n 1 shares
	expect_output "--exact gives all 12 as exact" "12 exact" \
		stat_tally status --exact -e "$(list_of $I 12)" -- run-instructions 10000000
	expect_between "and right" 0 2000 worst 1e7
	expect_output "in as few runs as fit beside a counter of their work" $(((12 + $1 - 2) / ($1 - 1))) \
		sh -c 'pmu stat --exact -e "$0" -- echo | wc -l' "$(list_of $I 12)"
	expect_output "which shows a first run that did a fifth more" "12 suspect" stat_tally status --exact -e "$(list_of $I 12)" -- \
		sh -c '[ -e again ] && exec run-instructions 42000000; : >again; exec run-instructions 50000000'
	expect_output "also on whole CPUs" "12 suspect" stat_tally status -a --exact -e "$(list_of $I 12)" -- \
		sh -c '[ -e anew ] && exec run-instructions 20000000; : >anew; exec run-instructions 50000000'
	expect_output "or only their work in the kernel" "12 suspect" stat_tally status -a --exact -e "$(list_of $I 12)" -- \
		sh -c 'run-instructions 20000000; [ -e dug ] && exec touch-pages 1; : >dug; exec touch-pages 5000'
	expect_output "where like runs are exact" "12 exact" stat_tally status -a --exact -e "$(list_of $I 12)" -- run-instructions 50000000
	expect_output "a group that needs every counter goes without that" "$((2 * $1)) exact" \
		stat_tally status --exact -e "{$(list_of $I "$1")},{$(list_of $I "$1")}" -- run-instructions 10000000
	expect_output "on whole CPUs, it goes by their busy time" "$((2 * $1)) suspect" \
		stat_tally status -a --exact -e "{$(list_of $I "$1")},{$(list_of $I "$1")}" -- \
		sh -c '[ -e warm ] && exec run-instructions 20000000; : >warm; exec run-instructions 150000000'
	expect_output "in which like runs agree" "$((2 * $1)) exact" \
		stat_tally status -a --exact -e "{$(list_of $I "$1")},{$(list_of $I "$1")}" -- run-instructions 100000000
	expect_output "unless they are too short for the kernel's ticks to tell" "$((2 * $1)) runs-too-short" \
		stat_tally rule -a --exact -e "{$(list_of $I "$1")},{$(list_of $I "$1")}" -- \
		sh -c '[ -e brief ] && exec run-instructions 1000000; : >brief; exec run-instructions 15000000'
	expect_match "a note says that it is less sure" "pmu: --exact cannot count each run's instructions" \
		pmu stat --strict --exact -e "{$(list_of $I "$1")},{$(list_of $I "$1")}" -- true

	expect_match "a full group beside a pinned counter is not counted, and why" \
		"^$1 null not-counted .*holds a counter: $(($1 - 1)) counters are free, of $1" \
		hold-counter sh -c '. ./common.sh; stat_tally "count status reason" -e "{$(list_of $I $0)}" true' "$1"
	expect_output "--probe finds the counters, and the interrupt" "$1 0 true" \
		probed 'counters counters_held overflow_interrupt'
	expect_output "and one fewer beside a pinned one" "$(($1 - 1)) 1" \
		hold-counter sh -c '. ./common.sh; probed "counters counters_held"'
	expect_between "in under half a second of the board's time" 1 5e8 \
		sh -c 'pmu stat --value -e duration_time -- pmu list --probe 2>/dev/null'

	pmu list --json >listing
	# A command that has ended has no rss, and so short a one has no exact split of its time.
	values 'available name' listing | sed -n 's/^true //p' | grep -Evx 'rss|user_time|system_time' >available
	expect_between "list finds events" 20 - grep -c . available
	expect "and stat counts each" pmu stat --exact --strict -e "$(xargs <available | tr ' ' ,)" true
}
EOF

on_board arm64 --put common.sh <<'EOF'
. ./common.sh
check_counting 6
twelve=$(list_of $I 12)

# ---- Taking turns
expect_match "the default events give the frequency" ',cycles,.*,(0\.99.|1\.00.),GHz$' \
	pmu stat -x, -- run-instructions 20000000
expect_match "a ratio is of the same moments" '^[0-9]+,,instructions:u,[0-9]+,[1-9][0-9]\...,1\.000,insn per cycle' \
	pmu stat -x, -e "$I,$(list_of r8:u 10),cycles:u" -- sh -c 'touch-pages 3000; run-instructions 80000000'
expect_near "--no-scale leaves the counts as they are" 120000000 1% \
	stat_sum --no-scale -e "$twelve" -- run-instructions 20000000
expect_status "--strict refuses scaled counts" 124 pmu stat --strict -e "$twelve" -- run-instructions 40000000
expect_match "--value says that they are scaled" '^pmu: .*scaled' \
	pmu stat --value -e "$twelve" -- run-instructions 40000000
expect_match "an event that had no turn is no 0" '^null not-counted .*--exact' \
	stat_values 'count status reason' -e "$(list_of $I 30)" -- run-instructions 0
expect_output "a weak group is split to fit" "8 scaled" \
	stat_tally status -e "{$(list_of $I 8)}:W" -- run-instructions 40000000
expect_output "a group too large has no part counted" "1 exact 8 not-counted" \
	stat_tally status -e "cs,{$(list_of $I 8)}" -- true
expect_output "a pinned event that loses its counter is no 0" "6 exact 1 not-counted" \
	stat_tally status -e "$(list_of instructions:D 7)" -- true
evicted='run-instructions 20000000; hold-counter run-instructions 20000000'
expect_output "nor a part, if that comes later" "5 exact 1 not-counted" \
	stat_tally status -e "$(list_of instructions:D 6)" -- sh -c "$evicted"
expect_output "--exact fits beside a watchdog" "12 exact" \
	hold-counter sh -c '. ./common.sh; stat_tally status --exact -e "$0" true' "$twelve"
expect_status "--exact stops at a failed run" 1 pmu stat -j -o counts --exact -e "$twelve" false
expect_output "and shows what is missing" 7 grep -c not-counted counts

# ---- Comparisons
pmu stat -j -r 3 -e $I -o saved -- run-instructions 10000000
expect_error "a 2% rise fails --max-regression 1" 124 'grew by more than 1.00%: \+2\.0% \(\+2\.0\.\.\+2\.0\)' \
	pmu stat -e $I --baseline saved --max-regression 1 -- run-instructions 10200000
expect "a 0.5% rise passes" pmu stat -e $I --baseline saved --max-regression 1 -- run-instructions 10050000
expect_status "so with --compare" 124 pmu stat -e $I -r 3 --max-regression 1 --compare -- \
	run-instructions 10000000 ::: run-instructions 10200000

# ---- Time, which is exact here
stat_values interval -e $I -I 10 -- sleep 0.6 >times
expect_near "the 50th interval has not drifted" 0.5 0.002 sed -n 50p times
expect_near "intervals add up" 40000000 2000 stat_sum -e $I -I 10 -- run-instructions 40000000
expect_near "-D leaves out the start" 20000000 1% \
	pmu stat --value -e $I -D 100 -- sh -c 'run-instructions 9000000; sleep 0.2; exec run-instructions 20000000'
expect_near "--duration is in seconds" 250e6 1% pmu stat --value -e duration_time --duration 0.25 -p $$
expect_near "--timeout is in milliseconds" 250e6 1% pmu stat --value -e duration_time --timeout 250 -p $$
expect_near "so is -D" 150e6 1% pmu stat --value -e duration_time -D 100 --duration 0.25 -p $$
expect_output "context switches match sleeps" "100 exact" fewest_switches 100

# ---- Threads
workers() { stat_values 'thread count status' --per-thread -e $I -- "$@" | grep -Ec '^worker.* 100[0-9]{5} exact'; }
expect_output "each thread that exited has its own instructions" 8 workers equal-threads 8 10000000
expect_near "200 children add up" 20000000 0.5% pmu stat --value -e $I -- fork-many 200 100000

# ---- Tracepoints and breakpoints
expect_output "a tracepoint counts" 25 pmu stat --value -e sched:sched_process_fork -- fork-many 25
stat_values 'event count' -e 'sched:sched_process_*' fork-many 25 >globbed
expect_output "a glob stands for each" "sched:sched_process_exec 1
sched:sched_process_fork 25" sh -c 'grep -E "exec|fork" globbed | sort'
largest_first() {
	pmu stat -o rows -e 'sched:sched_process_*' -- sh -c 'fork-many 25; fork-many 0; :' &&
		awk '/sched:/ { if (rows++ && $1 > last) exit 1; last = $1; if (/exec|fork/) print $1, $2 }' rows
}
expect_output "in text, its rows are sorted by count" "27 sched:sched_process_fork
3 sched:sched_process_exec" largest_first
for how in '-e sched:sched_switch:u' '--all-user -e sched:sched_switch'; do
	expect_error "$how is no false 0" 125 'false 0' pmu stat $how -- sleep-often 20
done
expect_error "a budget holds for each" 124 'fork is over' pmu stat --max 'sched:sched_process_*=9' -- fork-many 25
expect_match "list shows tracepoints on request" '^  sched:sched_switch$' pmu list 'sched:*'
expect_no_match "and not otherwise" sched_switch pmu list
expect_error "an unknown one is refused" 125 'unknown tracepoint' pmu stat -e sched:absent true
expect_output "a breakpoint counts writes" 1234 pmu stat --value -e mem:0x20000000/4:w:u -- write-word 1234

# ---- list
expect_match "the core is identified" '^core \(cortex-a53\):' pmu list core
expect_match "l1d_cache_refill is 0x03" ' config=0x3 ' pmu list --encode l1d_cache_refill
expect_match "which the kernel says this core lacks" '^null not-supported .*the kernel says' \
	stat_values 'count status reason' -e cs,l1d_cache_refill true
expect_match "and so does list" '^  no   l1d_cache_refill ' pmu list l1d_cache_refill
expect_near "a PMU's terms and name=" 20000000 0.1% \
	pmu stat --value -e armv8_pmuv3/event=0x8,name=x/u -- run-instructions 20000000
expect_match "--probe names the switch for user reads" '^false .*perf_user_access=1' probed 'user_read user_read_reason'
sysctl -qw kernel.perf_user_access=1
expect_match "and, once on, their cost beside read(2)" '^true [0-9]{2} [0-9]{3,4}$' probed 'user_read user_read_ns read_ns'
sysctl -qw kernel.perf_event_max_sample_rate=1000
expect_output "--probe sees throttling" "1000 true" probed 'max_sample_rate overflow_interrupt'

# ---- Nothing but the binary
mkdir bare
cp "$PMU" /workloads/run-instructions bare
expect_near "stat needs no /proc, /sys or shell" 20000000 0.1% \
	chroot bare /pmu stat --value -e inst_retired:u /run-instructions 20000000
expect_between "nor does -a" 20000000 23000000 chroot bare /pmu stat --value -a -e instructions /run-instructions 20000000
expect_match "nor list" '^  yes  inst_retired ' chroot bare /pmu list
expect_match "nor --probe" '^free counters +6$' chroot bare /pmu list --probe

mkdir small
mount -t tmpfs -o size=4k tmpfs small
expect_error "a full disk is 125" 125 'No space' pmu stat -j -I 1 -o small/counts -- sleep 10

# ---- A plain user
mkdir user && cd user && cp ../common.sh . || exit
user() { as_user sh -c '. ./common.sh; "$@"' sh "$@"; }
expect_match "--probe sees a locked board" '^false 0 .*paranoid is 3' user probed 'perf_events counters perf_events_reason'
expect_match "where the default events come from rusage" '^page-faults rusage 100[0-9]{2} .*paranoid is 3' \
	user stat_values 'event status count reason' touch-pages 10000
sysctl -qw kernel.perf_event_paranoid=2
expect_output "--probe sees what level 2 allows" "true false false false false 6" \
	user probed 'perf_events kernel_mode system_wide tracepoints kernel_symbols counters'
expect_output "a narrowed event says so" "instructions:u user-only" user stat_values 'event status' -e instructions true
expect_match "in CSV too" '^# pmu: instructions:u: user mode only' as_user pmu stat -x, -e instructions true
expect_status "and fails --strict" 124 as_user pmu stat --strict -e instructions true
# pmu wakes as the command exits, and can preempt it. rusage has that switch, and a counter is gone by then.
expect_match "context switches are no false 0" '^[01] rusage$' user fewest_switches 0
at_exit=$(cut -d ' ' -f 1 "$OUT")
expect_output "and match sleeps" "$((at_exit + 15)) rusage" user fewest_switches 15
expect_output "migrations are none either" "exact
not-supported" user stat_values status -e task-clock,cpu-migrations true
reading='dd if=/dev/zero of=/dev/null bs=16M count=1'
expect_near "faults inside a system call are not missed" "$(pmu stat --value -e faults $reading 2>/dev/null)" 20 \
	as_user pmu stat --value -e faults $reading
expect_output "where rusage does not apply, they are marked" "page-faults:u user-only" \
	user stat_values 'event status' -I 1000 -e page-faults true
expect_output "--per-thread works for a user" 8 \
	user sh -c 'pmu stat --per-thread -x, equal-threads 8 0 2>&1 | grep -c "^worker.*,instructions:u"'

cp /workloads/touch-pages set-id
chmod 4755 set-id
expect_match "a set-id program is no 0" '^null not-counted .*set-id' user stat_values 'count status reason' -e $I ./set-id 100
expect_match "and its time comes from rusage" '^rusage .*set-id' user stat_values 'status reason' -e task-clock ./set-id 100
expect_match "behind a shell, it makes the shell's count partial" '^[0-9]{4,5} partial .*set-id' \
	user stat_values 'count status reason' -e $I sh -c './set-id 10000 3; :'
cp set-id set-other
chown 65534 set-other
chmod 4755 set-other
expect_match "so it does a thread's that is traced" '^partial set-id' \
	stat_values 'status rule' --per-thread -I 1000 -e $I sh -c './set-other 10000; :'
expect_error "one that nobody waits for, so that the rusage lacks it too, meets no budget" 124 'only in part' \
	pmu stat --max page-faults:u=5000 -e page-faults:u run-steps ignored spin 5 exec ./set-other 10000
# Each limit that leaves room for the counters gives one of the two.
starved() {
	for limit in $(seq 10 24); do
		sh -c 'ulimit -n $0 && exec pmu stat -j -e instructions:u sh -c "./set-other 100; :"' "$limit" 2>rows && values 'status rule' rows
	done | sort -u | xargs
}
expect_output "with no descriptors to tell by, a count is in doubt" 'partial execs-unchecked partial set-id' starved
EOF

on_board arm64 --cpus 2 --fault wrong-interrupt --put common.sh <<'EOF'
. ./common.sh
expect_match "--probe sees an interrupt that is not wired" '^6 false .*never comes' \
	probed 'counters overflow_interrupt overflow_interrupt_reason'

expect_near "-C counts its CPU" 50000000 5% pmu stat --value -C 1 -e $I -- taskset 2 run-instructions 50000000
expect_between "and no other" 0 1000000 pmu stat --value -C 0 -e $I -- taskset 2 run-instructions 50000000
expect_near "a task that moves is followed" 40000000 5% \
	pmu stat --value -e $I -- sh -c 'taskset 1 run-instructions 20000000; taskset 2 run-instructions 20000000'

groups=/sys/fs/cgroup
mkdir $groups/box
pmu stat -G box -e cycles true 2>said
expect "a cgroup with no controllers is counted, or is named as the cause" \
	grep -Eq 'Counts for|no perf_event controller' said
echo +cpuset >$groups/cgroup.subtree_control
boxed='run-instructions 30000000; echo $$ >/sys/fs/cgroup/box/cgroup.procs; exec "$@"'
for name in box $groups/box; do
	expect_near "-G $name counts only that cgroup" 20000000 5% \
		pmu stat --value -G $name -e $I -- sh -c "$boxed" sh run-instructions 20000000
done
expect_output "software events there stay exact while others take turns" "2 exact 12 scaled" \
	stat_tally status -G box -e "cpu-clock,page-faults,$(list_of $I 12)" -- sh -c "$boxed" sh fork-many 60 2000000
expect_output "an idle cgroup is a true 0" "0 exact" stat_values 'count status' -G box -e instructions true
echo 0 >$groups/box/cpuset.cpus
expect_output "-a sees every CPU from a cpuset of one" 2 \
	sh -c "$boxed" sh sh -c 'pmu stat -a -A -x, -e cycles true 2>&1 | grep -c "^CPU[01],[1-9]"'
(sleep 1 && rmdir $groups/box) &
expect "counting ends when the cgroup does" time-limit 20 pmu stat -G box

echo 0 >/sys/devices/system/cpu/cpu1/online
expect_output "-a leaves out an offline CPU" "0 exact" stat_values 'cpu status' -a -A -e cycles true
expect_output "-C refuses it" "offline 125" causes pmu stat -C 1 true
mkdir bare
cp "$PMU" bare
expect_output "so does -a without /sys" CPU0 \
	sh -c 'chroot bare /pmu stat -a -A -x, -o - -e cycles --duration 0.01 | cut -d, -f1'
EOF

on_board armv7 --put common.sh <<'EOF'
. ./common.sh
check_counting 4
expect_match "the core is identified" '^core \(cortex-a7\):' pmu list core
expect_output "--probe finds no user reads" false probed user_read
expect_match "a dead counter is flagged" '^branches null not-counted .*stays at 0' \
	stat_values 'event count status reason' -- run-instructions 20000000
EOF

on_board armv7 --fault no-interrupt --put common.sh <<'EOF'
. ./common.sh
expect_match "--probe sees a PMU with no interrupt" '^4 false .*has no overflow interrupt' \
	probed 'counters overflow_interrupt overflow_interrupt_reason'
expect_near "which counts all the same" 20000000 0.1% pmu stat --value -e $I -- run-instructions 20000000
EOF

on_board armv7 --fault no-pmu --put common.sh <<'EOF'
. ./common.sh
expect_match "--probe sees a device tree with no PMU" '^false 0 .*device tree' probed 'hardware counters hardware_reason'
expect_output "stat names that cause" "device-tree 125" causes pmu stat -e cycles true
expect_output "also for the core's own events" "device-tree 125" causes pmu stat -e inst_retired true
expect_output "and counts the rest" "4 exact 4 not-supported 4 exact" stat_tally status run-instructions 300000000
EOF

# shellcheck shell=sh
# tags: timeout=400
# stat says where the time, the memory and the writes went: the footer, the tool events, and /proc in
# place of perf_event.

# shellcheck source=tests/time-budget/checks.sh
. "$TESTS/time-budget/checks.sh"

need_events || exit 0
check_starved
check_growing

# ---- The accounts in /proc get a child's figures only as it is reaped, and an orphan's never
expect_output "an orphan's faults and writes make an interval partial" partial \
	stat_values status -I 9s -e write_bytes -- sh -c 'touch-pages 100 & exit'
size_beside_child() { stat_values status -I 200 -e rss -- sh -c 'sleep 0.7; :' | sort -u; }
expect_output "so does a living child's memory" partial size_beside_child
expect_output "a child from before the delay is marked" rusage \
	stat_values status -D 300 -e write_bytes -- sh -c 'sleep 0.8; :'
expect_output "a child's wait for a CPU goes with it" partial stat_values status -e runqueue_time -- fork-many 2
expect_match "also where no census tells of the child" '^partial$' \
	eval 'deny-perf EPERM pmu stat -j -o counts -e runqueue_time -- sh -c "ailing work 3; :" >/dev/null && values status counts'
second_interval() { stat_values status -I 100 -e write_bytes -- sh -c '(sleep 0.5 &); exec sleep 0.4' | sed -n 2p; }
expect_output "an orphan that still lives makes an interval partial" partial second_interval
expect "rss has no row once the target has ended" pmu stat --strict -I 100 -e rss -- sleep 0.25
expect_between "a child that ends in its grace uses one CPU at most" 0.02 1.05 \
	stat_values metric-value -e task-clock -- sh -c 'ailing work 20 >/dev/null & exit'
expect_between "also over several runs, of which only the first has that child" 0.02 1.05 \
	stat_values metric-value -r 2 -e task-clock -- sh -c '[ -e once ] || ailing work 60 >once & exit'
expect_between "and when one outlives its grace" 0.02 1.05 \
	stat_values metric-value -e task-clock -- sh -c 'ailing work 400 >/dev/null & exit'
formula_status() { pmu stat -j -o counts -M "f=$1" -- sh -c "$2" 2>/dev/null && grep '"metric": "f"' counts >row && values status row; }
late_work='ailing work 30 >/dev/null & exit'
expect_output "a formula that sets such work against duration_time is marked" suspect \
	formula_status task-clock/duration_time "$late_work"
expect_output "but not one of duration_time alone" exact formula_status duration_time/1e6 "$late_work"
expect_output "nor for a child that idles" exact formula_status task-clock/duration_time 'sleep 0.2 & ailing work 100 >/dev/null'
late_sleeps='ailing work 60 >/dev/null; sleep-often 30 1000 & exit'
expect_output "each input is weighed by itself: late switches mark a rate of switches" suspect \
	formula_status context-switches/duration_time "$late_sleeps"
expect_output "and not one of faults that came early" exact \
	formula_status page-faults/duration_time "touch-pages 20000; $late_sleeps"
expect_output "a figure from rusage is weighed too" suspect \
	formula_status '(user_time+system_time)/duration_time' '(sleep 0.03; ailing work 20) >/dev/null & exit'
expect_no_match "but not for what a child did before the command ended" suspect \
	formula_status '(user_time+system_time)/duration_time' 'sh -c "ailing work 100 >/dev/null; : >worked; exec sleep 0.15" & until [ -e worked ]; do sleep 0.01; done'
last_rate() { stat_values metric-value -I 100 -e task-clock -- sh -c 'ailing work 400 >/dev/null & exit' | tail -n 1; }
expect_between "also in the last interval" 0 1.5 last_rate

# ---- The tool events, in each mode
check_storage_events() {
	low=$((4 * MIB)) high=$((4 * MIB + MIB / 4))
	write='ailing write 4'
	# shellcheck disable=SC2086 # a command
	{
		expect_between "write_bytes is what a command wrote" $low $high pmu stat --value -e write_bytes -- $write
		expect_between "with its children" $((2 * low)) $((2 * high)) \
			pmu stat --value -e write_bytes -- sh -c "$write; $write; :"
		expect_match "in CSV, with its unit" '^4[1-4][0-9]{5},bytes,write_bytes,' pmu stat -x, -e write_bytes -- $write
		expect_output "in JSON" "write_bytes bytes exact" stat_values 'event unit status' -e write_bytes -- $write
		expect_between "under -r, for each run by itself" $low $high stat_values max -r 3 -e write_bytes -- $write
		expect_between "in a formula" 4 4.25 stat_values value -M "mebibytes=write_bytes/$MIB" -- $write
		expect "it meets a budget" pmu stat --max write_bytes=5M -- $write
		expect_error "or breaks it" 124 'write_bytes is over its budget' pmu stat --max write_bytes=3M -- $write
		expect_error "and fails a gate" 124 'write_bytes grew' \
			pmu stat -e write_bytes -r 3 --max-regression 50 --compare -- $write ::: ailing write 8
	}
	expect_between "its intervals add up" $((2 * low)) $((2 * high)) \
		stat_sum -I 20 -e write_bytes -- sh -c "$write; sleep 0.1; $write; :"
	expect_between "and those of the pause are 0" 2 - grep -c '"count" : 0,' counts
	rm written.*
	dd if=/dev/zero of=stored bs=1M count=4 conv=fsync 2>/dev/null
	expect_between "read_bytes is what came from storage" $low $high \
		pmu stat --value -e read_bytes -- dd if=stored of=/dev/null bs=1M iflag=direct status=none
	cmp stored stored # the file, and cmp itself, are now in the cache
	expect_output "and not what came from the cache" 0 pmu stat --value -e read_bytes -- cmp stored stored
}

if has_disk; then
	disk=1
	check_writing
	check_storage_events
fi

admit grow 20
ailing release "$patient"
resident=$(awk '/^VmRSS/ { print $2 * 1024 }' "/proc/$patient/status")
pmu stat -j -o counts -I 10 --interval-count 3 -e rss -p "$patient"
counted rss exact >levels
expect_near "rss is a level, and the third interval has all of it" "$resident" $MIB sed -n 3p levels
expect "so its budget is not held against the intervals' sum" \
	pmu stat -I 10 --interval-count 3 --max rss=30M -p "$patient"
expect_error "but against the level" 124 'rss is over its budget' \
	pmu stat -I 10 --interval-count 3 --max rss=19M -p "$patient"
discharge
expect_match "a command that has ended has no rss, and the cause is given" '^null not-[a-z]* .*peak_rss' \
	stat_values 'count status reason' -e dummy:u,rss -- true

# ---- -p NAME
name=ailing-$$
cp "$(command -v ailing)" "$name"
"./$name" held grow 4 >one &
one=$!
"./$name" held grow 8 >other &
other=$!
wait_for test -s one -a -s other
expect_between "-p NAME counts each process of that name" $((12 * MIB / PAGE)) $((12 * MIB / PAGE + 80)) \
	pmu stat --value -e page-faults:u -p "$name" -- sh -c "ailing release $one; ailing release $other"
expect_error "a part of a name matches none" 125 'no process is called' pmu stat -p "${name%?}" -- true
kill $one $other

# ---- top's heading, from a /proc/stat of the test's own. Its columns are user, nice, system, idle,
# iowait, irq, softirq and steal, and gain 100 ticks in all.
# OPTION...
top_over_100_ticks() {
	echo 'cpu0 500 500 500 500 500 500 500 500 0 0' >ticks
	unshare -m sh -c 'mount -o bind ticks /proc/stat && exec "$@"' sh pmu top -a -e cpu-clock -d 1000 "$@" -- \
		sh -c 'echo cpu0 530 510 520 512 515 503 502 508 0 0 >ticks'
}

check_heading() {
	expect_match "top's heading splits the machine's time" \
		'^40.0% user, 20.0% system, 5.0% interrupts, 15.0% iowait, 8.0% steal, 12.0% idle$' top_over_100_ticks
	top_over_100_ticks --json >table
	expect_output "and so does its JSON" "65.00 40.00 20.00 5.00 15.00 8.00 12.00" \
		values 'busy user system interrupts iowait steal idle' table
}

# ---- Under seccomp
where='under seccomp, ' inside='deny-perf EPERM'
check_stand_in -p
check_stand_in -it
check_thread_budget
all_faults() { awk '$1 == "pgfault" { print $2 }' /proc/vmstat; }
before=$(all_faults)
$inside pmu stat -j -o counts -a -e page-faults -- touch-pages 5000 2>/dev/null
expect_between "${where}-a has the machine's faults" 5000 $(($(all_faults) - before)) counted page-faults rusage
while IFS='|' read -r arguments way; do
	# shellcheck disable=SC2086 # a list of words
	expect_error "${where}the refusal of $arguments names what still works" 125 "$way.*needs? no perf_event" \
		$inside pmu $arguments -- true
done <<'END'
record|--wall
record --off-cpu|--wall
record -a|pmu stat
top|--wall
stat -e cycles|pmu stat
stat --per-thread|pmu stat
END

# The sanitizers' runtime wants more than a bare root has.
if ! is_sanitized && need_root; then
	if unshare -m mount -t proc proc /proc 2>/dev/null; then
		! need_events cpu || check_heading
		enter_jail
		check_starved
		check_growing
		[ -z "${disk-}" ] || check_writing
	else
		skip_unavoidable "checks in a bare root" "/proc cannot be mounted here"
	fi
fi

cat >quota.sh <<'EOF'
. "$TESTS/time-budget/checks.sh"
box=/sys/fs/cgroup/box
echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir $box

admit_to_box() { admit "$@" && echo "$patient" >$box/cgroup.procs; }
throttled() { awk '$1 == "throttled_usec" { print $2 }' $box/cpu.stat; }

# The ticker wants half of a CPU, and gets a tenth.
check_quota() {
	echo 5000 50000 >$box/cpu.max
	admit_to_box tick 1000
	before=$(throttled)
	examine -j -e runqueue_time,throttled_time -p "$patient"
	discharge
	expect_between "${where}a quota holds the ticker back" 600e6 1000e6 counted throttled_time exact
	expect_near "${where}throttled_time is the cgroup's" $(($(throttled) - before))000 10% counted throttled_time exact
	expect_near "${where}runqueue_time is its schedstat's" "$(tail -n 1 patient)" 10% counted runqueue_time exact
	admit_to_box tick 1000
	examine -e task-clock -p "$patient"
	discharge
	expect_match "${where}and the footer blames the quota" '0\.[6-9][0-9]+ s +waiting for a CPU, 0\.[6-9][0-9] of it throttled' cat counts
	echo max >$box/cpu.max
}
EOF

on_board arm64 --put quota.sh <<'EOF'
. ./quota.sh
check_starved
check_growing
check_quota

where='under seccomp, ' inside='deny-perf EPERM'
admit_to_box work 300
examine -j -e cpu-clock -G box 2>/dev/null
expect_near "${where}-G has the cgroup's CPU time" 300e6 2% counted cpu-clock rusage
discharge
admit_to_box grow 20
examine -j -e page-faults,rss -G box 2>/dev/null
expect_near "${where}and its faults" 5120 3% counted page-faults rusage
expect_near "${where}and what is resident" $((20 * MIB)) 3% counted rss exact
discharge
admit work 300
examine -j -e cpu-clock -a 2>/dev/null
expect_near "${where}-a has the machine's CPU time, to a few ticks" 300e6 30e6 counted cpu-clock rusage
discharge

enter_jail
check_starved
check_growing
check_stand_in -p
check_stand_in -it
check_thread_budget

# With no /sys, the quota is out of sight, and the wait is not.
echo 5000 50000 >$box/cpu.max
admit_to_box tick 1000
examine -j -e runqueue_time,throttled_time -p "$patient" 2>/dev/null
discharge
expect_near "${where}a quota's wait is counted" "$(tail -n 1 patient)" 10% counted runqueue_time exact
expect_output "${where}and throttled_time is withheld" null counted throttled_time 'not-[a-z]*'
EOF

on_board arm64 --kernel newest --put quota.sh <<'EOF'
. ./quota.sh
check_quota
EOF

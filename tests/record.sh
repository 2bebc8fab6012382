# shellcheck shell=sh
# record on the host: the accounts, each target and each flag. Page faults give the known answers.

need_events || exit 0
# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"
F='-e page-faults:u -c 1'
# shellcheck disable=SC2086 # a list of options
faults_in_touch() { samples_in touch $F "$@"; }

# ---- The accounts
expect_output "each fault is a sample" 3000 faults_in_touch --strict -- touch-pages 3000
expect_match "a healthy run ends with one line" '^1 pmu: perf.data: 3,[0-9]{3} samples of page-faults:u \(100.0% coverage\)' \
	sh -c 'pmu record $0 -- touch-pages 3000 2>&1 | sed "\$=" | xargs' "$F"
expect_equal "and keeps all that was counted" "$(accounts counted) 0 true" "$(accounts 'samples lost complete')"
expect_no_match "-q leaves that line out" . pmu record -q -e cpu-clock:u -- true
expect_near "-c 100 takes every hundredth" 100 2 samples_in touch -e page-faults:u -c 100 -- touch-pages 10000
expect_near "and each stands for 100" 10000 200 row period sym touch

if grep -q '^\([6-9]\|[1-9][0-9]\)\.' /proc/sys/kernel/osrelease; then
	expect_error "a full buffer gets its share, cause and flag" 124 \
		'warning: page-faults:u: [0-9,]+ samples \([0-9.]+%\) were lost: a buffer was full; raise -m' \
		pmu record --strict -e page-faults:u -c 1 -m 1 -- sh -c "$stop_for_a_while"
	sed -n 's/.* samples (\([0-9.]*\)%) were lost.*/\1/p' "$ERR" >share
	expect_output "kept + lost = counted" 0 imbalance
	expect_near "the share is of both" "$(accounts 'samples counted' | awk '{ print 100 - 100 * $1 / $2 }')" 0.1 cat share
	expect_between "nearly all of the pause is lost" 4800 - accounts lost
	expect_output "the recording is not complete" false accounts complete
	expect_match "report opens with the loss" '^# warning: page-faults:u: .* were lost' \
		sh -c 'pmu report | head -n 3'
	expect_status "report --strict fails on it" 124 pmu report --strict
	expect_match "loss at the very end is reported" 'were lost: a buffer was full' \
		lose_the_end -e page-faults:u -c 1 -m 1
	expect_output "and adds up too" 0 imbalance
	run pmu record -e page-faults:u -c 5 -m 1 -- sh -c "$stop_for_a_while"
	expect_between "each lost sample stands for its period" 4000 6500 \
		sh -c 'pmu report --json | sed -n "s/.*\"kept\": [0-9]*, \"lost\": \([0-9]*\).*/\1/p"'
	run pmu record -e page-faults:u,minor-faults:u -c 1 -m 1 -- sh -c "$stop_for_a_while"
	expect_output "events that share a buffer each add up" "0 0" imbalance
else
	skip_unavoidable "exact counts of lost samples" "they need Linux 6.0"
fi

expect_no_match "a run of under ten periods may be all remainders" warning pmu record --strict -e page-faults:u -c 1000 -- fork-many 50
expect_equal "but are all in the accounts" "0 $(accounts counted)" "$(accounts 'unexplained remainders')"
expect_error "unless they leave too little to go by" 124 'warning: .*tasks that ended before their next sample' \
	pmu record --strict -e page-faults:u -c 100 -- sh -c 'touch-pages 2000; fork-many 500'
expect_error "or nothing" 124 'warning: .*(under ten samples|cover only)' pmu record --strict -e page-faults:u -c 100 -- fork-many 500
! need_events kernel || expect_error "a sample that stands for more than its file's time is no profile" 124 'warning: .*under ten samples' \
	pmu record --strict -e cpu-clock -F 19 --switch-output=0.1s -o sparse.data -- waits mixed 20

# A task must last many periods on the fastest core, or its remainder rightly gets a warning.
while read -r workload; do
	expect_no_match "healthy: $workload" warning sh -c "pmu record $workload >/dev/null"
done <<'END'
-e cpu-clock:u split 200
-e task-clock:u -F 4000 split 100
-e cpu-clock:u -g split 100
-e cpu-clock:u sleep-often 100
-e cpu-clock:u sleep 0.1
-e cpu-clock:u true
-e cpu-clock:u fork-many 200 10000000
-e page-faults:u fork-many 500
-e page-faults:u -c 100 equal-threads 16 1000000 500
-e cpu-clock:u,page-faults:u touch-pages 2000 10
equal-threads 16 200000000
END

# ---- Threads and processes
pmu record -q -e page-faults:u -c 10 -- equal-threads 16 0 2000 >tids
expect_output "16 threads get equal shares, under their own ids" "16 16" equal_shares tids
expect_near "and their own names" 200 3 row samples comm worker-15
expect_output "children are followed" 1500 faults_in_touch -- sh -c 'touch-pages 500; touch-pages 1000; true'
expect_output "--no-inherit leaves them out" 1000 faults_in_touch --no-inherit -- sh -c 'touch-pages 500; exec touch-pages 1000'

# Prints the counts of the workers and of the first thread, to the nearest 500.
thread_counts() { pmu report -T | awk '$4 == "page-faults:u" { print int($1 / 500 + 0.5) * 500 }' | sort -n | xargs; }

compile reports-exits "$TESTS/record/reports-exits.c"
# On one CPU: on several, the kernel now and then loses reports, as the manual says.
record_threads() {
	taskset -c "$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)" \
		pmu record -s -e page-faults:u,task-clock:u -- equal-threads 4 10000000 1000
}
expect_between "the kernel tells whether it reports tasks as they end" 0 1 ./reports-exits
if [ "$(cat "$OUT")" = 0 ]; then
	expect_match "-s withholds what this kernel does not report" 'warning: .*-s leaves out' record_threads
	expect_error "and stores no count" 125 'no counts by thread' pmu report -T
else
	expect_no_match "-s leaves nothing out" 'leaves out' record_threads
	expect_output "-s gives each thread's count" "0 1000 1000 1000 1000" thread_counts
	expect_output "and they add up to the total" "$(accounts counted -e page-faults:u)" \
		sh -c 'pmu report -T | awk "\$4 ~ /page-faults/ { sum += \$1 } END { print sum }"'
fi
run pmu record -s -e page-faults:u -- touch-pages 2000
expect_output "-s gives a lone thread's count on any kernel" 2000 thread_counts
expect_match "-s says so if a child outlives the command" 'warning: .*-s leaves out' \
	pmu record -s -e page-faults:u -- sh -c 'sleep 2 & exec touch-pages 2000'
expect_status "and gives the command none of its count" 125 pmu report -T

# ---- Running processes
# OPTION ID: samples the faults that the held threads take, and prints those in their function.
attach() {
	pmu record -e page-faults:u -c 1 "$1" "$2" -- sh -c "$until_gone" "$held" USR1 && row samples sym worker
}

hold_threads 4 500
expect_output "-p takes the threads and mappings that exist" 2000 attach -p "$held"
expect_between "and their names" 2000 2100 row samples comm held
hold_threads 4 500
one=$(find "/proc/$held/task" -mindepth 1 -maxdepth 1 ! -name "$held" | sed 's|.*/||;q')
expect_output "-t takes one thread" 500 attach -t "$one"
expect_between "under its id" 500 520 row samples tid "$one"
wait
expect_error "-p names a process that is not there" 125 "no such process" pmu record -p "$held"

if have taskset && taskset -c 0 true 2>/dev/null; then
	expect_output "lost task records are mended from /proc" touch-pages,touch-pages,touch mended_samples
	cp "$ERR" mended
	expect "and counted" grep -Eq 'warning: [0-9,]+ records of tasks and mappings were lost' mended
else
	skip_unavoidable "lost task records" "taskset cannot reach CPU 0"
fi

# ---- When to sample
expect_match "-D leaves out the start" 'warning: measuring was never switched on' faults_in_touch -D 60000 -- touch-pages 700
expect_output "and neither samples nor counts it" "0 0" accounts 'samples counted'
expect_near "what was mapped during -D has its names" 75 15 share_of heavy -e cpu-clock:u -D 100 -- split 500
rm perf.data # or the command may find the last one's samples, which stay until its own exec has succeeded
expect_output "-D takes what follows" 700 faults_in_touch -D 10 -- \
	sh -c 'until pmu report --json | grep -q "\"sym\""; do sleep 0.02; done 2>/dev/null; touch-pages 700'
mkfifo control ack
expect_output "--control chooses what is sampled" 700 faults_in_touch -D -1 --control fifo:control,ack -- sh -c '
	say() { echo $1 >control; read -r reply <ack; }
	touch-pages 100; say enable; touch-pages 700; say disable; touch-pages 1000'
expect_equal "and what is counted" "$(accounts samples) true" "$(accounts 'counted complete')"
expect_status "--duration ends the command" 143 pmu record -e cpu-clock:u --duration 0.1 -- sleep 100
expect_output "and the recording is whole" true accounts complete

# ---- Events and fields
expect_output "several events" "1000 1000" samples_in touch -e page-faults:u -e minor-faults:u -c 1 -- touch-pages 1000
expect_output "a group" "1000 1000" samples_in touch -e '{page-faults,minor-faults}:u' -c 1 -- touch-pages 1000
expect_output "an event's own period" "1000 500" \
	samples_in touch -e page-faults:u,minor-faults/period=2/u -c 1 -- taskset -c 0 touch-pages 1000
expect_output "the events are in order, and only those asked for" "page-faults:u minor-faults/period=2/u" accounts name
run faults_in_touch -d -- touch-pages 1000
expect_output "-d gives each page's address" 1000 \
	sh -c 'pmu report -x, -s daddr,sym | cut -d, -f5,6 | grep -c "000,touch$"'
if pmu stat -e mem:0x20000000:w:u -- true 2>/dev/null; then
	expect_output "a breakpoint samples each write" 500 samples_in main -d -e mem:0x20000000:w:u -- write-word 500
	expect_output "at its address" 500 row samples daddr 0x20000000
else
	skip_unavoidable "breakpoints" "this machine has none"
fi
samples_in_400_ms() { pmu record -q -e task-clock:u "$@" -- split 400 && accounts samples; }
expect_near "the default is 947 Hz" 379 15% samples_in_400_ms
expect_near "-F sets the rate" 100 15% samples_in_400_ms -F 250
for how in '--call-graph fp' '--call-graph dwarf,8192' -g; do
	# shellcheck disable=SC2086 # a list of options
	expect_match "$how finds the caller" ';main;heavy [0-9]+$' \
		sh -c "pmu record -e cpu-clock:u $how -- split 50 && pmu report --folded"
done
if have_events hardware; then
	expect_match "the default event is cycles, or says why not" 'cycles' pmu record -- split 50
else
	expect_match "with no PMU, the default is cpu-clock, and says why" 'cpu-clock in place of cycles: .' pmu record -- split 50
	expect_status "which --strict refuses" 124 pmu record --strict -- split 50
	expect_error "an event that was named is never swapped" 125 '^pmu: cycles: ' pmu record -e cycles -- true
fi

while IFS='|' read -r arguments message; do
	# shellcheck disable=SC2086 # a list of options
	expect_error "record $arguments is refused" 125 "$message" pmu record $arguments
done <<'END'
-q|nothing to measure
-F 99 -c 100000 true|one of -F and -c
-F 0 true|-F takes
-F fast true|-F takes
-c 0 true|above 0
-m 0 true|-m takes
-m 2G true|at most 1G
-g -m 1 true|too small for one stack
--call-graph lbr true|fp, or dwarf
--call-graph dwarf,70000 true|up to 65528
--max-size big true|--max-size takes
-e no-such-event true|no-such-event
-e duration_time true|not sampled
-e context-switches:u true|only in the kernel
-s -a true|-s needs a command
-b true|no option -b
END

check_slower_function

# ---- Whole CPUs, and other namespaces
if need_events cpu; then
	expect_no_match "-a on an idle command" warning pmu record -a -e cpu-clock -- sleep 0.2
	expect_near "-a finds a command among the rest" 225 20% \
		sh -c 'pmu record -a -e cpu-clock -- sh -c "echo \$\$ >pid; exec split 300" &&
			pmu report -x, -s sym -S heavy --pid "$(cat pid)" | cut -d, -f3 | sed 1d'
	if have taskset && taskset -c 0 true 2>/dev/null && taskset -c 1 true 2>/dev/null; then
		pmu record -q -C 1 -e page-faults:u -c 10 -- \
			sh -c 'taskset -c 0 touch-pages 3000; echo $$ >pid; exec taskset -c 1 touch-pages 1000'
		expect_output "-C takes only that CPU" 100.0000 row percent cpu 1
		# Other processes on that CPU share the period, so each preemption can move a sample.
		expect_near "and what ran on it" 100 10 row samples sym touch --pid "$(cat pid)"
	fi
fi
if need_root && need unshare; then
	if unshare -fpm true 2>/dev/null; then
		expect_near "a program that is gone with its namespaces keeps its names" 75 8 \
			share_of heavy -e cpu-clock:u -- unshare -fpm sh -c "$contained" 600
		expect "and it is gone" test ! -e inside/boxed
	else
		skip_unavoidable "other namespaces" "unshare is not permitted here"
	fi
fi

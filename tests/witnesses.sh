# shellcheck shell=sh
# tags: timeout=500
# A count is exact only if its witnesses agree. Each check is a way in which a counter or rusage can
# miss work, with the right value or the true cause.

# shellcheck source=tests/stat/lib.sh
. "$TESTS/stat/lib.sh"

F=page-faults:u

host_checks() {
	compile second-thread "$TESTS/stat/second-thread.c"

	# ---- Children that outlive the command
	idle='sleep 1 >/dev/null 2>&1 &' busy='split 500 >/dev/null 2>&1 &'
	expect_match "a child that works on after the command gets a warning" 'warning: children outlived' \
		pmu stat -j -o counts -e $F -- sh -c "$busy"
	expect_output "and makes the counts partial" "partial children-at-work" values 'status rule' counts
	expect_error "which meet no budget" 124 'only in part' pmu stat --max $F=1G -e $F -- sh -c "$busy"
	expect_match "one that idles on gets a warning, and meets a budget" 'warning: idle children outlived' \
		pmu stat -j -o counts --max $F=1G -e $F -- sh -c "$idle"
	expect_output "as the counts are exact" exact values status counts
	for checked in 'stat --strict' 'stat --strict --per-thread' 'record --strict'; do
		# shellcheck disable=SC2086 # a subcommand and its options
		expect_error "but $checked fails" 124 'idle children' pmu $checked -e $F -- sh -c "$idle"
	done
	expect "unless children were left out" pmu stat --strict -i -e $F -- sh -c "$idle"
	expect_between "one that ends within the grace is counted to its end" 2000 2500 \
		pmu stat --strict --value -e $F -- sh -c '{ sleep 0.02; exec touch-pages 2000; } &'
	expect "a child that pmu was born with is not the command's" \
		sh -c "$idle exec pmu stat --strict -e $F,peak_rss -- touch-pages 3000"

	# ---- Each run gets the same input
	printf '%s\n' skipped 2000 >pages
	reader='read -r pages && exec touch-pages "$pages"'
	after_a_line() { { read -r _ && stat_values "$@"; } <pages; }
	expect_between "-r and --warmup rewind to where the input stood" 2000 2400 \
		after_a_line min --strict --warmup 1 -r 3 -e $F -- sh -c "$reader"
	expect_error "so a regression on a file fails the gate" 124 'grew by more' \
		after_a_line count -r 3 -e $F --max-regression 20 --compare -- \
		sh -c 'read -r pages && touch-pages "$pages"; :' ::: sh -c 'read -r pages && touch-pages "$pages" 2; :'
	for writer in 'echo 1' yes '{ sleep 0.2; echo 1; }'; do
		expect_error "a pipe from $writer that was read gets a warning" 124 'warning: .*pipe' \
			sh -c "$writer | pmu stat --strict -r 2 -e $F -- sh -c 'sleep 0.05; head -c 65536; sleep 0.05' >/dev/null"
		expect "and none if it was not" sh -c "$writer | pmu stat --strict -r 2 -e $F -- true"
	done

	# ---- Threads
	stat_values 'thread count' --per-thread -e $F -- ./second-thread touch-pages 1000 >rows
	most=3200
	! is_sanitized || most=4400 # the sanitizer's own pages
	expect_between "an exec from a second thread leaves the first its row" 3000 $most sed -n 's/^first-[0-9]* \([0-9]\{4\}\)/\1/p' rows
	expect_between "and the new program has its own" 1000 1200 sed -n 's/^touch-pages-[0-9]* //p' rows

	: >hold
	./second-thread split 20000 &
	program=$!
	wait_for grep -q '^Threads:.2' /proc/$program/status
	{ wait_for test -s intervals && rm hold; } &
	expect_error "-t does not end in silence when its thread gets another id by an exec" 124 'warning: .*outlived' \
		pmu stat --strict -I 20 -o intervals -e $F -t "$(find /proc/$program/task -mindepth 1 -maxdepth 1 ! -name $program | sed 's|.*/||')"
	kill $program
	expect_output "the accounts of a thread are not exact once another has taken its id" rusage-unconfirmed \
		sh -c 'pmu stat -j -i -e user_time -- ./second-thread split 1000 2>&1 | sed -n "/\"user_time/s/.*\"rule\" : \"\([^\"]*\).*/\1/p"'
	if need_root && unshare -pf true; then
		# shellcheck disable=SC2016 # the inner shell expands it
		unshare -pf sh -c 'run-steps sleep 200 , spin 1000 , sleep 600 & pmu stat -e task-clock -p $!' 2>said
		expect_between "a process whose parent is not known keeps its CPU time when it ends" 0.05 5 \
			sed -n 's/^[^0-9]*\([0-9.]*\) s .*on a CPU.*/\1/p' said
	fi
}
! need_events || host_checks

cat >common.sh <<'EOF'
. "$TESTS/stat/lib.sh"
I=instructions:u

# STATUS LOW HIGH ARGUMENT...: how many counts have that status and lie in that range.
counts_within() {
	status=$1 low=$2 high=$3
	shift 3
	stat_values 'status count' "$@" | tee /dev/stderr |
		awk -v status="$status" -v low="$low" -v high="$high" '$1 == status && $2 >= low + 0 && $2 <= high + 0' | wc -l
}

verdicts() {
	pmu list --verify --json >verified
	echo "$? $(values 'name verdict' verified | grep -E "^($1) " | xargs)"
}
EOF

on_board arm64 --kernel newest --put common.sh --build "$TESTS/stat/careless.c" <<'EOF'
. ./common.sh
# With only a few hundred children, the kernel may never give some event its turn.
expect_output "short children that take turns scale to within 5%" 12 \
	counts_within scaled 570e6 630e6 -e "$(list_of $I 12)" -- fork-many 1200 500000
expect_output "and six that fit are exact" 6 counts_within exact 600e6 601e6 -e "$(list_of $I 6)" -- fork-many 300 2000000
expect_output "--verify finds this PMU sound" "0 instructions right loads absent" verdicts 'instructions|loads'
expect_between "in under two seconds" 1 2e9 sh -c 'pmu stat --value -e duration_time -- pmu list --verify 2>/dev/null'
expect_output "a 0 that nothing can prove is marked" "0 partial" stat_values 'count status' -e r1ff true
own_time() { pmu stat --value -i -e task-clock -- "$@" >own && tail -n 1 own; }
whole_list=$(own_time sh -c 'exec cat /proc/kallsyms >/dev/null')
expect_between "record stops at the end of the kernel's code, which kallsyms lists as data here" \
	$((whole_list / 4)) $((whole_list * 3 / 4)) own_time pmu record -q -e cpu-clock -- touch-pages 10000

# ---- rusage: 1 s of work in 40 MB, under a shell that does not exec it
printf '%s\n' 'touch-pages 10000' 'exec run-instructions 1500000000' >job
cut_short() { pmu stat -j -o counts --duration "$1" -e "$2" -- sh -c "$3"; values 'count status' counts | sed -n "s/ $4\$//p"; }
expect_near "user_time has the children that --duration ends" 950e6 6% cut_short 1 user_time 'sh job; true' exact
expect_near "and peak_rss too" 42e6 5% cut_short 0.5 peak_rss 'sh job; true' exact
deaf='trap "" TERM; run-instructions 250000000'
expect_near "the time of a command that runs on past the end is marked" 250e6 5% cut_short 0.05 user_time "$deaf" rusage
# pmu may wait a tick of 4 ms for the one CPU.
expect_between "and its counters stop in time" 47.5e6 55e6 cut_short 0.05 $I "$deaf" exact
expect_output "a zombie's time is found" 1 counts_within exact 570e6 612e6 -e user_time -- careless forgets run-instructions 600000000
expect_output "user_time that rests on a few ticks is marked" "rusage tick-split" \
	stat_values 'status rule' -e user_time -- run-instructions 10000000
expect_status "and fails --strict when it is named" 124 pmu stat --strict -e user_time -- run-instructions 10000000
expect "but not in the footer" pmu stat --strict -e $I -- run-instructions 10000000
expect_output "a child that SIG_IGN drops is missed aloud" "1 exact 2 partial" \
	stat_tally status -e $I,user_time,peak_rss -- careless ignores run-instructions 10000000
expect_output "without a counter as its witness, rusage is marked" "2 rusage" \
	deny-perf EPERM sh -c '. ./common.sh; stat_tally status -e user_time,peak_rss true'
expect_match "the text says whose peak it is" 'resident at the peak, in the largest process' pmu stat true
expect "a child that the command kills has not outlived it" pmu stat --strict -e $I -- sh -c 'sleep 9 & sleep 0.1; kill $!'

# ---- Another pid namespace's /proc, and a tid that is used again
attach='sh -c "sleep 0.1; exec run-instructions 50000000" & exec pmu stat --value -e instructions:u -p $! --duration 0.5'
expect_near "-p ignores the /proc of another namespace" 50000000 1% unshare -pf sh -c "$attach"
cp "$ERR" said
expect "and says so" grep -q 'without a /proc of this pid namespace' said
again='echo 2999 >/proc/sys/kernel/ns_last_pid'
stat_values 'thread count' --per-thread -e $I -- sh -c "$again; run-instructions 3000000; $again; fork-many 0; :" >rows
expect_near "a tid that is used again keeps its first row" 3000000 1% sed -n 's/^run-instruction-3000 //p' rows
expect_between "and gets a second" 1 30000 sed -n 's/^fork-many-3000 //p' rows
EOF

on_board arm64 --kernel 5.10 --put common.sh <<'EOF'
. ./common.sh
for mode in stat record; do
	expect "$mode: on Linux 5.10, a group that starts with a software event lets the target fork" \
		pmu $mode -e '{task-clock,cycles,instructions}' -- fork-many 3
done
expect_output "a pinned event is exact while others take turns" 1 \
	counts_within exact 120e6 121e6 -e "${I}D,$(list_of $I 8)" -- fork-many 60 2000000
stat_values 'count status' --per-thread -e $I -- fork-many 4 2000000 >rows
expect_output "each child has its own row of a hardware event" 4 grep -Ec '^20[0-9]{5} exact' rows
pmu record -q -s -e cycles:u -- fork-many 4 2000000 2>said
pmu report -T >rows 2>said
expect_output "also under record -s" 4 grep -Ec '^ +20[0-9]{5} +[0-9]+ +fork-many' rows
EOF

on_board arm64 --cpus 2 --put common.sh <<'EOF'
. ./common.sh
cpu=/sys/devices/system/cpu/cpu1/online
expect_output "on Linux 6.1 the clock's lead over the PMU marks no count" "7 exact" \
	stat_tally status -e "cycles:u,$(list_of $I 6)" -- fork-many 500
expect_match "a CPU that goes offline and returns is named" '^partial CPU 1 went offline' \
	stat_values 'status reason' -a -e $I -- sh -c "echo 0 >$cpu; echo 1 >$cpu; taskset 2 run-instructions 40000000"
expect_output "and only its own row is marked" "0 exact
1 partial" stat_values 'cpu status' -a -A -e $I -- sh -c "echo 0 >$cpu; echo 1 >$cpu"
echo 0 >$cpu
expect_match "so is one that comes online" '^partial CPU 1 came online' \
	stat_values 'status reason' -a -e $I -- sh -c "echo 1 >$cpu; taskset 2 run-instructions 40000000"
EOF

on_board armv7 --fault wrong-interrupt --put common.sh --timeout 400 <<'EOF'
. ./common.sh
# One long run serves both: the whole CPU's count, and that of a task that never switches.
pmu stat -j -o whole -a -e cycles -- pmu stat -j -o task -e $I -- run-instructions 4500000000
for counts in whole task; do
	expect_near "a 32-bit counter does not wrap unseen ($counts)" 4.5e9 1% sh -c ". ./common.sh; values 'count status' $counts | sed -n 's/ exact//p'"
done

expect_error "a dead counter meets no budget" 124 'stays at 0' pmu stat --max branch-misses=100 -e $I -- gzip -kf common.sh
for event in branch-misses L1-dcache-load-misses l1d_cache_refill; do
	expect_output "$event is not counted, even alone" "null not-counted" stat_values 'count status' -e $event -- gzip -kf common.sh
	expect_error "nor in record" 124 "warning: $event: .*stays at 0" pmu record --strict -e $event -- gzip -kf common.sh
	expect_match "nor in list" "^  no   $event " pmu list $event
done
expect_output "--verify tells the two apart" "124 instructions right branch-misses dead" verdicts 'instructions|branch-misses'
EOF

on_board arm64 --pmus partial --put common.sh <<'EOF'
. ./common.sh
expect_output "-a counts the CPUs that have a PMU" 1 counts_within partial 20e6 21e6 -a -e $I -- taskset 1 run-instructions 20000000
expect_output "and names the others" "no PMU serves CPUs 2-3" values reason counts
expect_output "-C on those that have one is exact" exact stat_values status -C 0,1 -e $I true
expect_error "-C on the others is refused for that cause" 125 'no PMU serves CPU 3' pmu stat -C 3 -e $I true
expect_match "a task that stays there is not counted" '^not-counted no PMU serves CPUs 2-3' \
	taskset 4 sh -c '. ./common.sh; stat_values "status reason" -e $I -- run-instructions 20000000'
expect_match "one that visits is an estimate" '^scaled no PMU serves CPUs 2-3; keep' \
	stat_values 'status reason' -e $I -- sh -c 'taskset 1 run-instructions 20000000; taskset 4 run-instructions 20000000'
expect_match "record samples where it can" '(19|20|21)[0-9] samples of cycles' \
	taskset 1 pmu record --strict -e cycles -c 100000 -- run-instructions 20000000
for where in -a --; do
	expect_error "and names the CPUs that record $where left out" 124 'warning: cycles: .*no PMU serves CPUs 2-3' \
		pmu record --strict -e cycles $where taskset 4 run-instructions 20000000
done
expect_match "its default is an event that covers them all" 'cpu-clock in place of cycles: no PMU serves CPUs 2-3' pmu record true
expect_match "--probe finds the PMU from any CPU" '"counters": 6,.*"overflow_interrupt": true' taskset 8 pmu list --probe --json
expect_match "and so does list" '^  yes  instructions ' taskset 8 pmu list instructions
EOF

on_board arm64 --pmus big-little --put common.sh <<'EOF'
. ./common.sh
moving='for cpus in 1 4 2 8 1 4; do taskset $cpus run-instructions 20000000; done'
expect_near "intervals add up while a task changes cluster" 120000000 1% stat_sum -I 10 -e $I -- sh -c "$moving"
expect_output "and none is scaled" exact sh -c '. ./common.sh; values status counts | sort -u'
gate() { taskset 1 pmu stat -j -o counts --compare --max-regression 5 -M ipc -r 3 -- "$@" && values verdict counts | grep . | sort -u; }
expect_output "a gate on a metric has a verdict where only one side met a kind of core" pass \
	gate taskset 1 run-instructions 10000000 ::: taskset 4 run-instructions 10000000
both() { taskset 1 pmu stat -M work=$I "$@" -- sh -c 'run-instructions 30000000; taskset 4 run-instructions 30000000'; }
expect_error "a formula's budget is held against both kinds together" 124 'work is over its budget: 60[0-9]{6}\.' both --max work=40M
expect "and is met if their sum is under it" both --max work=61M
expect_match "-C names the true cause for an event that its kind of core lacks" 'lacks the event' pmu stat --strict -C 2 -- true
expect_output "--verify visits each kind of core" "0 instructions right instructions right" verdicts instructions
EOF

on_board riscv64 --put common.sh <<'EOF'
. ./common.sh
probes() { for _ in $(seq 20); do pmu list --probe --json; done | grep -c '"overflow_interrupt": true'; }
expect_output "the probe waits for RISC-V's late interrupt" 20 probes
expect_match "a second instructions, which stays at 0 there, is not counted" '^null not-counted' \
	stat_values 'count status' -e instructions,instructions -- run-instructions 20000000
expect_output "--verify knows this architecture" "0 instructions right" verdicts instructions
EOF

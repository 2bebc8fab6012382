# shellcheck shell=sh
# tags: busybox
# stat: counts, formats, targets and budgets, with software events.

# shellcheck source=tests/stat/lib.sh
. "$TESTS/stat/lib.sh"

F=page-faults:u

# ---- Usage

while IFS='|' read -r arguments message; do
	# shellcheck disable=SC2086 # a list of arguments
	expect_error "stat $arguments is refused" 125 "^pmu: .*$message" pmu stat $arguments
done <<'END'
|nothing to measure
--td-level 2 true|no option --td-level
-T true|no option -T
-n -e faults true|counts nothing
-n --value true|counts nothing
--max-time 1 true|needs --max-regression
--stdout file -p 1|needs a command
-e|needs a value
-r 0 true|whole number
-r 2.5 true|whole number
--json=1 true|takes no value
-x, -j true|choose one
-A true|need -a
--per-thread -a true|needs a command
--per-thread -r 2 true|cannot be combined
-p 1 -a|cannot be combined
-p 1x|no process is called '1x'
-t 1x|takes numbers
-p 99999999|no such process
-C 3-1|takes numbers
-C 9999 true|CPU 9999 is offline or absent
-G absent true|no such cgroup
-G one -G other true|only once
-r 2 -I 10 true|no -I
--interval-count 2 true|needs -I
-D soon true|milliseconds
--max faults true|NAME=N
--max faults=lots true|NAME=N
--max-regression 1 true|needs --compare or --baseline
--log-fd 99 true|descriptor 99
-o absent/file true|cannot write to absent/file
--control fifo:absent true|mkfifo
-e faults/period=9/ true|for `pmu record`
END
expect_match "--help names the options" '^  -r, --repeat N ' pmu stat --help
ln -s "$PMU" pmu-stat
expect_match "a link named pmu-stat runs stat" '^usage: pmu stat' ./pmu-stat --help

need_events || exit 0

# ---- Counts

expect_near "page faults match pages touched" 10000 1% beyond_start "-e $F" touch-pages 10000
expect_near "also in a group" 10000 1% beyond_start "-e {$F}" touch-pages 10000
expect_between "children are counted" 4000 4600 \
	pmu stat --value -e $F -- sh -c 'touch-pages 2000; touch-pages 2000; :'
expect_between "but not with --no-inherit" 1 500 \
	pmu stat --value -e $F --no-inherit -- sh -c 'touch-pages 2000; :'
expect_between "context switches match sleeps" 50 - pmu stat --value -e cs -- sleep-often 50
expect_between "task-clock is in nanoseconds" 45e6 - pmu stat --value -e task-clock -- split 50
expect_between "elapsed time covers a sleep" 5e7 - pmu stat --value -e duration_time -- sleep 0.05
resident=$((5000 * $(getconf PAGESIZE 2>/dev/null || echo 4096)))
expect_between "peak RSS covers the pages" $((resident * 9 / 10)) $((resident * 2)) \
	pmu stat --value -e peak_rss -- touch-pages 5000
expect_output "and is whole pages" 0 sh -c 'echo $(($(pmu stat --value -e peak_rss -- touch-pages 100) % 4096))'
expect_between "of one process, where an orphan has as many" $((resident * 9 / 10)) $((resident * 3 / 2)) \
	pmu stat --value -e peak_rss -- sh -c '(touch-pages 5000 &) | cat; touch-pages 5000'
expect_between "a loop's time is user time" 60e6 300e6 pmu stat --value -e user_time -- split 100
expect_error "a kernel event in user mode is no false 0" 125 'false 0' \
	pmu stat -e cpu-migrations:u -- true
expect_match "where rusage has it, that stands in" '^([5-9][0-9]|1[0-4][0-9]) rusage .*false 0' \
	stat_values 'count status reason' -e cs:u -- sleep-often 50
if need_events kernel; then
	pmu stat -j -o counts -e task-clock:u,task-clock:k -- split 100 2>/dev/null
	expect_between "a loop's task-clock:u comes from rusage" 60e6 130e6 eval 'values "event status count" counts | sed -n "s/^task-clock:u rusage //p"'
	expect_between "and its task-clock:k is not the whole time" 0 40e6 eval 'values "event status count" counts | sed -n "s/^task-clock:k rusage //p"'
	expect_output "where nothing can stand in, the clock is suspect" "suspect all-modes" \
		stat_values 'status rule' --per-thread -e task-clock:k -- split 10
fi

# ---- Formats

expect_match "text has commas" '^ +2,[0-9]{3} +page-faults:u$' pmu stat -e $F -- touch-pages 2000
expect_match "unless they are turned off" '^ +2[0-9]{3} +page-faults:u$' \
	pmu stat --no-big-num -e $F -- touch-pages 2000
run pmu stat -v -- true
cp "$ERR" default
for figure in 'msec task-clock .*CPUs utilized' context-switches cpu-migrations page-faults cycles \
	instructions branches branch-misses 's +elapsed' 's +on a CPU \(.* user, .* sys\)' \
	'MiB +resident at the peak'; do
	expect "the default text with -v has $figure" grep -Eq "^ *[0-9<].* $figure" default
done
expect_no_match "without -v, a default event that the machine lacks has no row" '<not supported>' pmu stat -- true
cp "$ERR" default
expect_output "but is named once" 1 grep -c branch-misses default
expect_error "a command that a signal kills gets a message" 137 '^pmu: sh was killed by signal 9' \
	pmu stat -e $F -- sh -c 'kill -9 $$'
expect_output "results stay off standard output" mine pmu stat -e $F -- echo mine
expect_match "CSV has perf's columns" \
	'^2[0-9]{3},,page-faults:u,[0-9]+,100\.00,[0-9.]+,[KM]/sec$' \
	pmu stat -x, -e task-clock,$F -- touch-pages 2000
expect_match "with clocks in milliseconds" \
	'^[0-9]+\.[0-9]{2};msec;task-clock;[0-9]+;100\.00;[0-9.]+;CPUs utilized$' \
	pmu stat -x ';' -e task-clock -- true
rate_error() {
	stat_values 'count metric-value metric-unit' -e task-clock,$F -- touch-pages 2000 >rates &&
		awk 'NR == 1 { time = $1 } NR == 2 { print $2 * ($3 ~ /^M/ ? 1e6 : $3 ~ /^K/ ? 1e3 : 1) / ($1 / time * 1e9) }' rates
}
expect_near "a rate is the count over the clock" 1 0.001 rate_error
expect_match "-x takes a tab as \\t" "$(printf '\t\tpage-faults:u\t')" pmu stat -x '\t' -e $F -- true
expect_output "JSON has a name and a status" "$F exact
task-clock exact" stat_values 'event status' -e $F,task-clock -- true
expect_match "--value is one line, in the order of -e" '^0 2[0-9]{3} 0$' \
	pmu stat --value -e dummy:u,$F,dummy:u -- touch-pages 2000
expect_output "and moves the command's output aside" 0 pmu stat --value -e dummy:u -- echo mine

# An interval has no peak.
half="-e dummy:u,peak_rss -I 100000"
# shellcheck disable=SC2086 # a list of options
{
	expect_output "a missing count is null, with a reason" "0 exact
null not-supported it is known only for the whole run of a command and its children" \
		stat_values 'count status reason' $half -- true
	expect_match "in CSV, its message is a comment" '^# pmu: peak_rss: ' pmu stat -x, $half -- true
	expect_status "--strict fails on it" 124 pmu stat --strict $half -- true
	expect_status "--value fails on it" 125 pmu stat --value $half -- true
	expect "and prints no line" test ! -s "$OUT"
}
expect "--strict passes exact counts" pmu stat --strict -e $F -- true

echo 'an older and much longer result, which must not show through' >file
expect "-o writes a file" pmu stat --value -e dummy:u -o file -- true
expect "--append adds to it" pmu stat --value -e dummy:u,dummy:u -o file --append -- true
expect_output "and it holds just that" "0
0 0" cat file
expect_output "-o - is standard output" 0,,dummy:u sh -c 'pmu stat -x, -e dummy:u -o - true | cut -d, -f1-3'
expect_output "--log-fd" 0 sh -c 'pmu stat --value -e dummy:u --log-fd 7 true 7>log >&2 && cat log'

# ---- Around each run

expect_output "--pre and --post surround each run" "$(printf '%s\n' pre run post pre run post)" \
	pmu stat -e $F --warmup 1 --pre 'echo pre' --post 'echo post' -- echo run
expect_between "their work is not counted" 1000 1200 \
	pmu stat --value -r 2 -e $F --pre 'touch-pages 3000' --post 'touch-pages 3000' -- touch-pages 1000
expect_between "nor their memory" 1 $((resident / 2)) pmu stat --value -e peak_rss --pre 'touch-pages 5000' -- true
expect_output "their output stays out of --value" 0 pmu stat --value -e dummy:u --pre 'echo pre' -- true
expect_error "one that fails stops pmu" 125 '--pre failed with status 3' pmu stat -e $F --pre 'exit 3' -- touch ran
expect "before the command" test ! -e ran
echo 'an older and longer output' >theirs
expect_output "--stdout takes the command's output" "" pmu stat -e $F -r 2 --stdout theirs -- echo mine
expect_output "from every run" "mine
mine" cat theirs
expect_output "--stdout - leaves it on standard output" mine pmu stat -e $F --stdout - -- echo mine

# ---- Time

expect_near "intervals add up to the whole" 6000 600 \
	stat_sum -e $F -I 10 -- sh -c 'touch-pages 3000; sleep 0.05; touch-pages 2800'
running_share() {
	stat_values 'count event-runtime' -e task-clock -I 10 -- split 50 >spans &&
		awk '{ count += $1; running += $2 } END { print running / count }' spans
}
expect_near "and so do their running times" 1 0.1 running_share
expect_match "an interval starts with its time" '^[0-9]+\.[0-9]{9},0,,dummy:u,' \
	pmu stat -x, -e dummy:u -I 10 -- true
expect_output "--interval-count ends the run" "3 dummy:u" \
	stat_tally event -e dummy:u -I 10 --interval-count 3 -p $$
expect "intervals are flushed as they go" pmu stat -e dummy:u -I 10 -o flushed -- \
	sh -c 'for _ in $(seq 400); do [ -s flushed ] && exit; sleep 0.05; done; exit 1'
# No timer fires early. Each may be late by a second on a busy machine, but not by a factor of ten.
expect_between "--duration ends a run on time" 0.149e9 1.3e9 \
	pmu stat --value -e duration_time --duration 0.15 -p $$
expect_between "so does --timeout" 0.149e9 1.3e9 pmu stat --value -e duration_time --timeout 150 -p $$
expect_between "-I prints on time" 0.15 1.3 stat_values interval -e dummy:u -I 150 --interval-count 1 -p $$
first_counted() {
	rm -f counts
	stat_values 'count interval' -e $F -I 10 "$@" -- \
		sh -c 'until grep -q "\"count\" : [1-9]" counts; do sleep 0.02; done' >intervals &&
		sed -n 's/^[1-9][0-9]* //p' intervals | head -n 1
}
expect_between "-D starts on time" 0.15 1.3 first_counted -D 150
expect_between "m is a minute in --timeout" 0.149e9 1.3e9 pmu stat --value -e duration_time --timeout 0.0025m -p $$
expect_between "in --duration" 0.149e9 1.3e9 pmu stat --value -e duration_time --duration 0.0025m -p $$
expect_between "in -I" 0.15 1.3 stat_values interval -e dummy:u -I 0.0025m --interval-count 1 -p $$
expect_between "and in -D" 0.15 1.3 first_counted -D 0.0025m
expect_status "--timeout ends the command, by SIGTERM" 143 pmu stat -e $F --timeout 50 -- sleep 100
expect_output "a delay that outlasts the command gives no count" "null not-counted" \
	stat_values 'count status' -e $F -D 100000 -- true
mkfifo control ack
expect_between "--control counts only what is switched on" 1000 1900 \
	pmu stat --value -e $F -D -1 --control fifo:control,ack -- sh -c '
		tell() { echo "$1" >control; read -r _ <ack; }
		touch-pages 3000; tell enable; touch-pages 1000; tell disable; touch-pages 3000'
expect_between "and the time of each stretch" 0.1e9 5e9 \
	pmu stat --value -e duration_time -D -1 --control fifo:control,ack -- sh -c '
		tell() { echo "$1" >control; read -r _ <ack; }
		tell enable; sleep 0.1; tell disable; tell enable; tell disable'

# A counter that is switched on during a fork can stay off in the child, and in all that it starts.
# That takes a free CPU, and the right moment of the loop. Prints the runs, and those whose counts disagree.
runs=$(($(nproc) > 1 ? 150 : 30))
copies_beside_forks() {
	for _ in $(seq $runs); do
		pmu stat -x, -o copies -e "$(list_of $F 6)" -D 5 --timeout 25ms -- sh -c 'while :; do /bin/true; done' 2>/dev/null
		awk -F, '$3 ~ /faults/ { n = $1 + 0; if (!seen++ || n < least) least = n; if (n > most) most = n }
			END { if (seen) print least, most + 0 }' copies
	done | awk '{ runs++ } $2 > 4 * $1 + 300 { wrong++; print >"/dev/stderr" } END { print runs, wrong + 0 }'
}
is_sanitized || expect_output "copies of an event agree, though they were switched on among forks" "$runs 0" copies_beside_forks

# ---- Threads and processes

# NAME LOW HIGH: how many threads of that name, in the last JSON, have an exact count in that range.
threads_with() {
	values 'thread count status' counts |
		awk -v name="^$1-[0-9]+\$" -v low="$2" -v high="$3" \
			'$1 ~ name && $2 >= low && $2 <= high && $3 == "exact" { n++ } END { print n + 0 }'
}

expect_between "--per-thread adds up to the whole" 8000 8400 \
	stat_sum --per-thread -e $F -- equal-threads 8 0 1000
expect_output "and has each thread that exited, by name" 8 threads_with 'worker-[0-7]' 1000 1020
expect_output "and the first" 1 threads_with equal-threads 1 300
expect_between "children have lines too, with -I as well" 3000 3500 \
	stat_sum --per-thread -I 5 -e $F -- sh -c 'touch-pages 1000; sleep 0.02; touch-pages 2000; :'
expect_match "a child that outlives the command is counted so far" '^ *sh-[0-9]+ +[0-9]+ ' \
	pmu stat --per-thread -e $F -- sh -c '(sleep 1; :) >/dev/null 2>&1 &'
expect_output "a traced child can still be stopped and continued" resumed pmu stat --per-thread -e $F -- \
	sh -c '(sleep 0.2; echo resumed) & kill -STOP $!; kill -CONT $!; wait'
# shellcheck disable=SC3045 # dash and busybox have it
few_descriptors() { ulimit -n 64 && stat_values event --per-thread -e $F -- fork-many 100 | grep -c .; }
expect_output "children that have ended hold no descriptors" 101 few_descriptors

hold_threads 8 500
expect_between "-p counts every thread" 4000 4100 \
	pmu stat --value -e $F -p "$held" -- sh -c "$release" "$held"
hold_threads 8 500
expect_between "a thread that is named twice counts once" 4000 4100 \
	stat_sum --per-thread -e $F -p "$held,$held" -t "$held" -- sh -c "$release" "$held"
expect_output "-p --per-thread has each thread" 8 threads_with held 500 520
hold_threads 8 500
for task in /proc/"$held"/task/*; do
	[ "${task##*/}" = "$held" ] || thread=${task##*/}
done
expect_between "-t counts one thread" 500 520 \
	pmu stat --value -e $F -t "$thread" -- sh -c "$release" "$held"
for flag in -p -t; do
	ailing held grow 4 >one &
	one=$!
	ailing held grow 8 >other &
	other=$!
	wait_for test -s one -a -s other
	pages=$((12 * 1048576 * 5000 / resident))
	expect_between "a second $flag adds to the first" $pages $((pages + 80)) \
		pmu stat --value -e $F $flag $one $flag $other -- sh -c "ailing release $one; ailing release $other"
	kill $one $other
	rm one other
done
expect_match "a flag that holds one value says that it was given twice" '^pmu: --repeat.* is given twice' \
	pmu stat -j -o counts -e $F -r 2 -r 3 -- true
expect_output "and the last holds" 3 values runs counts
sleep 0.2 &
expect "without a command too, counting ends when the target does" time-limit 20 pmu stat -e $F -p $!

# Each thread also takes a few faults on its new stack.
while_born() {
	pmu stat --value -e $F -p "$held" -- sh -c "$release" "$held" >total 2>said || return
	cat total said
	[ "$(cat total)" -le 21000 ] && { [ "$(cat total)" -ge 20000 ] || grep -q 'being born' said; }
}
hold_threads 100 200 2000
expect "threads born while attaching count once, or there is a warning" while_born

if need_events cpu; then
	expect_between "-a counts other processes" 3000 - \
		pmu stat --value -a -e page-faults -- touch-pages 3000
	cpus=$(grep -c '^cpu[0-9]' /proc/stat)
	expect_between "-a has the time of every CPU" $((cpus * 50000000)) - \
		pmu stat --value -a -e cpu-clock --duration 0.05
	expect_output "-A has a line for each CPU" "$cpus dummy:u" stat_tally event -a -A -e dummy:u -- true
	[ "$cpus" = 1 ] || expect_output "a second -C adds to the first" "0
1" stat_values cpu -C 0 -C 1 -A -e dummy:u -- true
	expect_match "-C -A in CSV" '^CPU0,0,,dummy:u,' pmu stat -C 0 -A -x, -e dummy:u -- true
	expect_match "--per-core in CSV" '^S[0-9]+-D[0-9]+-C[0-9]+,1,0,,dummy:u,' \
		pmu stat -C 0 --per-core -x, -e dummy:u -- true
fi

# ---- Budgets

while IFS='|' read -r status options; do
	# shellcheck disable=SC2086 # a list of options
	expect_status "2,000 faults with $options give $status" "$status" \
		pmu stat $options -- touch-pages 2000
done <<END
0|--max page-faults=3k
124|--max page-faults=2e3
0|-e $F --max $F=3000 --max task-clock=100s
124|-e $F --max $F=3000 --max task-clock=1us
124|-e dummy:u,$F --max dummy:u=0 --max Page_Faults:u=1999
124|-e $F --max $F=1999 -I 1
124|-e $F --max $F=1999 --per-thread
0|-e $F --max $F=3000 -r 3
124|--max peak_rss=4MiB
0|--max peak_rss=1G
124|-e dummy:u --max peak_rss=1G -I 1000
END
expect_error "a broken budget is named" 124 "^pmu: $F is over its budget: 2[0-9]{3}, against 100$" \
	pmu stat -e $F --max $F=100 -- touch-pages 2000
expect_error "a KiB is 1,024 bytes" 124 'against 3072$' pmu stat -e $F --max peak_rss=3KiB -- true
expect_error "and so is a K of bytes" 124 'against 3072$' pmu stat -e $F --max peak_rss=3K -- true
expect_error "200M of bytes is 200 MiB" 124 'against 209715200$' pmu stat -e $F --min peak_rss=200M -- true
expect_error "but of events, 200 million" 124 'against 200000000$' pmu stat -e $F --min $F=200M -- true
expect_error "1m of time is a minute" 124 'against 60000000000$' pmu stat -e $F --min duration_time=1m -- true
expect_error "and 20M of it, 20 million ns" 124 'against 20000000$' pmu stat -e $F --min task-clock=20M -- true
expect_output "a budget adds nothing to --value" 0 pmu stat --value -e dummy:u --max $F=1M -- true
expect_status "the command's failure comes first" 3 pmu stat --max $F=1 -- sh -c 'exit 3'

# ---- perf as the judge

need perf xz python3 || exit 0
perf_faults() { perf stat -x, -e $F -- "$@" 2>&1 >/dev/null | cut -d, -f1; }
pmu_faults() { pmu stat --value -e $F -- "$@" 2>/dev/null; }
expect_near "xz takes as many faults as perf says" "$(perf_faults xz -1kc "$ROOT/pmu.h")" 5% \
	pmu_faults xz -1kc "$ROOT/pmu.h"
program='import ast, argparse; ast.dump(ast.parse(open(argparse.__file__).read()))'
# perf changes PATH, so it could find another python3.
python=$(python3 -c "$program; import sys; print(sys.executable)")
expect_near "and so does python3" "$(perf_faults "$python" -c "$program")" 5% \
	pmu_faults "$python" -c "$program"

# TOOL OPTION...: the first CSV line, with each number as N. Under -I, perf may print none for `true`.
shape() {
	tool=$1
	shift
	"$tool" stat -x, -e task-clock "$@" -- sleep 0.05 2>&1 |
		sed -e 's/^ *//' -e 's/clock:u/clock/' -e 's/[0-9][0-9.]*/N/g' -e 1q
}
for options in --no-big-num '-r 2' '-I 1000'; do
	# shellcheck disable=SC2086 # a list of options
	expect_equal "CSV with $options has perf's shape" "$(shape perf $options)" "$(shape pmu $options)"
done
keys() { "$1" stat -j -r 2 -e task-clock -- true 2>&1 | grep -o '"[a-z-]*" :' | head -n 8 | xargs; }
expect_equal "JSON starts with perf's keys" "$(keys perf)" "$(keys pmu)"

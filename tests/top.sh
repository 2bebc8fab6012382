# shellcheck shell=sh
# pmu top: its tables against workloads of known size, its memory, and the terminal that it leaves.

need_events || exit 0
need jq || exit 0

# FILTER: over the array of all the tables
tables() { jq -rs "$1" tables.json; }

# KEY SYMBOL: the sum of that function's rows
sum_of() { tables "[.[].events[0].rows[] | select(.sym == \"$2\").$1] | add // 0"; }

heavy_share() { echo $((100 * $(sum_of period heavy) / ($(sum_of period heavy) + $(sum_of period light)))); }

top() { pmu top --json -d 0.1 "$@" >tables.json; }

# ---- Tables

expect "top follows a command" top -e page-faults:u -c 1 -m 2M -- \
	sh -c 'touch-pages 3000; sleep 0.25; touch-pages 2000'
expect_between "it prints a table each time" 2 - tables length
expect_between "each fault is in one table" 5000 5002 sum_of samples touch
expect_output "and none is marked" true tables 'all(.events[0].complete and .warnings == [])'

top -e cpu-clock:u -- split 400
expect_near "the shares are the workload's" 75 8 heavy_share
# A virtual machine's clock also counts the time that its host takes.
expect_between "so is how busy it kept the CPUs" 0.38 0.8 tables 'map(.busy / 100 * .cpus * .seconds) | add'

top -D 500 -e cpu-clock:u -- sleep 0.8 2>said
expect_no_match "-d and -D are two options" twice cat said
expect_output "while measuring is off, the load is not known" null tables '.[0].busy'
expect_between "and that time is in no table" 0.1 0.5 tables 'map(.seconds) | add'

if need_root && need_events kernel && unshare -pf --mount-proc true; then
	split 20000 &
	expect_no_match "tasks outside the pid namespace are not held against its stacks" 'unwind tables' \
		unshare -pf --mount-proc pmu record -a -g -e cpu-clock -o outside.data -- sleep 0.3
	kill $!
	expect_match "they have a row of their own" '\[outside\]' pmu report -i outside.data -s comm
fi

# shellcheck disable=SC2016 # the inner shell expands it
top -e page-faults:u -c 1 -m 4 -- sh -c 'kill -STOP $PPID; touch-pages 2000; kill -CONT $PPID; sleep 0.1'
expect_between "what is kept and what is lost add up" 2000 2500 tables 'map(.events[0] | .samples + .lost) | add'
expect_match "a table with a loss says so" 'false.*samples .* were lost: .*raise -m' \
	tables '.[] | "\(.events[0].complete) \(.warnings)"'

split 60000 &
busy=$!
expect "top attaches, and ends after --iterations" top -p $busy -e cpu-clock:u --iterations 5 -E 1 -s sym
expect_output "with that many tables, of -E rows" '5 1' tables '"\(length) \(map(.events[0].rows | length) | max)"'
expect_between "each takes -d seconds" 0.49 1.5 tables 'map(.seconds) | add'
expect_match "text has a line above each table" \
	'^cpu-clock:u: [0-9,]+ samples in [0-9.]+ m?s; [0-9]+ CPUs? [0-9.]+% busy with the target; no loss$' \
	pmu top -p $busy -e cpu-clock:u -d 0.1 --iterations 1
if need_events cpu; then
	top -e cpu-clock -s pid,sym --iterations 3
	expect_output "with no target it sees every process, and idle time is no row" 'true false' \
		tables "[.[].events[0].rows[].pid] | \"\(any(. == $busy)) \(any(. == 0))\""
fi
# Root in a container lacks CAP_SYSLOG, even with CAP_PERFMON.
without_syslog() { setpriv --bounding-set -syslog --inh-caps -syslog "$@"; }
if need_root && need_events kernel && need setpriv; then
	if without_syslog head -n 100 /proc/kallsyms | grep -qv '^00000000'; then
		skip_unavoidable "hidden kernel addresses" "this machine shows them to all"
	else
		expect_match "the advice on hidden kernel addresses names CAP_SYSLOG" CAP_SYSLOG \
			without_syslog pmu top -e cpu-clock -d 0.1 -- dd if=/dev/zero of=/dev/null bs=64k count=20000
	fi
fi
kill $busy

blocked_top() { deny-perf EPERM pmu top --json --wall -F 200 -d 0.1 "$@" -- sh -c 'sleep 0.3; split 400' >tables.json; }
blocked_top
expect_near "--wall needs no perf_event for the time, in ns" 400000000 15% sum_of period '[running]'
blocked_top --stop-threads
expect_near "nor with --stop-threads for the functions" 75 20 heavy_share
expect_between "a thread that sleeps has no row" 0 0.1 \
	tables '[.[].events[0].rows[] | select(.comm != "split").period / 1e9] | add // 0'

expect_status "the command's status is top's" 3 top -- sh -c 'exit 3'
expect_error "-d has a floor" 125 'at least 0.1' pmu top -d 0 -- true
expect_error "a key that needs a recording is refused" 125 'record, and report' pmu top -s srcline -- true

# The model remembers the last 1,024 tasks, so the first reading comes after that many.
growth() {
	# shellcheck disable=SC2016 # the inner shell expands it
	top -e page-faults:u -c 4 -s pid,tid,addr,sym -- \
		sh -c 'for _ in 1 2; do fork-many 1500; grep RssAnon /proc/$PPID/status >>memory; done' &&
		awk '{ growth = $2 - last; last = $2 } END { print growth }' memory
}
is_sanitized || expect_between "memory stays flat over short processes, in KiB" -1000 1000 growth

# ---- The terminal

pane() { tmux -S socket "$@"; }
shows() { pane capture-pane -p | grep -Eq "$1"; }
has_lines() { [ "$(pane capture-pane -p | grep -c .)" = "$1" ]; }

# Whether it has the other screen, a cursor, and wrapping.
in_state() { [ "$(pane display -p '#{alternate_on}#{cursor_flag}#{wrap_flag}')" = "$1" ]; }

# COMMAND. Once it ends or stops, its status and the terminal's modes go to a file.
enter() {
	rm -f after
	pane send-keys "$1; echo \$? \$(stty -g) >now; mv now after" Enter
}

# OPTIONS
start() {
	enter "sh -c 'echo \$\$ >pid; exec pmu top -p $busy $1'"
	wait_for in_state 100
}

# NAME STATUS
expect_restored() {
	wait_for test -e after && wait_for in_state 011 || echo 'the screen is still taken' >after
	expect_equal "$1" "$2 $modes" "$(cat after)"
}

# dash leaves the modes alone, where bash would mend them.
check_terminal() {
	split 60000 &
	busy=$!
	pane -f /dev/null new-session -d -x 90 -y 12 sh -i
	trap 'pane kill-server; kill $busy' EXIT
	enter true
	wait_for test -e after
	modes=$(cut -d ' ' -f 2 after)

	start '-e cpu-clock:u -s sym,addr -d 0.2'
	expect "the screen has the table" wait_for shows '^ +[0-9.]+%  heavy +0x'
	pane resize-window -x 40 -y 4
	expect "it follows a resize" wait_for has_lines 3
	expect "and keeps its top line" wait_for shows '^cpu-clock:u: '
	pane resize-window -x 90 -y 10
	pane send-keys C-z
	expect_restored "Ctrl-Z gives the terminal back" 147
	enter fg
	expect "fg takes it again" wait_for in_state 100
	expect "and draws" wait_for shows '%  heavy'
	pane send-keys q
	expect_restored "q gives it back" 0

	start '-d 100'
	pane send-keys C-c
	expect_restored "so does Ctrl-C, before the first table" 0
	start '-d 0.1'
	kill "$(cat pid)"
	expect_restored "so does SIGTERM" 0
	enter "clear; pmu top -p $busy -e cpu-clock:u -d 0.1 --iterations 1"
	expect_restored "so does --iterations 1" 0
	expect "which leaves its table behind" shows '%  split .* heavy'
	enter 'pmu top -- true'
	expect_restored "so does a command that ends at once" 0

	start '-e cpu-clock:u,task-clock:u,cpu-clock:u -n -s addr -d 0.2'
	wait_for shows '^ +self +samples'
	expect "two tables share the screen with the top line" wait_for shows '^cpu-clock:u: '
	pane send-keys q
	wait_for test -e after

	# The script stops first, so the shell has the terminal before top can give it back.
	enter "sh -c 'pmu top -p $busy -d 0.1; true'"
	wait_for in_state 100
	pane send-keys C-z
	wait_for in_state 011 && wait_for test -e after
	enter fg
	expect "in a script, one fg is enough" wait_for in_state 100
	pane send-keys q
	expect_restored "and q ends it" 0
}
! need tmux || (check_terminal)

# ---- A board, whose one CPU is idle unless the test is busy

on_board arm64 --fault wrong-interrupt --build "$TESTS/top/serial.c" <<'END'
busy() { pmu top -e cpu-clock -d 0.2 --iterations 1 -s comm | tee table | sed -n 's/.*CPU \(.*\)% busy.*/\1/p'; }
screen_lines() { sed -n '/cpu-clock:u: /=' screen | awk 'NR == 2 { print $1 - first } { first = $1 }'; }

expect_between "an idle board is not busy" 0 20 busy
expect_no_match "and idle time is no row" swapper cat table
split 60000 &
expect_between "a busy one is" 90 100 busy
expect_match "with a row for the cause" '^ *(9.|100)\...%  split$' cat table
heading() { pmu top -e cpu-clock -d 0.5 --iterations 1 -s comm >table && grep -Eo "[0-9.]+% $1" table | sed 's/%.*//;q'; }
expect_between "the heading gives that to user time" 90 100 heading user
pmu top -p $! -e cycles -d 0.1 --iterations 1 >table
expect_match "samples that never come are a warning" 'warning: cycles: 100.0% .* never sampled' cat table
expect_no_match "and not 'no loss'" 'no loss' cat table
kill $!
touch-pages 1000 100000 &
expect_between "and page faults to system time" 90 100 heading sys
kill $!

mkdir -p /dev/pts && mount -t devpts none /dev/pts
expect "a serial line is left as it was found" sh -c \
	'serial pmu top -e cpu-clock:u -s addr -d 0.1 -- awk "BEGIN { for (;;) x = ++i i }" >screen'
expect_between "and is taken to have 24 lines" 22 23 screen_lines
END

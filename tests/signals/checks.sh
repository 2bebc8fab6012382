# shellcheck shell=sh
# shellcheck disable=SC2086 # $measure is a list of words
# What tests/signals.sh checks both on the host and on a board.

# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"
# shellcheck source=tests/no-harm/lib.sh
. "$TESTS/no-harm/lib.sh"

# stat|record|top: sets $tool, and $measure to a command line whose result is never empty.
use() {
	tool=$1
	case $tool in
	stat) measure='pmu stat -e page-faults:u' ;;
	record) measure='pmu record -e page-faults:u -c 1' ;;
	top) measure='pmu top -e page-faults:u -c 1 -n -d 1000' ;;
	*) measure="pmu $tool" ;;
	esac
}

# ---- Jobs
# [OPTION...] COMMAND...: starts it by as-job, and sets $job. Descriptor 4 then reads, a line at a
# time, what the command writes to its descriptor 3, and at last how the job ended.
start_job() {
	rm -f told keys perf.data
	mkfifo told keys
	as-job "$@" >told 3>&1 2>messages &
	exec 4<told
	read -r job <&4
}

# Prints the rest, on one line.
finish_job() {
	xargs <&4
	cat messages >&2
}

# FUNCTION [ARGUMENT...]: calls it with a duration first. A slow start lets that pass before the
# command has said "ready", and then a longer one is tried.
with_duration() {
	_function=$1
	shift
	for _seconds in 0.3 2 10; do
		_said=$("$_function" $_seconds "$@")
		case $_said in ready*) break ;; esac
	done
	echo "$_said"
}

# ---- A signal arrives once
start_listener() {
	start_job "$@" -- name-signals
	read -r listener <&4
}

dismiss_listener() {
	kill -s WINCH "$listener"
	finish_job
}

# SIGNAL: prints what reaches the listener until pmu has passed on all that it is going to. To learn
# that, a signal with a higher number is sent through pmu: of those that wait, it is taken last.
hear_all() {
	[ "$1" = TERM ] && marker=VTALRM || marker=TERM
	kill -s $marker "$job"
	while read -r heard <&4 && [ "$heard" != $marker ]; do printf '%s ' "$heard"; done
}

# SIGNAL COMMAND...: pmu is held until the listener has taken what the command sends, or else a
# second signal could merge with the first.
hear_while_held() {
	_signal=$1
	shift
	kill -s STOP "$job"
	"$@"
	read -r heard <&4
	printf '%s ' "$heard"
	kill -s CONT "$job"
	hear_all "$_signal"
}

signal_pmu() { kill -s "$1" "$job"; }
signal_group() { kill "-$1" "-$job"; }
type_ctrl_c() { printf '\003' >keys; }

# SIGNAL
to_pmu() {
	start_listener $measure
	signal_pmu "$1"
	hear_all "$1"
	dismiss_listener
}

# SIGNAL
to_group_twice_and_pmu() {
	start_listener $measure
	hear_while_held "$1" signal_group "$1"
	signal_group "$1"
	hear_all "$1"
	signal_pmu "$1"
	hear_all "$1"
	dismiss_listener
}

ctrl_c_and_to_pmu() {
	start_listener $measure
	hear_while_held INT type_ctrl_c
	signal_pmu INT
	hear_all INT
	dismiss_listener
}

# SIGNAL...
check_arrivals() {
	for signal; do
		expect_output "$tool: SIG$signal to pmu reaches the command once" "$signal exit 7" to_pmu "$signal"
		expect_output "$tool: so does each to the group, and one to pmu after those ($signal)" \
			"$signal $signal $signal exit 7" to_group_twice_and_pmu "$signal"
	done
	expect_output "$tool: so does Ctrl-C, and a SIGINT to pmu after it" "INT INT exit 7" ctrl_c_and_to_pmu
}

has_switched() { ls perf.data.2* >/dev/null 2>&1; }

switch_by_signal() {
	start_listener $measure --switch-output=signal
	signal_pmu USR2
	wait_for has_switched && printf 'switched '
	signal_pmu USR1
	hear_all USR1
	dismiss_listener
}

check_switch_output() {
	use record
	expect_output "--switch-output keeps SIGUSR2, and passes SIGUSR1 on" "switched USR1 exit 7" switch_by_signal
}

# ---- A command that dies of a signal
SLEEPER='touch-pages 500; echo ready >&3; exec sleep 100'

# Prints the faults in touch(); or for stat, in the whole command.
measured_faults() {
	case $tool in
	stat) awk '$2 ~ /^page-faults/ { gsub(/,/, "", $1); print $1 }' messages ;;
	record) row samples sym touch ;;
	top) awk '$NF == "touch" { gsub(/,/, "", $2); print $2 }' output ;;
	esac
}

# HOW [OPTION...] COMMAND...: once the job is ready, calls HOW, which is a function and its argument.
disturb() {
	_how=$1
	shift
	start_job "$@"
	read -r _ <&4
	$_how
	finish_job
}

# As a shell gives it.
status_after() {
	disturb "$@" >/dev/null
	wait $!
}

check_deaths() {
	expect_output "$tool: when Ctrl-C kills the command, pmu dies of SIGINT too" "signal 2" \
		disturb type_ctrl_c $measure -- sh -c "$SLEEPER"
	expect_between "$tool: with its results written" 500 1000 measured_faults
	expect_output "$tool: a command that exits with 130 is no such death" "exit 130" \
		disturb type_ctrl_c $measure -- sh -c 'trap "exit 130" INT; echo ready >&3; while :; do sleep 0.05; done'
	for pair in USR1:138 USR2:140 ALRM:142; do
		expect_status "$tool: SIG${pair%:*} to pmu kills the command" "${pair#*:}" \
			status_after "signal_pmu ${pair%:*}" $measure -- sh -c "$SLEEPER"
		expect_between "$tool: and the results are written (${pair%:*})" 500 1000 measured_faults
	done
}

# ---- top's terminal
has_drawn() { grep -q 'samples in' output; }

# SIGNAL TARGET...: prints what became of the terminal's modes, and which screen it shows.
signal_top() {
	_signal=$1
	shift
	start_job -t pmu top -e page-faults:u -d 0.1 "$@"
	wait_for has_drawn
	signal_pmu "$_signal"
	read -r _ <&4
	read -r modes <&4
	case $(grep -ao '\[?1049[hl]' output | tail -n 1) in
	*l) echo "$modes, on the first screen" ;;
	*) echo "$modes, on the alternate screen" ;;
	esac
}

check_terminal() {
	export TERM=vt100
	sleep 100 &
	target=$!
	for signal in USR1 USR2 ALRM; do
		expect_output "top gives the terminal back after SIG$signal" "restored, on the first screen" \
			signal_top $signal -- sleep 100
		expect_output "also with no command ($signal)" "restored, on the first screen" signal_top $signal -p $target
	done
	kill $target
}

# ---- Lifetimes
# pmu looks for its target ten times a second, and gives no sign that it has gone.
RUNS_ON='sleep 0.4; echo finished >&3; exit 3'

outlast_process() {
	sleep 100 &
	start_job $measure -p $! -- sh -c "kill $!; $RUNS_ON"
	finish_job
}

# The daemon answers one question, on descriptor 6. Its pipe to `read` closes once it has its session.
DAEMON='{ setsid sh -c "echo; exec >&-; read -r _ <&6 && echo and the daemon lives >&3" & } | read -r _'

start_service() {
	rm -f questions
	mkfifo questions
	exec 5<>questions
	exec 6<questions
	start_job "$@" 5>&-
}

# Prints what is said until the job ends, and then the daemon's answer.
question_daemon() {
	while read -r heard <&4; do
		printf '%s ' "$heard"
		case $heard in exit* | signal*) break ;; esac
	done
	echo >&5
	finish_job
}

reload_service() {
	start_service $measure -- sh -c "$DAEMON; exec name-signals"
	read -r listener <&4
	signal_pmu HUP
	read -r heard <&4
	printf '%s ' "$heard"
	kill -s WINCH "$listener"
	question_daemon
}

# SECONDS
time_service() {
	start_service $measure --duration "$1" -- sh -c "$DAEMON; echo ready >&3; exec sleep 100"
	question_daemon
}

check_lifetimes() {
	expect_output "$tool: the command outlasts the process of -p, and gives the status" "finished exit 3" outlast_process
	expect_output "$tool: a daemon outlives a SIGHUP that was a reload" "HUP exit 7 and the daemon lives" reload_service
	expect_output "$tool: and --duration, which ends the command" "ready exit 143 and the daemon lives" \
		with_duration time_service
}

# ---- A cgroup that is removed. For a board only.
outlast_cgroup() {
	mkdir /sys/fs/cgroup/brief
	start_job $measure -G brief -- sh -c "rmdir /sys/fs/cgroup/brief && { $RUNS_ON; }"
	finish_job
}

check_cgroup() {
	echo +pids >/sys/fs/cgroup/cgroup.subtree_control # perf_event comes with any other controller
	for each in stat record top; do
		use $each
		expect_output "$tool: the command outlasts the cgroup of -G, and gives the status" "finished exit 3" outlast_cgroup
	done
}

# ---- A script with no #! line
check_plain_script() {
	mkdir -p bin
	echo 'echo "ran with $# words: $1" >&2; exit 3' >bin/plain-script
	chmod +x bin/plain-script
	expect_error "$tool: a script with no #! runs" 3 '^ran with 2 words: a b$' $measure -- bin/plain-script 'a b' c
	expect_error "$tool: also from PATH" 3 '^ran with 2 words: a b$' \
		env PATH="$PATH:$PWD/bin" $measure -- plain-script 'a b' c
}

# ---- pmu_control
# race|overlap
faults_under_control() {
	time-limit 20 $measure --control -- control-threads "$1" >output 2>messages && measured_faults
}

# SECONDS
shut_down_under_control() {
	start_job $measure --control --duration "$1" -- control-threads shutdown
	finish_job
}

# stat also counts the few faults of a new thread and of a first call.
check_control() {
	expect_between "$tool: pmu_control returns to four threads at once, and loses none of their faults" 2000 2060 \
		faults_under_control race
	expect_between "$tool: measuring is on while any caller has it on" 700 760 faults_under_control overlap
	expect_output "$tool: pmu_control returns after --duration" "ready done exit 0" with_duration shut_down_under_control
}

# ---- Tracing
# OPTION...
notes_on_tracing() {
	pmu stat --per-thread -e page-faults:u "$@" -- fork-many 3 2>messages && grep -c '^pmu: .*trac' messages
}

check_tracing_is_told() {
	expect_match "the help of --per-thread speaks of tracing" trac sh -c 'pmu stat --help | grep -e --per-thread'
	expect_output "so does one note, with -I" 1 notes_on_tracing -I 100
	expect_no_match "tracing a healthy command gives no warning" warning cat messages
	kernel_reports_threads || expect_output "and one on a kernel that cannot report threads" 1 notes_on_tracing
}

# ---- All of them
# TOOL SIGNAL...: the signals are those whose arrivals are counted.
check_tool() {
	use "$1"
	shift
	check_arrivals "$@"
	check_deaths
	check_lifetimes
	check_plain_script
	check_control
}

# SIGNAL...: the checks mostly wait, so they run side by side.
check_each_tool() {
	for each in stat record top; do
		aside $each check_tool $each "$@"
	done
	check_switch_output
	check_terminal
	wait
}

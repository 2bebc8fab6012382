# shellcheck shell=sh
# shellcheck disable=SC2086 # $measure is a list of words
# tags: timeout=400
# Signals reach the command once, pmu ends only what it was asked to end, and where it must trace, it
# says so and leaves no thread stopped.

# shellcheck source=tests/signals/checks.sh
. "$TESTS/signals/checks.sh"

# ---- bash goes on after Ctrl-C, unless its child died of SIGINT
check_loops() {
	for each in stat record top; do
		use $each
		expect_output "$tool: Ctrl-C stops a bash loop" "signal 2" \
			disturb type_ctrl_c bash -c 'for turn in "$0" :; do "$@" sh -c "$turn"; done' "$SLEEPER" $measure --
	done
}

# ---- --stop-threads leaves no thread stopped
is_stopped() { grep -q '^State:.T' "/proc/$1/status"; }
has_stopped_a_thread() { grep -qs "^TracerPid:.[1-9]" "/proc/$target"/task/*/status; }

# Prints how many threads were stuck in each of three suspensions.
suspend_pmu() {
	start_job "$@" -p "$target"
	wait_for has_stopped_a_thread || return
	for _ in 1 2 3; do
		signal_group TSTP
		wait_for is_stopped "$job" || return
		printf '%s ' "$(roll-call check turns 0)"
		signal_group CONT
		sleep 0.05
	done
	signal_pmu TERM
	finish_job
}

# Prints how many threads are stuck, once top has had time to write to a terminal that is paused.
pause_terminal() {
	start_job -t "$@" -p "$target"
	wait_for has_drawn && wait_for has_stopped_a_thread || return
	printf '\023' >keys
	printf '%s ' "$(roll-call check turns 400)"
	printf '\021' >keys
	signal_pmu TERM
	finish_job
}

# Prints how many threads are stuck, once pmu has had time to write to a pipe that is full.
block_pmu() {
	rm -f pipe
	mkfifo pipe
	exec 5<>pipe
	"$@" -p "$target" >pipe 5>&- &
	time-limit 20 head -c 1 <&5 >/dev/null && wait_for has_stopped_a_thread || return
	dd if=/dev/zero of=pipe bs=1 oflag=nonblock 2>/dev/null
	roll-call check turns 600
	kill -s KILL $!
}

# A stop cuts a read of /dev/urandom short.
is_whole_or_warned() {
	pmu record $stopping -- dd if=/dev/urandom of=/dev/null bs=8M count=4 2>messages || return
	cat messages
	grep -Eq '^4\+0 records in|^pmu: warning: .*cut' messages
}

check_stop_threads() {
	export TERM=vt100
	mkfifo started
	# At this priority, its threads together weigh as much as one ordinary process.
	nice -n 12 roll-call run turns >started &
	read -r target <started
	stopping='--wall --stop-threads -F 999'
	expect_output "record --stop-threads: no thread is stuck after Ctrl-Z" "0 0 0 exit 0" suspend_pmu pmu record $stopping
	expect_output "top --stop-threads: no thread is stuck after Ctrl-Z" "0 0 0 exit 0" suspend_pmu pmu top $stopping
	expect_output "top --stop-threads: nor on a terminal" "0 0 0 exit 0 restored" suspend_pmu -t pmu top $stopping -d 0.1
	expect_output "top --stop-threads: nor after Ctrl-S" "0 exit 0 restored" pause_terminal pmu top $stopping -d 0.1
	expect_output "record --stop-threads: nor behind a full pipe" 0 block_pmu pmu record $stopping -o -
	expect_output "top --stop-threads: nor behind a full pipe" 0 block_pmu pmu top $stopping -d 0.1
	kill "$target"
	expect "record --stop-threads: a read that it cuts is a warning" is_whole_or_warned
}

# ---- stat --per-thread. The leak check of AddressSanitizer traces its own process.
check_per_thread() {
	if ! kernel_reports_threads; then
		skip_unavoidable "--per-thread with no tracing" "it needs Linux 6.12"
		return
	fi
	need clang || return
	echo 'int main(void) { return 0; }' | clang -fsanitize=address -x c -o leak-checked -
	expect_no_match "--per-thread runs a program that is built with AddressSanitizer" '^pmu: .*trac' \
		pmu stat --per-thread -e page-faults:u -o threads -- env ASAN_OPTIONS=detect_leaks=1 ./leak-checked
	expect_match "and has its thread" '^leak-checked-[0-9]+ +[1-9]' cat threads
}

if need_events; then
	aside stopping check_stop_threads
	check_each_tool HUP INT QUIT TERM USR1 USR2 ALRM
	use 'record --wall'
	check_arrivals TERM USR1 ALRM
	! need bash || check_loops
	check_per_thread
	check_tracing_is_told
fi

# The board's pmu is built with musl.
# A shell runs its trap only once its child has ended, so the child must get the signal too.
expect_match "--duration ends the children of a command that waits for them" '^cleaned up$' \
	pmu stat -n --duration 0.5 -- sh -c 'trap "echo cleaned up" TERM; sleep 9; exit 0'
expect_between "the shorter of --duration and --timeout holds" 2e8 2e9 \
	sh -c 'pmu stat --value -e duration_time --duration 0.2 --timeout 9s -- sleep 9; :'

on_board arm64 <<'EOF'
. "$TESTS/signals/checks.sh"
check_each_tool TERM ALRM
check_cgroup
check_tracing_is_told
EOF
exit 0

# shellcheck shell=sh
# What tests/waits.sh runs on the host and on each board. The right answers are what the workload
# `waits` saw by its own clocks, which it leaves in the file "seen". Times are in nanoseconds.
#
# A caller sets $SLACK, the percentage by which accounts may fail to close, and $LATE, the
# milliseconds by which a timeout or a signal may be late. $ROUNDS and $BUSY size the workloads.

# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"

MS=1000000
BLOCKED=';\[blocked\]$' RUNNABLE=';\[runnable\]$' RUNNING='[^]]$'
CALLS='epoll_wait sigtimedwait recv semtimedop nanosleep poll'

saw() { awk -v name="$1" '$1 == name { print $2 }' seen; }
calculate() { awk "BEGIN { printf \"%.3f\\n\", $1 }"; }

# REGEX [REPORT_ARGUMENT...]: the time in the stacks that match.
spent() {
	_pattern=$1
	shift
	pmu report --wall --folded "$@" >folded &&
		PATTERN=$_pattern awk '{ time = $NF; sub(/ [0-9]+$/, "") } $0 ~ ENVIRON["PATTERN"] { sum += time }
			END { printf "%.0f\n", sum }' folded
}

# REGEX REGEX: the time in the first over that in the second.
ratio() { calculate "$(spent "$1") / $(spent "$2")"; }

# Runs a command where $MODE is tried: see `confined`.
launch() { ${LAUNCHER-} "$@"; }

# ARGUMENT...: records in $MODE, at a rate that times waits of 10 ms. $STOPS may hold --stop-threads.
record() { launch pmu record "$MODE" ${STOPS:+"$STOPS"} -F 997 "$@" >seen; }

# The same, ahead of a busy host's other work if that is allowed. Only a thread's total wait for a CPU
# is known, so where that is large, it is not known which sleeps it followed.
record_promptly() (
	[ "$LATE" -lt 100 ] || sh -c 'chrt -f -p 1 $PPID' 2>/dev/null
	record "$@"
)

# The same. On a board's one CPU, pmu's pass over kallsyms would keep the target waiting, so --wall goes without.
record_undisturbed() {
	if [ "$LATE" -ge 100 ] || [ "$MODE" != --wall ]; then
		record_promptly "$@"
		return
	fi
	without_kallsyms record "$@"
}

# COMMAND...: only for a board, as it changes a sysctl.
without_kallsyms() {
	_hidden=$(cat /proc/sys/kernel/kptr_restrict)
	echo 2 >/proc/sys/kernel/kptr_restrict
	"$@"
	_recorded=$?
	echo "$_hidden" >/proc/sys/kernel/kptr_restrict
	return $_recorded
}

# COMMAND...: starts it, and sets $target once it has printed its pid.
start() {
	: >target.seen
	launch "$@" >target.seen 2>target.said &
	job=$!
	wait_for grep -q '^pid ' target.seen
	target=$(awk '$1 == "pid" { print $2 }' target.seen)
}

finish() {
	kill -KILL "$target"
	wait "$job" 2>/dev/null
}

# Keeps perf.data for perf to read, with its number of samples.
keep_for_perf() {
	cp perf.data "$KEPT/$1$MODE.data"
	accounts samples | awk '{ print $1 + $2 }' >"$KEPT/$1$MODE.samples"
}

# ---- Both modes

check_sleeps() {
	expect "$TITLE: sleeps are recorded" record -- waits sleeps "$ROUNDS"
	# A busy host may really hold the sampler up.
	expect_equal "$TITLE: with no warning" 0 "$(grep -v 'held up' "$ERR" | grep -c warning)"
	expect_near "$TITLE: 30 ms and 10 ms come out 3:1" "$(calculate "$(saw long_nap) / $(saw short_nap)")" 10% \
		ratio ';main;.*long_nap;' ';main;.*short_nap;'
	expect_near "$TITLE: they add up to the wall time" "$(saw wall)" "$SLACK%" spent ';main;.*(long|short)_nap;'
	# A look stands for the whole millisecond before it, which may pass the workload's own ends.
	expect_between "$TITLE: and are blocked" $((ROUNDS * 36 * MS)) $(($(saw wall) + 2 * MS)) spent "_nap;.*$BLOCKED"
	keep_for_perf sleeps
}

check_callers() {
	expect "$TITLE: a wait for a lock is recorded" record -- waits lock 200
	expect_near "$TITLE: it shows its caller" "$(saw want_lock)" 10% spent "^waits;.*main;.*want_lock;"
	expect_between "$TITLE: the holder shows what it does meanwhile" $((180 * MS)) $(($(saw wall) + 5 * MS)) \
		spent "^holder;.*hold_lock;.*$BLOCKED"
	expect "$TITLE: a full pipe is recorded" record -- waits pipe 200
	expect_near "$TITLE: it shows its caller" "$(saw fill_pipe)" 10% spent "^waits;.*main;.*fill_pipe;"
}

# The stack of a thread that never runs has to come from outside the switches.
check_deadlock() {
	start waits deadlock
	wait_for grep -q '^State:.S' "/proc/$target/status"
	expect "$TITLE: a deadlock is recorded" launch pmu record "$MODE" -p "$target" --duration 0.3
	for _stack in '^forward;.*lock_forward;' '^backward;.*lock_backward;' '^waits;.*main;.*join_thread;'; do
		expect_between "$TITLE: $_stack is blocked throughout" $((270 * MS)) $(((310 + LATE) * MS)) spent "$_stack.*$BLOCKED"
	done
	expect_output "$TITLE: and nothing runs" 0 spent "$RUNNING"
	expect_match "$TITLE: the call tree names the waits" 'lock_backward' pmu report --wall -g
	keep_for_perf deadlock
	finish
}

check_the_end() {
	expect_status "$TITLE: --duration ends a command that hangs" 143 record --duration 0.3 -- waits deadlock
	expect_between "$TITLE: a thread that is asleep at the end keeps its time and stack" \
		$(((280 - LATE) * MS)) $(((310 + LATE) * MS)) spent "^forward;.*lock_forward;.*$BLOCKED"
}

check_states() {
	expect "$TITLE: work between sleeps is recorded" record_undisturbed -- waits mixed "$ROUNDS"
	# Time that a hypervisor took may have no stack.
	expect_between "$TITLE: the work has its time" $((($(saw compute) - $(saw stolen)) * 9 / 10)) \
		$(($(saw compute) * 11 / 10)) spent ';compute(;|$)'
	expect_between "$TITLE: the sleep is blocked" $((ROUNDS * 27 * MS)) $(($(saw long_nap) * 11 / 10)) \
		spent ";long_nap;.*$BLOCKED"
	expect_near "$TITLE: together they are the thread's life" "$(saw wall)" "$SLACK%" spent ';main;|^waits;\[runn'
	cp perf.data "mixed$MODE.data"
	cp seen "mixed$MODE.seen"

	expect "$TITLE: four busy threads on one CPU are recorded" record -- waits crowd 4 "$BUSY"
	expect_near "$TITLE: they are runnable while another runs" "$(saw runnable)" 15% spent "^busy;.*compute;?.*$RUNNABLE"
	expect_between "$TITLE: and not blocked" 0 $((BUSY * MS / 5)) spent "^busy;.*$BLOCKED"
	grep '^[0-9]' seen >lives
	expect_output "$TITLE: each tells how long it lived" 4 grep -c . lives
	while read -r _tid _least _most; do
		expect_between "$TITLE: a thread's accounts close" $((_least * (100 - SLACK) / 100)) \
			$((_most * (100 + SLACK) / 100)) spent . --tid "$_tid"
	done <lives
}

check_attach_is_unfelt() {
	start waits timeouts $((600 + 6 * LATE)) "$LATE"
	sleep 0.25
	expect "$TITLE: threads in mid-timeout are recorded" pmu record "$MODE" -p "$target" --duration 0.1
	wait "$job"
	expect_equal "$TITLE: no call fails, or begins its timeout again" "0 calls 6 interrupted 0" \
		"$? $(grep -E 'calls|interrupted' target.seen | xargs)"
	expect_between "$TITLE: a wait with no timeout has its caller" $((90 * MS)) $(((110 + LATE) * MS)) \
		spent "^idle;.*await_input;.*$BLOCKED"
	for _call in $CALLS; do
		expect_between "$TITLE: $_call has its time, and its caller or a mark" $((90 * MS)) $(((110 + LATE) * MS)) \
			spent "^$_call;(.*in_$_call|\\[truncated\\]);.*$BLOCKED"
	done
}

# To find the functions of a stripped shell can hold a board's sampler up. So only the first script
# forks at once, and the second lets that pass.
check_children() {
	expect "$TITLE: a script that forks at once is recorded" record -- sh -c 'waits lock 200; true'
	if grep -q 'warning: .*held up' "$ERR"; then
		expect_between "$TITLE: its child is seen, beside a warning" "$MS" $((2 * $(saw wall))) spent '^waits;.*main;.*want_lock;'
	else
		expect_near "$TITLE: its child is seen" "$(saw want_lock)" 10% spent '^waits;.*main;.*want_lock;'
	fi
	expect "$TITLE: a script is recorded" record -- sh -c 'run-steps sleep 500; waits lock 200 >child.seen; exec waits pipe 200'
	expect_near "$TITLE: what it became by exec is seen" "$(saw fill_pipe)" 10% spent '^waits;.*main;.*fill_pipe;'
	mv child.seen seen
	expect_near "$TITLE: so is its child" "$(saw want_lock)" 10% spent '^waits;.*main;.*want_lock;'
	expect_between "$TITLE: and its own wait for both" $((690 * MS)) $(($(saw wall) + (520 + LATE) * MS)) spent "^sh;.*$BLOCKED"
}

check_statuses() {
	expect_status "$TITLE: the command's status is kept" 7 record -- sh -c 'sleep 0.02; exit 7'
	expect_status "$TITLE: so is its death by a signal" 138 record -- sh -c 'sleep 0.02; kill -USR1 $$'
	expect_status "$TITLE: a missing command gives 127" 127 record -- ./no-such-command
	expect_status "$TITLE: a missing process gives 125" 125 record -p 4194304 --duration 0.1
}

# The README's recipe, on a program that was built as distributions build theirs.
check_hang() {
	start hang
	wait_for all_asleep 8
	expect "$TITLE: a program that hangs is recorded" launch pmu record "$MODE" -p "$target" --duration 0.1
	launch pmu report -g >tree
	launch pmu report >table
	while read -r _kind _call; do
		expect_between "$TITLE: a hang in $_kind has its callers" $((90 * MS)) $(((110 + LATE) * MS)) \
			spent "^$_kind;.*wait_in;in_$_kind;.*$BLOCKED"
		expect_match "$TITLE: the tree shows in_$_kind" " in_$_kind\$" cat tree
		expect_match "$TITLE: the table names its call" "% +$_kind .* \\[blocked\\] $_call\$" cat table
	done <<-'END'
		lock futex(_time64)?
		pipe write
		sleep (clock_)?nanosleep(_time64)?
	END
	expect_output "$TITLE: the other waits have their own caller, or a mark" 0 \
		awk -F ';' '$2 != "[truncated]" && !index($0, ";wait_in;in_" $1 ";") { wrong++ } END { print wrong + (NR < 8) }' folded
	expect_between "$TITLE: no thread was woken" 0 0 echo $(($(switches) - _asleep_after))
	expect_no_match "$TITLE: and no call returned" woken cat target.seen
	finish
}

# THREADS
all_asleep() {
	[ "$(cat "/proc/$target/task/"*/status | grep -c '^State:.S')" = "$1" ] && _asleep_after=$(switches)
}

# CALL_REGEX COLUMN [REPORT_ARGUMENT...]: the sum of that column of `-s call`, over those calls.
by_call() {
	_calls=$1 _column=$2
	shift 2
	launch pmu report --wall -s call -x, "$@" >calls.csv && awk -F, -v calls="^($_calls)\$" -v name="$_column" '
		NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i }
		$at["call"] ~ calls { sum += $at[name] }
		END { printf "%.0f\n", sum }' calls.csv
}

# Which call costs the most, beside ten idle threads? A board has no disk, and sleeps instead.
check_costliest_call() {
	case $(stat -f -c %T .) in
	tmpfs | ramfs | rootfs) _costly='(clock_)?nanosleep(_time64)?' && set -- 240 1 ;;
	*) _costly=fdatasync && set -- 600 ;;
	esac
	expect "$TITLE: a journal beside ten idle threads is recorded" record_promptly -- waits journal "$@"
	expect_near "$TITLE: -s call gives the time in $_costly" "$(saw commit)" 15% by_call "$_costly" period
	expect_near "$TITLE: and a third of it in poll" "$(saw await_client)" 15% by_call 'p?poll' period
	expect_near "$TITLE: the idle threads have ten times the run" $((10 * $(saw wall))) 10% by_call 'futex.*' period
	# A look that meets the process's exit finds a thread's call, but its stack is gone, and marked.
	_marked=$(spent "^waits;\\[truncated\\];.*$BLOCKED")
	expect_between "$TITLE: under 1% of that has no callers" 0 $(($(saw wall) / 10)) echo "$_marked"
	for _filter in '--ignore idle_worker' '--ignore futex*' '--focus commit,await_*'; do
		expect_between "$TITLE: $_filter leaves them out" 0 "$_marked" by_call 'futex.*' period "${_filter% *}" "${_filter#* }"
		expect_near "$TITLE: $_filter keeps the rest" "$(saw commit)" 15% by_call "$_costly" period "${_filter% *}" "${_filter#* }"
	done
	expect_match "$TITLE: the table names the call" "\\[blocked\\] $_costly\$" launch pmu report --ignore idle_worker
}

# The first and last rows of `-s time` in which the call `read` took over half of the time.
stalled_rows() {
	launch pmu report --wall -s time,call --time-quantum 20ms -x, >times.csv &&
		awk -F, '$6 == "read" && $4 > 1e7 { printf "%.0f\n", $5 * 1e9 }' times.csv | sed -n "$1"
}

# MILLISECONDS: when did a server stall, and in which call?
check_stall() {
	expect "$TITLE: a server that stalls is recorded" record_promptly -k mono -- waits stall "$1"
	_from=$(saw stalled) _until=$(($(saw stalled) + $(saw fetch_page)))
	expect_near "$TITLE: -s time shows when the stall began" "$_from" $((20 * MS)) stalled_rows 1p
	expect_near "$TITLE: and when it ended" $((_until - 20 * MS)) $(((20 + LATE / 5) * MS)) stalled_rows '$p'
	_window=$(calculate "$_from / 1e9"),$(calculate "$_until / 1e9")
	expect_between "$TITLE: --time cuts it out, and it is all in one call" 90 100 by_call read percent --time "$_window"
	expect_near "$TITLE: for 200 ms" "$(saw fetch_page)" 10% by_call read period --time "$_window"
	expect_near "$TITLE: the rest of the time is in poll" $(($(saw wall) - 200 * MS)) 10% by_call 'p?poll' period
}

# Many short sleeps are summed, and the sums must stay where the sleeps were.
check_burst() {
	expect "$TITLE: a burst of short sleeps is recorded" record_promptly -k mono -- waits burst 110
	_all=$(spent "$BLOCKED")
	expect_between "$TITLE: they fill much of it" $((8 * MS)) $(($(saw burst_ended) - $(saw burst_began) + 10 * MS)) echo "$_all"
	# To whole slots of 10 ms, and a look.
	_from=$(saw burst_began) _until=$(saw burst_ended)
	_from=$((_from - _from % (10 * MS) - 2 * MS)) _until=$((_until - _until % (10 * MS) + 12 * MS))
	_window=$(calculate "$_from / 1e9"),$(calculate "$_until / 1e9")
	expect_near "$TITLE: --time finds them there" "$_all" 30% spent "$BLOCKED" --time "$_window"
	expect_no_match "$TITLE: rows of 10 ms are fine enough" 'so finely' pmu report -s time --time-quantum 10ms
}

# ---- --off-cpu

check_numbers_of_waits() {
	expect "$TITLE: sleeps are counted" record -- waits sleeps "$ROUNDS"
	expect_output "$TITLE: -n gives the number of waits" $((2 * ROUNDS)) by_call '.*nanosleep.*' waits -n
	expect_between "$TITLE: and the longest" $((29 * MS)) $(((31 + LATE) * MS)) by_call '.*nanosleep.*' longest_ns -n
	expect_between "$TITLE: also of those that a filter keeps" $((9 * MS)) $(($(saw short_nap) - (ROUNDS - 1) * 9 * MS)) \
		by_call '.*nanosleep.*' longest_ns -n --focus short_nap
	expect_match "$TITLE: the text table goes by the wall clock" '^# wall-clock: ' pmu report
	expect_no_match "$TITLE: unless -e says otherwise" 'wall-clock|blocked' pmu report -e "$(accounts name | cut -d ' ' -f 1)"
	expect_match "$TITLE: so does the tree" ' long_nap$' pmu report -g
	expect_match "$TITLE: and the flame graph, with times in its tooltips" '<title>long_nap \([0-9.]+ m?s, ' pmu report --flame
	expect_no_match "$TITLE: CSV keeps its events and frames" 'wall-clock|\[blocked\] ' pmu report -x,
	pmu report -g --focus long_nap --percent-limit 5 >tree
	expect_no_match "$TITLE: the tree leaves out the kernel's entry frames" \
		'entry_SYSCALL|do_syscall_64|el0t?_|invoke_syscall|ret_fast_syscall' cat tree
}

check_off_cpu() {
	MODE=--off-cpu TITLE=--off-cpu
	check_sleeps
	expect_match "$TITLE: the event is offcpu-time, beside the CPU's" '^(cycles|cpu-clock) offcpu-time$' accounts name
	check_callers
	check_deadlock
	check_the_end
	check_states
	expect_near "$TITLE: the busy threads' CPU time is apart" $((4 * BUSY * MS)) 10% spent "^busy;.*$RUNNING"
	check_attach_is_unfelt
	check_children
	check_hang
	check_numbers_of_waits
	check_costliest_call
	check_stall 1000
	check_burst
	expect_match "$TITLE: rows of 2 ms are too fine for sums" 'warning: .*so finely' pmu report --focus chatter -s time --time-quantum 2ms
}

# ---- --wall

# COMMAND...: as a plain user under a container's filter, with the current directory as the root.
confined() { chroot . /bin/as-nobody /bin/deny-perf EPERM "$@"; }

filtered() { deny-perf EPERM "$@"; }

# Makes a root of nothing but the programs, with their libraries if they have any.
make_bare_root() {
	mkdir -p root/bin root/proc
	for _program in pmu waits hang as-nobody deny-perf; do
		cp "$(command -v $_program)" root/bin
	done
	! have ldd || ldd root/bin/* 2>/dev/null | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs -r cp --parents -t root
	chown 65534 root
}

# The target and the recorder share one mount namespace, as they do in a container.
check_in_a_container() {
	if need_root && unshare -m true; then
		make_bare_root
		export TESTS RESULTS KEPT SLACK LATE ROUNDS
		PATH=$PATH:/bin unshare -m sh -c '. "$TESTS/lib.sh"; . "$TESTS/waits/checks.sh"
			cd root && mount -t proc proc proc || fail "/proc is mounted in a bare root" "it is not" || exit
			check_filtered confined'
	else
		(check_filtered filtered)
	fi
}

# LAUNCHER
check_filtered() {
	MODE=--wall TITLE="--wall in a container" LAUNCHER=$1
	expect_error "$TITLE: plain record is refused, and offers --wall" 125 '--wall' launch pmu record -- waits sleeps 1
	expect "$TITLE: and does not fall back to it" test ! -s "$OUT" -a ! -e perf.data
	expect_error "$TITLE: --off-cpu offers it too" 125 '--wall' launch pmu record --off-cpu -- waits sleeps 1
	check_sleeps
	expect_output "$TITLE: the event is wall-clock" wall-clock accounts name
	expect_match "$TITLE: report works there too" 'long_nap;.*\[blocked\] [0-9]+$' launch pmu report --folded
	check_callers
	check_deadlock
	check_hang
	check_costliest_call
	expect "$TITLE: work with no stack is recorded" record -- waits mixed 10
	expect_match "$TITLE: --focus says that it cannot judge that" 'warning: .*--focus may lack' launch pmu report --focus long_nap
	expect_no_match "$TITLE: --ignore has no need to" '--focus' launch pmu report --ignore long_nap
	check_stall 5000
	check_burst
}

calls_noted() { tr -d , <said | sed -n 's/.*warning: .*cut short up to \([0-9]*\).*/\1/p' | grep . || echo 0; }

# ROUNDS [1]
check_transfers() {
	expect "$TITLE: long transfers arrive whole" record --stop-threads -- waits transfers "$@"
	cp "$ERR" said
	expect_between "$TITLE: stops cut some of their calls short" 1 $(($1 * 256)) saw short_transfers
	_cut=$(saw short_transfers)
	expect_between "$TITLE: and a warning counts those" "$_cut" $((_cut * 4)) calls_noted
}

# MILLISECONDS RATE
check_alone() {
	expect "$TITLE: the target behaves as it does alone" record -F "$2" -- waits alone "$1" "$LATE"
	cp "$ERR" said
	_cut=$(($(saw short_transfers) + $(saw interrupted)))
	# A second stop may find the same call, and count it again; or find a read that was short of itself.
	_most=$((_cut * 4))
	[ -z "${STOPS-}" ] || _most=$((_most + 4))
	expect_between "$TITLE: but for calls cut short, which a warning counts" $_cut $_most calls_noted
	[ -n "${STOPS-}" ] || expect_output "$TITLE: with no stops, none is" 0 saw short_transfers
	# Only x86 lets a tracer restart such a call.
	if [ -z "${STOPS-}" ] || [ "$(uname -m)" = x86_64 ]; then
		expect_output "$TITLE: none fails with EINTR" 0 saw interrupted
	fi
	expect_between "$TITLE: through many calls" $(($1 / 4)) $(($1 * 6 + 6)) saw calls
	expect_between "$TITLE: and many signals" $(($1 / 40)) "$1" saw signals_taken
	grep -q 'warning: .*between looks' said ||
		expect_between "$TITLE: it was caught at work" 1 $((8 * $(saw wall))) spent "$RUNNING|$RUNNABLE"
}

TICKER='echo pid $$; while :; do echo >>ticks; i=0; while [ $((i += 1)) -lt 50 ]; do :; done; sleep 0.01; done'
ticks() { wc -c <ticks; }
has_passed() { [ "$(ticks)" -gt "$1" ]; }
goes_on() { wait_for has_passed $(($(ticks) + 2)); }
stands_still() { _before=$(ticks) && sleep 0.15 && [ "$(ticks)" = "$_before" ]; }
has_state() { grep -q "^State:.[$1]" "/proc/$target/status"; }
has_samples() { [ "$(spent . 2>/dev/null)" -gt 0 ]; } 2>/dev/null

# Sets $recorder, once it has recorded something of $target.
attach() {
	rm -f perf.data
	pmu record --wall --stop-threads -F 199 -p "$target" 2>/dev/null &
	recorder=$!
	wait_for test -s perf.data
	wait_for has_samples
}

# Stops $target, and waits until the signal is no longer pending.
suspend_target() {
	kill -STOP "$target"
	wait_for grep -q '^ShdPnd:.0*[01]\{0,1\}0000$' "/proc/$target/status"
	wait_for has_state Tt
}

check_job_control() {
	start sh -c "$TICKER"
	attach
	suspend_target
	expect "$TITLE: SIGSTOP stops the target" stands_still
	kill -CONT "$target"
	expect "$TITLE: SIGCONT resumes it" goes_on
	suspend_target
	kill -TERM $recorder
	wait $recorder
	expect "$TITLE: a stopped target stays so when the recorder leaves" stands_still
	expect "$TITLE: in an ordinary stop" has_state T
	kill -CONT "$target"
	expect "$TITLE: from which it resumes" goes_on

	attach
	kill -KILL $recorder
	wait $recorder 2>/dev/null
	expect "$TITLE: the target runs on after the recorder is killed" goes_on
	expect_match "$TITLE: with no tracer" '^TracerPid:.0$' cat "/proc/$target/status"
	expect_error "$TITLE: the recording is kept, as cut short" 124 'cut short' pmu report --strict
	finish

	start pmu record --wall --stop-threads -F 199 -- sh -c "echo recorder \$PPID; $TICKER" 2>/dev/null
	goes_on
	suspend_target
	expect "$TITLE: SIGSTOP stops a command" stands_still
	kill -CONT "$target"
	expect "$TITLE: SIGCONT resumes it" goes_on
	kill -KILL "$(awk '$1 == "recorder" { print $2 }' target.seen)"
	wait "$job" 2>/dev/null
	expect "$TITLE: a command runs on after the recorder is killed" goes_on
	finish
}

# COMMAND...: prints each cause that its refusal names, then its status.
obstacles() {
	"$@" 2>said
	_refusal=$?
	cat said >&2
	for _cause in Yama 'another user' tracer; do
		! grep -qi "$_cause" said || printf '%s, ' "$_cause"
	done
	echo $_refusal
}

check_refusals() {
	if need_root; then
		start sh -c "$TICKER"
		expect_output "$TITLE: another user's process is refused as such" 'another user, 125' \
			obstacles as_user pmu record --wall -o refused.data -p "$target" --duration 0.1
		expect "$TITLE: with the fix" grep -Eq 'root|SYS_PTRACE' said
		finish
	fi
	if have_events; then
		start pmu stat --per-thread -I 10000 -e task-clock -o /dev/null -- sh -c 'echo pid $$; exec waits mixed 1000'
		expect_output "$TITLE: a process that has a tracer is refused as such, if it is to be stopped" 'tracer, 125' \
			obstacles pmu record --wall --stop-threads -o refused.data -p "$target" --duration 0.1
		expect "$TITLE: with the tracer's pid" grep -qw "$(awk '/^TracerPid/ { print $2 }' "/proc/$target/status")" said
		finish
	fi
	expect_error "$TITLE: whole CPUs are refused" 125 '--wall' pmu record --wall -a --duration 0.1
}

check_wall() {
	check_in_a_container
	MODE=--wall TITLE=--wall
	check_the_end
	check_states
	check_attach_is_unfelt
	check_children
	check_hang
}

# ---- Only on a board: these change sysctls, flood the kernel, or need exact time.

# The thread runs when the recording starts, and sleeps by the time that /proc is read.
check_attach_at_work() {
	start sh -c 'echo pid $$; exec waits mixed 1000'
	expect_no_match "$TITLE: a thread that works and sleeps is attached to, with no gap" accounts \
		record -p "$target" --duration 0.4
	expect_near "$TITLE: and has all its time" $((400 * MS)) 3% spent .
	finish
}

# Each child waits about a tick for its first turn, behind a hog, and ends before the next look.
check_queued_children() {
	start sh -c 'echo pid $$; while :; do :; done'
	MODE=--wall
	record -- waits brood 100 2>said
	expect_between "--wall: a short child's wait for the CPU is not taken for work" \
		$(($(saw used) / 2)) $(($(saw used) * 3 / 2)) spent "$RUNNING|\\[running\\]\$"
	expect_near "--wall: but is runnable" "$(saw wall)" 25% spent "$RUNNABLE"
	expect_error "--wall: looks that are too rare for those waits say so" 124 \
		'warning: .*ended between two looks waited' pmu record --strict --wall -- waits brood 100
	expect_match "--wall: so does top" 'warning: .*ended between two looks waited' \
		pmu top --wall -d 5 -- waits brood 100
	mkfifo switches
	expect_no_match "--wall: but not of children that waited while measuring was off" 'ended between two looks' \
		pmu record --wall -D -1 --control fifo:switches -- \
		sh -c 'waits brood 100; sleep 0.1; echo enable >switches; exec sleep 0.3'
	finish
}

# At the default rate, most of the short sleeps fall between two looks.
check_short_sleeps() {
	expect "--wall: short sleeps before a long one are recorded" eval 'pmu record --wall -- waits chatter 300 >seen'
	# Chance moves it by 4%. With the short ones it would gain over a quarter.
	expect_near "--wall: the long one has its own time" "$(saw long_nap)" 17% spent ";long_nap;.*$BLOCKED"
	expect_near "--wall: the short ones have the rest, or it is marked" "$(saw wall)" 2% \
		spent ';(chatter|long_nap|\[truncated\]);'
}

# With a second CPU, the brief sleeps often end while pmu copies their stack.
check_twins() {
	expect "--wall: two callers with one pc and stack pointer are recorded" eval 'pmu record --wall -F 199 -- waits twins 25 >seen'
	expect_near "--wall: the long sleeper gets none of the brief one's time" "$(saw long_twin)" 15% spent ';long_twin;'
}

# Without perf_event, the work of `mixed` has no stack.
check_focus_by_thread() {
	deny-perf EPERM pmu record -q --wall -F 199 -- waits mixed 20 >seen 2>said
	expect_match "--focus warns of such work in a thread that it keeps" 'may lack' pmu report --focus run_mixed
	expect_match "and in one that it finds only elsewhere" 'may lack' pmu report --focus compute
	# shellcheck disable=SC2016 # the inner shell counts
	deny-perf EPERM pmu record -q --wall -F 199 -- \
		sh -c 'while [ $((i += 1)) -lt 60000 ]; do :; done; waits sleeps 8; sleep 2; :' >seen 2>said
	expect_no_match "unless that has hardly any" 'may lack' pmu report --focus run_sleeps
}

# OPTION...: the target starts its threads while it is watched.
watch_first_thread() {
	sh -c 'sleep 0.5; exec waits crowd 2 150' >seen &
	launch pmu record --strict --wall -F 199 -t $! "$@"
}

watch_first_thread_confined() { LAUNCHER='deny-perf EPERM' watch_first_thread "$@"; }

check_new_threads() {
	run watch_first_thread
	expect_near "--wall -t has the threads that its thread starts" "$(saw compute)" 20% spent ';jostle;|^waits;\[run'
	expect_error "without perf_event, it says that it leaves them out" 124 'warning: .*new threads are left out' \
		watch_first_thread_confined
	run watch_first_thread_confined -i
	cp "$ERR" said
	expect_no_match "unless -i asks for that" 'new threads' cat said
}

check_untouched_stack() {
	MODE=--off-cpu
	expect "--off-cpu: sleeps below an untouched buffer are recorded" record -- waits sparse 20
	expect_between "all but the first few have their callers" $((10 * 30 * MS)) $(($(saw wall) * 11 / 10)) spent '^waits;_start;.*;long_nap;'
	expect "--off-cpu: one long sleep there is recorded" record -- waits sparse 0 1500
	expect_between "and has its callers" $((1450 * MS)) $(($(saw wall) + 5 * MS)) spent '^waits;_start;.*;below_buffers;'
}

check_paged_out_stack() {
	pmu record -q --wall -- waits paged-out 300 2>said
	expect_between "--wall: a stack with a page out of memory is whole or marked" $((240 * MS)) $(((340 + LATE) * MS)) \
		spent ";(on_shared_stack|\\[truncated\\]);drop_caller;"
}

# The target works only while measuring is off.
check_pauses() {
	mkfifo orders acks
	for MODE in --wall --off-cpu; do
		expect "$MODE: a run with pauses is recorded" eval "pmu record $MODE -D -1 --control fifo:orders,acks -- waits paused 20 >seen"
		expect_near "$MODE: it has the sleeps between them" "$(saw long_nap)" 10% spent "$BLOCKED|$RUNNABLE"
		expect_between "$MODE: and none of the work" 0 $((30 * MS)) spent "$RUNNING|\\[running\\]\$"
	done
	{ sleep 0.3 && echo disable && sleep 1 && echo enable; } >orders &
	pmu record -q --off-cpu --control fifo:orders -- sleep 1.6 2>said
	expect_between "--off-cpu: a sleep across a pause has its first part before that" $((100 * MS)) $((450 * MS)) \
		spent "$BLOCKED" --time +0,+0.8
	rm orders acks
}

# The times of samples are those outside the namespace.
check_time_namespace() {
	if ! unshare -T true 2>/dev/null; then
		skip_unavoidable "checks in a time namespace" "none can be made here"
		return
	fi
	for _offset in 100 -3; do
		for MODE in --wall --off-cpu; do
			LAUNCHER="unshare -Tf --monotonic $_offset" record -q -- waits mixed 10 2>said
			expect_near "$MODE: sleeps keep their time where the clock is set off by $_offset s" "$(saw long_nap)" 15% \
				spent ';long_nap;' --time +0,+2.5
		done
	done
	LAUNCHER=
}

# [COMMAND...]: pmu has a child already, as a shell's 2> >(tee log) would be, and the command leaves an orphan.
record_beside_elder() {
	sh -c 'sleep 1.5 & exec "$@" >seen' sh "$@" pmu record --wall -- sh -c 'sleep 0.1; (waits sleeps 10 &); sleep 1'
}

check_orphans() {
	expect_no_match "--wall: perf_event tells that an orphan is the command's" orphans record_beside_elder
	expect_near "--wall: so it has its sleep" "$(saw long_nap)" 40% spent ';long_nap;'
	expect_match "--wall: without that, there is a warning" 'warning: .*orphans' record_beside_elder deny-perf EPERM
	expect_near "--wall: and it still has its sleep" "$(saw long_nap)" 40% spent ';long_nap;'
}

check_leaderless() {
	MODE=--wall
	start waits leaderless 20000
	wait_for has_state Z
	pmu record -q --wall -p "$target" --duration 0.5 2>said
	expect_between "--wall: a process whose first thread has ended has stacks for its work" $((50 * MS)) $(((510 + LATE) * MS)) \
		spent ';work_on;compute'
	finish
}

# A read beyond the end of a stack would be a fault for the program to serve.
check_neighbour() {
	SANITIZE='' compile watched-neighbour "$TESTS/waits/watched-neighbour.c"
	run ./watched-neighbour
	if [ "$STATUS" = 77 ]; then
		skip_unavoidable "pages beside a stack" "there is no userfaultfd here"
		return
	fi
	for _mode in --wall --off-cpu; do
		expect_output "$_mode leaves alone what lies beyond a stack" 0 pmu record $_mode -- ./watched-neighbour
	done
}

# [COMMAND...]: attaches, under that command, to a server that starts a thread for each request.
watch_requests() {
	waits requests 300 500 >seen &
	"$@" pmu record --wall -p $!
}

# Most of the threads live between two looks, and have ended before a sample of cpu-clock is due.
check_short_threads() {
	for _confined in '' 'deny-perf EPERM'; do
		# shellcheck disable=SC2086 # a command and its argument
		expect "--wall: short threads are recorded${_confined:+ in a container}" watch_requests $_confined
		expect_near "they have their CPU time" "$(saw used)" 20% spent "$RUNNING|\\[running\\]\$"
		expect_near "and no more sleep than they had" "$(saw slept)" 30% spent "^request;.*$BLOCKED"
	done
	# shellcheck disable=SC2016 # the inner shell expands it
	expect_error "beside a hog, their wait for the CPU is missed aloud" 124 'warning: .*ended between two looks waited' \
		sh -c 'ailing hog 20000 >/dev/null & trap "kill $!" EXIT
			pmu record --strict --wall -- run-steps cpu 0 times 100 threads 4 spin 20'
}

# Threads that end between two looks, at the default rate.
check_last_stretches() {
	for _order in '' 1; do
		pmu record -q --wall -- waits errands 50 $_order >seen 2>said
		expect_near "--wall: short threads that sleep at one end have that sleep (${_order:-0})" "$(saw slept)" 25% \
			spent "^errand;.*$BLOCKED"
	done
	for _recorder in 'pmu record' 'deny-perf EPERM pmu record' 'pmu record --stop-threads'; do
		$_recorder -q --wall -- waits stampede 3 6 >seen 2>said
		expect_near "$_recorder --wall: a crowd on one CPU has no more time than it used" "$(saw used)" 12% \
			spent "$RUNNING|\\[running\\]\$"
	done
	_missed='warning: .*ended between two looks waited'
	expect_error "--wall: waits after the last sleeps of a crowd are missed aloud" 124 "$_missed" \
		pmu record --strict --wall -- waits stampede 10 1
	mkdir volleys && mkfifo volleys/orders volleys/acks
	expect_error "--wall: so are those of threads that are found gone in a pause" 124 "$_missed" \
		sh -c 'cd volleys && exec pmu record --strict --wall -D -1 --control fifo:orders,acks -- waits volleys 40'
}

# SCRIPT: has a shell run that as soon as pmu, which may not use perf_event, has looked at it.
watch_last_words() {
	rm -f go && mkfifo go
	# shellcheck disable=SC2016 # the inner shell expands it
	sh -c 'read -r word <go; eval "$0"' "$1" &
	deny-perf EPERM pmu record --wall -F 5 -p $! -- sh -c 'sleep 0.1; echo >go; sleep 0.4'
}

check_daemonizing() {
	expect_match "--wall: a target that daemonizes between two looks is missed aloud" 'warning: .*daemonized' \
		watch_last_words '{ sleep 0.5; :; } &'
	expect_no_match "--wall: one that just ends is not" daemonized watch_last_words :
}

check_fine_rows() {
	pmu record -q --wall -- sleep 0.2 2>said
	expect_match "--wall cannot fill rows that are shorter than a look" 'warning: .*so finely' pmu report -s time --time-quantum 5ms
	expect_no_match "but those of the default length" 'so finely' pmu report -s time
	mkfifo ended
	# shellcheck disable=SC2016 # the inner shell expands it
	expect_error "work that ends while the sampler is stopped is marked" 124 'warning: .*held up' \
		deny-perf EPERM pmu record --strict --wall -i -- \
		sh -c '(cat ended; sleep 0.3; kill -CONT $PPID) &
			while [ $((i += 1)) -lt 50000 ]; do :; done; kill -STOP $PPID; exec split 300 >ended'
	MODE=--wall
	for _length in 300 350 400; do
		record_promptly -q -F 49 -k mono -- waits stall $_length 2>said
		_window=$(calculate "$(saw stalled) / 1e9 + 0.04"),$(calculate "$(saw stalled) / 1e9 + 0.16")
		expect_near "a long wait has no hole before its end" $((120 * MS)) $((9 * MS)) spent . --time "$_window"
	done
}

# Beside a hog, a polite thread waits for the one CPU after each sleep.
check_waking() {
	ailing hog 30000 >/dev/null &
	_hog=$!
	for MODE in --wall --off-cpu; do
		expect "$MODE: a sleeper beside a hog is recorded" record -F 199 -- waits sleeps 12 1
		expect_between "$MODE: the hog does hold it up" $((10 * MS)) $((200 * MS)) saw runnable
		expect_near "$MODE: its wait for the CPU is in the calls that slept" "$(saw runnable)" 25% spent "_nap;.*$RUNNABLE"
	done
	expect_error "--off-cpu: where that is divided among unlike sleeps, there is a warning" 124 'warning: .*by estimate' \
		record --strict -- waits chatter 2 1
	expect_error "--off-cpu: so there is where threads end before their accounts are read" 124 'warning: .*by estimate' \
		record --strict -- waits brief 100 1
	# Its shell reaps it before its accounts can be read. pmu reads its state at least every 16 ms.
	record -q -- sh -c 'waits last-nap; true' 2>said
	expect_between "--off-cpu: the hog starves a sleeper just before that ends" $((50 * MS)) $((2000 * MS)) \
		spent "long_nap;.*$RUNNABLE"
	expect_between "which is no part of its sleep" $((29 * MS)) $((50 * MS)) spent "long_nap;.*$BLOCKED"
	record -q -D 700 -- run-steps spin 200 sleep 600 sleep 100 2>said
	expect_between "--off-cpu: nor is what it waited before -D" $((300 * MS)) $((700 * MS)) spent "$BLOCKED"
	expect_between "which is left out" 0 $((20 * MS)) spent "$RUNNABLE"
	expect "--wall: frequent sleeps beside a hog are recorded" eval 'pmu record --wall -- waits ticks 400 1 >seen'
	cp "$ERR" said
	expect_near "--wall: with their waits for the CPU" "$(saw runnable)" 10% spent "$RUNNABLE"
	expect_between "--wall: which are not laid to the work between them" 0 $(($(saw runnable) / 10)) spent "twitch;.*\[runnable"
	expect_match "--wall: a note says that they have no stack" 'wait for a CPU that has no stack' cat said
	kill $_hog
	expect_no_match "--off-cpu: without the hog, their sleeps are not in doubt" 'by estimate' record -- waits brief 100 1
	expect_between "--off-cpu: nor does pmu's own work lengthen them" $((100 * MS)) $((115 * MS)) spent ';nap_once;'
	expect_match "--off-cpu: though the report says that they were not read" 'note: .*ended before their accounts' pmu report
}

# On one CPU, a recent scheduler lets the sampler in only while such a loop sleeps, or only while it works.
check_short_bursts() {
	expect "--wall: a loop of short bursts is recorded" eval 'pmu record --wall -- waits ticks 1500 >seen'
	expect_near "--wall: it has its CPU time" "$(saw cpu)" 10% spent "$RUNNING|\\[running\\]\$"
	expect_near "--wall: and its sleep" $((1500 * MS)) 15% spent "$BLOCKED"
}

check_flood() {
	MODE=--off-cpu
	expect "a ping-pong is recorded" record -- waits ping-pong 3000
	expect_between "its 6,000 switches are folded" 2 600 accounts samples -e offcpu-time
	expect_near "and keep their time" $(($(saw wall) - $(saw cpu))) 10% spent '^waits;.*\]$'
	expect_between "in the partner too" "$(saw cpu)" "$(saw wall)" spent '^partner;.*\]$'
	expect "one is recorded with room for every sample" record -m 32M -- waits ping-pong 500
	expect_match "and their cost is reported" 'sampling 1,0[0-9]{2} switches took at least [1-5][0-9]\.' pmu report
	expect_error "switches that were lost leave a gap, which is reported" 124 'warning: .*(lost|gap|account)' \
		record --strict -m 32 -- sh -c 'kill -STOP $PPID; sleep-often 1000 100; kill -CONT $PPID'
}

# Prints the first time in the line about the quota.
quota_time() {
	grep -Ei 'quota' "$1" | grep -Eo '[0-9.]+ ?m?s\b' |
		awk 'NR == 1 { printf "%.0f\n", $0 * (/ms/ ? 1e6 : 1e9) }'
}

check_quota() {
	MODE=--off-cpu
	_group=/sys/fs/cgroup/limited
	echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
	mkdir $_group
	echo '10000 100000' >$_group/cpu.max
	start sh -c 'echo $$ >$0/cgroup.procs; echo pid $$; exec split 100000' $_group
	sleep 1
	expect_match "a cgroup that its CPU quota throttles is named" 'quota' record -p "$target" --duration 1
	cp "$ERR" said
	expect_near "with the time that it lost during the run" $((900 * MS)) $((100 * MS)) quota_time said
	expect_match "the report repeats that" 'quota' pmu report --wall
	expect_near "a tenth of a CPU leaves it runnable for nine tenths" $((900 * MS)) 5% spent "$RUNNABLE"
	finish
	echo 'max 100000' >$_group/cpu.max
	start sh -c 'echo $$ >$0/cgroup.procs; echo pid $$; exec waits mixed 1000' $_group
	expect_no_match "throttling before the run is not" 'quota' record -p "$target" --duration 0.1
	finish
}

check_sysctls() {
	sysctl -qw kernel.perf_event_paranoid=2
	expect_error "at paranoid 2, --off-cpu names the level and points to --wall" 125 'paranoid.*--wall' \
		as_user pmu record --off-cpu -o mine.data -- waits sleeps 1
	sysctl -qw kernel.perf_event_paranoid=1
	expect "at 1, a plain user has it" as_user pmu record --off-cpu -o mine.data -- waits sleeps 2
	expect_near "with stacks" $((60 * MS)) 2% spent ";long_nap;.*$BLOCKED" -i mine.data

	sysctl -qw kernel.yama.ptrace_scope=1
	start as-nobody sh -c 'echo pid $$; exec sleep 100'
	expect_output "Yama's refusal of -p is named" 'Yama, 125' \
		obstacles as_user pmu record --wall -o mine.data -p "$target" --duration 0.1
	expect "with the fix" grep -Eq 'ptrace_scope|SYS_PTRACE' said
	finish
	expect "under Yama, a command needs no capability" \
		as_user pmu record --wall -o mine.data -- sh -c 'waits lock 500; true'
	expect_near "nor does its child" $((500 * MS)) 10% spent ";want_lock;.*$BLOCKED" -i mine.data
	sysctl -qw kernel.yama.ptrace_scope=3
	expect_output "where Yama forbids all tracing, a command is refused" 'Yama, 125' \
		obstacles pmu record --wall -- waits sleeps 1
}

# The board has one CPU, so the target also waits for all that the sampler does.
check_cost() {
	deny-perf EPERM pmu record -q --wall -- waits busy 400 >seen 2>/dev/null
	expect_between "the looks of --wall slow a busy program by under 2%" $((400 * MS)) $((408 * MS)) saw wall
	# A sample in the kernel, if one comes, would add the one pass over kallsyms.
	without_kallsyms pmu record -q --wall -- waits busy 400 >seen
	expect_between "and its samples by under 2% more" $((400 * MS)) $((416 * MS)) saw wall
	expect_near "with 237 stacks a second" 95 3 row samples sym run_busy

	start waits deadlock
	_switches=$(switches)
	pmu record -q --wall -p "$target" --duration 2
	expect_between "threads that do not run are not stopped again" 0 12 echo $(($(switches) - _switches))
	expect_near "and have their time" $((6000 * MS)) 2% spent "$BLOCKED"
	finish
}

switches() { cat "/proc/$target/task/"*/status | awk '/ctxt_switches/ { sum += $2 } END { print sum }'; }

check_board() {
	KEPT=$PWD/kept SLACK=2 LATE=8 ROUNDS=6 BUSY=40
	mkdir kept
	check_off_cpu
	check_alone 100 999
	check_attach_at_work
	check_wall
	check_alone 1000 49
	(STOPS=--stop-threads TITLE=--stop-threads && check_alone 1000 49)
	# ARMv7's kernel does not let the sampler in during such a call.
	[ "$(uname -m)" != aarch64 ] || check_transfers 48 1
	check_short_sleeps
	check_queued_children
	check_waking
	check_flood
	check_cost
	# Neither depends on the architecture, so each board takes one.
	if [ "$(uname -m)" = aarch64 ]; then
		check_sysctls
	else
		check_quota
	fi
}

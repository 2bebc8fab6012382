# shellcheck shell=sh
# Runs each program alone and under each mode of pmu, and compares what it saw and how it ended.
# The caller sets BLOCKS, which scales what dd and Python write; and PYTHON, where there is one.

# shellcheck source=tests/no-harm/lib.sh
. "$TESTS/no-harm/lib.sh"

# NAME | how it starts | a line of its run alone | its status | the command
# It starts "plain", with "unusual" signals and limits, or as a plain "user" where the mode allows.
programs() {
	cat <<-END
		dd|plain|$BLOCKS+0 records out|0|./programs dd $BLOCKS
		a pipeline|plain|the writer ends with 141|3|./programs pipeline
		an epoll server|plain|300000 bytes, 0 waits interrupted, 0 clients failed|0|ordinary server
		a daemon|plain|a child lives|0|./programs daemon
		a shell with job control|plain|and ends with 5|0|./programs jobs
		a program that takes signals|plain|signal 14 came 1 times|143|ordinary signals
		what a program inherits|plain|in the foreground|0|ordinary inheritance
		an unusual inheritance|unusual|SigBlk:	0000000000004800|0|ordinary inheritance
	END
	[ -z "${PYTHON-}" ] || echo "unbuffered Python|plain|$((BLOCKS * 200000 + 1))|0|./programs python $PYTHON $BLOCKS"
	[ ! -e set-id ] || echo "a set-id program|user|effective user $SET_ID_USER|0|./set-id ids"
}

# Its level | the events that it needs, as for need_events | pmu's arguments
# Level 1 has each tool; 2 is a quick run; 3 has each way to measure; 4 adds variants of those.
# With -p, pmu attaches to the program just before it starts; else it runs the program.
# Where the events are "denied", seccomp refuses perf_event_open.
modes() {
	cat <<-'END'
		1|user|stat
		3|user|stat -I 10
		4|user|stat -r 1
		2|user|stat --per-thread
		3|user|stat --control
		4|user|stat --duration 100
		3|user|stat -p
		3|user|record
		2|user|record -g
		4|user|record --call-graph fp
		3|user|record --switch-output
		4|user|record -g -p
		2|user|record --wall
		1|user|record --wall -F 999 -p
		1|user|top -d 0.1
		3|user|top --wall -F 999 -d 0.1
		4|user|top --wall -p
		2|kernel|record --off-cpu
		4|kernel|record --off-cpu -p
		3|cpu|stat -a
		3|cpu|record -a
		4|cpu|top -a
		4|denied|stat
		3|denied|record --wall -F 999
	END
}

SET_ID_USER=1

# These three take the row's $command, $launcher, $job_options and $mode.
# shellcheck disable=SC2086 # lists of words
run_alone() {
	$launcher as-job $job_options $command >/dev/null
	echo "status $?" >&3
}

# shellcheck disable=SC2086
run_as_command() {
	$launcher as-job $job_options pmu $mode -- $command >/dev/null
	echo "status $?" >&3
}

# pmu's own command starts the program, and lasts as long as it does.
# shellcheck disable=SC2086
run_attached() {
	{
		$launcher as-job -s $job_options $command
		echo "status $?" >&3
	} | {
		read -r pid
		$launcher pmu $mode $pid -- sh -c 'echo >keys; while read -r _; do :; done' >tables && exit
		echo "pmu failed with $?" >&3
		echo 1<>keys
		cat >/dev/null
	}
}

# RUNNER: prints what the program saw. A daemon is questioned once pmu has ended, and the pipe
# closes once the daemon has.
observe() {
	{
		"$1" 3>&1 2>messages 4>&-
		printf '\n\n' >&4
	} 4<>questions </dev/null
}

# Each user has a directory, as pmu does not write over another's files.
make_directories() {
	for directory in ours theirs; do
		mkdir $directory
		cp "$TESTS/no-harm/programs" $directory
		mkfifo $directory/keys $directory/questions
	done
	need_root || return 0
	chown -R 65534 theirs
	for directory in ours theirs; do
		cp "$(command -v ordinary)" $directory/set-id
		chown $SET_ID_USER $directory/set-id
		chmod u+s $directory/set-id
	done
}

must_trace() { [ "$mode" = 'stat --per-thread' ] && ! kernel_reports_threads; }

check_mode() {
	cell="$name, under $mode"
	[ "$events" != denied ] || cell="$cell with no perf_event"
	case $mode in
	*-p) seen=$(observe run_attached) ;;
	*) seen=$(observe run_as_command) ;;
	esac
	if [ "$seen" = "$alone" ]; then
		pass "$cell"
	elif must_trace && grep -q '^pmu: .*trac' messages; then
		pass "$cell, which says that it must trace"
	else
		echo "$alone" >alone
		fail "$cell" "it differs from the run alone
$(echo "$seen" | diff -U 0 alone - | sed 1,2d; grep -E '^(pmu|as-job)' messages)"
	fi
}

has_line() { echo "$alone" | grep -Fxq -e "$1"; }

# Sets $launcher for the row's $start and the mode's $events, and enters that user's directory.
choose_launcher() {
	launcher='' directory=ours
	if [ "$events" = denied ]; then
		launcher='deny-perf EPERM'
	elif [ "$start" = user ] && as-nobody can-count "$events" 2>/dev/null; then
		# Only a tracer with no privilege takes a set-id program's away.
		launcher=as-nobody directory=theirs
	fi
	cd "$top/$directory" || exit
}

check_alone() {
	alone=$(observe run_alone)
	if has_line "$line" && has_line "status $status"; then
		pass "$name, alone${launcher:+ under $launcher}"
	else
		fail "$name, alone${launcher:+ under $launcher}" "wanted '$line' and status $status, got '$alone'"
	fi
}

check_program() {
	job_options='' last_launcher=none
	[ "$start" != unusual ] || job_options=-u
	while IFS='|' read -r level events mode; do
		[ "$name" != 'unbuffered Python' ] || [ "$level" -le "$python_level" ] || continue
		# Under seccomp's no_new_privs, no program is set-id.
		[ "$start $events" != 'user denied' ] || continue
		choose_launcher
		[ "$launcher" = "$last_launcher" ] || check_alone || return
		last_launcher=$launcher
		check_mode
	done <"$top/chosen-modes"
}

# LEVEL [PYTHON_LEVEL]: the highest level of the modes to run.
check_table() {
	top=$PWD python_level=${2:-$1}
	make_directories
	for kind in user kernel cpu denied; do
		[ $kind = denied ] || need_events $kind || continue
		modes | grep "^[1-$1]|$kind|" >>chosen-modes
	done
	(cd ours && programs) | while IFS='|' read -r name start line status command; do
		check_program
	done
}

# The kernel's names take an emulator ten times as long to read as the rest of a short recording.
shorten_kallsyms() {
	head -n 100 /proc/kallsyms >/tmp/kallsyms && mount -o bind /tmp/kallsyms /proc/kallsyms
}

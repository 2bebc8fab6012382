#!/bin/sh
# Runs scenarios, on the host or under a board's busybox. It judges nothing.
#
#   stage.sh ACTOR SEED...    each SEED is a directory here, which gains what pmu and the actors wrote
#
# A directory has two scripts from generate.py. `outer` sets the scene and calls `inside`, which runs
# `inner` as the scenario's user and in its namespace. Both have the functions below.

SECONDS_A_SCENARIO=30
NOBODY=65534
# A group that nobody is in, so that the set-id program changes its group for every user.
OTHER_GROUP=65533

# Opened for writing too, or the last actor to write there could end this read as it closes the pipe.
await_ready() { read -r _ <>ready; }

# ---- For `outer`

# ACT...: work that is not the target's, until the measurement is over.
bystander() {
	command bystander "$@" 8>&- &
	await_ready
}

plain_user() {
	[ "$(id -u)" != 0 ] || chown $NOBODY .
	wrappers="$wrappers as-nobody"
}

pid_namespace() { wrappers="unshare -p -f --mount-proc $wrappers"; }

# QUOTA: as in cpu.max. Only for the boards.
cgroup() {
	export ACTOR_CGROUP="/sys/fs/cgroup/${PWD##*/}"
	echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
	mkdir "$ACTOR_CGROUP"
	echo "$ACTOR_CGROUP" >cgroup
	echo "$1" >"$ACTOR_CGROUP/cpu.max"
}

# LEVEL: whether pmu.h may read the counters itself. Only for the boards.
user_access() {
	[ ! -e /proc/sys/kernel/perf_user_access ] || echo "$1" >/proc/sys/kernel/perf_user_access
}

# A script that was cut short can leave a CPU offline. Only for the boards.
plug_in() {
	for switch in /sys/devices/system/cpu/cpu*/online; do
		echo 1 >"$switch"
	done
}

inside() {
	# shellcheck disable=SC2086 # a list of words
	$wrappers sh "$STAGE" --inner 8>&-
}

# ---- For `inner`

# ACT...: starts the target of -p or -t.
target() {
	actor "$@" 6<>at-work &
	# shellcheck disable=SC2034 # for the scenario
	TARGET=$!
	await_ready
}

# NAME COMMAND...: keeps its output and its status.
keep() {
	name=$1
	shift
	("$@") >"$name.out" 2>"$name.err"
	echo $? >"$name.status"
}

# COMMAND...
measure() {
	witness machine
	keep measure "$@"
	witness machine
}

# N COMMAND...
with_descriptors() {
	# shellcheck disable=SC3045 # dash and busybox have it
	ulimit -n "$1"
	shift
	"$@"
}

# NAME OPTION...: a report of each recording.
report() {
	view=$1
	shift
	for file in perf.data*; do
		[ ! -f "$file" ] || keep "$view.$file" pmu report --json --strict -i "$file" "$@"
	done
}

# FROM TO: that part of the actors' play, given in percent, as a value for --time.
window() {
	awk -v from="$1" -v to="$2" '
		$1 ~ /^actor/ && $2 != "idle" && $2 != "end" { if (!first || $2 == "gate") first = $3; last = $3 }
		END {
			step = (last - first) / 100
			printf "%.6f,%.6f\n", (first + from * step) / 1e9, (first + to * step) / 1e9
		}' truth | tee window
}

# ---- The stage itself

# Each name is the command's name in the truth, and in pmu's rows.
cast() {
	mkdir cast
	cp "$1" cast/actor
	for name in actor-again bystander cue witness; do
		ln cast/actor cast/$name
	done
	cp "$1" cast/actor-setid
	[ "$(id -u)" != 0 ] || { chgrp $OTHER_GROUP cast/actor-setid && chmod 2755 cast/actor-setid; }
}

run_outer() {
	wrappers=''
	mkfifo -m 666 ready gate at-work curtain
	: >truth
	chmod 666 truth
	# cat ends when the last process of the scenario has.
	{
		# shellcheck disable=SC2094 # both ends of a pipe
		exec 5<>gate 8<>curtain 7<curtain
		# shellcheck disable=SC1091 # generated
		. ./outer
	} 9>&1 2>&1 | cat >stray
	[ ! -f cgroup ] || rmdir "$(cat cgroup)"
	rm -f ready gate at-work curtain perf.data*
	: >finished
}

case $1 in
--outer) run_outer ;;
--inner)
	# shellcheck disable=SC1091 # generated
	. ./inner
	;;
*)
	cast "$1"
	shift
	export PATH="$PWD/cast:$PATH" STAGE="$0"
	for seed; do
		(cd "$seed" && exec time-limit $SECONDS_A_SCENARIO sh "$STAGE" --outer </dev/null)
	done
	;;
esac

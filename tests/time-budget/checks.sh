# shellcheck shell=sh
# What tests/time-budget.sh checks both on the host and on a board. $where leads each check's name,
# and $inside each command that is to run there.

# shellcheck source=tests/stat/lib.sh
. "$TESTS/stat/lib.sh"

MIB=1048576
PAGE=$(getconf PAGESIZE 2>/dev/null || echo 4096)
where='' inside=env

# ACT N: starts a held `ailing`, and sets $patient to its process id.
admit() {
	rm -f patient
	$inside ailing held "$@" >patient &
	wait_for test -s patient && patient=$(cat patient)
}

discharge() { kill "$patient"; }

# OPTION...: the act, counted from start to end. The results are in the file "counts".
examine() { $inside pmu stat -o - "$@" -- ailing release "$patient" >counts; }

# EVENT STATUS: its count in the last JSON, if it has that status.
counted() { values 'event status count' counts | sed -n "s/^$1 $2 //p"; }

# REGEX: the number on that line of the last text's footer.
footer() { awk -v text="$1" '$0 ~ text { print $1 }' counts; }

in_seconds() { awk '{ value = $1 / 1e9 } END { print value }' "$1"; }

# ---- Why is it slow? The truth is the ticker's own schedstat.
check_starved() {
	$inside ailing hog 30000 >/dev/null &
	hog=$!
	admit tick 400
	expect "${where}a starved ticker is counted" examine -p "$patient"
	discharge
	expect_between "${where}a hog does starve it" 0.2 5 in_seconds patient
	expect_near "${where}the footer has its wait for a CPU" "$(in_seconds patient)" 10% footer 's +waiting for a CPU$'
	$inside pmu stat -j --log-fd 3 -e runqueue_time -- ailing tick 400 >waited 3>counts
	expect_near "${where}and runqueue_time has that of a command" "$(cat waited)" 10% counted runqueue_time exact
	admit tick 400
	examine -j -e runqueue_time -t "$patient"
	discharge
	expect_near "${where}and of a thread" "$(tail -n 1 patient)" 10% counted runqueue_time exact
	kill $hog
}

# ---- Who grows, and who writes?
check_growing() {
	admit grow 60
	expect "${where}a process that grows is counted" examine -p "$patient"
	expect_near "${where}the footer has what is resident" \
		"$(awk '/^VmRSS/ { print $2 / 1024 }' "/proc/$patient/status")" 1 footer 'MiB +resident'
	expect_near "${where}and its growth" 60 1 sed -n 's/.*resident (+\([0-9.]*\) MiB)$/\1/p' counts
	expect_no_match "${where}and no line for what it did not write" written cat counts
	discharge
}

# On a file system in memory, nothing goes to storage.
has_disk() {
	sh -c 'dd if=/dev/zero of=probe bs=4k count=1 2>/dev/null; grep -q "^write_bytes: [1-9]" /proc/$$/io' && return
	skip_unavoidable "checks of storage" "the kernel counts no writes in $PWD"
	return 1
}

# The file system adds a few blocks of its own.
check_writing() {
	admit write 40
	expect "${where}a process that writes is counted" examine -p "$patient"
	expect_between "${where}the footer has what it wrote" 40 41 footer 'MiB +written$'
	expect_no_match "${where}and no growth" 'resident \(\+[0-9]{2}' cat counts
	discharge
	rm -f written.* jail/written.*
}

# ---- Where perf_event is blocked. $inside must block it.
# -p|-t
check_stand_in() {
	admit work 100
	examine -j -e task-clock "$1" "$patient" 2>/dev/null
	expect_between "${where}$1 has CPU time from /proc" 99e6 110e6 counted task-clock rusage
	discharge
	admit grow 20
	examine -j -e page-faults "$1" "$patient" 2>/dev/null
	expect_between "${where}$1 has page faults" $((20 * MIB / PAGE)) $((20 * MIB / PAGE + 40)) counted page-faults rusage
	discharge
	admit nap 50
	before=$(switches)
	expect_status "${where}$1 from /proc fails --strict" 124 examine --strict -j -e cs "$1" "$patient"
	expect_between "${where}$1 has switches" 50 $(($(switches) - before)) counted cs rusage
	discharge
}

check_thread_budget() {
	admit nap 5
	expect_error "${where}without -i, a thread may have started others, so it meets no budget" 124 'counted only in part' \
		examine -j --max page-faults=1G -e page-faults -t "$patient"
	expect_match "and its count says why" '"partial", "reason" : "[^"]*add -i' cat counts
	discharge
}

switches() { awk '/ctxt_switches/ { sum += $2 } END { print sum }' "/proc/$patient/status"; }

# ---- A plain user under seccomp, in a root that has /proc, the programs and their libraries
build_jail() {
	mkdir jail jail/proc jail/bin
	for program in pmu ailing as-nobody deny-perf; do
		path=$(command -v $program)
		cp "$path" jail/bin
		for library in $(ldd "$path" 2>/dev/null | grep -o '/[^ ]*'); do
			mkdir -p "jail${library%/*}" && cp "$library" "jail$library"
		done
	done
	chown 65534 jail
	cat >jailed <<-'END'
		#!/bin/sh
		exec unshare -m sh -c 'mount -t proc proc jail/proc &&
			PATH=/bin exec "$0" jail as-nobody deny-perf EPERM "$@"' "$(command -v chroot)" "$@"
	END
	chmod +x jailed
}

enter_jail() {
	build_jail
	where='in a bare root, ' inside=./jailed
	expect_error "${where}perf_event is blocked" 125 seccomp $inside pmu stat -e cycles -- ailing nap 1
}

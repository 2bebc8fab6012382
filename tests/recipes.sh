# shellcheck shell=sh
# tags: full timeout=300
# Runs each recipe of docs/recipes.md as it stands there, on a program with a known complaint, and
# checks that the output names that complaint.

PAGE=$ROOT/docs/recipes.md
MIB=1048576
need_events && need pidof gzip base64 || exit 0
server=server-$$ where='' inside=env

# Each `sh` block goes to a file that is named after its heading.
mkdir recipes
awk '/^## / { name = tolower(substr($0, 4)); gsub(/[^a-z ]/, "", name); gsub(/ /, "-", name) }
	/^```/ { inside = $0 == "```sh"; next }
	inside { print >("recipes/" name) }' "$PAGE"

# NAME COMMAND
script() { printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1"; }

# WORKLOAD ARGUMENT... Starts it under the name `server`, with a suffix that no other process has.
serve() {
	cp "$(command -v "$1")" "$server"
	shift
	rm -f served
	"./$server" "$@" >served &
	pid=$!
	wait_for test "/proc/$pid/exe" -ef "$server"
}

dismiss() {
	kill "$pid" 2>/dev/null
	wait "$pid" 2>/dev/null
	rm "$server"
}

# Whether a pmu of this subject has begun to measure: it then sleeps in ppoll.
is_measuring() {
	for process in $(pidof pmu); do
		[ "$(readlink "/proc/$process/cwd")" = "$(pwd -P)" ] && grep -q poll "/proc/$process/wchan" && return
	done 2>/dev/null
	return 1
}

# RECIPE LINES [COMMAND...] Runs those lines of the recipe, as in 1,3, and leaves what line N printed
# in the file N. The command runs once the first of them is measuring.
follow() {
	recipe=$1 lines=$2 number=${2%,*}
	shift 2
	[ $# = 0 ] || { (wait_for is_measuring && "$@") >/dev/null & helper=$!; }
	sed -n -e "s/-p server/-p $server/" -e "${lines}p" "recipes/$recipe" >commands
	while read -r line <&3; do
		# shellcheck disable=SC2086 # a command and its arguments
		expect "$where$line" $inside sh -c "$line"
		cat "$OUT" "$ERR" >"$number"
		echo "$recipe $number" >>followed
		number=$((number + 1))
	done 3<commands
	[ $# = 0 ] || wait "$helper"
}

# FILE REGEX [COLUMN] That figure, or the first, of the first line that matches.
figure() { awk -v wanted="$2" -v at="${3-1}" '$0 ~ wanted { gsub(/[,%]/, "", $at); print $at; exit }' "$1"; }

first_row() { grep -m 1 -E '^ +[0-9.]+%' "$1"; }

# ---- The recipes that need no privilege

check_counts() {
	script program 'split 200; sleep 0.4'
	follow why-is-it-slow 1
	expect_between "${where}it was on a CPU for its 200 ms" 0.195 0.26 figure 1 'on a CPU'
	expect_between "${where}and its sleep is in the elapsed time" 0.6 20 figure 1 elapsed

	ailing hog 60000 >/dev/null &
	hog=$!
	serve ailing hog 60000
	before=$(cut -d ' ' -f 2 "/proc/$pid/schedstat")
	follow is-it-starved-of-cpu 1
	expect_between "${where}beside a hog, it waits for half of the second or more" \
		400e6 $(($(cut -d ' ' -f 2 "/proc/$pid/schedstat") - before)) figure 1 runqueue_time
	if [ -z "$where" ] && need_events cpu; then
		follow is-it-starved-of-cpu 2
		expect_between "top shows the hog, which has at most half of a CPU" 0.1 60 figure 2 ' ailing$'
	fi
	dismiss
	kill $hog

	serve ailing held grow 20
	wait_for test -s served
	if [ -z "$where" ]; then
		follow is-it-growing 2,3 ailing release "$pid"
		expect_between "the function that takes the memory has the faults" 98 100 figure 3 'act_grow$'
	else
		ailing release "$pid"
	fi
	follow is-it-growing 1
	expect_near "${where}rss is what the kernel has as resident" \
		"$(awk '/^VmRSS/ { print $2 * 1024 }' "/proc/$pid/status")" $MIB figure 1 ' rss' 2
	expect_output "${where}once a second" 2 grep -c ' rss' 1
	dismiss

	[ -n "$disk" ] || return 0
	serve ailing held write 8
	wait_for test -s served
	follow how-much-does-it-write 1 ailing release "$pid"
	dismiss
	expect_between "${where}it wrote its 8 MiB" $((8 * MIB)) $((9 * MIB)) figure 1 write_bytes
}

check_waits() {
	serve waits journal 60000 1
	follow what-does-it-wait-for 1,3
	dismiss
	expect_match "${where}the idle threads lead the table" ' futex' first_row 2
	expect_match "${where}and main's longest wait leads it under --focus" 'nanosleep' first_row 3
	expect_no_match "${where}which leaves them out" ' futex' cat 3

	serve hang lock
	wait_for grep -q futex "/proc/$pid/wchan"
	follow where-does-it-hang 1,2
	dismiss
	expect_near "${where}it hangs in the function that takes the lock" 100 1 figure 2 ' in_lock$'

	serve waits stall 2000
	follow when-does-it-stall-and-in-what 1,2
	wait "$pid"
	dismiss
	expect_near "${where}the stall begins in the row that has its time" \
		"$(awk '$1 == "stalled" { printf "%.3f", $2 / 1e9 - 0.05 }' served)" 0.1 figure 2 ' read ' 2
	expect_no_match "${where}and its idling has no row" ' p?poll' cat 2
}

# On a file system in memory, nothing goes to storage.
disk=1
if ! sh -c 'dd if=/dev/zero of=probe bs=4k count=1 2>/dev/null; grep -q "^write_bytes: [1-9]" /proc/$$/io'; then
	disk=''
	skip_unavoidable "the recipes on storage" "the kernel counts no writes in $PWD"
fi
may_trace=1
if ! is_root && grep -qs '[1-3]' /proc/sys/kernel/yama/ptrace_scope; then
	may_trace=''
	skip_unavoidable "the recipes on waits" "Yama forbids attaching"
fi

for inside in 'deny-perf EPERM' env; do
	[ "$inside" = env ] && where='' || where='under seccomp: '
	check_counts
	[ -z "$may_trace" ] || check_waits
done

# ---- Profiles

script program 'exec split 400'
follow where-does-the-cpu-time-go 1,4
expect_near "the table has the function with three quarters of the time" 75 10 figure 2 ' heavy$'
expect_between "the tree has its caller" 95 100 figure 3 ' main$'
expect "so has the flame graph" grep -q '>heavy<' flame.svg

script old 'exec split 40'
script new 'split 40; exec ailing work 80 >/dev/null'
follow did-a-change-make-it-slower 1,5
expect_near "the comparison finds three times the CPU time" 200 30 \
	sed -n 's/^task-clock .* +\([0-9]*\)% (.*/\1/p' 1
expect_match "the difference leads with the new work" ' ailing ' grep -m 1 -E '^ +[0-9].*%' 4
expect "and the flame graph has it" grep -q '>act_work<' change.svg

# ---- The whole machine

need_events cpu && need_root || exit 0

ailing hog 60000 >/dev/null &
hog=$!
follow how-do-i-get-a-profile-home-over-a-serial-line 1,2
kill $hog
grep -v '^pmu: ' 2 | base64 -d | gunzip >folded
expect_match "the stacks arrive" '^ailing;.*;main;act_hog.* [0-9]+$' cat folded
expect_between "in a small part of the recording's size" 100 $(($(wc -c <perf.data) / 5)) sh -c 'wc -c <2'

# TRACEPOINT
need_tracepoint() {
	pmu list "$1" 2>&1 | grep -q "^ *$1" && return
	skip_unavoidable "the recipe with $1" "this kernel does not offer it"
	return 1
}

need_tracepoint sched:sched_process_fork || exit 0
cp "$(command -v fork-many)" "forks-$$"
follow who-starts-all-those-processes 1,2 "./forks-$$" 20
expect_output "the parent has its 20 children" 20 figure 2 " forks-$$\$" 2

[ -n "$disk" ] && need_tracepoint block:block_bio_queue || exit 0
cp "$(command -v dd)" "writer-$$"
follow who-uses-the-disk 1,2 "./writer-$$" if=/dev/zero of=stored bs=1M count=8 oflag=direct status=none
expect_near "the writer has its 8 MiB" 16384 5% \
	awk -v share="$(figure 2 " writer-$$\$")" -v all="$(figure 2 'samples, for' 6)" 'BEGIN { print share * all / 100 }'

for recipe in recipes/*; do
	awk -v name="${recipe#*/}" '{ print name, NR }' "$recipe"
done | sort >shown
expect_output "every line of the page has been run" '' sh -c 'sort -u followed | comm -3 - shown'

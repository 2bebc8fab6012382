# shellcheck shell=sh
# tags: full timeout=400
# pmu shares a machine: its memory stays flat and fits a small board, a flight recorder's files hold
# what they need, no output goes to another user, and a failure leaves no file.

# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"
# shellcheck source=tests/no-harm/lib.sh
. "$TESTS/no-harm/lib.sh"

# Prints the samples that the files in ring/ have under the name "survivor", as a KEY.
survivors() {
	grep -l survivor ring/* | while read -r file; do
		row samples "$1" survivor -i "$file" 2>/dev/null
	done | awk '{ sum += $1 } END { print sum + 0 }'
}

# ---- A flight recorder beside a jitdump of 20,000 functions. Its samples fit one file.
bytes_in_ring() { cat ring/* | wc -c; }

check_jitdump() {
	mkdir ring
	expect "a flight recorder runs beside a jitdump" pmu record -e page-faults:u -c 10 \
		--switch-output=512K --switch-max-files 2 -o ring/r -- ../many-names dump 4
	rm jit-*.dump # the names must be in the files
	expect_near "it keeps the samples, with their name" 200 1 survivors sym
	expect_between "and no names that it does not need, in bytes" 50000 500000 bytes_in_ring
}

# ---- Memory. Each of these prints the KiB that pmu gains from the 40,000th name to the 160,000th.
# KIND KEY
top_growth() {
	# shellcheck disable=SC2094 # the command only watches the file
	pmu top -e page-faults:u -c 1 -m 2M -d 0.1 -s "$2" -- ../many-names "$1" 32 tables 3>&1 >tables
}

# KIND
flight_growth() {
	mkdir ring
	pmu record -q -e page-faults:u -c 1 -m 2M --switch-output=0.1s -o ring/r -- \
		../many-names "$1" 32 ring 3>&1
}

# KIND KEY NAMES
check_memory() {
	# A table that comes late holds more names. To keep them all would take 8 MiB or more.
	expect_between "top's memory is flat over $3, in KiB" - 5120 top_growth "$1" "$2"
	expect "and it shows the last of the $3" grep -q ' survivor$' tables
	expect_between "the flight recorder's is flat over $3, in KiB" - 3072 flight_growth "$1"
	rm -f jit-*.dump
	expect_between "and it keeps the last of the $3" 1000 2020 survivors "$2"
}

if need_events; then
	compile many-names -fno-sanitize=all "$TESTS/shared-machine/many-names.c"
	aside jitdump check_jitdump
	# The sanitizers hold back what is freed.
	if ! is_sanitized; then
		aside threads check_memory threads comm "thread names"
		aside map check_memory map sym "names in a perf-PID.map"
		aside dump check_memory dump sym "names in a jitdump"
	fi
	wait
fi

on_board arm64 --fault full-disk --build "$TESTS/shared-machine/bind-socket.c" <<'EOF'
. "$TESTS/shared-machine/outputs.sh"
pmu record -q -e page-faults:u -c 1 -o good.data -- touch-pages 100
check_planted
check_full_disk
EOF

# Buffers are for each CPU, and here MemAvailable promises far more than can be had.
on_board arm64 --memory 64 --cpus 8 <<'EOF'
# Files take memory here, so that those of other subjects would change what is free.
rm -r /src
find /workloads -type f ! -name split ! -name sleep-often -exec rm {} +

# ARGUMENT...: runs pmu with at most 8 MB free, as the OOM killer's first choice.
squeezed() {
	rm -f filler perf.data
	sleep 2 # for the kernel to free the last run's buffers
	spare=$(awk '/^MemFree/ { print ($2 > 8000 ? $2 - 8000 : 0) }' /proc/meminfo)
	dd if=/dev/zero of=filler bs=1k count="$spare" status=none &&
		sh -c 'echo 1000 >/proc/self/oom_score_adj && exec pmu "$@"' sh "$@"
}

milliseconds_asleep() {
	rm filler
	pmu report --wall --folded | awk '/^sleep-often;.*\[blocked\]/ { sum += $NF } END { print sum / 1e6 }'
}

expect_match "top runs on 64 MB with 8 CPUs" ' heavy$' squeezed top -- split 20
expect "so does record -g" squeezed record -g -- split 20
for way in --off-cpu --wall; do
	expect "so does record $way" squeezed record $way -- sleep-often 10 100000
	expect_near "and $way has the second of sleep" 1000 10% milliseconds_asleep
done
expect_output "nothing was killed for memory" 'oom_kill 0' grep oom_kill /proc/vmstat
EOF
exit 0

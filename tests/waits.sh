# shellcheck shell=sh
# tags: full alone timeout=500
# Where a program waits: record --off-cpu, record --wall and report --wall.

# shellcheck source=tests/waits/checks.sh
. "$TESTS/waits/checks.sh"

# perf says this of any recording with stacks from another architecture.
perf_reads() { perf_samples "$1" | grep -v '^unwind: target platform=.* is not supported'; }
perf_time() { perf script -G -F period -i "$1" | awk '{ sum += $1 } END { printf "%.0f\n", sum }'; }

# PLACE
check_that_perf_reads() {
	need perf || return 0
	for file in kept/*.data; do
		expect_output "perf reads $1's ${file#kept/}" "$(cat "${file%.data}.samples")" perf_reads "$file"
	done
	expect_near "and finds the time of $1's sleeps" "$(spent . -i kept/sleeps--wall.data)" 1% perf_time kept/sleeps--wall.data
}

view() { pmu report --wall -i "mixed$MODE.data" "$@"; }

# The percentage that a view gives to the first line that matches.
percent_in() {
	_line=$1
	shift
	view "$@" | grep -v '^#' | grep -E -e "$_line" | grep -Eo '[0-9.]+%' | sed -n '1s/%//p'
}

hue() { sed -n "s/.*<title>$1 (.*fill=\"hsl(\([0-9]*\),.*/\1/p" flame.svg; }
csv_time() { view -x, -s tid | awk -F, '$1 !~ /^#/ && $4 ~ /^[0-9]+$/ { sum += $4 } END { printf "%.0f\n", sum }'; }
json_time() { view --json -s tid >view.json && grep '"tid"' view.json >rows.json && values period rows.json; }

check_views() {
	cp "mixed$MODE.seen" seen
	wall=$(saw wall) napping=$(calculate "100 * $(saw long_nap) / $(saw wall)")
	expect_near "$MODE: CSV has one profile, in ns" "$wall" 10% csv_time
	expect_near "$MODE: so has JSON" "$wall" 10% json_time
	expect_near "$MODE: the table shares the time between work and sleep" "$napping" 7 percent_in long_nap --children
	expect_match "$MODE: and says that it is wall time" '^#.*wall' view
	expect_near "$MODE: so does the tree of callers" "$napping" 7 percent_in long_nap -g
	expect_near "$MODE: and that of callees" "$(calculate "100 * $(spent "$BLOCKED" -i "mixed$MODE.data") / $wall")" 7 \
		percent_in '\[blocked\]' -g callee
	expect_match "$MODE: --script has the state" '\[blocked\]' view --script
	expect_match "$MODE: and the work" ' compute' view --script
	expect_match "$MODE: --diff takes it" '\[blocked\]|nanosleep' view --diff "mixed$MODE.data"
	! need objdump || expect_match "$MODE: --annotate takes it" 'compute in ' view --annotate compute
	view --flame >flame.svg
	expect_near "$MODE: the flame graph has both" "$napping" 7 \
		sed -n 's/.*<title>long_nap (.* \([0-9.]*\)%).*/\1/p' flame.svg
	expect_between "$MODE: with waiting in violet" 250 300 hue long_nap
	# On a busy host even the work is mostly a wait for a CPU.
	[ $((3 * $(saw cpu))) -lt $((2 * $(saw compute))) ] ||
		expect_between "$MODE: and work in orange" 0 60 hue compute
}

KEPT=$PWD/kept SLACK=5 LATE=150 ROUNDS=20 BUSY=100
mkdir kept

# The sanitizers slow the sampler too much for its times to be judged.
if is_sanitized; then
	for MODE in --wall --off-cpu; do
		[ $MODE = --wall ] || need_events kernel || continue
		expect "$MODE: threads and processes come and go" \
			record -- sh -c 'waits lock 50; fork-many 50; waits alone 200 5000; exec waits crowd 4 10'
		expect_match "$MODE: and are drawn" '\[blocked\]' pmu report --wall --flame
		start waits deadlock
		expect "$MODE: a deadlock is recorded" record -p "$target" --duration 0.1
		expect_match "$MODE: with its callers" lock_backward pmu report --wall -g
		finish
	done
	exit 0
fi

if need_events kernel; then
	check_untouched_stack
	check_paged_out_stack
	check_neighbour
	check_pauses
	check_time_namespace
	check_leaderless
	check_orphans
	check_off_cpu
	check_statuses
	check_views
	expect_near "without --wall, a report keeps to CPU time" "$(saw cpu)" 20% \
		eval 'pmu report -i mixed--off-cpu.data --folded | awk "/_nap;.*\]/ { exit 1 } { sum += \$NF } END { print sum }"'
fi
check_wall
check_views
check_twins
check_focus_by_thread
check_fine_rows
check_new_threads
check_short_threads
check_last_stretches
check_daemonizing
check_statuses
check_alone 1000 997
(STOPS=--stop-threads TITLE=--stop-threads && check_alone 1000 997)
check_transfers 600
check_job_control
check_refusals
check_that_perf_reads "the host"

# A board's clock is its own, so both run at once, each with its own verdicts.
verdicts=$RESULTS
for board in arm64 armv7; do
	mkdir $board
	(
		cd $board || exit
		RESULTS=$PWD/results OUT=$PWD/out ERR=$PWD/err
		on_board $board --get kept --timeout 400 <<-'END' && check_that_perf_reads $board
			. "$TESTS/waits/checks.sh"
			check_board
		END
	) >$board/log 2>&1 &
done
on_board arm64 --kernel newest <<'END'
. "$TESTS/waits/checks.sh"
check_short_bursts
END
wait
cat arm64/log armv7/log
cat arm64/results armv7/results >>"$verdicts"

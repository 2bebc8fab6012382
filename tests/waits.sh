# shellcheck shell=sh
# tags: timeout=400
# Where a program waits: record --off-cpu, record --wall and report --wall.

# shellcheck source=tests/waits/checks.sh
. "$TESTS/waits/checks.sh"

perf_time() { perf script -G -F period -i "$1" | awk '{ sum += $1 } END { printf "%.0f\n", sum }'; }

# PLACE
check_that_perf_reads() {
	need perf || return 0
	for file in kept/*.data; do
		expect_output "perf reads $1's ${file#kept/}" "$(cat "${file%.data}.samples")" perf_samples "$file"
	done
	expect_near "and finds the time of $1's sleeps" "$(spent . -i kept/sleeps--wall.data)" 1% perf_time kept/sleeps--wall.data
}

view() { pmu report --wall -i "mixed$MODE.data" "$@"; }

# FRAME: the hue and saturation of its widest box in the flame graph, which view left in $OUT.
colour() {
	grep -F "<title>$1 (" flame.svg | sed 's/.* width="\([0-9.]*\)%" height="16"><title>.*fill="\([^"]*\)".*/\1 \2/' |
		sort -n | sed -n '$s/.* //p'
}

# The percentage that a view gives to the first line that matches.
percent_in() {
	_line=$1
	shift
	view "$@" | grep -v '^#' | grep -E -e "$_line" | grep -Eo '[0-9.]+%' | sed -n '1s/%//p'
}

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
	expect_near "$MODE: and that of callees" "$(calculate "100 * $ROUNDS * 30 * $MS / $wall")" 7 percent_in '\[blocked\]' -g callee
	expect_match "$MODE: --script has the state" '\[blocked\]' view --script
	expect_match "$MODE: and the work" ' compute' view --script
	expect_match "$MODE: --diff takes it" '\[blocked\]|nanosleep' view --diff "mixed$MODE.data"
	! need objdump || expect_match "$MODE: --annotate takes it" 'compute in ' view --annotate compute
	view --flame >flame.svg
	expect_near "$MODE: the flame graph has both" "$napping" 7 \
		sed -n 's/.*<title>long_nap (.* \([0-9.]*\)%).*/\1/p' flame.svg
}

KEPT=$PWD/kept SLACK=5 LATE=100 ROUNDS=20 BUSY=60 ALONE=1000
mkdir kept
if need_events kernel; then
	check_off_cpu
	check_views
	expect_near "without --wall, a report keeps to CPU time" "$(saw cpu)" 20% \
		eval 'pmu report -i mixed--off-cpu.data --folded | awk "/_nap;.*\]/ { exit 1 } { sum += \$NF } END { print sum }"'
fi
check_wall
check_views
check_that_perf_reads "the host"

for board in arm64 armv7; do
	rm -rf kept
	on_board $board --get kept <<-'END' && check_that_perf_reads $board
		. "$TESTS/waits/checks.sh"
		check_board
	END
done

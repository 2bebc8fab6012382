# shellcheck shell=sh
# A profile whose samples do not stand for the count says so, in every view, and its header adds up.

cat >common.sh <<'END'
. "$TESTS/record/lib.sh"
COVERAGE='warning: .*cover'
SHORT='warning: .*tasks that ended before their next sample'
EXCESS='warning: .*add up to'
OUTSIZED='warning: .*one sample'

header() { pmu report -v 2>/dev/null | sed -n 2p; }

# The header's percentage, less the one that its two figures give.
header_gap() {
	header | tee /dev/stderr | tr -d , |
		sed -n 's/^# \([0-9]*\) of [^0-9]*\([0-9]*\) [^%]*[^0-9.]\([0-9.]*\)% coverage.*/\1 \2 \3/p' |
		awk '{ print $3 - 100 * $1 / $2 }'
}

# NAME REGEX: perf.data is in doubt for that reason. record's words are in the file "said".
expect_doubt() {
	expect_match "$1: record warns" "$2" cat said
	expect_output "$1: not complete" false accounts complete
	expect_status "$1: report --strict fails" 124 pmu report --strict
	for view in '-x,' --folded --flame; do
		expect_match "$1: $view warns on standard error" "$2" sh -c 'pmu report $0 >/dev/null' $view
	done
	expect_near "$1: the header agrees with itself" 0 0.11 header_gap
}

# NAME RECORD_ARGUMENT...
expect_strict_fails() {
	label=$1
	shift
	expect_status "$label: record --strict fails" 124 pmu record --strict "$@"
	cp "$ERR" said
}

# The samples' sum, as a percentage of the count.
weight() { accounts 'period counted' | awk '{ print int(100 * $1 / $2) }'; }

# No child lasts for a period, so only the long program is seen.
check_coverage() {
	children='for _ in $(seq 30); do touch-pages 150; done'
	expect_strict_fails "no child sampled" -e page-faults:u -c 400 -- sh -c "touch-pages 6000; $children"
	# Tasks that trade what is left of a period complete a few, at 3 points each.
	expect_between "no child sampled: about half is covered" 35 70 weight
	expect_doubt "no child sampled" "$SHORT"

	expect_strict_fails "no samples" -e page-faults:u -c 700 -- sh -c 'for _ in $(seq 30); do touch-pages 300; done'
	# Tasks that switch on one CPU may trade what is left of a period, and so complete one by chance.
	expect_match "no samples: there are none, or few of the 14 due" '^[0-6] false$' accounts 'samples complete'
	expect_no_match "no samples: and no full coverage" '100(\.0)?% coverage' sh -c 'cat said; pmu report || :'
	sleep 5 &
	expect_no_match "nor for a process that never runs" '100(\.0)?% coverage' \
		sh -c 'sleep 0.1; pmu record -e cpu-clock:u -p $0 --duration 0.1 && { pmu report || :; }' $!
	kill $!

	expect_no_match "a command too short for ten samples gets no warning" warning pmu record -q -e cpu-clock:u -F 99 -- true
	expect_output "but one plain line" 1 sh -c 'pmu record -e cpu-clock:u -F 99 -- true 2>&1 | grep -Ec "too (short|brief|few)"'
}

check_headers() {
	while read -r arguments; do
		pmu record $arguments >/dev/null 2>&1
		expect_near "the header agrees with itself: $arguments" 0 0.11 header_gap
	done <<-'RUNS'
		-e cpu-clock:u split 100
		-e cpu-clock:u touch-pages 2000 10
		-e page-faults:u -c 100 equal-threads 16 0 250
	RUNS
}
END

if need_events; then
	# shellcheck source=/dev/null
	. ./common.sh
	check_coverage
	check_headers
fi

on_board arm64 --put common.sh <<'EOF'
. ./common.sh
check_coverage
check_headers

# The children have a seventh of the faults, and no sample.
expect_strict_fails "short tasks" -e page-faults:u -c 200 -- \
	sh -c 'touch-pages 24000; for _ in $(seq 30); do touch-pages 90; done'
expect_between "short tasks: over four fifths are covered" 81 89 weight
expect_doubt "short tasks" "$SHORT"

# Among cycles, short tasks are a warning only once they leave a fifth uncovered.
expect_strict_fails "low coverage" -e cycles:u -c 10000000 -- \
	sh -c 'run-instructions 300000000; for _ in $(seq 60); do run-instructions 4000000; done'
expect_between "low coverage: it is the long program's share" 50 75 weight
expect_doubt "low coverage" "$COVERAGE.*short tasks"

# QEMU delivers few of the interrupts of this event, which stays in the kernel's frequency mode.
expect_strict_fails "instructions" -e instructions:u -- run-instructions 50000000
expect_between "instructions: few are sampled" 0 70 weight
expect_doubt "instructions" 'warning: instructions:u: '

# NAME LOW HIGH HZ SAMPLES: the kernel's periods are chaotic, so this tries runs until one weighs that much.
find_run() {
	for rounds in $(seq 12 31); do
		pmu record -e page-faults:u -F "$4" -- touch-pages 1000 $rounds 2>said
		[ "$(accounts samples)" -ge "$5" ] || continue
		[ "$(weight)" -lt "$2" ] || [ "$(weight)" -gt "$3" ] || [ "$(largest)" -le 15 ] || return 0
	done
	fail "$1" "no run weighs from $2% to $3%"
}

largest() { pmu report --script 2>/dev/null | awk '{ sum += $5; if ($5 > most) most = $5 } END { print int(100 * most / sum) }'; }

if find_run "samples over the count" 150 100000000 99 1; then
	expect_doubt "samples over the count" "$EXCESS"
	expect_no_match "samples over the count: that is not full coverage" '[ (]100\.0% coverage' eval 'cat said; header'
fi
# Under ten samples have a warning of their own.
find_run "an outsized sample" 82 108 300 10 && expect_doubt "an outsized sample" "$OUTSIZED"
EOF

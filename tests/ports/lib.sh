# shellcheck shell=sh
# The checks that each port must pass, on the host and on the board. They test the pmu on PATH.

# shellcheck source=tests/stat/lib.sh
. "$TESTS/stat/lib.sh"

# REGEX: the percentage of perf.data whose stacks match. A stack is "comm;outer;...;inner;".
share() {
	pmu report --folded >folded &&
		awk -v wanted="$1" '{ all += $NF; weight = $NF; sub(/ [0-9]+$/, ";") }
			$0 ~ wanted { part += weight } END { if (all) print 100 * part / all }' folded
}

# SYMBOL: its percentage in report's table.
self_share() { pmu report -s sym >table && awk -v name="$1" '$2 == name { print $1 + 0 }' table; }

# SYMBOL COMMAND...: that function's percentage of the samples in top's tables.
top_share() {
	_symbol=$1
	shift
	pmu top --json -d 0.2 -e cpu-clock:u -- "$@" >tables.json &&
		tr '{' '\n' <tables.json | grep '"sym"' >rows && values 'sym samples' rows |
		awk -v name="$_symbol" '{ all += $2 } $1 == name { part += $2 } END { print 100 * part / all }'
}

# PORT: needs ./split, ./naps and ./faults, with unwind tables.
check_main_jobs() {
	expect_between "$1: stat counts the pages touched" 5000 5250 \
		pmu stat --strict --value -e page-faults:u -- touch-pages 5000
	expect_status "$1: stat gives the command's status" 7 pmu stat -e task-clock -- sh -c 'exit 7'
	expect_status "$1: and 128+N for a signal" 143 pmu stat -e task-clock -- sh -c 'kill $$'
	expect_output "$1: the command keeps its limit on files" 200 \
		sh -c 'ulimit -Sn 200; pmu stat -e task-clock -- sh -c "ulimit -Sn"'
	expect_match "$1: list has the software events" page-faults pmu list
	expect_between "$1: pmu.h counts the pages touched" 998 1010 ./faults
	expect_near "$1: top finds the heavy function" 75 10 top_share heavy ./split 800

	if expect "$1: record -g runs" pmu record -g -e cpu-clock:u -- ./split 800; then
		expect_near "$1: main calls heavy" 75 10 share '^split;_+start;.*;main;heavy;$'
		expect_near "$1: main calls light" 25 10 share '^split;_+start;.*;main;light;$'
		expect_output "$1: nothing else calls them" 0 share '^split;(.*[^n];)?(heavy|light);'
		expect_near "$1: report's table agrees" 75 10 self_share heavy
	fi
	if expect "$1: record --wall runs" pmu record --wall -F 200 -- ./naps 25; then
		expect_near "$1: --wall names the long sleep" 75 12 share ';main;long_nap;.*sleep.*;.blocked.;$'
		expect_near "$1: and the short one" 25 12 share ';main;short_nap;.*sleep.*;.blocked.;$'
	fi
}

# NAME COMMAND...: a program that calls library.c, which has no section headers.
check_dynamic_names() {
	_case=$1
	shift
	expect "$_case: record runs" pmu record --call-graph dwarf,1024 -e page-faults:u -c 10 -m 512 -- "$@" || return 0
	for _function in first second third; do
		expect_near "$_case: $_function has its name" 24.5 1.5 share ";main;$_function;\$"
	done
	expect_near "$_case: a static function takes no neighbour's" 24.5 1.5 share ';main;third;[^;]*0x[^;]*;$'
}

# shellcheck shell=sh
# Runs a table on the boards. A table NAME is three files here: NAME.table, its rows; NAME.sh, what
# its ways call on the board; and NAME.awk, which reads their output and knows the truth.

# TABLE PROGRAM [FILE...]
table_awk() {
	_table=$TESTS/truth/$1 _program=$TESTS/truth/$2
	shift 2
	awk -f "$_table.awk" -f "$TESTS/truth/table.awk" -f "$_program" \
		"$TESTS/truth/boards.table" "$_table.table" "$@"
}

# TABLE BOARD ARGUMENT...: one boot. The host does the judging, which would be slow under emulation.
run_cells() {
	_of=$1 _board=$2
	shift 2
	# QEMU's CPUs share a clock, so that a busy one counts the others' work: all stays on one CPU.
	# An interrupt can seem long for the same reason, and the kernel would lower its rate for good.
	on_board "$@" --timeout 500 --sysctl kernel.perf_event_paranoid=2 \
		--sysctl kernel.perf_cpu_time_max_percent=0 --put "$_board.cells" --get "$_board.log" <<-END || return
		taskset 1 sh -c '. "\$TESTS/lib.sh"; . "\$TESTS/truth/$_of.sh"; . ./$_board.cells' >$_board.log
	END
	table_awk "$_of" judge.awk "$_board.log" >verdicts
	[ "$(wc -l <verdicts)" = "$(wc -l <"$_board.cells")" ] ||
		fail "$_of: each cell of $_board is judged" "only $(wc -l <verdicts) were"
	while IFS='	' read -r _cell _faults; do
		if [ -z "$_faults" ]; then
			pass "$_of: $_cell"
		else
			fail "$_of: $_cell" "$_faults"
		fi
	done <verdicts
}

# TABLE
run_table() (
	mkdir "$1" && cd "$1" || exit
	table_awk "$1" plan.awk >boards 2>unmet
	expect_output "$1: the cells meet every workload, way and board" '' cat unmet
	expect "$1: some cell is chosen" test -s boards
	while read -r _row <&3; do
		# shellcheck disable=SC2086 # a name and arguments
		run_cells "$1" $_row
	done 3<boards
)

# CELL COUNT STATUS COPIES EXIT [warning]: the verdict on made-up output, with one cycles:u and that
# many copies of instructions:u, all alike.
_verdict_on() {
	{
		echo "@cell $1"
		{ echo cycles:u && yes instructions:u | head -n "$4"; } |
			sed "s/.*/{\"event\" : \"&\", \"count\" : $2, \"status\" : \"$3\"}/"
		[ -z "$6" ] || echo "pmu: warning: made up"
		echo "@status $5"
	} >made-up.log
	table_awk counts judge.awk made-up.log | awk -F '\t' '{ print $2 == "" ? "holds" : "fails" }'
}

check_the_judge() {
	while read -r _wanted _board _workload _way _count _mark _copies _exit _warning; do
		_cell="$_board $_workload $_way"
		expect_output "$_cell $_wanted with $_copies of $_count, $_mark, $_exit $_warning" "$_wanted" \
			_verdict_on "$_cell" "$_count" "$_mark" "$_copies" "$_exit" "$_warning"
	done <<-'END'
		holds  arm64    loop       group        60000000   exact        1   0
		fails  arm64    loop       group        59000000   exact        1   0
		fails  arm64    loop       group        61000000   exact        1   0
		fails  arm64    loop       group        60000000   exact        0   0
		fails  arm64    loop       group        60000000   exact        1   124
		fails  arm64    loop       group        60000000   scaled       1   124
		fails  arm64    loop       group        60000000   exact        1   124  warning
		holds  arm64    loop       multiplexed  58000000   scaled       12  124
		fails  arm64    loop       multiplexed  56000000   scaled       12  124
		fails  arm64    loop       multiplexed  60000000   scaled       12  0
		fails  arm64    loop       multiplexed  60000000   exact        12  0
		fails  newest   children   multiplexed  null       not-counted  12  124
		fails  newest   children   multiplexed  300000000  scaled       12  124
		holds  riscv64  loop       multiplexed  null       not-counted  12  124
		fails  riscv64  loop       multiplexed  0          exact        12  0
		holds  partial  migrating  group        null       not-counted  1   124
		fails  partial  migrating  group        110000000  exact        1   0
		holds  arm64    daemon     group        1          exact        1   124  warning
		fails  arm64    daemon     group        1          scaled       1   124
	END
}

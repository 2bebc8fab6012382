# shellcheck shell=sh
# Runs profiles.table, whose host has a subject of its own.

# shellcheck source=tests/truth/lib.sh
. "$TESTS/truth/lib.sh"

# Leaves each board's cells in BOARD.cells, and the boards that have some in "boards".
plan_profiles() {
	table_awk profiles plan.awk >boards 2>unmet
	expect_output "profiles: the cells meet every workload, way and board" '' cat unmet
}

run_profiles_on_boards() {
	grep -v '^host ' boards >emulated
	while read -r _row <&3; do
		# shellcheck disable=SC2086 # a name and arguments
		run_cells profiles $_row
	done 3<emulated
}

run_profiles_on_host() {
	[ -s host.cells ] || return 0
	sh -c '. "$TESTS/lib.sh"; . "$TESTS/truth/profiles.sh"; . ./host.cells' >host.log
	table_awk profiles judge.awk host.log >verdicts
	expect_equal "profiles: each cell of the host is judged" "$(wc -l <host.cells)" "$(wc -l <verdicts)"
	while IFS='	' read -r _cell _faults; do
		if [ -z "$_faults" ]; then
			pass "profiles: $_cell"
		else
			fail "profiles: $_cell" "$_faults"
		fi
	done <verdicts
}

# WORKLOAD WAY MAJOR MINOR COMPLETE EXIT [WARNING]: the verdict on made-up output.
_verdict_on_profile() {
	{
		echo "@cell arm64 $1 $2"
		[ -z "$7" ] || echo "pmu: warning: $7"
		echo "{\"complete\": $5}"
		printf '{"percent": %s, "sym": "%s"}\n' "$3" major "$4" minor $((100 - $3 - $4)) other
		echo "@status $6"
	} >made-up.log
	table_awk profiles judge.awk made-up.log | awk -F '\t' '{ print $2 == "" ? "holds" : "fails" }'
}

check_the_judge_of_profiles() {
	while read -r _wanted _workload _way _major _minor _complete _exit _warning; do
		expect_output "$_workload $_way $_wanted with $_major and $_minor, $_complete, $_exit $_warning" "$_wanted" \
			_verdict_on_profile "$_workload" "$_way" "$_major" "$_minor" "$_complete" "$_exit" "$_warning"
	done <<-'END'
		holds  program  default  75  25  true   0
		fails  program  default  69  31  true   0
		fails  program  default  81  19  true   0
		fails  program  default  3   1   true   0
		fails  program  default  75  25  false  124  low coverage
		fails  program  user     75  25  false  124  in the kernel
		holds  script   user     75  25  false  124  in the kernel
		fails  script   user     90  10  false  124  in the kernel
		fails  script   user     75  25  false  124  low coverage
		holds  script   period   99  0   false  124  low coverage
		fails  script   period   99  0   true   124  low coverage
		fails  script   period   99  0   false  0    low coverage
		fails  script   period   99  0   false  124
		fails  script   period   99  0   true   0
	END
}

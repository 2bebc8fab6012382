# shellcheck shell=sh
# LABEL COMMAND... Runs tests/silicon/check by that command, and takes its verdicts. Leaves `report`.
take_report() {
	label=$1
	shift
	"$@" >report 2>&1
	expect_match "$label: the report is whole" '^[1-9][0-9]* right, [0-9]+ wrong' cat report
	while read -r verdict words; do
		case $verdict in
		right) pass "$label: $words" ;;
		wrong) fail "$label" "$words" ;;
		esac
	done <report
}

# shellcheck shell=sh
# tags: no-sanitize
# events/metrics.def, as an evaluator in awk reads it, against the vendors' formulas.

# shellcheck source=tests/metrics/lib.sh
. "$TESTS/metrics/lib.sh"

table() { evaluator table "$ROOT/events/metrics.def" cases >ours; }
expect "every formula parses" table || cat ours
expect_output "the table gives what was worked out by hand" "" differ by-hand ours

# CASE GROUP
members() {
	awk -v name="$1" -v group=" $2 " '$1 == name && index($0 " ", group) { print $2 }' ours | xargs
}

for core in cortex-a7 cortex-a53 cortex-a55 cortex-a72 cortex-a76; do
	for group in General cache branch tlb; do
		expect_match "$core has something in $group" . members $core $group
	done
done
expect_output "the A55 has stalls at both ends" "frontend_stalled_cycles backend_stalled_cycles" \
	members cortex-a55 stalls
expect_equal "the A53 has nine stalls of its own" 9 "$(members cortex-a53 stalls | wc -w)"
expect_output "speculated mispredictions do not stand in for retired ones" branch_spec_miss_ratio \
	members cortex-a72 branch

# Prints each set of metrics that some case has in the group topdown.
topdown_sets() {
	awk '/ topdown( |$)/ { set[$1] = set[$1] " " $2 } END { for (name in set) print set[name] }' ours |
		sort -u
}
four=' frontend_bound backend_bound bad_speculation retiring'
expect_output "a core has all of top-down or none" "$four
$four smt_contention" topdown_sets
expect_output "each share has an event to sample, which is not one of the kernel's" "" awk '
	$2 ~ /^where_/ && $3 ~ /^[-a-z0-9_.]+$/ && $3 !~ /^(cycles$|topdown-|topdown.slots)/ { found[$1]++ }
	$2 == "retiring" { has[$1] }
	END { for (name in has) if (found[name] != 4) print name }' ours

need_shared events/metrics.tsv || exit 0
expect "the vendors' formulas parse" vendors_answers
expect_output "they give what was worked out by hand" "" \
	eval 'grep -Ev "load_stalls|_spec_|^skylake branch|^zen4 ipc" by-hand >theirs; differ theirs answers'
expect_between "they give over 1,000 answers" 1000 - grep -c . answers
expect_output "the table gives each, in the vendor's group" "" differ answers ours
grep ' topdown$' ours | grep -v '^lunarlake-p ' | cut -d ' ' -f 1-3 >shares
expect_output "and no top-down share that they do not give" "" differ shares answers

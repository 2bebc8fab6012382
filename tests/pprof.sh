# shellcheck shell=sh
# report --pprof, as Go's own pprof reads it.

need go python3 || exit 0
# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"

# RECORDING [OPTION...]
convert() {
	recording=$1
	shift
	pmu report --pprof -o profile.pb -i "$recording" "$@"
}

pprof() { go tool pprof "$@" profile.pb; }

# [OPTION...]: "NAME FLAT CUMULATIVE" for each function, sorted
# shellcheck disable=SC2120 # one_line passes them
pprof_rows() {
	pprof -top -nodefraction=0 -unit=ns "$@" | awk 'rows {
		flat = $1; all = $4; sub(/ns$/, "", flat); sub(/ns$/, "", all)
		sub(/^ *[^ ]+ +[^ ]+ +[^ ]+ +[^ ]+ +[^ ]+ +/, ""); print $0, flat, all
	} $1 == "flat" { rows = 1 }' | LC_ALL=C sort
}
one_line() { "$@" | paste -s -d '|' -; }

# ---- A recording whose answer is known

mkdir -p root/tmp
printf '%s\n' '1000 100 main' '1100 100 work' '1200 100 leaf' >root/tmp/perf-100.map
forge known.data <<'END'
event cpu-clock
event task-clock
event page-faults
use 0
comm first
map 0x1000 0x1000 0 //anon
map 0x8000 0x1000 0 /no/library.so 00112233445566778899aabbccddeeff00112233
sample 700 0x1200 0x1101 0x1001
sample 2**40 0x1100 0x1111 0x1001
task 100 101
comm second
sample 30 0x1208 0x1001
sample 4 0x8010 0x1001
use 2
sample 9 0x1100 0x1001
END
expect "a profile is written" convert known.data --symfs root
expect_output "each function has its own time and its callees', and recursion counts once" \
	'[unknown] 4 4|leaf 730 730|main 0 1099511628510|work 1099511627776 1099511628476' one_line pprof_rows
expect_output "another event is a sample type" 'main 0 9|work 9 9' \
	one_line pprof_rows -sample_index=page-faults
for label in tid=101 comm=second; do
	expect_output "the label $label chooses a thread" '[unknown] 4 4|leaf 30 30|main 0 34' \
		one_line pprof_rows "-tagfocus=${label%=*}=^${label#*=}\$"
done
pprof -raw >raw
expect_match "events have their units" '^cpu-clock/nanoseconds\[dflt\] task-clock/nanoseconds page-faults/count$' cat raw
expect_match "the period type is the first event's" '^PeriodType: cpu-clock nanoseconds' cat raw
expect_match "a mapping has its path and build id" \
	' /no/library.so 00112233445566778899aabbccddeeff00112233 ' cat raw
expect_match "a warning is a comment" '^warning: /no/library.so: .* no name' pprof -comments
expect_error "and still fails --strict" 124 'warning: /no/library.so' convert known.data --symfs root --strict
pmu report --pprof -i known.data --symfs root >piped.pb 2>/dev/null
expect "standard output has the same bytes" cmp piped.pb profile.pb

convert known.data --symfs root --tid 101 -e cpu-clock 2>/dev/null
expect_output "filters apply" '[unknown] 4 4|leaf 30 30|main 0 34' one_line pprof_rows

forge_hostile
convert hostile.data --symfs hostile 2>/dev/null
expect_no_match "hostile names are escaped" "$(printf '\033')" pprof -raw
printf 'event cpu-clock\ncomm idle\n' | forge empty.data
convert empty.data
expect_match "no samples make a valid profile" '^cpu-clock/nanoseconds' pprof -raw

# ---- Real programs: the two tables agree on every function

need_events || exit 0
need jq xz || exit 0

# RECORDING [OPTION...]
expect_agreement() {
	convert "$@" 2>/dev/null
	recording=$1
	shift
	query '.events[0].rows | group_by(.sym)[] | "\(.[0].sym) \(map(.period) | add)"' -i "$recording" "$@" |
		LC_ALL=C sort >ours
	pprof_rows | sed -n 's/ [0-9]*$//; / 0$/!p' | LC_ALL=C sort >theirs
	expect_between "$recording has functions" 2 - grep -c . ours
	expect "$recording: pprof's table is ours" diff ours theirs
}

pmu record -q -e cpu-clock -g -o xz.data -- sh -c "xz -1 <'$ROOT/pmu.c' | xz -d | sort >/dev/null" 2>/dev/null
expect_agreement xz.data
began=$(date +%s)
pmu record -q -e cpu-clock:u -c 2000000 -o user.data -- split 20
convert user.data
TZ=UTC pprof -raw >raw
expect_match "a type's name has no colon" '^cpu-clock_u/nanoseconds' cat raw
expect_match "nor has the period type" '^PeriodType: cpu-clock_u nanoseconds' cat raw
expect_match "the period is the recording's" '^Period: 2000000$' cat raw
expect_between "and so is the time of day" "$began" "$(date +%s)" date -u +%s -d "$(sed -n 's/^Time: \([^+]*\).*/\1/p' raw)"
pmu record -q --wall -F 200 -o wall.data -- sh -c 'split 100; sleep 0.1' 2>/dev/null
expect_agreement wall.data --wall
! need_shared perfdata/callgraph-3.8.data || {
	cp "$SHARED/perfdata/callgraph-3.8.data" foreign.data
	convert foreign.data 2>/dev/null
	expect_equal "another machine's recording keeps its total" "$(query '.events[0].period' -i foreign.data)" \
		"$(pprof_rows | awk '{ sum += $(NF - 1) } END { printf "%.0f\n", sum }')"
}

# shellcheck shell=sh
# tags: full no-sanitize timeout=300
# Each switch can be turned off alone. What it leaves out is then refused by name, and the rest works.

SAMPLE=$TESTS/samples/v1-arm64-stacks.data
! have clang || CC=clang # it takes half the time
build() { "$CC" -O0 -Wall -Wextra -Wconversion -Werror "$@" -o without "$ROOT/pmu.c"; }

expect_no_match "a full build has nothing switched off" off pmu --version
expect_error "a switch cannot be on without what it needs" 1 'PMU_WITH_WAITS needs PMU_WITH_RECORD' \
	build -fsyntax-only -DPMU_PRESET_TINY -DPMU_WITH_WAITS=1
expect_match "one can be added to a preset" '^switched off: RECORD .* ATTACH SPLIT COMPARE$' \
	sh -c '$0 -DPMU_PRESET_TINY -DPMU_WITH_RERUNS=1 -o added "$1" && ./added --version' "$CC" "$ROOT/pmu.c"

# Each switch, and a command that needs it. Those with none change a result, and are checked below.
cat >switches <<EOF
RECORD record true
RUNTIMES
WAITS record --wall true
FLIGHT record --switch-output true
REPORT report -i $SAMPLE
DEMANGLE
TOP top
LIST list
PROBE list --verify
TABLES stat -e l1d_cache_refill true
FOREIGN_TABLES list --cpu $([ "$(uname -m)" = x86_64 ] && echo cortex-a53 || echo skylake)
TRACEPOINTS stat -e sched:sched_switch true
EXTRAS stat -n true
ATTACH stat -p 1
SPLIT stat --per-thread true
METRICS stat -M ipc true
RERUNS stat -r 2 true
COMPARE stat --compare -- true ::: true
EOF
expect_output "every switch is listed here" "$(sed -n 's/^#ifndef PMU_WITH_\([A-Z_]*\).*/\1/p' "$ROOT/pmu.c" | xargs)" \
	sh -c 'cut -d " " -f 1 switches | xargs'

# BINARY: the share of `split` that lies under main;heavy.
heavy_share() {
	"$1" record -q -g -e cpu-clock:u -o split.data -- split 300 >/dev/null &&
		pmu report -i split.data --folded 2>/dev/null |
		awk '{ all += $NF } /main;.*heavy/ { part += $NF } END { print 100 * part / all }'
}

while read -r name command <&3; do
	expect "it builds without $name" build "-DPMU_WITH_$name=0" || continue
	expect_match "--version names $name" "^switched off:.* $name( |\$)" ./without --version
	# shellcheck disable=SC2086 # a list of words
	[ -z "$command" ] || expect_error "without $name, it refuses ${command%% /*}" 125 "PMU_WITH_$name" ./without $command
	case $name in
	FOREIGN_TABLES)
		expect_match "without $name, events keep their names" '^ +(l1d_cache_refill|br_misp_retired.all_branches)$' \
			./without list --cpu "$([ "$(uname -m)" = x86_64 ] && echo skylake || echo cortex-a53)"
		;;
	RUNTIMES)
		expect_match "without $name, the code of a jitdump has no name" ',40,40,\[unknown\]$' \
			./without report -x, -s sym -i "$TESTS/samples/55d1449/jitdump.data"
		;;
	EXTRAS) expect_error "and record -s" 125 PMU_WITH_EXTRAS ./without record -s true ;;
	ATTACH) expect_error "and --control" 125 PMU_WITH_ATTACH ./without stat --control -- true ;;
	RERUNS) expect_error "and --max" 125 PMU_WITH_RERUNS ./without stat --max page-faults=1 true ;;
	DEMANGLE)
		expect_output "without $name, C names are the same" "$(pmu report -i "$SAMPLE" --folded 2>&1)" \
			sh -c './without report -i "$0" --folded 2>&1' "$SAMPLE"
		;;
	esac
	need_events || continue
	expect_near "without $name, stat counts" 10000 2% ./without stat --value -e page-faults:u -- touch-pages 10000
	case $name in
	RUNTIMES | REPORT | ATTACH) expect_near "without $name, record -g unwinds" 75 10 heavy_share ./without ;;
	esac
done 3<switches

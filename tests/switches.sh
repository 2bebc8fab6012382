# shellcheck shell=sh
# tags: full no-sanitize timeout=300
# Each switch can be turned off alone. What it leaves out is then refused by name, and the rest works.

SAMPLE=$(find "$TESTS/samples" -name '*.data' | sort | head -n 1)
! have clang || CC=clang # it takes half the time
build() { "$CC" -O0 -Wall -Wextra -Wconversion -Werror "$@" -o without "$ROOT/pmu.c"; }

expect_no_match "a full build has nothing switched off" off pmu --version
expect_status "a switch cannot be on without what it needs" 1 build -DPMU_PRESET_TINY -DPMU_WITH_FLAME=1
expect_match "one can be added to a preset" '^switched off: RECORD .* SPLIT METRICS COMPARE$' \
	sh -c '$0 -DPMU_PRESET_TINY -DPMU_WITH_RERUNS=1 -o added "$1" && ./added --version' "$CC" "$ROOT/pmu.c"

# Each switch, and a command that needs it. Those with none change a result, and are checked below.
cat >switches <<EOF
RECORD record true
UNWIND
DECODERS
STARTS
GO
JITDUMP
WAITS record --wall true
FLIGHT record --switch-output true
REPORT report -i $SAMPLE
DEMANGLE
FLAME report -i $SAMPLE --flame
PPROF report -i $SAMPLE --pprof
TOP top
BINUTILS report -i $SAMPLE -s srcline
LIST list
HELP
PROBE list --verify
TABLES stat -e l1d_cache_refill true
FOREIGN_TABLES list --cpu $([ "$(uname -m)" = x86_64 ] && echo cortex-a53 || echo skylake)
DESCRIPTIONS
TRACEPOINTS stat -e sched:sched_switch true
FIELDS stat -e cs --filter x true
EXTRAS stat -n true
ATTACH stat -p 1
CONTROL stat --control -- true
SPLIT stat --per-thread true
METRICS stat -M ipc true
RERUNS stat -r 2 true
COMPARE stat --compare -- true ::: true
EOF
expect_output "every switch is listed here" "$(sed -n 's/^#ifndef PMU_WITH_\([A-Z_]*\).*/\1/p' "$ROOT/pmu.c" | xargs)" \
	sh -c 'cut -d " " -f 1 switches | xargs'

# BINARY: the share of `split` that lies under main;heavy.
heavy_share() {
	"$1" record -q -g -e cpu-clock:u -o split.data -- split 300 >/dev/null 2>said &&
		pmu report -i split.data --folded 2>/dev/null |
		awk '{ all += $NF } /main;.*heavy/ { part += $NF } END { print 100 * part / all }'
}

while read -r name command <&3; do
	expect "it builds without $name" build "-DPMU_WITH_$name=0" || continue
	expect_match "--version names $name" "^switched off:.* $name( |\$)" ./without --version
	# shellcheck disable=SC2086 # a list of words
	[ -z "$command" ] || expect_error "without $name, it refuses ${command%% /*}" 125 "PMU_WITH_$name" ./without $command
	case $name in
	DESCRIPTIONS)
		expect_match "without $name, events keep their names" '^ +l1d_cache_refill$' ./without list --cpu cortex-a53
		;;
	DEMANGLE)
		expect_output "without $name, C names are the same" "$(pmu report -i "$SAMPLE" --folded 2>&1)" \
			sh -c './without report -i "$0" --folded 2>&1' "$SAMPLE"
		;;
	esac
	need_events || continue
	expect_near "without $name, stat counts" 10000 2% ./without stat --value -e page-faults:u -- touch-pages 10000
	case $name in
	DECODERS) expect_near "without $name, tables still unwind" 75 10 heavy_share ./without ;;
	UNWIND)
		expect "without $name, record -g still records" heavy_share ./without
		expect "and says that it follows frame pointers" grep -q 'PMU_WITH_UNWIND=0, so stacks follow frame pointers' said
		;;
	esac
done 3<switches

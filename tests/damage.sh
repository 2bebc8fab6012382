# shellcheck shell=sh
# tags: no-sanitize timeout=3600
# A recording that is cut at any byte, or has any field corrupted, gives a report or a clear error.
# DAMAGE_STRIDE=1 tries every case in place of a sample, and is what the long timeout is for.

need_events || exit 0
expect "the damager builds" compile damage "$TESTS/hostile/damage.c" || exit 0

# NAME MODE STRIDE FILE. Strides are primes, so that the sample meets every kind of field and value.
survives() {
	expect_match "$1" '^[1-9][0-9]+ runs' ./damage "$2" "${DAMAGE_STRIDE:-$3}" "$4" "$PMU"
	[ -z "${DAMAGE_STRIDE-}" ] || echo "$1: $(tail -n 1 "$OUT")"
}

program=$(command -v touch-pages)
mkdir -p "root${program%/*}"
cp "$program" "root$program"
echo 'ffffffff81000000 T _stext' >kallsyms
set -- -q -e page-faults:u -c 32
pmu record "$@" -g -o file.data -- touch-pages 64
pmu record "$@" -e minor-faults:u -s -d -o - -- touch-pages 64 >stream.data
for file in file.data stream.data; do
	expect "$file is whole before the damage" pmu report --strict -i $file
	survives "a cut in pmu's $file is noticed" cut-noticed 13 $file
	survives "corruption of pmu's $file ends cleanly" corrupt 53 $file
done
# The stream's header has 16 bytes, and each event 144.
head -c 160 stream.data >events-only.data
expect_error "a cut right after an event's description is noticed" 124 'cut short' \
	pmu report --strict -i events-only.data

need perf || exit 0
need_events kernel || exit 0
perf record "$@" -N --no-bpf-event --call-graph dwarf,256 -o perfs.data -- touch-pages 64
survives "a cut in perf's file ends cleanly" cut 53 perfs.data
survives "corruption of perf's file ends cleanly" corrupt 101 perfs.data

# shellcheck shell=sh
# list, the syntax of events, and --probe. Encodings are those of perf_event_open(2).

# shellcheck source=tests/stat/lib.sh
. "$TESTS/stat/lib.sh"

# ---- Syntax

none='config1=0x0 config2=0x0'
while IFS='|' read -r event wanted; do
	expect_output "$event encodes" "$wanted" pmu list --cpu cortex-a53 --encode "$event"
done <<END
cycles|type=0 config=0x0 $none
Branch_Misses|type=0 config=0x5 $none
cs|type=1 config=0x3 $none
L1-dcache-load-misses|type=3 config=0x10000 $none
dTLB-stores|type=3 config=0x103 $none
L1D-CACHE-REFILL|type=4 config=0x3 $none
bus_cycles|type=4 config=0x1d $none
r1a8|type=4 config=0x1a8 $none
cycles:u|type=0 config=0x0 $none exclude_kernel=1 exclude_hv=1
cycles:kh|type=0 config=0x0 $none exclude_user=1
cycles:uk|type=0 config=0x0 $none exclude_hv=1
cycles:G|type=0 config=0x0 $none exclude_host=1
cycles:HDepp|type=0 config=0x0 $none pinned=1 exclusive=1 exclude_guest=1 precise_ip=2
{faults}:k|type=1 config=0x2 $none exclude_user=1 exclude_hv=1
mem:0x1000/8:w|type=5 config=0x0 config1=0x1000 config2=0x8 bp_type=2
mem:4096|type=5 config=0x0 config1=0x1000 config2=0x4 bp_type=3
END
expect_match "without --cpu, a generic name wins" '^type=0 config=0x([0-9a-f]+0000000)?6 ' \
	pmu list --encode bus_cycles
expect_output "a list may hold spaces" 3 sh -c 'pmu list --encode " cs , { faults, dummy } " | grep -c .'
expect_match "a group's modifiers end with it" "^type=1 config=0x3 $none\$" pmu list --encode '{faults}:k,cs'
if [ -e /sys/bus/event_source/devices/software ]; then
	expect_output "a PMU's terms" "type=1 config=0x2 config1=0x7 config2=0x0" \
		pmu list --encode software/config=2,config1=7,name=x/
fi

while IFS='|' read -r event message; do
	expect_error "$event is refused" 125 "$message" pmu list --encode "$event"
done <<'END'
cylces|unknown event 'cylces'; nearest: cycles
page-fault|nearest: page-faults
zzzzzzzzzzzz|`pmu list` shows the names
cycles:z|modifiers are .*, not 'z'
cycles:pppp|more than three p
cs,,faults|an event is missing at column 4
cs,|an event is missing at column 4
{cs,faults|no closing }.* at column 1
cs}|misplaced brace
{cs,{faults}}|misplaced brace at column 5
{cs}faults|expected a comma at column 5
absent/event=1/|has no PMU 'absent'
faults/config=1|no closing /
faults/colour=1/|unknown term or event 'colour'
faults/config=x/|expected a number in 'config=x'
faults/config=0x10000000000000000/|expected a number
mem:here|expected an address
mem:0x1000/9|length of 1 to 8 at '9'
mem:0x1000:wx|cannot be combined
duration_time|without the kernel
END
expect_error "an event of any length is refused" 125 'longer than 255' \
	pmu list --encode "$(printf '%05000d' 0)"

# ---- Listing

names() { pmu list --json "$@" >listing && values name listing | xargs; }

expect_output "a glob chooses by name" "minor-faults major-faults" names 'm*or-faults'
expect_match "a word finds descriptions too" '^major-faults$' names 'waited for storage'
expect_match "a kind can be named" '^cpu-clock task-clock page-faults .* cgroup-switches$' names software
expect_equal "as perf spells it too" "$(names hardware)" "$(names hw)"
expect_match "no match is said" "no event matches 'zzz'" pmu list zzz
expect_match "a portable name shows its meaning" '^  l2-misses += l2d_cache_refill$' \
	pmu list --cpu cortex-a53 l2-misses
expect_match "--cpu takes a pattern" '^  l1d_cache_refill +[a-zA-Z]' pmu list --cpu Cortex_A53 l1d
expect_error "an unknown core is refused" 125 '--cpu help' pmu list --cpu z80
expect_error "so are two patterns" 125 'one pattern' pmu list a b
expect_error "a failed write is 125" 125 'cannot write' sh -c 'pmu list >/dev/full'
if need jq; then
	expect_output "each line of JSON has the four keys" true sh -c 'pmu list --json |
		jq -s "length > 60 and all(has(\"name\") and has(\"kind\") and has(\"description\") and
		       (.available | type) == \"boolean\")"'
	expect_output "--probe is one object" '["number","boolean","boolean"]' sh -c \
		'pmu list --probe --json | jq -c "[.counters, .user_read, .overflow_interrupt] | map(type)"'
	for form in '--cpu help' '--cpu zen3' '--encode cycles:upp,mem:0x10'; do
		expect "list $form --json is JSON" sh -c "pmu list $form --json | jq -e .name"
	done
fi

# ---- What it says of this machine

# KIND
truth() { have_events "$1" && echo true || echo false; }
available() { pmu list --json "$1" >listing && values 'name available' listing | sed -n "s/^$1 //p"; }

expect_output "page-faults is available if it opens" "$(truth user)" available page-faults
expect_output "and so is instructions" "$(truth hardware)" available instructions
expect_match "under seccomp nothing is" '^  no   page-faults ' deny-perf EPERM pmu list page-faults
pmu list --probe --json >probe
expect_output "--probe agrees with the kernel" \
	"$(truth user) $(truth kernel) $(truth cpu) $(truth hardware)" \
	values 'perf_events kernel_mode system_wide hardware' probe
if [ -e /proc/sys/kernel/perf_event_paranoid ]; then
	expect_output "and with its settings" "$(cd /proc/sys/kernel &&
		cat perf_event_paranoid perf_event_mlock_kb | xargs)" values 'paranoid mlock_kb' probe
fi
expect_match "each no has its cause" '^own tasks +no: blocked by a seccomp filter' \
	deny-perf EPERM pmu list --probe

need_events || exit 0
# Events of a package need -a, so those from sysfs are left out.
uncountable() {
	pmu list --json >listing
	for event in $(values 'available kind name' listing | awk '$1 == "true" && $2 != "sysfs" { print $3 }'); do
		case $event in
		rss) pmu stat --value -e rss -p $$ -- true ;; # only a living process has it
		*) pmu stat --value -e "$event" -- true ;;
		esac >/dev/null || echo "$event"
	done
}
expect_output "what list calls available, stat counts" "" uncountable

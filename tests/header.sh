# shellcheck shell=sh
# pmu.h on the host and under the fake kernel. header-builds.sh compiles it in every way, and
# header-boards.sh runs it on a real PMU driver.

# shellcheck source=tests/fake/lib.sh
. "$TESTS/fake/lib.sh"

# Optimising the whole header would take longer than the checks do.
build() { expect "$1.c compiles" compile "$1" -O1 "$TESTS/header/$1.c"; }
# EVENT COUNT
list_of() { yes "$1" | head -n "$2" | paste -sd, -; }

build ring && expect "records come out whole from every place in the ring" ./ring all 20240229

need_events || exit 0
F=page-faults:u
I=instructions:u
# The sanitizers take page faults of their own.
stray=20
! is_sanitized || stray=100

if build counting; then
	expect_near "two reads differ by the work between" 5000 $stray ./counting difference $F 5000
	expect_output "a set says how it is read" "$F exact only the kernel has this count" \
		./counting describe $F
	expect "regions: empty, of 1,000, nested" ./counting regions $F,$F 0 $stray
	expect "a recursive region is its outermost call" ./counting recursion $F 0 $stray
	expect "a skipped end leaves the region open" ./counting skipped-end $F
	expect "a second thread is kept out of a region" ./counting shared-region $F 1000 $stray
	expect "and of threads that contend, each call is counted or refused" \
		./counting contended-region $F
	expect "a region has its minimum, maximum and total" ./counting extremes $F 1000 $stray
	expect "start, stop and reset" ./counting start-stop-reset $F 1000 $stray
	expect "16 threads read their own counts" ./counting threads $F 400 $stray
	expect "other threads and children are refused" ./counting strangers $F 1000 $stray
	expect "a signal handler can read" ./counting signal-handler task-clock
	expect "nothing is left open" ./counting leaks $F,task-clock
	expect "pmu_control talks to its channel alone" ./counting control -
	expect_near "and switches pmu stat on and off" 1000 $stray \
		pmu stat --control --value -e $F -- ./counting controlled $F 1000
	for event in context-switches:u cpu-migrations:u; do
		expect_error "$event, which could only be 0, is refused" 3 'false 0' ./counting describe $event
	done
	expect_match "a clock that ignores :u says so" '^task-clock:u all-modes ' ./counting describe task-clock:u
	expect_match "and one without it is exact" '^task-clock exact ' ./counting describe task-clock
	if need_events kernel; then
		expect_match "so does one that ignores :k" '^task-clock:k all-modes ' ./counting describe task-clock:k
	fi
	expect_near "a region around pmu_stop has the work before it" 1000 $stray ./counting paused-region $F 1000
	expect "32 events open" ./counting describe "$(list_of $F 32)"
	expect_error "33 are refused" 3 'at most 32' ./counting describe "$(list_of $F 33)"
	expect_error "a misspelt event gets a guess" 3 'nearest: page-faults' \
		./counting describe page-fualts
	for errno in EPERM ENOSYS; do
		expect_error "seccomp's $errno is named" 3 'seccomp.*--cap-add PERFMON.*Podman.*23.*SYS_ADMIN' \
			deny-perf $errno ./counting describe $F
	done
fi

# FILTER COMMAND...
through_jq() {
	filter=$1
	shift
	"$@" >regions.json && jq -j "$filter" regions.json
}

if need jq && build results; then
	# Calls of 1, 2, 2, 3, 3, 4, 4 and 5 times 1,000 faults.
	expect_output "four threads' regions merge" "work $F 8 exact" \
		through_jq 'select(.event != "task-clock") | "\(.region) \(.event) \(.calls) \(.status)"' \
		./results merged $F,task-clock 1000
	for figure in total:24000:8 mean:3000:1 min:1000:1 max:5000:1; do
		wanted=${figure#*:}
		expect_near "with their ${figure%%:*}" "${wanted%:*}" $((stray * ${wanted#*:})) \
			jq -s ".[0].${figure%%:*} | round" regions.json
	done
	expect_output "a region's figures keep their status" "healthy 1 number exact null
unused 0 null not-counted no call was counted
open 1 number partial a begin has had no end
failed 1 number partial calls left out: 1
foreign 1 null not-counted it counted other events than this set's
blended 3 null not-counted it counted other events than this set's
refused 1 number partial calls left out: 4
heir 2 number partial calls left out: 2
contended 1 number partial calls left out: 1" \
		through_jq '"\(.region) \(.calls) \(.total | type) \(.status) \(.reason)\n"' \
		./results statuses $F
	expect_match "also in a table" "^foreign +$F +1( +-){4}  not-counted  it counted other" \
		env TABLE=1 ./results statuses $F

	name=$(printf 'a"b\\n\n\033[2J\177\302\233\342\200\256 \303\251\360\237\230\200 %%s')
	expect_output "a name comes back from JSON" "$name" \
		through_jq '.region // empty' env NAME="$name" ./results named $F
	# A stray byte, a long form, a surrogate, past U+10FFFF, no such first byte, and a cut.
	expect_match "bytes that are no UTF-8 are replaced" '^\{"region": "(\\ufffd){6}", ' \
		env NAME="$(printf '\200\300\257\355\240\200\364\220\200\200\370\220\200\200\342\202')" \
		./results named $F
	max=18446744073709551615
	expect_output "a table is aligned, and a name cannot drive the terminal" \
		"region             event          calls                 total                     mean                   min                   max  status  reason
é\\u001b[2J\\u000a.  $F   1000                  1999                     2.00                     1                     2  exact
-                  $F      1  $max  $max.00  $max  $max  exact" \
		env TABLE=1 NAME="$(printf 'é\033[2J\n.')" ./results named $F
fi

if build sampling; then
	expect "16 threads each get their own overflows" ./sampling threads $F 50
	expect "also with no signal" ./sampling threads-draining $F 50
	expect "errno survives the handler" ./sampling errno $F 10
	expect "no signal is pending after close" ./sampling pending $F 10
	expect "only the given signal is taken" ./sampling signals $F 50
	expect "a sampler refuses other threads, and outlives a child's close" ./sampling strangers $F 50
	expect "two samplers share a signal" ./sampling two $F 50
	if [ "$(uname -r | cut -d. -f1)" -ge 6 ]; then
		expect "delivered and lost add up to counted" ./sampling lost $F 1
	else
		skip_unavoidable "delivered and lost add up" "the kernel keeps no total before Linux 6.0"
	fi
	expect_error "a period of 0 is refused" 3 'too short' ./sampling open $F 0
	expect_error "so is a clock's of a microsecond" 3 'too short.*50000' \
		./sampling open task-clock 1000
	expect_error "a sampler takes one event" 3 'one event' ./sampling open $F,$F 10
	expect_error "SIGKILL is refused" 3 'signal 9 cannot' ./sampling open $F 10 9
fi

if ! is_sanitized && need clang && expect "the threads build under ThreadSanitizer" \
	clang -g -fsanitize=thread -I"$ROOT" -o threads "$TESTS/header/threads.c"; then
	# Older runtimes cannot start with every layout that a newer kernel picks.
	expect "ThreadSanitizer finds nothing" setarch "$(uname -m)" -R ./threads all $F
fi

if [ -d /sys/bus/event_source/devices/uprobe ]; then
	for event in uprobe/config1=0x400000,config2=0x100/ 'upro*/retprobe/' "$F,uprobe/path=/bin/sh/"; do
		expect_error "$event is refused" 125 'fork fail.*uprobe_events' \
			pmu stat -e "$event" -- touch started
	done
	expect_error "also for samples" 125 'fork fail' pmu record -e uprobe/config1=1/ -- touch started
	expect "and the command never starts" test ! -e started
fi

need_fake || exit 0
expect "faked.c compiles" fake_compile faked -O1 "$TESTS/header/faked.c" || exit 0

if [ "$(uname -m)" != x86_64 ] || grep -qs 2 /sys/devices/cpu*/rdpmc; then
	skip_unavoidable "checks of rdpmc" "they need an x86-64 on which it traps"
else
	for width in 32 40 48 64; do
		expect_output "rdpmc across wraps of $width bits" rdpmc \
			fake width=$width ./faked wrap $I,branches:u $width
		expect_output "and with the page rewritten in mid-read" "rdpmc raced" \
			fake "width=$width race" ./faked wrap $I,branches:u $width
	done
	expect_output "index 0 means read(2)" read fake index0 ./faked wrap $I 48
	expect_output "so does a page without the capability" read fake no-rdpmc ./faked wrap $I 48
	expect_output "and a top-down event" read fake '' ./faked wrap slots,topdown-retiring 48
	expect_output "software events share a set with rdpmc" "100 0 100" \
		fake '' ./faked total $I,$F,branches:u
	expect "strangers never reach rdpmc" fake '' ./faked strangers $I
fi
expect_output "Linux 3.10 counts, by read(2)" read fake linux=310 ./faked wrap $I 48
expect "a set that loses the PMU says so for good" fake '' ./faked losing $I,$I

# MACHINE | EVENTS | what 100 million events read as, in millions
while IFS='|' read -r machine events wanted; do
	expect_output "$events on '$machine'" "$wanted" fake "$machine" ./faked total "$events"
done <<END
hybrid|instructions,branches|100 100
hybrid stays|instructions|100
hybrid|L1-dcache-load-misses|100
hybrid|cpu_core/instructions/,cpu_atom/instructions/|75 25
biglittle|instructions,branches|100 100
biglittle linux=510|instructions,l1d_cache_refill|100 100
biglittle|r0004|100
biglittle paranoid=2|instructions|100:u
apple|instructions|100
rk3588|instructions,branches|100 100
partial stays|instructions|100
no-exclude|instructions|100
paranoid=2|instructions,$I|100:u 100
held=1|$(list_of $I 5)|100 100 100 100 100
END
expect_output "multiplexed events are scaled, and marked" "100~ 100~ 100~ 100~" \
	fake counters=2 ./faked total "$(list_of $I 4)" 1
expect_match "also on two kinds of core" '^((99|100|101)~ ?){4}$' \
	fake 'hybrid counters=2' ./faked total "$(list_of $I 4)" 1

expect_match "a narrowed region says so" ' 10000[0-9]{4}  user-only  user mode only$' \
	fake paranoid=2 ./faked formatted instructions
expect_match "a multiplexed one has no figures" '^all +instructions +0( +-){4}  not-counted.*left out: 1' \
	fake '' ./faked formatted instructions 1
expect "a count on one kind of core does not merge with one on all" \
	fake hybrid ./faked one-kind cpu_core/instructions/

# MACHINE | EVENT | the highest precision that the driver takes
while IFS='|' read -r machine event wanted; do
	expect_output "$event on '$machine' has precision $wanted" "$wanted" \
		fake "$machine" ./faked precision "$event"
done <<END
|cycles:P|3
paranoid=2|cycles:P|3
amd|cycles:P|2
amd|{cycles}:P|2
amd|cycles:p|1
amd|cycles:uP|0
amd|instructions:P|0
amd paranoid=2|cycles:P|0
END
expect_error ":P hides no other refusal" 3 'no overflow interrupt' \
	fake no-interrupt ./faked precision cycles:P
expect_output "and changes no count" 100 fake amd ./faked total instructions:P

# The first run on a machine writes its /sys.
devices=$(fake probes printenv FAKE_ROOT)/sys/bus/event_source/devices
for probe in kprobe uprobe; do
	mkdir "$devices/$probe" && echo 6 >"$devices/$probe/type"
	expect_error "a $probe with no place is refused" 3 "takes a pointer.*${probe}_events" \
		fake probes ./faked total $probe/retprobe/
done

# MACHINE | EVENTS | the refusal
while IFS='|' read -r machine events wanted; do
	expect_error "'$machine' refuses: $wanted" 3 "$wanted" fake "$machine" ./faked total "$events"
done <<END
|$(list_of $I 7)|fit 6.*only 6
held=1|$(list_of $I 6)|fit 5.*only 5
held=6|$I|fit 0
hybrid|$(list_of $I 7)|fit 6
dead|instructions|stays at 0
busy|cycles|busy: another program
enosys|task-clock|CONFIG_PERF_EVENTS
no-pmu|cycles|device tree
paranoid=4|task-clock|paranoid is 4.*paranoid=2
paranoid=2|cycles:k|kernel mode.*paranoid=1
no-exclude|cycles:u|cannot tell user from kernel
no-exclude paranoid=2|cycles|cannot leave out kernel mode.*paranoid=1
biglittle|L1-dcache-load-misses|need Linux 6.6
biglittle linux=510|L1-dcache-load-misses|need Linux 6.6
|uncore_imc/reads/|whole packages
|writes|several PMUs have that event; name one, as in uncore_imc_./writes/
|topdown-retiring|group that starts with slots
partial|$I|ran on a CPU that has no PMU
rk3588|ld_retired|several kinds of core.*r6
armv7|cycles:G|cannot tell guests from the host
|l2_rqsts.miss|unknown event 'l2_rqsts.miss'.*need a table
|cpu/l2_rqsts.miss/|unknown term or event.*need a table
gvisor|task-clock|no perf events.*gVisor
|uncore_imc_0/queued/|needs a value for 'channel'
|uncore_imc_0/event=0x1000/|too large
END

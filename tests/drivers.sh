# shellcheck shell=sh
# pmu.c against the habits of real drivers, as tests/fake/kernel.c models them. As in fake.sh, a
# command's hardware events are its page faults, so the real page-faults:u gives the right answer.

# shellcheck source=tests/fake/lib.sh
. "$TESTS/fake/lib.sh"

# EVENT COUNT
list_of() { yes "$1" | head -n "$2" | paste -sd, -; }

# The models are those that arch/x86/kernel/cpu/amd.c, bsp_init_amd, gives each generation.
if expect "identify.c compiles" compile identify -O0 "$TESTS/fake/identify.c"; then
	models() { for model; do ./identify amd 1a "$model"; done | uniq; }
	expect_output "Zen 5 is known" zen5 models 0 2f 40 4f 60 7f d0 d7
	expect_output "Zen 6 is not taken for it" amd models 50 5f 80 af c0 cf d8 ef
fi
expect_match "cache-misses is said to be of L2 on Zen" 'L2 on Zen' pmu list cache-references

need_fake || exit 0
expect "pmu.c links with the fake kernel" fake_compile_pmu || exit 0

# ---- A command's counts, as percentages of the truth

while IFS='|' read -r machine events wanted; do
	expect_output "'$machine': stat -e $events" "$wanted" shares "$machine" "$events"
done <<'END'
rk3588|instructions,branches,l2d_cache|100 instructions exact;100 branches exact;100 l2d_cache exact
rk3588|ld_retired|none ld_retired not-supported
rk3588|armv8_pmuv3/ld_retired/|none armv8_pmuv3/ld_retired/ not-supported
rk3588|PAPI_LD_INS|none PAPI_LD_INS not-supported
rk3588 stays|r6|100 r6 exact
rk3399|branches|75 armv8_cortex_a53/branches/ exact
arm=3339 linux=419|ll_cache_rd|100 ll_cache_rd exact
arm=3339 linux=419|l2d_cache|none l2d_cache not-supported
arm=3339|ll_cache_rd|none ll_cache_rd not-supported
arm=4095|r8005|0 r8005 partial
arm=3392|r8005|0 r8005 exact
armv6|instructions|100 instructions exact
armv6|inst_retired|none inst_retired not-supported
armv7|instructions:G|none instructions:G not-supported
armv7|instructions:H|100 instructions:H exact
apple|instructions:G|none instructions:G not-supported
|faults:G|none faults:G not-supported
|instructions:pp|100 instructions:pp exact
amd|instructions:p|100 instructions:p exact
|topdown-retiring,topdown-be-bound|100 slots exact;100 topdown-retiring exact;100 topdown-be-bound exact
|{topdown-retiring,topdown-be-bound}|100 slots exact;100 topdown-retiring exact;100 topdown-be-bound exact
|{slots,topdown-retiring}|100 slots exact;100 topdown-retiring exact
|slots,branches,cpu/topdown-retiring/|100 slots exact;100 branches exact;100 cpu/topdown-retiring/ exact
|topdown-retiring:u,topdown-be-bound|100 slots:u exact;100 topdown-retiring:u exact;100 slots exact;100 topdown-be-bound exact
hybrid|topdown-retiring|75 cpu_core/slots/ exact;100 topdown-retiring exact
alderlake|L1-dcache-load-misses|75 cpu_core/L1-dcache-load-misses/ exact
END

misses_under_detail() {
	shares alderlake instructions -d | tr ';' '\n' | grep L1-dcache-load-misses
}
expect_output "stat -d does not scale a P-core count over E-core time" \
	"75 cpu_core/L1-dcache-load-misses/ exact" misses_under_detail
expect_between "--value of a top-down event is that event alone" 4000 4200 \
	on '' stat --value -e topdown-retiring -- touch-pages 4000
expect_output "no guest runs, so one counts nothing" 0 on '' stat --value -e instructions:G -- true

# ---- Whole CPUs, for two ticks. A unit counts its config a tick, on each of two packages.

while IFS='|' read -r machine options wanted; do
	# shellcheck disable=SC2086 # a list of options
	expect_output "'$machine': stat $options" "$wanted" whole_cpus "$machine" 2 $options
done <<'END'
cpus=8|-a -e writes|uncore_imc_0/writes/ 128 exact;uncore_imc_1/writes/ 128 exact
cpus=8|-a -e {uncore_imc_0/reads/,uncore_imc_0/writes/}|uncore_imc_0/reads/ 16 MiB exact;uncore_imc_0/writes/ 128 exact
cpus=8|-a -e {uncore_imc/reads/,uncore_imc/writes/}|uncore_imc_0/reads/ 16 MiB exact;uncore_imc_0/writes/ 128 exact;uncore_imc_1/reads/ 16 MiB exact;uncore_imc_1/writes/ 128 exact
cpus=8|-a -e {reads,writes}|uncore_imc_0/reads/ 16 MiB exact;uncore_imc_0/writes/ 128 exact;uncore_imc_1/reads/ 16 MiB exact;uncore_imc_1/writes/ 128 exact
END

per_core() {
	ticking 'cpus=4 clusters' 2 -a --per-core -e branches && values count <counts | xargs
}
expect_output "--per-core keeps the cores of two clusters apart" "2000 2000 2000 2000" per_core

# ---- Words

# MACHINE ARGUMENT... Prints both streams, whatever the status.
said() { on "$@" 2>&1 || :; }

while IFS='|' read -r machine arguments wanted unwanted; do
	# shellcheck disable=SC2086 # a list of arguments
	said "$machine" $arguments >words
	expect_match "'$machine': $arguments says: $wanted" "$wanted" cat words
	expect_no_match "and not: $unwanted" "$unwanted" cat words
done <<END
gvisor|stat -e task-clock true|no perf events.*gVisor|offline
gvisor|stat -a true|no perf events.*gVisor|offline
gvisor|record true|no perf events.*gVisor|offline
armv6|list --probe|arm11|armv7
armv7|stat -e cycles:G true|cannot tell guests from the host|kernel mode
apple|stat -e cycles:G true|cannot tell guests from the host|lacks
no-exclude|stat -e cycles:H true|cannot tell guests from the host|kernel mode
no-exclude no-interrupt|record -e cycles true|no overflow interrupt|modifiers
partial cpus=4|stat -C 3 -e cycles true|CPUs? [23]|lacks
rk3588|stat -e ld_retired true|several kinds of core.*r6|lacks
rk3588|stat --per-core-type -e instructions true|several kinds of core|instructions
|stat -e {branches,topdown-retiring} true|group that starts with slots|too large
amd|record -e cycles:pu true|user and kernel mode together|not that precise
amd paranoid=2|record -e cycles:p true|user and kernel mode together|not that precise
amd|record -e cycles:ppp true|not that precise|together
|stat -a -e {$(list_of branches 7)} true|too large|watchdog
m1|list --probe|free counters +[89]$|held by others +[1-9]
held=1 no-watchdog|stat -e {$(list_of branches 6)} true|holds a counter|nmi_watchdog
held=1 no-watchdog|list --probe|another program|nmi_watchdog
END

for machine in '' amd; do
	expect "'$machine' samples cycles:p" on "$machine" record --strict -e cycles:p -- split 100
done
expect_no_match "cycles that only guests would run raise no alarm" 'GHz|stays at 0' \
	said '' record -e cycles:G -- split 200
expect_no_match "nor do those of a hypervisor" 'GHz|stays at 0' said '' record -e cycles:h -- split 200
expect_no_match "nor those of a host that mostly runs its guest" 'GHz|stays at 0' \
	said vmm record -e cycles:H -- split 200

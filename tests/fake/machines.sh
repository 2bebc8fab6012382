# shellcheck shell=sh
# shellcheck disable=SC2154 # _fake_tree sets $_devices, $_cpu and $_last
# Machines that people own, for tests/fake/lib.sh. A name must be the first word of a machine, and the
# words after it override its own. kernel.c says what each word does, and which driver does so.

# The common events that each core implements, as events/arm.def has them.
_a53=0-1e
_a55=0-26,29-2b,2d,2f,34-38
_a72=0-5,8-b,10-1e
_a76=0-5,8-b,10-1e,20-26,29-2b,2d,2f,31,34-37
_v1=$_a76,39-3f

# NAME Sets $_named_words, which is empty for any other word.
_fake_name() {
	# Arm's cores have a cycle counter and 6 more (drivers/perf/arm_pmuv3.c, __armv8pmu_probe_pmu). User
	# access is off by default, and with no NMI there is no watchdog (armv8_pmu_driver_init).
	_arm='counters=6 width=32 no-rdpmc skid=40'
	# The watchdog of x86 is on by default, and takes the fixed cycle counter on Intel. The small cores
	# have no event for L1 misses. Counters are from CPUID leaf 10 (arch/x86/events/intel/core.c,
	# intel_pmu_init).
	_intel='alderlake held=1 skid=40 idle-mhz=400'
	case $1 in
	# A board's clocks are from its device tree, or from the firmware on a Raspberry Pi.
	pi3) set -- "$_arm" no-watchdog linux=612 cpus=4 midr=0x410fd034 has=$_a53 idle-mhz=600 mhz=1200 \
		pmu=armv8_cortex_a53 board=raspberrypi,3-model-b ;;
	pi4) set -- "$_arm" no-watchdog linux=612 cpus=4 midr=0x410fd083 has=$_a72 idle-mhz=600 mhz=1800 \
		pmu=armv8_cortex_a72 board=raspberrypi,4-model-b ;;
	pi5) set -- "$_arm" no-watchdog linux=601 cpus=4 midr=0x414fd0b1 has=$_a76 idle-mhz=1500 mhz=2400 \
		pmu=armv8_cortex_a76 board=raspberrypi,5-model-b ;;
	# An RK3568.
	rock3a) set -- "$_arm" no-watchdog linux=601 cpus=4 midr=0x412fd050 has=$_a55 idle-mhz=408 mhz=1992 \
		pmu=armv8_cortex_a55 board=radxa,rock3a ;;
	# An RK3588 with the mainline device tree, which has a PMU for each kind of core.
	rock5b) set -- "$_arm" no-watchdog linux=612 cpus=8 second=4 idle-mhz=408 board=radxa,rock-5b \
		midr=0x412fd050 has=$_a55 mhz=1800 pmu=armv8_cortex_a55 \
		midr2=0x414fd0b0 has2=$_a76 mhz2=2400 pmu2=armv8_cortex_a76 ;;
	# Under ACPI the PMU's name has a number (drivers/perf/arm_pmu_acpi.c, arm_pmu_acpi_probe). Clouds do
	# not publish their filters; these two drop the caches beyond the first level.
	graviton3-guest) set -- "$_arm" guest linux=601 cpus=4 midr=0x411fd401 has="$_v1" mhz=2600 \
		pmu=armv8_pmuv3_0 filtered=16-18,29-2b,36-37,50-58 vendor=Amazon_EC2 product=c7g.xlarge ;;
	# arch/x86/kernel/kvm.c, kvm_guest_init, turns the watchdog off. Precise events need IBS, which KVM
	# does not pass on.
	zen4-guest) set -- guest linux=612 cpus=4 smt zen=0xa10f11 counters=6 mhz=3700 skid=40 no-slots \
		filtered=164,864,964,f664,8060,f960,ff60 vendor=QEMU 'product=Standard_PC_(Q35_+_ICH9,_2009)' ;;
	# A Core i7-1260P, a Core Ultra 7 258V and a Core Ultra 5 245K.
	alderlake-laptop) set -- "$_intel" linux=612 cpus=16 second=8 smt intel=0x906a3 \
		counters=8 mhz=4700 counters2=6 mhz2=3400 vendor=LENOVO product=21CB ;;
	lunarlake-laptop) set -- "$_intel" linux=612 cpus=8 second=4 intel=0xb06d1 \
		counters=10 mhz=4800 counters2=8 mhz2=3700 vendor=LENOVO product=21NS skymont ;;
	arrowlake-desktop) set -- "$_intel" linux=612 cpus=14 second=6 intel=0xc0662 \
		counters=10 mhz=5200 counters2=8 mhz2=4600 vendor=ASUS product=System_Product_Name skymont ;;
	*) set -- ;;
	esac
	_named_words=$*
}

_fake_has() {
	case $FAKE_KERNEL in *" $1 "* | *" $1="*) return 0 ;; esac
	return 1
}

# CODES CODE
_fake_among() {
	_codes=$1,
	while [ -n "${_codes#,}" ]; do
		_range=${_codes%%,*} _codes=${_codes#*,}
		[ $(($2 < 0x${_range%-*} || $2 > 0x${_range#*-})) = 1 ] || return 0
	done
	return 1
}

# The names that drivers/perf/arm_pmuv3.c, armv8_pmuv3_event_attrs, gives the codes from 0 on.
_fake_arm_names='sw_incr l1i_cache_refill l1i_tlb_refill l1d_cache_refill l1d_cache l1d_tlb_refill
	ld_retired st_retired inst_retired exc_taken exc_return cid_write_retired pc_write_retired
	br_immed_retired br_return_retired unaligned_ldst_retired br_mis_pred cpu_cycles br_pred mem_access
	l1i_cache l1d_cache_wb l2d_cache l2d_cache_refill l2d_cache_wb bus_access memory_error inst_spec
	ttbr_write_retired bus_cycles - l1d_cache_allocate l2d_cache_allocate br_retired br_mis_pred_retired
	stall_frontend stall_backend l1d_tlb l1i_tlb l2i_cache l2i_cache_refill l3d_cache_allocate
	l3d_cache_refill l3d_cache l3d_cache_wb l2d_tlb_refill l2i_tlb_refill l2d_tlb l2i_tlb remote_access
	ll_cache ll_cache_miss dtlb_walk itlb_walk ll_cache_rd ll_cache_miss_rd remote_access_rd
	l1d_cache_lmiss_rd op_retired op_spec stall stall_slot_backend stall_slot_frontend stall_slot'

# SUFFIX TYPE FIRST_CPU LAST_CPU
_fake_pmuv3() {
	_pmu=$_devices/$(_fake_setting "pmu$1") _has=$(_fake_setting "has$1") _hidden='' _code=0
	# arch/arm64/kvm/pmu-emul.c, kvm_pmu_get_pmceid, also hides stall_slot*, which count all the same,
	# since a guest reads the core's width as 0.
	! _fake_has guest || _hidden=3d-3f,$(_fake_setting filtered)
	_fake_files "$_pmu" type="$2" cpus="$3-$4"
	_fake_files "$_pmu/format" event=config:0-15 long=config1:0 rdpmc=config1:1
	_fake_files "$_pmu/caps" slots=0x00000000 bus_slots=0x00000000 bus_width=0x00000000
	mkdir "$_pmu/events"
	# armv8pmu_event_attr_is_visible
	for _event in $_fake_arm_names; do
		if [ "$_event" != - ] && _fake_among "$_has" $_code && ! _fake_among "$_hidden" $_code; then
			printf 'event=0x%04x\n' $_code >"$_pmu/events/$_event"
		fi
		_code=$((_code + 1))
	done
	_fake_midr "$3" "$4" "$(printf 0x%016x "$(_fake_setting "midr$1")")"
	_fake_files "$FAKE_ROOT/proc/sys/kernel" perf_user_access=0
}

# arch/x86/events/intel/core.c: adl_hybrid_events_attrs, and lnl_hybrid_events_attrs for Skymont.
_fake_intel_hybrid() {
	_fake_x86 cpu_core 4 "0-$((_second - 1))"
	_fake_x86 cpu_atom 10 "$_second-$_last"
	for _pmu in "$_devices/cpu_core" "$_devices/cpu_atom"; do
		_fake_files "$_pmu/format" edge=config:18 pc=config:19 inv=config:23
		_fake_files "$_pmu/events" branch-instructions=event=0xc4 branch-misses=event=0xc5 \
			cache-references=event=0x2e,umask=0x4f cache-misses=event=0x2e,umask=0x41
	done
	_fake_files "$_devices/cpu_core/events" ref-cycles=event=0x00,umask=0x03
	! _fake_has skymont || _fake_files "$_devices/cpu_atom/events" topdown-retiring=event=0xc2,umask=0x02 \
		topdown-fe-bound=event=0x9c,umask=0x01 topdown-be-bound=event=0xa4,umask=0x02
}

# arch/x86/events/amd/core.c: amd_format_attr and amd_event_sysfs_show.
_fake_zen() {
	_fake_files "$_devices/cpu" type=4
	_fake_files "$_devices/cpu/format" event=config:0-7,32-35 umask=config:8-15 edge=config:18 \
		inv=config:23 cmask=config:24-31
	_fake_files "$_devices/cpu/events" cpu-cycles=event=0x76 instructions=event=0xc0 \
		branch-instructions=event=0xc2 branch-misses=event=0xc3 stalled-cycles-frontend=event=0xa9 \
		cache-references=event=0x60,umask=0xff cache-misses=event=0x64,umask=0x09
}

# FIRST_CPU LAST_CPU MHZ. drivers/cpufreq/cpufreq.c, cpufreq_attrs, in kHz. A guest has none.
_fake_clocks() {
	_fake_has idle-mhz || return 0
	_idle=$(_fake_setting idle-mhz)000
	_fake_files "$_cpu/cpufreq/policy$1" cpuinfo_min_freq="$_idle" scaling_min_freq="$_idle" \
		scaling_cur_freq="$_idle" cpuinfo_max_freq="${3}000" scaling_max_freq="${3}000"
	for _n in $(seq "$1" "$2"); do
		ln -s "../cpufreq/policy$1" "$_cpu/cpu$_n/cpufreq"
	done
}

# A board has a device tree and no DMI; the others have DMI (drivers/firmware/dmi-id.c) and ACPI. Only Xen
# fills /sys/hypervisor. A KVM guest on arm64 shows itself by DMI, or by stolen time.
_fake_firmware() {
	mkdir -p "$FAKE_ROOT/sys/hypervisor"
	if _fake_has board; then
		_fake_files "$FAKE_ROOT/sys/firmware/devicetree/base"
		printf '%s\0' "$(_fake_setting board)" >"$FAKE_ROOT/sys/firmware/devicetree/base/compatible"
		ln -s ../sys/firmware/devicetree/base "$FAKE_ROOT/proc/device-tree"
		return
	fi
	mkdir -p "$FAKE_ROOT/sys/firmware/acpi" "$FAKE_ROOT/sys/class/dmi"
	_fake_files "$FAKE_ROOT/sys/devices/virtual/dmi/id" sys_vendor="$(_fake_setting vendor | tr _ ' ')" \
		product_name="$(_fake_setting product | tr _ ' ')"
	ln -s ../../devices/virtual/dmi/id "$FAKE_ROOT/sys/class/dmi/id"
}

_fake_named_tree() {
	_second=$(_fake_setting second $((_last + 1)))
	if _fake_has zen; then
		_fake_zen
	elif _fake_has intel; then
		_fake_intel_hybrid
	else
		_fake_pmuv3 '' 8 0 $((_second - 1))
		! _fake_has second || _fake_pmuv3 2 10 "$_second" "$_last"
	fi
	_fake_clocks 0 $((_second - 1)) "$(_fake_setting mhz)"
	! _fake_has second || _fake_clocks "$_second" "$_last" "$(_fake_setting mhz2)"
	_fake_firmware
}

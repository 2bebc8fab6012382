# shellcheck shell=sh
# The fake kernel, for a subject that loads this file. kernel.c lists the words of a machine.
#   need_fake                    the host can run it
#   fake_compile OUTPUT ARGS...  as compile does, with the fake kernel linked in
#   fake_compile_pmu             builds ./pmu-fake
#   fake 'WORD...' COMMAND...    runs a program that was built so, on that machine

# shellcheck source=tests/fake/machines.sh
. "$TESTS/fake/machines.sh"

need_fake() {
	need_events || return
	printf '#include <%s>\n' linux/perf_event.h gnu/libc-version.h | $CC -E - >/dev/null 2>&1 && return
	skip "checks under the fake kernel" "it needs glibc and the kernel's headers"
	return 1
}

# The two macros settle which of glibc's names for these calls the sources use. The directory is
# searched for the sake of its cpuid.h.
fake_compile() {
	compile "$@" -U_FORTIFY_SOURCE -D_FILE_OFFSET_BITS=64 -isystem "$TESTS/fake" \
		"$TESTS/fake/kernel.c" \
		"-Wl$(printf ',--wrap=%s' syscall read ioctl mmap64 munmap close open64 access geteuid \
			clock_gettime wait4)"
}

# The first subject of a pass leaves it for the others, beside the pmu under test.
fake_compile_pmu() {
	cp "$PMU-fake" . 2>/dev/null && return
	fake_compile pmu-fake "$ROOT/pmu.c" -O0 && cp pmu-fake whole && mv whole "$PMU-fake"
}

# DIRECTORY NAME=TEXT...
_fake_files() {
	_directory=$1
	shift
	mkdir -p "$_directory"
	for _file; do
		echo "${_file#*=}" >"$_directory/${_file%%=*}"
	done
}

# NAME TYPE [CPUS]
_fake_x86() {
	_fake_files "$_devices/$1" type="$2" ${3:+cpus="$3"}
	_fake_files "$_devices/$1/format" event=config:0-7 umask=config:8-15 cmask=config:24-31
	_fake_files "$_devices/$1/events" cpu-cycles=event=0x3c instructions=event=0xc0
	case $FAKE_KERNEL in *' no-slots '*) return ;; esac
	_fake_files "$_devices/$1/events" topdown-retiring=event=0xc2 topdown-bad-spec=event=0x73 \
		topdown-fe-bound=event=0x71 topdown-be-bound=event=0x74
	[ "$1" = cpu_atom ] || _fake_files "$_devices/$1/events" slots=event=0x00,umask=0x4 \
		topdown-retiring=event=0x00,umask=0x80 topdown-bad-spec=event=0x00,umask=0x81 \
		topdown-fe-bound=event=0x00,umask=0x82 topdown-be-bound=event=0x00,umask=0x83
}

# NAME TYPE FIRST_CPU LAST_CPU MIDR
_fake_arm() {
	_fake_files "$_devices/$1" type="$2" cpus="$3-$4"
	_fake_files "$_devices/$1/format" event=config:0-15
	_fake_files "$_devices/$1/events" cpu_cycles=event=0x0011 inst_retired=event=0x0008 \
		l1d_cache_refill=event=0x0003 br_retired=event=0x0021 br_mis_pred=event=0x0010
	[ "$(_fake_setting linux 612)" -lt 510 ] ||
		_fake_files "$_devices/$1/caps" slots="$(printf 0x%08x "$(_fake_setting slots 0)")"
	# The driver lists every common code, under no real name, and leaves it to pmu's table to say
	# which of them the core has.
	case $FAKE_KERNEL in *' weighted '*)
		rm "$_devices/$1/events/br_retired"
		for _n in $(seq 63); do
			printf 'event=0x%04x\n' "$_n" >"$_devices/$1/events/common_$_n"
		done
		;;
	esac
	_fake_midr "$3" "$4" "$5"
}

# FIRST_CPU LAST_CPU MIDR
_fake_midr() {
	for _n in $(seq "$1" "$2"); do
		_fake_files "$_cpu/cpu$_n/regs/identification" midr_el1="$3"
	done
}

# Two memory controllers for each of two packages, and a PMU whose name only begins like theirs.
_fake_uncore() {
	for _unit in 0 1; do
		_pmu=$_devices/uncore_imc_$_unit
		_fake_files "$_pmu" type=2$_unit cpumask="0,$_half"
		_fake_files "$_pmu/format" event=config:0-7,32-35 umask=config:8-15 edge=config:18 \
			channel=config1:4-7
		_fake_files "$_pmu/events" reads=event=0x40 reads.scale=6.25e-2 reads.unit=MiB \
			writes=event=0x20 \
			'queued=event=0x05,channel=?'
	done
	_fake_files "$_devices/uncore_imc_free_running_0" type=22 cpumask=0
}

_fake_cpus() {
	_online=0-$_last
	[ "$_last" -lt 104 ] || _online=0-99,104-$_last
	_fake_files "$_cpu" online="$_online" possible="0-$_last" present="0-$_last"
	seq -f "$_cpu/cpu%g/topology" 0 "$_last" | tr '\n' '\0' | xargs -0 mkdir -p
	case $FAKE_KERNEL in *' smt '*) _smt=1 ;; *) _smt=0 ;; esac
	_fake_files "$_cpu/smt" active=$_smt
	_threaded=$(_fake_setting second $((_last + 1)))
	for _n in $(seq 0 "$_last"); do
		_siblings=$_n
		[ $_smt = 0 ] || _siblings=$((_n & ~1))-$((_n | 1))
		echo "$_siblings" >"$_cpu/cpu$_n/topology/thread_siblings_list"
		echo $((_n / _half)) >"$_cpu/cpu$_n/topology/physical_package_id"
		echo $((_n % _half / 2)) >"$_cpu/cpu$_n/topology/core_id"
		# drivers/base/arch_topology.c, parse_cluster, numbers the cores of each cluster from 0.
		case $FAKE_KERNEL in *' mhz='*)
			# One package. Only the first kind of core has two threads.
			[ "$_n" -lt "$_threaded" ] || echo "$_n" >"$_cpu/cpu$_n/topology/thread_siblings_list"
			echo 0 >"$_cpu/cpu$_n/topology/physical_package_id"
			echo $((_n < _threaded ? _n & ~_smt : _n)) >"$_cpu/cpu$_n/topology/core_id"
			;;
		*' clusters '*)
			_fake_files "$_cpu/cpu$_n/topology" physical_package_id=0 \
				cluster_id=$((_n / 2)) core_id=$((_n % 2))
			;;
		esac
	done
}

# NAME DEFAULT
_fake_setting() {
	_value=${FAKE_KERNEL#* "$1"=}
	[ "$_value" != "$FAKE_KERNEL" ] || _value=$2
	echo "${_value%% *}"
}

_fake_tree() {
	_devices=$FAKE_ROOT/sys/bus/event_source/devices _cpu=$FAKE_ROOT/sys/devices/system/cpu
	_last=$(($(_fake_setting cpus) - 1))
	_half=$(((_last + 1) / 2))
	_fake_cpus
	_fake_files "$FAKE_ROOT" ticks=
	_fake_files "$FAKE_ROOT/proc/sys/kernel" nmi_watchdog="$(_fake_setting held 0)"
	case $FAKE_KERNEL in *' no-watchdog '*) rm "$FAKE_ROOT/proc/sys/kernel/nmi_watchdog" ;; esac
	case $FAKE_KERNEL in
	*' enosys '* | *' gvisor '*) return ;;
	*' mhz='*) _fake_named_tree ;;
	*' armv7 '*) _fake_arm armv7_cortex_a7 8 0 $_last 0x410fc075 ;;
	*' armv6 '*)
		# arch/arm/kernel/setup.c, __get_cpu_architecture, goes by the memory model.
		_fake_files "$_devices/armv6_1176" type=8 cpus=0-$_last
		printf '%s\t: %s\n' processor 0 'CPU implementer' 0x41 'CPU architecture' 7 \
			'CPU part' 0xb76 >"$FAKE_ROOT/proc/cpuinfo"
		;;
	*' arm='*) _fake_arm armv8_pmuv3 8 0 $_last "$(printf 0x410f%03x0 "$(_fake_setting arm)")" ;;
	*' midr='*) _fake_arm armv8_pmuv3 8 0 $_last "$(_fake_setting midr)" ;;
	*' partial '*) _fake_arm armv8_cortex_a53 8 0 $((_half - 1)) 0x410fd034 ;;
	*' rk3588 '*)
		# drivers/perf/arm_pmuv3.c, armv8pmu_probe_pmu, asks one CPU for the events: here an A55.
		_fake_arm armv8_pmuv3 8 0 $_last 0x412fd050
		_fake_midr $_half $_last 0x414fd0b0
		_fake_files "$_devices/armv8_pmuv3/events" ld_retired=event=0x0006 \
			pc_write_retired=event=0x000c l2d_cache=event=0x0016
		;;
	*' no-pmu '*) mkdir -p "$FAKE_ROOT/sys/firmware/devicetree/base" ;;
	*' no-exclude '*) _fake_arm armv7_cortex_a9 8 0 $_last 0x413fc090 ;;
	*' hybrid '* | *' alderlake '*)
		_fake_x86 cpu_core 4 0-$((_half - 1))
		_fake_x86 cpu_atom 10 $_half-$_last
		;;
	*' biglittle '* | *' rk3399 '*)
		_fake_arm armv8_cortex_a53 8 0 $((_half - 1)) 0x00000000410fd034
		_fake_arm armv8_cortex_a72 10 $_half $_last 0x00000000410fd082
		;;
	*' apple '* | *' m1 '*)
		_fake_arm apple_icestorm_pmu 8 0 $((_half - 1)) 0x00000000611f0221
		_fake_arm apple_firestorm_pmu 10 $_half $_last 0x00000000611f0231
		;;
	*)
		_fake_x86 cpu 4
		_fake_uncore
		;;
	esac
	case $FAKE_KERNEL in *' rk3399 '*)
		# drivers/perf/arm_pmuv3.c, armv8pmu_event_attr_is_visible: only what the core has.
		rm "$_devices"/*/events/br_retired
		_fake_files "$_devices/armv8_cortex_a53/events" pc_write_retired=event=0x000c
		;;
	esac
	_fake_files "$_devices/software" type=1
	_fake_files "$FAKE_ROOT/proc/sys/kernel" perf_event_paranoid="$(_fake_setting paranoid 2)" \
		perf_event_mlock_kb=516 perf_event_max_sample_rate=10000 perf_event_max_stack=127
}

# Every real CPU has a fake one, or per-CPU events would miss a task that runs there.
fake() (
	_real=$(getconf _NPROCESSORS_CONF)
	_fake_name "${1%% *}"
	export FAKE_KERNEL=" $1 $_named_words cpus=$((_real < 2 ? 2 : _real)) "
	FAKE_ROOT=$PWD/fake-root/machine$(echo " $1 " | tr ' ' _)
	export FAKE_ROOT
	shift
	[ -d "$FAKE_ROOT" ] || _fake_tree
	exec "$@"
)

# ---- For subjects that run ./pmu-fake

# MACHINE ARGUMENT...
on() {
	machine=$1
	shift
	fake "$machine" ./pmu-fake "$@"
}

# KEY... Prints those values of each line of JSON that has them.
values() {
	awk -v keys="$*" '{
		line = ""
		for (i = 1; i <= split(keys, key); i++) {
			if (!match($0, "\"" key[i] "\" ?: (\"[^\"]*\"|[^,}]*)"))
				continue
			value = substr($0, RSTART, RLENGTH)
			gsub(/^"[^"]*" ?: |"/, "", value)
			line = line (line == "" ? "" : " ") value
		}
		print line
	}'
}

# MACHINE EVENTS [OPTION...] Prints each count, as a percentage of the true one, and its status.
shares() {
	machine=$1 events=$2
	shift 2
	# The cost of a fault varies too much in a virtual machine for runs of nothing else to be alike.
	case $* in
	*--exact*) set -- "$@" -- sh -c 'run-instructions 200000000; exec touch-pages 4000' ;;
	*) set -- "$@" -- touch-pages 4000 ;;
	esac
	on "$machine" stat -j -o counts -e "page-faults:u,$events" "$@" || return
	values count core-type event status <counts | awk '
		/ page-faults:u / { truth = $1; next }
		{ lines[++count] = $0 }
		END {
			for (i = 1; i <= count; i++) {
				$0 = lines[i]
				$1 = $1 == "null" ? "none" : sprintf("%.0f", 100 * $1 / truth)
				print
			}
		}' | paste -sd';' -
}

# MACHINE TICKS ARGUMENT... Counts whole CPUs while that many ticks pass.
ticking() {
	machine=$1 ticks=$2
	shift 2
	on "$machine" stat -j -o counts "$@" -- sh -c 'printf "%$0s" "" >>"$FAKE_ROOT/ticks"' "$ticks"
}

# MACHINE TICKS ARGUMENT...
whole_cpus() {
	ticking "$@" && values cpu core core-type event counter-value unit status <counts |
		sed 's/\.000000//' | tr -s ' ' | sort | paste -sd';' -
}

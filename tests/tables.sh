# shellcheck shell=sh
# The built-in event tables, as `pmu list --cpu` shows them, against the vendors' lists and libpfm4.

# CORE KIND KEY: prints "NAME VALUE" for each entry of that kind.
entries() {
	pmu list --cpu "$1" --json | awk -v kind="$2" -v key="$3" '
		function field(name, text) {
			if (!match($0, "\"" name "\": *\"[^\"]*"))
				return ""
			text = substr($0, RSTART, RLENGTH)
			sub(/.*"/, "", text)
			return text
		}
		field("kind") == kind { print field("name"), field(key) }' | sort
}

# CORE EVENT
config() {
	pmu list --cpu "$1" --encode "$2" | sed -n 's/.* config=\(0x[0-9a-f]*\).*/\1/p'
}

# FILE: prints "NAME CONFIG" for each event of a vendor's list that fits in attr.config.
vendor_events() {
	tail -n +2 "$SHARED/events/$1" | cut -f 1,2 | tr , " " | while read -r name terms; do
		code=0
		for term in $terms; do
			value=${term#*=}
			case $1:${term%=*} in
			*:config) echo "$name $value" && continue 2 ;; # bit 63 is beyond the shell
			amd-*:event) code=$((code | (value & 255) | value >> 8 << 32)) ;;
			*:event) code=$((code | value)) ;;
			*:umask) code=$((code | (value & 255) << 8 | value >> 8 << 40)) ;;
			*:edge) code=$((code | value << 18)) ;;
			*:any) code=$((code | value << 21)) ;;
			*:inv) code=$((code | value << 23)) ;;
			*:cmask) code=$((code | value << 24)) ;;
			*) continue 2 ;;
			esac
		done
		printf '%s 0x%x\n' "$name" "$code"
	done | sort
}

# Each entry is a line of the table: its strings, and a byte before each and at the end.
table_bytes() {
	cat "$ROOT"/events/*.def | awk -F '"' '
		/^PMU_/ { bytes++ }
		/^(PMU_| *")/ { for (i = 2; i < NF; i += 2) bytes += length($i) + 1 }
		END { print bytes }'
}

x86_cores=$(sed -n 's/^PMU_CORE("\([^ "]*\).*/\1/p' "$ROOT/events/intel.def" "$ROOT/events/amd.def")
cores=$(sed -n 's/^PMU_\(CORE\|ARCH\)("\([^ "]*\).*/\2/p' "$ROOT"/events/*.def | sort)
expect_equal "--cpu help names every core" "$cores" \
	"$(pmu list --cpu help | awk '{ print $1 }' | sort)"

for core in $cores; do
	entries "$core" core config >"$core.events"
	entries "$core" core description >>descriptions
done
expect_output "no core has a name twice" "" awk 'seen[FILENAME, $1]++ { print FILENAME, $1 }' ./*.events
expect_between "at least 150 events are described" 150 - \
	awk 'NF > 1 && !seen[$1]++ { count++ } END { print count + 0 }' descriptions
expect_between "the tables take at most 56 KiB" 1 $((56 * 1024)) table_bytes
for core in $x86_cores; do
	expect_between "$core has 30 to 60 events" 30 60 grep -c . "$core.events"
done

expect_output "an Arm event" 0x3 config cortex-a53 l1d_cache_refill
expect_output "a name with a code of its own on one core" 0xe2 config cortex-a55 stall_frontend_tlb
expect_output "the same name with its common code" 0x815c config cortex-a720 stall_frontend_tlb
expect_output "Intel's cmask" 0x40004a3 config skylake CYCLE_ACTIVITY.STALLS_TOTAL
expect_output "AMD's high event bits" 0x100001ea0 config zen4 de_no_dispatch_per_slot.backend_stalls
expect_output "a firmware event" 0x8000000000000005 config sifive-u74 fw_set_timer
expect_output "a portable name" 0x17 config cortex-a53 l2-misses
expect_output "a PAPI name that goes through another" 0x81d0 config skylake PAPI_LD_INS
expect_output "fp-ops where one event counts them" 0xff03 config zen3 fp-ops
expect_status "an event that the core lacks is refused" 125 pmu list --cpu cortex-a53 --encode ld_spec
expect_status "speculative loads do not stand in" 125 pmu list --cpu cortex-a72 --encode loads
expect_status "FP instructions do not stand in" 125 pmu list --cpu skylake --encode fp-ops
expect_status "data misses do not stand in" 125 pmu list --cpu neoverse-n3 --encode l2-misses

if need_shared events/cpus.tsv; then
	# An Arm core goes by its own name, as several share a list. The others go by their list's.
	awk -F '\t' 'NR > 1 {
		core = $8
		sub(/^(intel|amd|riscv)-/, "", core)
		sub(/\.tsv$/, "", core)
		if ($1 ~ /^arm/ && split(tolower($7), word, " "))
			core = word[1] (word[2] == "" ? "" : "-" word[2])
		print core, $8
	}' "$SHARED/events/cpus.tsv" | sort -u >lists
	while read -r core list; do
		vendor_events "$list" >wanted
		case $list in
		intel-* | amd-*)
			expect_output "$core agrees with $list" "" comm -13 wanted "$core.events"
			continue
			;;
		riscv-*) vendor_events riscv-sbi-firmware.tsv | sort -o wanted - wanted ;;
		esac
		expect "$core has exactly the events of $list" diff wanted "$core.events"
	done <lists

	vendor_events arm-common.tsv >common
	expect "armv8 has all the common events" diff common armv8.events
	awk 'NR == FNR { if ($3 ~ /armv7/) old[$1]; next } $1 in old' \
		"$SHARED/events/arm-common.tsv" common >wanted
	expect "armv7 has those of ARMv7" diff wanted armv7.events
	vendor_events riscv-sbi-firmware.tsv >wanted
	expect "riscv has the firmware events" diff wanted riscv.events
	vendor_events intel-skylake.tsv >wanted
	expect_output "intel agrees with Skylake's list" "" comm -13 wanted intel.events
	vendor_events amd-zen1.tsv >wanted
	expect_output "amd agrees with Zen 1's list" "" comm -13 wanted amd.events
fi

if ! echo '#include <perfmon/pfmlib.h>' | $CC -E - >/dev/null 2>&1; then
	skip "agreement with libpfm4" "libpfm4-dev is not installed"
	exit 0
fi
if [ "$(uname -m)" != x86_64 ]; then
	skip_unavoidable "agreement with libpfm4" "it knows x86 events only when built for x86"
	exit 0
fi
expect "the libpfm4 encoder builds" compile libpfm "$TESTS/tables-libpfm.c" -lpfm || exit 0

# libpfm4 spells AMD's events out.
cat >spellings <<'END'
ex_div_busy div_cycles_busy_count
ex_ret_brn retired_branch_instructions
ex_ret_brn_ind_misp retired_indirect_branch_instructions_mispredicted
ex_ret_brn_misp retired_branch_instructions_mispredicted
ex_ret_brn_tkn retired_taken_branch_instructions
ex_ret_cond retired_conditional_branch_instructions
ex_ret_cops retired_uops
ex_ret_instr retired_instructions
ex_ret_near_ret retired_near_returns
ex_ret_near_ret_mispred retired_near_returns_mispredicted
ex_ret_ops retired_ops
fp_ret_sse_avx_ops.add_sub_flops retired_sse_avx_flops.add_sub_flops
fp_ret_sse_avx_ops.all retired_sse_avx_flops.any
fp_ret_sse_avx_ops.div_flops retired_sse_avx_flops.div_flops
fp_ret_sse_avx_ops.mac_flops retired_sse_avx_flops.mac_flops
fp_ret_sse_avx_ops.mult_flops retired_sse_avx_flops.mult_flops
ic_cache_fill_l2 instruction_cache_refills_from_l2
ic_cache_fill_sys instruction_cache_refills_from_system
l2_cache_req_stat.ic_fill_miss core_to_l2_cacheable_request_access_status.ic_fill_miss
l2_cache_req_stat.ls_rd_blk_c core_to_l2_cacheable_request_access_status.ls_rd_blk_c
l2_request_g1.rd_blk_l requests_to_l2_group1.rd_blk_l
ls_dc_accesses data_cache_accesses
ls_misal_loads.ma64 misaligned_loads.ma64
ls_not_halted_cyc cycles_not_in_halt
ls_stlf store_to_load_forward
END

# Where libpfm4 4.13 differs, with the code that it gives. docs/events.md explains each.
cat >explained <<'END'
cpu_clk_unhalted.core 0x200
cpu_clk_unhalted.thread 0x200
fp_ret_sse_avx_ops.all 0xf03
inst_retired.any 0x100
inst_retired.any 0x1c0
topdown.backend_bound_slots 0x200
END

for pair in haswell:hsw haswellx:hsw_ep broadwell:bdw broadwellx:bdw_ep skylake:skl skylakex:skx \
	cascadelakex:clx icelake:icl icelakex:icx tigerlake:icl rocketlake:icl sapphirerapids:spr \
	emeraldrapids:spr silvermont:slm goldmont:glm tremont:tmt zen1:amd64_fam17h_zen1 \
	zen2:amd64_fam17h_zen2 zen3:amd64_fam19h_zen3 zen4:amd64_fam19h_zen4; do
	core=${pair%:*}
	awk 'NR == FNR { spelling[$1] = $2; next } { print $1, spelling[$1] }' spellings "$core.events" |
		LIBPFM_FORCE_PMU=${pair#*:} ./libpfm | grep -vxFf explained | sort >theirs
	expect_between "libpfm4 knows events of $core" 10 - grep -c . theirs
	expect_output "$core agrees with libpfm4" "" comm -23 theirs "$core.events"
done

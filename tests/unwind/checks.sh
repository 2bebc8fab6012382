# shellcheck shell=sh
# What tests/unwind.sh checks both on the host and on the boards. TURNS sizes the chain workload.

TRUNCATED='^[^;]*;[[]truncated[]]'
IN_CHAIN=';(first|second|third|relay|relay@plt|fourth|leaf)(;|$)'
CHAIN='first(;second(;third(;relay@plt|;relay(;fourth(;leaf)?)?)?)?)?(;__x86.get_pc_thunk[^;]*)?$'

# [OPTION...] -- COMMAND...; leaves the recording in stacks.data and its stacks in stacks.
stacks() {
	rm -f stacks stacks.data
	pmu record -g -o stacks.data "$@" >/dev/null 2>stacks.log || cat stacks.log
	pmu report -i stacks.data --folded >stacks 2>stacks.log || cat stacks.log
}

# REGEX [AMONG [EXCEPT]]: the percentage of the weight that matches. Others go to standard error.
share() {
	awk -v wanted="$1" -v among="${2:-.}" -v except="${3:-^$}" '
		{ weight = $NF; sub(/ [0-9]+$/, "") }
		$0 !~ among || $0 ~ except { next }
		{ total += weight }
		$0 ~ wanted { matched += weight; next }
		{ print >"/dev/stderr" }
		END { print (total ? 100 * matched / total : "no samples") }' stacks
}

# [AMONG]: the percentage of stacks that reach their root. The others go to standard error.
complete() {
	grep -E "$TRUNCATED" stacks >&2
	share "$TRUNCATED" "${1-}" 2>/dev/null | awk '{ print (/^[0-9]/ ? 100 - $1 : $0) }'
}

# NAME PROGRAM MODE...: every finished stack is exactly the chain. The kernel cannot copy a stack
# page that was never touched, so a rare one is unfinished.
check_chain() {
	label=$1 program=$2
	shift 2
	for mode; do
		case $mode in
		plain) callers=';main;' ;;
		thread) callers=';thread;' ;;
		*) callers=';main;interrupted;[^;]+;handler;' ;;
		esac
		stacks -e cpu-clock:u -F 5000 -- "$program" "$mode" "$TURNS"
		expect_output "$label, $mode: the chain is exact" 100 \
			share "$callers$CHAIN" "$IN_CHAIN" "$TRUNCATED"
		expect_between "$label, $mode: it reaches the root" 99 - complete "$IN_CHAIN"
	done
}

# NAME PROGRAM, which keeps frame pointers
check_deep() {
	stacks -e cpu-clock:u -F 5000 -- "$2" deep "$TURNS"
	expect_between "$1: the kernel's chain carries on where the copy ends" 99 - \
		share ";main;$(seq 20 | sed 's/.*/deep;/' | tr -d '\n')$CHAIN" "$IN_CHAIN"
}

# NAME PROGRAM, linked statically so that it does little else
check_clock() {
	stacks -e cpu-clock:u -F 5000 -- "$2" clock $((TURNS / 2))
	expect_between "$1: stacks come back from the vDSO" 95 - share ';main;read_clock'
}

# NAME PROGRAM STRIPPED ROUNDS
check_musl() {
	stacks -- "$2" "$4"
	expect_between "$1: memcpy and qsort lead back to main" 90 - share ';main(;|$)'
	expect_output "$1: qsort is what calls the comparison" 100 \
		share ';main;(qsort;)?_*qsort(_r)?;((trinkle|sift);)+compare$' ';compare$' "$TRUNCATED"
	stacks -- "$3" "$4"
	expect_between "$1: and to the root with no symbols" 90 - complete
}

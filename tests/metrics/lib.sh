# shellcheck shell=sh
# What the subjects on metrics share. A case is a core under some conditions. Loading this writes:
#   events   CORE NAME CODE, with the generic events and the kernel's that formulas use
#   cases    CASE CORE CONDITION...

cp "$TESTS/metrics/weights" .

# PROGRAM FILE...
evaluator() {
	_program=$1
	shift
	awk -f "$TESTS/metrics/formula.awk" -f "$TESTS/metrics/$_program.awk" "$@"
}

# WANTED GOT
differ() { awk -f "$TESTS/metrics/differ.awk" "$@"; }

# Every Intel core gets the kernel's top-down events, as more have them than can use the formulas.
for _core in $(pmu list --cpu help | awk '{ print $1 }'); do
	pmu list --cpu "$_core" --json
done | awk -F '"' '
	function add(pairs, word, i) {
		for (i = split(pairs, word, " "); i; i -= 2)
			print core, word[i - 1], "0x" word[i]
	}
	match($0, /"core": "[^"]*", "config": "[^"]*/) {
		split(substr($0, RSTART, RLENGTH), part, "\"")
		core = part[4]
		print core, $4, part[8]
		if ($4 == "inst_retired")
			add("cycles 11 instructions 8 branch-misses 10")
		if ($4 == "ex_ret_instr")
			add("cycles 76 cpu-cycles 76 instructions c0 branches c2 branch-misses c3")
		if ($4 == "inst_retired.any")
			add("cycles 3c cpu-cycles 3c instructions c0 branches c4 branch-misses c5 " \
			    "topdown-retiring 8000 topdown-bad-spec 8100 topdown-fe-bound 8200 " \
			    "topdown-be-bound 8300")
	}' >events

awk '$2 == "cycles" && !seen[$1]++ {
	print $1, $1
	if ($1 == "neoverse-n2")
		print $1 "+early", $1, "+early"
	if ($1 ~ /^(haswell|broadwell|skylake|cascadelake|icelake$)/) {
		print $1 "+smt", $1, "+smt"
		print $1 "+whole-cores", $1, "+smt +whole-cores"
	}
}' events >cases

# Writes the file "answers".
vendors_answers() { evaluator vendors "$SHARED/events/metrics.tsv" cases >answers; }

# Worked out by hand from the file "weights", with 6 slots where the core has no formulas of its own.
cat >by-hand <<'END'
cortex-a7 ipc 1.5
cortex-a53 l1d_cache_miss_ratio 0.850806
cortex-a53 load_stalls 2.684
cortex-a72 branch_spec_miss_ratio 0.391645
cortex-a76 l1d_cache_mpki 5.626667
cortex-a78 frontend_bound 20
cortex-a78 retiring 40
neoverse-n2 frontend_bound 22.8
neoverse-n2 backend_bound 32.4
neoverse-n2 bad_speculation 12.8
neoverse-n2 retiring 32
neoverse-n2+early frontend_bound 2.8
neoverse-n2+early retiring 48
skylake tma_frontend_bound 0.125
skylake backend_bound 48
skylake+smt frontend_bound 17.857143
skylake+whole-cores bad_speculation 8.5
skylake branch_mpki 10.933333
icelake frontend_bound 19.361290
alderlake-e bad_speculation 5.6
zen4 smt_contention 10
zen4 ipc 1.5
zen5 retiring 22.5
END

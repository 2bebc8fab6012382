# The answers, by the vendors' formulas. Takes their metrics.tsv, then lines CASE CORE CONDITION...
# Prints CASE METRIC VALUE GROUP.

# The row for a name on the current core, or 0.
function row_of(name, row) {
	for (row = 1; row <= rows; row++)
		if (names[row] == name && index(cores[row], " " listed " "))
			return row
	if (listed in known || !((core, "cpu_cycles") in codes) || codes[core, "cpu_cycles"] != "0x11")
		return 0
	# Another Arm core: the general top-down rule, and whichever of the V2's others it can count.
	for (row = 1; row <= rows; row++)
		if (names[row] == name &&
		    index(cores[row], groups[row] == "Topdown_L1" ? " arm-with-stall-slot " : " neoverse-v2 "))
			return row
	return 0
}

function named(name, row) {
	if (name == "smt_on")
		return conditions ~ /\+smt/
	if (name == "core_wide")
		return conditions !~ /\+smt/ || conditions ~ /\+whole-cores/
	if (name == "slots")
		return 6
	row = row_of(name)
	return row ? evaluate(formulas[row]) : count(name)
}

NR == FNR {
	split($0, field, "\t")
	groups[++rows] = field[1]
	names[rows] = field[2]
	cores[rows] = " " field[3] " "
	formulas[rows] = field[4]
	for (i = split(field[3], word, " "); i; i--)
		known[word[i]]
	next
}

{
	listed = core = $2
	conditions = $0
	if (core == "neoverse-n2")
		listed = core (/\+early/ ? "<=r0p2" : ">=r0p3")
	if (core == "graniterapids") # the same core, Redwood Cove
		listed = "meteorlake-p"
	for (row = 2; row <= rows; row++) {
		if (groups[row] == "-" || row_of(names[row]) != row)
			continue
		lacking = ""
		value = evaluate(formulas[row])
		if (lacking && listed in known)
			print $1, names[row], "lacks", lacking
		if (lacking)
			continue
		printf "%s %s %.9f %s\n", $1, names[row], value * (groups[row] == "PipelineL1" ? 100 : 1),
		       groups[row]
		if (groups[row] == "TopdownL1")
			printf "%s %s %.9f topdown\n", $1, substr(names[row], 5), 100 * value
	}
}

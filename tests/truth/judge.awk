# The rule. Reads what the cells printed, and gives a line for each: its name, a tab, and its faults.
#
# Always: a figure is within its bounds or is marked, by its status or by a warning; and the command
# exits with 124 if anything is marked, and with 0 if not. A `want` row may ask for more:
#   VALUE  right   within its bounds, even if marked
#          given   the same, unless it is withheld or was seen too briefly; some figure is neither
#   MARK   exact   that status; and no warning, unless another figure's row allows a mark
#          scaled  the same, with that status
#          quiet   the same, with any status
#          marked  another status than exact, or a warning
#          warned  a warning

function is_given(figure) { return !(figure in withheld) && !is_brief(workload, figure) }

function any_given(    figure) {
	for (figure in mark)
		if (is_given(figure))
			return 1
	return 0
}

function judge_figure(figure,    given, right, marked, fault) {
	find_rule("want", board, workload, way, name[figure])
	if (rule[7] !~ /^(exact|scaled|quiet)$/)
		may_warn = 1
	if (!(figure in mark))
		return name[figure] " is missing"
	bound(board, workload, way, name[figure])
	given = !(figure in withheld)
	right = given && value[figure] >= low && value[figure] <= high
	marked = mark[figure] != "exact" || warned
	any_marked = any_marked || marked
	fault = !right && (!marked || rule[6] == "right" || rule[6] == "given" && (is_given(figure) || !any_given())) ||
	        rule[7] ~ /^(exact|scaled)$/ && mark[figure] != rule[7] ||
	        rule[7] == "marked" && !marked || rule[7] == "warned" && !warned
	if (!fault)
		return ""
	return sprintf("%s is %s, %s; wanted %s, %s", name[figure],
	               given ? sprintf("%.0f", value[figure]) : "withheld", mark[figure],
	               rule[6] != "any" || rule[7] == "any" ? sprintf("%.0f to %.0f", low, high) : "any value",
	               rule[6] rule[7] == "anyany" ? "or marked" : "mark " rule[7])
}

function add_fault(text) {
	if (text != "" && !index(faults, text))
		faults = faults (faults == "" ? "" : " | ") text
}

function judge_cell(status,    count, figure) {
	split("", mark)
	split("", value)
	split("", withheld)
	split("", watched)
	faults = ""
	may_warn = any_marked = 0
	count = read_figures(way)
	for (figure = 1; figure <= count; figure++)
		add_fault(judge_figure(figure))
	if (warned && !may_warn)
		add_fault("a healthy cell has a warning")
	if (status != (any_marked ? 124 : 0))
		add_fault("status " status ", wanted " (any_marked ? 124 : 0))
	if (faults != "")
		add_fault(said)
	print board " " workload " " way "\t" faults
}

$1 == "@cell" {
	board = $2
	workload = $3
	way = $4
	line_count = warned = 0
	said = ""
	next
}

$1 == "@status" {
	judge_cell($2)
	next
}

{
	lines[++line_count] = $0
	if (/pmu: warning: /)
		warned = 1
	if (said == "" && !/^[{]/)
		said = $0
	else if (said == "" && match($0, /"reason" ?: "[^"]*"/))
		said = substr($0, RSTART, RLENGTH)
}

# What is particular to profiles.table: its columns, its figures and their truth.

BEGIN { COLUMNS["workload"] = "floor" }

function command_of(board, workload, way,    faults) {
	faults = is("workload", workload, "faults")
	return "EVENT=" (faults ? "page-faults" : is("board", board, "host,partial") ? "cpu-clock" : "") \
	       " PERIOD=" (faults ? 100 : 1000000) " SCRIPT='" rest["workload", workload] "'; " rest["way", way]
}

function json(line, key) {
	if (!match(line, "\"" key "\": (\"[^\"]*\"|[^,}]*)"))
		return ""
	line = substr(line, RSTART + length(key) + 4, RLENGTH - length(key) - 4)
	gsub(/"/, "", line)
	return line
}

# A plain user cannot sample the kernel, and is told so where that is over a fifth of the time, as
# it can be for a workload that starts processes or takes faults. Sets kernel_only if nothing else
# was said.
function read_warnings(way,    at, others) {
	for (at = 1; at <= line_count; at++)
		others += lines[at] ~ /pmu: warning: / && lines[at] !~ /in the kernel/
	kernel_only = warned && !others && is("way", way, "plain") && is("workload", workload, "short,faults")
}

# The figures are major's percentage of the two functions, and their percentage of all rows.
function read_figures(way,    at, complete, percent, all, figure) {
	split("major both", name, " ")
	for (at = 1; at <= line_count; at++) {
		if (json(lines[at], "complete") != "")
			complete = json(lines[at], "complete")
		percent[json(lines[at], "sym")] += json(lines[at], "percent")
		all += json(lines[at], "percent")
	}
	if (complete == "")
		return 2
	value[2] = percent["major"] + percent["minor"]
	value[1] = value[2] ? 100 * percent["major"] / value[2] : 0
	value[2] = all ? 100 * value[2] / all : 0
	read_warnings(way)
	may_warn = kernel_only
	for (figure = 1; figure <= 2; figure++) {
		mark[figure] = complete == "true" || kernel_only ? "exact" : "incomplete"
		bound(board, workload, way, name[figure])
		if ((value[figure] < low || value[figure] > high) && warned && complete == "true")
			faults = name[figure] " is wrong, and the recording is complete"
	}
	if (complete != "true" && !warned)
		faults = "the recording is not complete, and has no warning"
	return 2
}

function is_brief(workload, figure) { return 0 }

# Sets low and high.
function bound(board, workload, way, figure) {
	low = figure == "major" ? 70 : column["workload", workload, "floor"]
	high = figure == "major" ? 80 : 100.001
}

# What is particular to counts.table: its columns, its figures and their truth.

BEGIN {
	COLUMNS["workload"] = "work own kernel peak"
	COLUMNS["way"] = "events"
}

function events_of(way,    parts, list) {
	if (split(column["way", way, "events"], parts, "*") == 1)
		return parts[1]
	for (list = parts[2]; parts[1] > 1; parts[1]--)
		list = list "," parts[2]
	return list
}

# Touching memory is a burst of kernel time, which would rightly throw off a scaled estimate.
function command_of(board, workload, way,    events, steps) {
	events = events_of(way)
	if (is("board", board, "all-modes"))
		gsub(/:u/, "", events)
	steps = rest["workload", workload]
	if (events !~ /peak_rss/)
		gsub(/touch [0-9]+ /, "", steps)
	return "EVENTS=" events " STEPS='" steps "'; " rest["way", way]
}

function json(line, key) {
	if (!match(line, "\"" key "\" ?: (\"[^\"]*\"|[^,}]*)"))
		return ""
	line = substr(line, RSTART + length(key) + 3, RLENGTH - length(key) - 3)
	gsub(/^[: ]*|"/, "", line)
	return line
}

# A figure is the sum over intervals or threads, and is marked or withheld if any part is. Copies of
# one event come in the order asked for. A metric is in thousandths, and is the row farthest from 1.
function read_figures(way,    count, at, event, copies, place, seen, figure, status, ratio) {
	count = split(events_of(way), name, ",")
	for (figure = 1; figure <= count; figure++)
		place[name[figure], copies[name[figure]]++] = figure
	for (at = 1; at <= line_count; at++) {
		event = json(lines[at], "event") json(lines[at], "metric")
		if (is("board", board, "all-modes") && (event ":u") in copies)
			event = event ":u"
		if (!(event in copies))
			continue
		figure = place[event, seen[event]++ % copies[event]]
		status = json(lines[at], "status")
		if (!(figure in mark) || mark[figure] == "exact" || status ~ /^not-/)
			mark[figure] = status
		ratio = json(lines[at], "value")
		if (json(lines[at], "count") ratio == "null")
			withheld[figure] = 1
		if (ratio != "" && (!(figure in value) || (ratio - 1) ^ 2 > (value[figure] / 1000 - 1) ^ 2))
			value[figure] = ratio * 1000
		value[figure] += json(lines[at], "count")
		watched[figure] += json(lines[at], "event-runtime")
	}
	return count
}

# Under a tenth of the run is no fair sample: it may be nothing but the exits of children.
function is_brief(workload, figure) {
	return watched[figure] < column["workload", workload, "work"] * 1e6 / 10
}

# Sets low and high.
function bound(board, workload, way, figure,    all, work, kernel, slack) {
	all = column["workload", workload, "work"] * 1e6
	work = is("way", way, "own-thread") ? column["workload", workload, "own"] * 1e6 : all
	kernel = column["workload", workload, "kernel"] * 1e6
	slack = all * (way == "multiplexed" ? 0.05 : 0.01)
	if (figure == "ipc") {
		work = 1000
		slack = 10
		kernel = 0
	} else if (figure == "peak_rss") {
		# The program itself is resident too, and the kernel adds up pages in batches.
		work = column["workload", workload, "peak"] * 2 ^ 20
		slack = 2 * 2 ^ 20
		kernel = 0
	} else if (figure ~ /^(user|system)_time$/) {
		# The kernel divides the time between the two by where its ticks fell, 4 ms apart.
		low = figure == "user_time" ? work - kernel - 8e6 : 0
		high = (figure == "user_time" ? work + slack : kernel + 8e6) + kernel
		return
	} else if (figure != "task-clock" && !is("board", board, "all-modes")) {
		kernel = 0
	}
	low = work - slack
	high = work + slack + kernel
}

# Reads the rows of a table, for plan.awk and judge.awk. The table's own NAME.awk gives COLUMNS, and
# the functions command_of, read_figures, is_brief and bound.

function drop_word() { sub(/^[^ \t]+[ \t]*/, "") }

# KIND NAME TRAITS COLUMN... REST
function read_axis(    kind, own, names, count, at) {
	kind = $1
	own = $2
	axis[kind, ++size[kind]] = own
	traits[kind, own] = "," own "," $3 ","
	count = split(COLUMNS[kind], names, " ")
	for (at = 1; at <= count; at++)
		column[kind, own, names[at]] = $(3 + at)
	for (at = 1; at <= count + 3; at++)
		drop_word()
	rest[kind, own] = $0
}

# A pattern is *, or names and traits between commas.
function is(kind, own, pattern,    words, count, known) {
	known = (kind, own) in traits ? traits[kind, own] : "," own ","
	for (count = split(pattern, words, ","); count > 0; count--)
		if (words[count] == "*" || index(known, "," words[count] ","))
			return 1
	return 0
}

# Whether a rule of that kind fits; the first that does is left in `rule`.
function find_rule(kind, board, workload, way, figure,    at) {
	for (at = 1; at <= size[kind]; at++) {
		split(rules[kind, at], rule, " ")
		if (is("board", board, rule[2]) && is("workload", workload, rule[3]) &&
		    is("way", way, rule[4]) && (figure == "" || is("figure", figure, rule[5])))
			return 1
	}
	return 0
}

FILENAME ~ /\.table$/ {
	if ($1 ~ /^(board|workload|way)$/)
		read_axis()
	else if ($1 ~ /^(absent|always|want)$/)
		rules[$1, ++size[$1]] = $0
	else if ($1 == "stride")
		stride = $2
	else if (NF && $1 !~ /^#/)
		print "table.awk: no kind of row is named " $1 >"/dev/stderr"
	next
}

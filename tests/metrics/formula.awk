# Evaluates formulas as the vendors and events/metrics.def write them, with no help from pmu.
# The program that goes with this file defines named(NAME), which gives the value of a name, or sets
# `lacking`. Reads the files "weights" and "events", whose lines are CORE NAME CODE.

function fold(name) {
	gsub(/-/, "_", name)
	return tolower(name)
}

function hex(text, i, number) {
	sub(/^0x/, "", text)
	for (i = 1; i <= length(text); i++)
		number = number * 16 + index("0123456789abcdef", substr(text, i, 1)) - 1
	return number
}

function advance(last) {
	last = token
	sub(/^ +/, "", unread)
	if (!match(unread, /^[A-Za-z][-A-Za-z0-9_.]*|^[0-9.]+/))
		RLENGTH = 1
	token = substr(unread, 1, RLENGTH)
	unread = substr(unread, RLENGTH + 1)
	return last
}

function demand(wanted) {
	if (advance() == wanted)
		return
	print "bad formula: no '" wanted "' before '" token unread "'"
	exit 1
}

function factor(first, a, b) {
	first = advance()
	if (first ~ /^[0-9]/)
		return first + 0
	if (first !~ /^(\(|min|max)$/)
		return named(fold(first))
	if (first != "(")
		demand("(")
	a = choice()
	if (first != "(") {
		demand(",")
		b = choice()
		a = (first == "min") == (a < b) ? a : b
	}
	demand(")")
	return a
}

function product(a, operator, b) {
	for (a = factor(); token == "*" || token == "/";) {
		operator = advance()
		b = factor()
		a = operator == "*" ? a * b : lacking ? 0 : a / b
	}
	return a
}

function sum(a) {
	for (a = product(); token == "+" || token == "-";)
		a += advance() == "+" ? product() : -product()
	return a
}

# A if CONDITION else B
function choice(a, holds, b) {
	a = sum()
	if (token != "if")
		return a
	advance()
	holds = sum()
	if (token == "<") {
		advance()
		holds = holds < sum()
	}
	demand("else")
	b = choice()
	return holds ? a : b
}

function evaluate(formula, outer_token, outer_unread, value) {
	outer_token = token
	outer_unread = unread
	unread = formula
	advance()
	value = choice()
	demand("")
	token = outer_token
	unread = outer_unread
	return value
}

# What an event of the current core counts under the fake kernel's word `weighted`.
function count(name, code) {
	if (!((core, name) in codes)) {
		lacking = name
		return 0
	}
	code = codes[core, name]
	return (core, code) in weights ? weights[core, code] : 4 * (100 + hex(code) * 37 % 997)
}

BEGIN {
	while ((getline < "weights") > 0)
		if (/^[a-z]/)
			planned[$1] = $2
	while ((getline < "events") > 0) {
		codes[$1, fold($2)] = $3
		if (fold($2) in planned)
			weights[$1, $3] = planned[fold($2)]
	}
}

# What events/metrics.def says. Takes that file, then lines CASE CORE CONDITION...
# Prints CASE NAME VALUE GROUP... for each metric, and CASE NAME EVENT for each where_ term.

function matches(list, word, i, listed, found, pattern) {
	for (i = split(list, word, " "); i; i--) {
		if (word[i] ~ /^\+/) {
			if (!index(conditions, word[i]))
				return 0
			continue
		}
		listed = 1
		pattern = "^" word[i] "$"
		gsub(/\*/, ".*", pattern)
		found = found || core ~ pattern
	}
	return found || !listed
}

# Leaves the row that won in `winner`.
function named(name, row, before, value) {
	if (name == "slots")
		return 6
	if (!(name in first_row))
		return count(name)
	before = lacking
	for (row = first_row[name]; row <= rows; row++) {
		if (fold(names[row]) != name || !matches(cores[row]))
			continue
		lacking = ""
		value = evaluate(formulas[row])
		if (lacking)
			continue
		lacking = before
		winner = row
		return value
	}
	lacking = name
	return 0
}

NR == FNR {
	split($0, text, "\"")
	if (/^PMU_(GROUP|SHARES)/) {
		group = text[2]
		list = ""
	} else if (/^PMU_CORES/) {
		list = text[2]
	} else if (/^PMU_METRIC/) {
		names[++rows] = text[2]
		formulas[rows] = text[4]
		groups[rows] = group
		cores[rows] = list
		if (!(fold(text[2]) in first_row))
			first_row[fold(text[2])] = rows
	} else if (/^ *"/) {
		formulas[rows] = formulas[rows] text[2]
	}
	next
}

{
	core = $2
	conditions = $0
	for (row = 1; row <= rows; row++) {
		if (first_row[fold(names[row])] != row || groups[row] == "" && names[row] !~ /^where_/)
			continue
		lacking = ""
		value = named(fold(names[row]))
		if (!lacking && groups[row] == "")
			print $1, names[row], formulas[winner]
		else if (!lacking)
			printf "%s %s %.9f %s\n", $1, names[row], value, groups[winner]
	}
}

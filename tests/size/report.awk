function add_row(name) {
	if (!(name in known))
		rows[known[name] = ++row_count] = name
	return name
}

function row_of(path, line) {
	sub(/.*\//, "", path)
	return path ~ /\.def$/ ? add_row("events/" path) : section[path, line]
}

function hexadecimal(text,    value, i) {
	for (i = 3; i <= length(text); i++)
		value = value * 16 + index("0123456789abcdef", substr(text, i, 1)) - 1
	return value
}

# Adjacent literals are one string. One that fills a named array is not counted again as data.
function count_strings(text, row,    literal, between) {
	gsub(/\\(x[0-9a-fA-F]+|[0-7][0-7]?[0-7]?|.)/, "_", text)
	gsub(/'"'/, "0", text)
	while (match(text, /"[^"]*"/)) {
		literal = substr(text, RSTART + 1, RLENGTH - 2)
		between = substr(text, 1, RSTART - 1)
		text = substr(text, RSTART + RLENGTH)
		pass_over(between)
		if (!in_string && match(before, /[A-Za-z0-9_]+\[[^]]*\] *= *$/))
			string_array[substr(before, RSTART, index(substr(before, RSTART), "[") - 1)] = 1
		in_string = 1
		string = string literal
		pending[last_row = row] += length(literal)
	}
	pass_over(text)
}

function pass_over(text,    row) {
	if (text !~ /[^ \t]/)
		return
	if (in_string && before !~ /(asm|assert)[_a-z ]*\($/ && !seen[string]++) {
		pending[last_row]++
		for (row in pending)
			strings[row] += pending[row]
	}
	split("", pending)
	in_string = 0
	string = ""
	before = text
}

part == "source" {
	if (FNR == 1)
		current = FILENAME
	if (/^\/\* ==== /) {
		current = FILENAME " " substr($0, 9)
		sub(/ *==.*/, "", current)
	}
	section[FILENAME, FNR] = add_row(current)
}

part == "strings" {
	if (/^# [0-9]+ "/) {
		line = $2
		path = substr($3, 2, length($3) - 2)
	} else {
		count_strings($0, row_of(path, line++))
	}
}

# A function that the linker dropped keeps its lines, from address 0.
part == "code" && $3 ~ /^(0x[0-9a-f]+|0)$/ {
	address = hexadecimal($3)
	if (!in_sequence)
		dropped = address <= 1
	else if (!dropped)
		code[owner] += address - last_address
	in_sequence = $2 != "-"
	last_address = address
	owner = row_of($1, $2)
}

part == "data" && $3 ~ /^[rRdD]$/ && split($5, place, ":") == 2 {
	sub(/\..*/, "", $4)
	if (!($4 in string_array))
		data[row_of(place[1], place[2])] += $2
}

END {
	printf "%7s %7s %7s %7s\n", "bytes", "code", "data", "strings"
	rest = total
	for (i = 1; i <= row_count; i++) {
		row = rows[i]
		sum = code[row] + data[row] + strings[row]
		rest -= sum
		if (sum)
			printf "%7d %7d %7d %7d  %s\n", sum, code[row], data[row], strings[row], row
	}
	printf "%7d %23s  %s\n", rest, "", "libc, jump tables, ELF headers and padding"
	printf "%7d %23s  %s\n", total, "", "in all"
}

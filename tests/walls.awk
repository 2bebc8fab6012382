# Reads pmu.c, and prints each name that a part uses against the rules, as "USER uses NAME of OWNER: why".
# With -v doors=1 it prints instead what each part's door would have to list.

function define(name) { if (!(name in owner)) { owner[name] = part; order[++names] = name } }

# What a line at the left margin defines: a function, a variable, a type or the tag of one.
function definitions(text) {
	if (match(text, /^(static (const )?)?(struct|enum) (__attribute__\(\([a-z_]+\)\) )?[a-z_0-9]+ \{/)) {
		text = substr(text, 1, RLENGTH - 2)
		sub(/.* /, "", text)
		define("tag:" text)
		return
	}
	gsub(/__attribute__\(\([^)]*\)\)|PRINTF\([0-9]\)|VECTOR\([^)]*\)/, "", text)
	if (text ~ /^[A-Za-z_}]/ && text !~ /^(enum \{|[A-Z_]+\()/ && match(text, /[a-z_][a-z_0-9]*(\(|\[| =|;)/)) {
		if (text ~ /\);$/ && text !~ /=/)
			return # a prototype: what it names stands below
		text = substr(text, RSTART, RLENGTH)
		sub(/(\(|\[| =|;)$/, "", text)
		define(text)
	}
}

# A function counts where it is called or ends an item; a field of the same name does not.
function uses(text,    name, before, after) {
	while (match(text, /[A-Za-z_][A-Za-z_0-9]*/)) {
		name = substr(text, RSTART, RLENGTH)
		before = before substr(text, 1, RSTART - 1)
		after = substr(text, RSTART + RLENGTH, 1)
		if (after == "(" && before !~ /(\.|->|\*)$/)
			called[part, name] = 1
		if (before ~ /(struct|enum) $/)
			used[part, "tag:" name] = 1
		else if (before !~ /(\.|->)$/ && (after == "(" || name ~ /_/))
			used[part, name] = 1
		else if (before !~ /(\.|->)$/ && index(" json separator verbose ", " " name " "))
			used[part, name] = 1
		before = name
		text = substr(text, RSTART + RLENGTH)
	}
}

/^\/\* ######## [A-Z]+ / { part = $3; rank[part] = ++parts; part_of[parts] = part }
/^ \* Door:/ { in_door = 1 }
in_door {
	for (i = 1; i <= NF; i++)
		door[part, $i] = 1
	in_door = $0 !~ /\*\//
}
{
	text = in_comment ? "/*" $0 : $0
	gsub(/'(\\.|[^'\\])'/, "", text)
	if (!in_comment && text !~ /^[ \t]*\/\*/)
		gsub(/"(\\.|[^"\\])*"/, "", text)
	gsub(/\/\*([^*]|\*+[^*\/])*\*+\//, "", text)
	in_comment = sub(/\/\*.*/, "", text)
	if (part && text !~ /^#/)
		definitions(text)
	uses(text)
}

END {
	for (n = 1; n <= names; n++) {
		name = shown = order[n]
		sub(/^tag:/, "", shown)
		home = owner[name]
		for (p = 1; p <= parts; p++) {
			user = part_of[p]
			why = ""
			if (user == home || !((user, name) in used))
				continue
			if (p < rank[home] && (user, name) in called)
				why = "it stands below"
			else if (p > rank[home] && rank[home] > 2 && (doors || !((home, shown) in door)))
				why = "it is not in the door"
			else if (user != "APPLETS" && name ~ /^(json|separator|verbose|output_path|options_given)$/)
				why = "it is a flag"
			if (why && !doors)
				print user " uses " shown " of " home ": " why
			else if (why ~ /door/ && !printed[home, shown]++)
				print home, shown
		}
	}
}

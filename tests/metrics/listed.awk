# Evaluates what `list --metrics` shows. Takes lines CASE CORE METRIC FORMULA; prints CASE METRIC VALUE.

function named(name) {
	return name == "slots" ? 6 : count(name)
}

{
	core = $2
	lacking = ""
	value = evaluate(substr($0, length($1 $2 $3) + 4))
	if (!lacking)
		printf "%s %s %.9f\n", $1, $3, value
}

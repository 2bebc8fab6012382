# shellcheck shell=sh
# tags: full no-sanitize timeout=300
# The manual names every flag, the README every page, and statuses.md every rule; and the commands that
# they show work. recipes.sh runs those of recipes.md.

MANUAL=$ROOT/docs/pmu.1

! need mandoc || expect_output "the man page is clean" '' mandoc -Tlint -Wstyle "$MANUAL"

# SUBCOMMAND: the flags of its --help that its part of the manual lacks, and then their number.
undocumented() {
	awk -v own="$1" '/^\.S[hs] / { wanted = $2 == own || ($2 == "Targets" && own ~ /^(stat|record)$/) }
		wanted && /^\.It / { print $0 " " }' "$MANUAL" >items
	pmu "$1" --help |
		sed -n -e '/^Accepted for perf/q' -e 's/^  -\(.\), -\(-[a-z-]*\).*/\1 \2/p' -e 's/^ *-\(-[a-z-]*\).*/\1/p' |
		tr ' ' '\n' >flags
	while read -r flag; do
		grep -Eq -e "(Fl|,) $flag " items || echo "$flag"
	done <flags
	wc -l <flags
}

for subcommand in stat record report list; do
	expect_between "the man page names every flag of $subcommand" 4 - undocumented $subcommand
done
for page in "$ROOT"/docs/*; do
	expect "the README lists docs/${page##*/}" grep -q "docs/${page##*/} " "$ROOT/README"
done

# The flags that the manual has for a subcommand and that it refuses, and then the number tried.
invented() {
	awk -v own="$1" '/^\.S[hs] / { wanted = $2 == own }
		wanted && /^\.It Fl / { for (i = 3; i <= NF; i++) if ($i ~ /^-[a-z]/) print "-" $i }' "$MANUAL" >flags
	while read -r flag; do
		! pmu "$1" "$flag=1" --help 2>&1 | grep 'has no option'
	done <flags
	wc -l <flags
}

for subcommand in stat record report top list; do
	expect_between "$subcommand has every flag that the man page gives it" 4 - invented $subcommand
done

# The links among the pages that lead to no file or no heading, and then the number of links.
broken_links() {
	grep -Eo '\]\([a-z0-9.]*(#[a-z0-9-]+)?\)' "$ROOT"/docs/*.md | tr -d '])' | sed 's/:(/ /' >links
	while read -r page link; do
		case $link in [!#]*) page=$ROOT/docs/${link%#*} ;; esac
		case $link in
		*'#'*) sed -n 's/^##* //p' "$page" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9\n-' | grep -qx -e "${link#*#}" ;;
		*) [ -f "$page" ] ;;
		esac || echo "$link"
	done <links
	wc -l <links
}
expect_between "each link among the pages leads somewhere" 10 - broken_links

# Each side as lines of ID KIND STATUS. The compiler reads the rules, so no row's layout can hide it.
cat >rules.c <<'END'
#define main pmu_main
#include "pmu.c"
#undef main

int main(void)
{
	static const char *const kinds[] = { [NOTE] = "note", [CAVEAT] = "caveat", [WARNING] = "warning" };

	for (enum rule_number rule = 0; rule < COUNT(rules); rule++) {
		struct finding found = finding_of(rule, "");

		printf("%s %s %s\n", found.id, kinds[found.severity], statuses[found.status].name);
	}
	return 0;
}
END
awk -F ' *[|] *' '{ gsub(/`/, "") } $3 ~ /^(note|caveat|warning)$/ { print $2, $3, $4 ? $4 : "exact" }' \
	"$ROOT/docs/statuses.md" | sort >documented
# shellcheck disable=SC2086 # a list of words
if expect "the table of rules can be read" $CC -O0 -I"$ROOT" -o rules rules.c; then
	./rules | sort >coded
	expect_match "it has the rule for lost samples" '^lost-samples warning exact$' cat coded
	expect_output "statuses.md has every rule, with its kind and status" '' comm -23 coded documented
	expect_output "and no others" '' comm -13 coded documented
fi

need_events && need gzip python3 || exit 0
unset CC
mkdir source
(cd "$ROOT" && cp -R Makefile pmu.c pmu.h events tests "$OLDPWD/source")
cd source || exit
sed -n -e 's/^    \$ //p' -e 's/\\-/-/g' -e 's/^\.Dl \$ //p' "$ROOT/README" "$MANUAL" >../shown
expect_between "the documents show commands" 10 - grep -c . ../shown

# The optimised objects are those that other subjects compile.
export LAUNCHER=tests/compile-once
cc() { shift && tests/compile-once cc -O2 -g "$@"; }

# The board is the emulated one: scp puts the file there, and ssh brings back standard output.
scp() { cp "$1" "../${2#board:}"; }
ssh() {
	shift
	(cd .. && echo "$* >stdout; expect_equal status 0 \$?" |
		"$TESTS/board/run" arm64 --put pmu --get stdout - >&2 && cat stdout)
}

while read -r line <&3; do
	case $line in
	make* | scp* | ssh*) [ -n "$BOARDS" ] || { skip "$line" "it runs under --boards or --full" && continue; } ;;
	esac
	expect "$line" eval "$line"
done 3<../shown

# shellcheck shell=sh
# tags: full no-sanitize timeout=300
# The manual names every flag, the README every page, and the commands that they show work.

MANUAL=$ROOT/docs/pmu.1

! need mandoc || expect_output "the man page is clean" '' mandoc -Tlint -Wstyle "$MANUAL"

# SUBCOMMAND: the flags of its --help that its part of the manual lacks, and then their number.
undocumented() {
	awk -v own="$1" '/^\.S[hs] / { wanted = $2 == own || ($2 == "Targets" && own ~ /^(stat|record)$/) }
		wanted && /^\.It / { print $0 " " }' "$MANUAL" >items
	pmu "$1" --help | sed -n -e 's/^  -\(.\), -\(-[a-z-]*\).*/\1 \2/p' -e 's/^ *-\(-[a-z-]*\).*/\1/p' |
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

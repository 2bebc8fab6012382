# shellcheck shell=sh
# Learning pmu from its help: -h fits one screen, and --help has every flag in a named group.

# FILE: its lines, and the length of the longest.
lines() { wc -l <"$1"; }
width() { awk '{ most = length > most ? length : most } END { print most }' "$1"; }
flags() { sed -n 's/^  \(-.,\)\{0,1\} *\(--[a-z-]*\).*/\2/p' "$1" | sort -u; }

run pmu
cat "$OUT" "$ERR" >bare
pmu -h >top-level
for file in bare top-level; do
	expect_between "$file help leaves a line of 24 for the prompt" 10 23 lines $file
	expect_between "$file help fits 80 columns" 40 80 width $file
done
expect_between "a bare pmu lists questions, each with a command" 5 15 grep -Ec '\? +pmu [a-z]+' bare

subcommands=$(sed -n 's/^  \([a-z]*\)   *[a-z].*/\1/p' bare | xargs)
expect_equal "and the subcommands" 'stat record report script annotate diff top list' "$subcommands"
for verb in $subcommands; do
	expect "$verb -h succeeds" pmu "$verb" -h
	cp "$OUT" short
	expect "so does $verb --help" pmu "$verb" --help
	cp "$OUT" long
	expect_between "$verb -h leaves a line of 24 for the prompt" 4 23 lines short
	for file in short long; do
		expect_between "$verb's $file help fits 80 columns" 40 80 width $file
		flags $file >$file.flags
	done
	expect_output "$verb --help has every flag of -h" '' comm -23 short.flags long.flags
	case $verb in script | annotate | diff) continue ;; esac
	expect_output "$verb -h has three examples" 3 grep -c "^  pmu $verb" short
	[ "$verb" != list ] || continue
	expect_match "$verb -h points to the rest" '--help' cat short
	expect_between "$verb --help has groups" 2 10 grep -Ec '^[A-Z].*:$' long
	expect_between "of a screen at most" 3 22 awk '/^[A-Z].*:$/ { rows = 0 } ++rows > most { most = rows } END { print most }' long
done

pmu stat -h >short
for flag in -e -r -p; do
	expect_match "stat -h has $flag" "^  $flag, " cat short
done
for verb in stat record report; do
	pmu $verb --help >long
	expect_between "$verb --help ends with the flags for perf's scripts, on a line or two" 1 2 \
		awk '/^[A-Z].*:$/ { last = $0; rows = 0; next } NF { rows++ } END { print last ~ /perf/ ? rows : 0 }' long
done

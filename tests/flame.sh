# shellcheck shell=sh
# tags: no-sanitize
# The flame graph: one safe file, which works in a browser.

# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"
need python3 gcc nm || exit 0

mkdir -p "root$PWD" root/tmp
gcc -O1 -fPIC -shared -o lib.so "$TESTS/report/program.c"
cp lib.so "root$PWD"
printf 'a000 10 left\na010 10 right\na020 10 leaf\n' >root/tmp/perf-100.map
printf 'ffffffff81000100 T entry\nffffffff81000200 T _etext\n' >symbols
forge perf.data <<END
event e
comm c
load 0x100000 lib.so
map 0xa000 0x1000 0 //anon
sample 60*10**6 0x100000+$(address lib.so alpha) 0xa001
sample 10*10**6 0xa010
sample 10*10**6 0xffffffff81000100 0xa010
sample 20*10**6 0xa020 0xa021 0xa011
lost 3
END
pmu report --symfs root --kallsyms symbols --flame >graph.svg 2>/dev/null

# FILE EXPRESSION, of `all`, the file's elements as an XML parser finds them
parsed() {
	"$PYTHON" -S -c 'import sys, xml.etree.ElementTree as tree
all = list(tree.parse(sys.argv[1]).iter())
print(*eval(sys.argv[2]), sep="\n")' "$@"
}
LABELS='(e.text for e in all if e.tag.endswith("}text"))'
expect_match "the subtitle has the accounts" '^e: 4 samples' parsed graph.svg "$LABELS"
expect_match "and their warning" '^warning: .*3 samples were lost' parsed graph.svg "$LABELS"
expect_no_match "it refers to no other file" 'href|src=|url\(|@import|fetch' cat graph.svg

forge_hostile
pmu report -i hostile.data --symfs hostile --flame >hostile.svg 2>/dev/null
expect_match "markup in a name stays text" '^</text><script>document.title="broken"</script>]]>&amp;$' parsed hostile.svg "$LABELS"
expect_output "and adds no script" 1 parsed hostile.svg '[sum(e.tag.endswith("script") for e in all)]'
printf 'event e\ncomm c\n' | forge empty.data
pmu report -i empty.data --flame >empty.svg
expect_match "a recording without samples is still a picture" '^e: 0 samples' parsed empty.svg "$LABELS"

# OUTPUT LEFT RIGHT LEAF, in milliseconds
forge_three() {
	printf 'event e\ncomm c\nmap 0xa000 0x1000 0 //anon\nsample %s*10**6 0xa000\nsample %s*10**6 0xa010\nsample %s*10**6 0xa020\n' \
		"$2" "$3" "$4" | forge "$1"
}
# The share of `leaf` falls, and its weight does not.
forge_three old.data 10 40 20
forge_three new.data 70 10 20
pmu report new.data --diff old.data --symfs root --flame >diff.svg
# FUNCTION: prints its width and its colour.
drawn() {
	sed -n "s/.* width=\"\([0-9.]*\)%\".*<title>$1 (.*fill=\"hsl(\([0-9]*\),\([0-9]*\)%,\([0-9]*\)%.*/\1 \2 \3 \4/p" diff.svg |
		awk '{ print $1 + 0, ($4 >= 95 ? "pale" : $2 < 20 || $2 > 340 ? "red" : $2 > 200 && $2 < 260 ? "blue" : "other") }'
}
expect_output "--diff draws the new profile, red where it grew" '70 red' drawn left
expect_output "blue where it shrank" '10 blue' drawn right
expect_output "and nearly white where only its share changed" '20 pale' drawn leaf
expect_match "with both times in the tooltip" '<title>left \(from 10.0 ms to 70.0 ms' cat diff.svg

for depth in 30 34 38 120; do
	printf 'event e\ncomm c\nmap 0xa000 0x1000 0 //anon\nsample 1 0xa000 %s\n' "$(yes 0xa011 | head -n $depth | xargs)" | forge deep.data
	pmu report deep.data --symfs root --flame >deep$depth.svg
done

need chromium || exit 0
cp "$TESTS/report/browse.html" .
# No name resolves, so the browser reaches nothing but these files.
HOME=$PWD chromium --headless --no-sandbox --disable-gpu --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' \
	--allow-file-access-from-files --user-data-dir="$PWD/browser" --window-size=1200,900 --dump-dom "file://$PWD/browse.html" >page 2>browser.log
seen() { sed -n "s/^\\(.*<pre id=\"seen\">\\)\\{0,1\\}$1: //p" page; }
WHOLE='left=0+60 right=60+40 leaf=70+20 entry=60+10'
expect_output "widths follow the periods" "$WHOLE" seen drawn
expect_output "user, kernel and JIT code have their colours" 'red blue green' seen colours
expect_output "hover gives the time and the share" 'right (40.0 ms, 40.00%)' seen hover
expect_output "a click zooms" 'left=hidden right=0+100 leaf=25+50 entry=0+25' seen zoomed
expect_output "a click on the root returns" "$WHOLE" seen returned
expect_output "search marks frames, and counts recursion once" 'matched: 20.00% true' seen search
expect_output "an empty search clears the marks" true seen cleared
expect_output "at 1280 by 720, the root and the status line are in view at any depth" 'true true true true' seen 'in view'

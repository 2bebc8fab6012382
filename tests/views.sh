# shellcheck shell=sh
# Every view, sort key and filter of `report`, on forged recordings whose figures are worked out here.

# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"
need python3 jq gcc nm objdump addr2line || exit 0

gcc -O1 -g -fPIC -shared -o lib.so "$TESTS/report/program.c"
alpha=$(address lib.so alpha) beta=$(address lib.so beta) gamma=$(address lib.so gamma_)
main=$(address lib.so main)
mkdir -p "root$PWD" root/tmp
cp lib.so "root$PWD"
echo 'a000 100 jitted<a, b>' >root/tmp/perf-200.map

# OUTPUT SCALE: periods that add up to 100 times the scale, in six samples
forge_profile() {
	forge "$1" <<END
event work
comm one
load 0 lib.so
fork 100 101
fork 200
time 20*10**9
data 0x5000
sample 40*$2 $alpha $main+1
sample 10*$2 $alpha+1 $beta+1 $main+1
task 100 101 1
sample 20*$2 $beta $beta+1 $beta+1 $main+1
time 30*10**9
data 0x6000
task 200 200 1
comm two
map 0xa000 0x1000 0 //anon
sample 9*$2 $gamma $main+1
sample 9*$2 $gamma $main+1
sample 12*$2 0xa000 $gamma+1 $main+1
END
}
forge_profile perf.data 1
table() { rows perf.data --symfs root "$@"; }
# The text of a view, less the accounts and the spacing.
text() { pmu report --symfs root "$@" >text.out && sed '/^#/d; /^$/d; s/^ *//; s/  */ /g' text.out | paste -s -d '|' -; }
# The same with the spacing, for trees.
shape() { pmu report --symfs root "$@" >text.out && sed '1,/^   total/d' text.out; }

# The table

expect_output "the default table is by comm, dso and sym, and weighted by period" \
	'self comm dso sym|50.00% one lib.so alpha|20.00% one lib.so beta|18.00% two lib.so gamma_|12.00% two [JIT] tid 200 jitted<a, b>' text
forge_profile ms.data 10**6
expect_output "a healthy report has three lines above its rows, with times in ms and s" \
	'# work: 6 samples, for 100 ms; its samples span 10.0 s
# 100.0% named
    self  comm
  70.00%  one
  30.00%  two' pmu report -i ms.data --symfs root -s comm
expect_output "-q leaves only the rows" '  70.00%  one
  30.00%  two' pmu report --symfs root -s comm -q
expect_output "-n" 'self samples comm|70.00% 3 one|30.00% 3 two' text -n -s comm
while read -r keys wanted; do
	expect_output "-s $keys" "$wanted" table -s "$keys"
done <<END
comm 70 one|30 two
pid 70 100 one|30 200 two
tid 50 100 one|30 200 two|20 101 one
cpu 50 0|50 1
dso 88 lib.so|12 [JIT] tid 200
symbol 50 alpha|20 beta|18 gamma_|12 jitted<a, b>
daddr 70 0x5000|30 0x6000
addr $(printf '40 0x%x|20 0x%x|18 0x%x|12 0xa000|10 0x%x' "$alpha" "$beta" "$gamma" $((alpha + 1)))
cpu,comm 50 0 one|30 1 two|20 1 one
END
expect_output "a second -s adds to the first" '50 0 one|30 1 two|20 1 one' table -s cpu -s comm
expect_error "an unknown key is refused" 125 "not 'weight'" pmu report -s comm,weight

while read -r flag value wanted; do
	expect_output "$flag $value" "$wanted" table "$flag" "$value"
done <<END
--comms two 18 gamma_|12 jitted<a, b>
--dsos lib.so 50 alpha|20 beta|18 gamma_
--dsos $PWD/lib.so 50 alpha|20 beta|18 gamma_
--symbols beta,gamma_ 20 beta|18 gamma_
--symbols *ph?,b* 50 alpha|20 beta
--comms t?o 18 gamma_|12 jitted<a, b>
--dsos *.so 50 alpha|20 beta|18 gamma_
--focus beta 20 beta|10 alpha
--focus gam*,alpha 50 alpha|18 gamma_|12 jitted<a, b>
--ignore beta 40 alpha|18 gamma_|12 jitted<a, b>
--ignore ?eta,jit* 40 alpha|18 gamma_
--pid 100 50 alpha|20 beta
--tid 101,200 20 beta|18 gamma_|12 jitted<a, b>
--tid 100-101 50 alpha|20 beta
--cpu 0 50 alpha
--time 25, 18 gamma_|12 jitted<a, b>
--time 20.0005,20.0025 20 beta|10 alpha
--percent-limit 20 50 alpha|20 beta
END
expect_output "--focus and --ignore combine" '20 beta' table --focus beta --ignore alpha
for flag in --focus --ignore --symbols; do
	expect_match "$flag notes a name that matches nothing" 'absent' table $flag beta,absent
	expect_no_match "$flag notes no other" 'pmu: .*beta' table $flag beta,absent
done
expect_output "-s time has a row for each 100 ms with samples, in order" '70 20.000000|30 30.000000' table -s time
expect_output "--time-quantum" '50 20.000000|20 20.002000|18 30.002000|12 30.004000' table -s time --time-quantum 2ms
bars() { text -s time | tr '|' '\n' | awk '$3 ~ /^#+$/ { bar[++rows] = length($3) } END { print bar[2] / bar[1] }'; }
expect_near "and in text a bar of its size" 0.43 0.04 bars
expect_output "a symbol with a comma in it" '12 jitted<a, b>' table -S 'jitted<a, b>'
expect_output "a filter keeps the shares of the whole" 'self sym|20.00% beta' text -s sym -S beta
expect_output "--time gives those of its part" 'self sym|60.00% gamma_|40.00% jitted<a, b>' text -s sym --time 25,
expect_error "a reversed --time is refused" 125 'earlier first' pmu report --time 3,2

expect_output "--children counts recursion once" \
	'total self sym|100.00% 0.00% main|50.00% 50.00% alpha|30.00% 20.00% beta|30.00% 18.00% gamma_|12.00% 12.00% jitted<a, b>' \
	text --children -s sym
expect_output "and each file once" 'total self dso|100.00% 88.00% lib.so|12.00% 12.00% [JIT] tid 200' text --children -s dso
expect_output "--no-children" 'self comm|70.00% one|30.00% two' text --children --no-children -s comm

expect_output "CSV" 'event,percent,samples,period,sym
work,12.00,1,12,"jitted<a, b>"' pmu report --symfs root -x, -s sym -S 'jitted<a, b>'
expect_output "JSON" '["work",6,100,null,0,0,true,{"percent":50,"samples":2,"period":50,"comm":"one","dso":"lib.so","sym":"alpha"}]' \
	query '.events[] | [.name, .samples, .period, .counted, .lost, .throttled, .complete, (.rows[0] | .percent += 0)]' --symfs root
expect_match "--header" "^# host: $(uname -n | cut -c 1-20)" pmu report --header

forge events.data <<END
event first
event second
load 0 lib.so
sample 9 $beta
sample 1 $alpha
use 0
sample 3 $alpha
sample 1 $gamma
lost 7
END
expect_output "events stand side by side" '(1) (2) sym|75.00% 10.00% alpha|25.00% 0.00% gamma_|0.00% 90.00% beta' text -i events.data -s sym
expect_output "-e chooses one" '9 beta|1 alpha' rows events.data -e second
expect_output "a loss belongs to its event" '[["first",7,false],["second",0,true]]' query '[.events[] | [.name, .lost, .complete]]' -i events.data
# exclude_user is bit 4 of an attr's flags, and exclude_kernel bit 5.
for mode in k=16 u=32; do
	echo 'event ""' | forge nameless.data flags=${mode#*=}
	expect_output "an event without a name gets one, with :${mode%=*}" "cpu-clock:${mode%=*}" query '.events[0].name' -i nameless.data
done
expect_match "a view of one event says so" 'shows first; for second, use -e' pmu report -i events.data --folded
expect_error "--strict fails on a loss" 124 '7 samples were lost' pmu report -i events.data --strict

printf 'event a\nevent b\nevent e\nload 0 lib.so\nsample 1000004 %s\nsample 1 %s\nlost 7\nlost-samples 7\n' "$alpha" "$beta" | forge round.data
expect_match "commas keep their zeros" '^# e: 2 samples, for 1,000,005;' pmu report -i round.data -e e
expect_output "rounding carries" 'self sym|100.00% alpha|0.00% beta' text -i round.data -s sym
expect_output "a loss that perf stores in both its forms counts once" 7 query '[.events[].lost] | add' -i round.data
printf 'event e\ncomm c\ncount 30\ncount 12\n' | forge counts.data
expect_output "-T adds up a thread's count from each CPU" 'count tid comm event|42 100 c e' text -i counts.data -T

# Stacks

expect_output "-g caller" '  70.00%         one
  70.00%         main
  40.00%  40.00% - alpha
  30.00%         - beta
  20.00%           - beta
  20.00%  20.00%     beta
  10.00%  10.00%   - alpha' shape -g caller --comms one
expect_output "-g callee" '  50.00%         - alpha
  40.00%           - main
  10.00%           - beta
  10.00%             main
  20.00%         - beta
  20.00%           beta
  20.00%           beta
  20.00%           main' shape -g callee --comms one
expect_output "a tree's --percent-limit is of the whole" '  70.00%         one
  70.00%         main
  40.00%  40.00% - alpha
  30.00%         - beta' shape -g caller --comms one --percent-limit 25
expect_equal "-g is -g caller" "$(shape -g caller)" "$(shape -g)"
FOLDED='one;main;alpha 40
one;main;beta;alpha 10
one;main;beta;beta;beta 20
two;main;gamma_ 18
two;main;gamma_;jitted<a, b> 12'
expect_output "--folded" "$FOLDED" pmu report --symfs root --folded
expect_output "--folded -n counts samples" 'two;main;gamma_ 2' pmu report --symfs root --folded -n -S gamma_
sized=$(address lib.so sized)
printf 'event e\ncomm c\nload 0 lib.so\nsample 1 %s %s+16\n' "$alpha" "$sized" | forge return.data
expect_output "a call that ends its function belongs to it" 'c;sized;alpha 1' pmu report -i return.data --folded
expect "--strict passes a whole recording" pmu report -i return.data --strict
expect_output "pmu script is --script" "$(printf 'one   101 [001]    20.002000:         20 work: \n\t%16x beta+0x0 (%s)' "$beta" "$PWD/lib.so")" \
	sh -c 'pmu script --tid 101 | head -n 2'
forge renamed.data <<END
event old
sample 1 0x1000
round
round
rename new
sample 1 0x1000
END
expect_output "it follows an event that is renamed" 'old: new:' \
	sh -c 'pmu script -i renamed.data 2>/dev/null | grep -oE "(old|new):" | xargs'
# COUNT LINE: that many samples of 8 KB with no round between them, and then the line.
roundless() {
	printf 'event e\ncomm before\ntime 12*10**9\nsample 1 %s\nagain %s\n%b\n' \
		"$(yes 0x1000 | head -n 1000 | xargs)" $(($1 - 1)) "$2" | forge /dev/stdout pipe |
		pmu report -i - -s comm -x, --strict
}
LATE='time 11*10**9\ncomm after'
expect_match "a record that comes 8 MB late takes its place" ',1000,after$' roundless 1000 "$LATE"
expect_error "one that comes 112 MB late is warned of" 124 'could not be put in time order' roundless 14000 "$LATE"
expect_error "as is one in the round after a round that was cut" 124 'could not be put in time order' roundless 7000 "round\n$LATE"
expect_match "a record that comes one round late takes its place" ',1000,after$' roundless 1000 "round\n$LATE"
expect_error "one that comes two rounds late is warned of" 124 'could not be put in time order' roundless 1000 "round\nround\n$LATE"
expect_match "as much in order needs no warning" ',14000,before$' roundless 14000 'comm after'
expect_error "two views are refused" 125 'choose one' pmu report --folded --flame

# Source and disassembly

line_of() { grep -n "line: $1" "$TESTS/report/program.c" | cut -d : -f 1; }
expect_match "srcline, with the call that was inlined" "^[0-9]+ program.c:$(line_of inlined) < program.c:$(line_of caller)" \
	table -s srcline -S alpha
expect_match "--annotate gives an instruction its share" "^ +80.00% +1 +$(printf %x "$alpha"): [a-z]" pmu report --annotate alpha
printf 'event e\nload 0 lib.so\nsample 1 %s\nsample 3 2**40\n' "$alpha" | forge unnamed.data
expect_match "and the function its share of all, named or not" '^# alpha in .*: 25.00% of e' \
	env COLUMNS=500 pmu report -i unnamed.data --annotate alpha
expect_match "with the source" 'sink = 1;' pmu report --annotate alpha
expect_match "and the call that was inlined" "inlined by program.c:$(line_of caller)" pmu report --annotate alpha
expect_error "a function without samples" 125 "no sample fell in 'last'" pmu report --annotate last
bare() { env PATH=/nowhere "$PMU" report "$@"; }
expect_match "without binutils, --annotate gives addresses" "^ +20.00% +1 +$(printf %x $((alpha + 1))): \\+0x1" bare --annotate alpha
expect_match "and a hint" '^# disassembly needs objdump' bare --annotate alpha
expect_match "so does srcline" "40.00% +lib.so\\+$(printf 0x%x "$alpha")" bare -s srcline
expect_match "with its hint" '^# note: source lines need addr2line' bare -s srcline
if need aarch64-linux-gnu-gcc; then
	aarch64-linux-gnu-gcc -O1 -g -fPIC -shared -o arm.so "$TESTS/report/program.c"
	printf 'event e\nload 0 arm.so\nsample 1 %s\n' "$(address arm.so alpha)" | forge arm.data
	expect_match "CROSS_COMPILE chooses objdump" '100.00% .*adrp' env CROSS_COMPILE=aarch64-linux-gnu- pmu report -i arm.data --annotate alpha
fi
expect_match "a missing addr2line is named" 'source lines need addr2line' env PATH=/nowhere "$PMU" report -s srcline

# Differences

forge_profile slower.data 3
forge_profile slower-ms.data 3*10**6
expect_output "--diff sees a program that is slower everywhere" \
	'old new change was is sym|50 ms 150 ms +100 ms 50.00% 50.00% alpha|20 ms 60 ms +40 ms 20.00% 20.00% beta' \
	text -i slower-ms.data --diff ms.data -s sym -S alpha,beta
expect_match "and gives the total first" '^# work in all: from 100 ms to 300 ms, \+200.0%' pmu report -i slower-ms.data --diff ms.data
expect_output "--diff as JSON" '[300,100,150,50,-100]' query '.events[0] | [.old_period, .period, (.rows[0] | .old, .new, .change)]' --diff slower.data
forge_profile huge.data 10**9
expect_output "large amounts take a unit" 'old new change was is sym|50.0 s 0.0 s -50.0 s 50.00% 50.00% alpha' text --diff huge.data -s sym -S alpha
expect_match "but not in CSV" '^work,50000000000,50,-49999999950,' pmu report --diff huge.data -x,
printf 'event work\ntask 300\nmap 0xa000 0x1000 0 //anon\nsample 5*10**5 0xa000\n' | forge again.data
forge_profile brief.data 10**5
cp root/tmp/perf-200.map root/tmp/perf-300.map
expect_match "JIT code is paired across pids" '\|1.2 ms 0.5 ms -0.7 ms .* \[JIT\] jitted' text -i again.data --diff brief.data
forge changed.data <<END
event work
comm one
load 0 lib.so
sample 40 $alpha $main+1
sample 70 $beta $beta+1 $beta+1 $main+1
sample 5 $gamma $main+1
END
expect_output "--diff puts the function that became slower first" 'work,20,70,50,beta' \
	sh -c 'pmu report changed.data --diff perf.data --symfs root -s sym -x, | sed -n 2p | sed "s/\(,50\),.*,/\1,/"'
expect_output "--diff --folded gives each stack's old and new weight" 'one;main;alpha 40 40
one;main;beta;alpha 10 0
one;main;beta;beta;beta 20 70
one;main;gamma_ 0 5' pmu report changed.data --diff perf.data --symfs root --folded -c one
expect_error "recordings of different events are not compared" 125 'no event in common' pmu report --diff events.data

# The screen

long=$(printf 'long%0300dname' 0)
echo "1000 10 $long" >root/tmp/perf-100.map
forge long.data <<END
event $long
event second
event third
comm fifteen-letters
map 0x1000 0x1000 0 //anon
map 0x2000 0x1000 0 /a/library-with-a-long-name.so.1
sample 10**12 0x1000 $(for _ in $(seq 60); do printf '0x1001 '; done)
use 0
$(for depth in $(seq 40); do echo "sample 10**12 $(for _ in $(seq "$depth"); do printf '0x1001 '; done)"; done)
sample 10**12 0x2000
lost 1
END
# A comment is one line, whatever its length.
widest() { pmu report -i long.data --symfs root "$@" >wide.out && awk '!/^#/ { most = length > most ? length : most } END { print most }' wide.out; }
for view in '' '-n --children' '-g caller' '-g callee' '--diff long.data' --header '-s pid,tid,cpu,dso,sym,addr' '-s srcline' "--annotate $long"; do
	case $view in
	*srcline | --annotate*) least=20 ;; # their rows have no long name
	*) least=70 ;;
	esac
	# shellcheck disable=SC2086 # a list of options
	expect_between "80 columns: $(echo "$view" | cut -c 1-30)" "$least" 80 widest $view
done
# WIDTH: the number of different places at which the last column starts
starts() {
	COLUMNS=$1 pmu report -i long.data --symfs root -e 'long*' >wide.out &&
		awk '!/^#/ { print length - length($NF) }' wide.out | sort -u | wc -l
}
expect_output "long names stay in their columns at 80" 1 starts 80
expect_output "and at 200" 1 starts 200
expect_match "where a file's name is whole" ' library-with-a-long-name.so.1 +\[unknown\]' cat wide.out
expect_between "and the rows fill the screen" 180 200 eval 'export COLUMNS=200; widest'
expect_match "COLUMNS widens it" "$long\$" env COLUMNS=500 pmu report -i long.data --symfs root
expect_match "CSV cuts nothing" ",$long\$" pmu report -i long.data --symfs root -x,

# 100 functions, of weights 1 to 100, and a loss.
awk 'BEGIN { for (n = 1; n <= 100; n++) printf "%x 1 function_%d\n", 4096 + n, n }' >root/tmp/perf-100.map
awk 'BEGIN { print "event e\ncomm c\nmap 0x1000 0x1000 0 //anon\nlost 1"; for (n = 1; n <= 100; n++) print "sample", n, 4096 + n }' |
	forge tall.data
# LINES OPTIONS: leaves the report on a terminal of that height in the file "screen", and prints its lines.
on_terminal() {
	TERM=vt100 script -qec "stty rows $1 cols 80; pmu report tall.data --symfs root $2" /dev/null | tr -d '\r' >screen &&
		awk '{ lines += length ? int((length + 79) / 80) : 1 } END { print lines }' screen
}
if need script; then
	for height in 24 50; do
		expect_between "a table fits a terminal of $height lines, with the prompt" $((height - 3)) $((height - 1)) on_terminal $height ''
		expect_match "it keeps the warning" '^# warning: .*lost' cat screen
		expect_match "and the hottest row" ' function_100$' cat screen
		expect_match "and counts the rest" "(^|[^0-9])$((100 - $(grep -c function_ screen))) more rows" cat screen
	done
	run on_terminal 24 '| cat'
	expect_output "a pipe gets every row" 100 grep -c function_ screen
	run on_terminal 24 -x,
	expect_output "so does CSV on a terminal" 100 grep -c function_ screen
fi

# Hostile names

forge_hostile
# Prints the number of characters that could command a terminal. Bad UTF-8 is an error.
controls() {
	pmu report -i hostile.data --symfs hostile "$@" >hostile.out 2>&1 && grep -q red hostile.out &&
		"$PYTHON" -S -c 'print(sum(c not in "\n\t" and not c.isprintable() for c in open("hostile.out", "rb").read().decode()))'
}
for view in '' --header --children '-g caller' '-g callee' --folded --flame '--script --header' '-x ,' --json \
	'--diff hostile.data' '-s sym,srcline'; do
	# shellcheck disable=SC2086 # a list of options
	expect_output "hostile names: $view" 0 controls $view
done
expect_output "hostile names: --annotate" 0 controls --annotate "$(printf '\033[31mred\007\rover')"
QUOTES="a;b,\"c\"\\d'"
expect_output "JSON gives a name back" "$QUOTES" query '.events[0].rows[1].sym' -i hostile.data --symfs hostile
expect_output "also one in UTF-8" "$(printf 'caf\303\251 %%s%%n')" query '.events[0].rows[4].sym' -i hostile.data --symfs hostile
from_csv() {
	pmu report -i hostile.data --symfs hostile -x, |
		"$PYTHON" -S -c 'import csv, sys; rows = list(csv.reader(sys.stdin)); print(len(rows), *set(map(len, rows)), rows[2][-1])'
}
expect_output "so does CSV, in whole rows" "7 7 $QUOTES" from_csv
frames() { pmu report -i hostile.data --symfs hostile --folded | awk -F ';' '{ print NF }' | sort -n | paste -s -d ' ' -; }
expect_output "a semicolon makes no frame" '2 2 2 2 2 7' frames

# Input and output

expect_output "the recording can be an argument" "$FOLDED" sh -c 'cd root && pmu report --symfs . --folded ../perf.data'
expect_output "-i - reads standard input" "$FOLDED" sh -c 'pmu report --symfs root --folded -i - <perf.data'
expect_output "a pipe is read where there is no perf.data" "$FOLDED" sh -c 'cd root && cat ../perf.data | pmu report --symfs . --folded'
expect_match "and where there is, the choice is stated" 'reading perf.data; for standard input' sh -c 'cat events.data | pmu report'
expect_output "-o" "$FOLDED" sh -c 'pmu report --symfs root --folded -o saved && cat saved'
cp perf.data precious.data
expect_error "-o may not name the recording" 125 'would overwrite' pmu script -i precious.data -o ./precious.data
expect_error "nor the old one of --diff" 125 'would overwrite' pmu report --diff precious.data -o precious.data
expect "and it is left as it was" cmp perf.data precious.data
expect_output "--header-only" 0 sh -c 'pmu report --header-only >header && grep -q "^# event: work" header && grep -v "^#" header | wc -l'

# The read is long because the symbols are slow to come.
slow_read() {
	{ sleep 0.6 && echo 'ffffffff81000000 T _text'; } >slow &
	TERM=vt100 script -qec "pmu report -i long.data --kallsyms slow $1" /dev/null
}
if need script; then
	printf 'event e\nsample 1 0xffffffff81000000\nround\nround\nsample 1 0x1000\n' | forge long.data pipe
	"$PYTHON" -S -c 'open("long.data", "ab").write(open("long.data", "rb").read()[-88:] * 60000)'
	mkfifo slow
	expect_match "a long read shows progress on a terminal" 'pmu: read [0-9]+%' slow_read ''
	expect_no_match "and nowhere else" 'pmu: read' slow_read '2>&1 | cat'
fi
expect_error "a full disk is an error" 125 'cannot write' sh -c 'pmu report >/dev/full'

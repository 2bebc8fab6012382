# shellcheck shell=sh
# tags: no-sanitize
# Nothing given is quietly ignored or misread: every view of `report` against every flag, units,
# terms, limits, text in CSV, and keys that were chosen to collide.

# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"
# shellcheck source=tests/record/lib.sh
. "$TESTS/record/lib.sh"
need python3 jq gcc nm readelf objdump addr2line || exit 0
export COLUMNS=300

# ---- Every view against every flag

# Three programs, each of which has its name in its command, its file and one function.
for name in wanted spare extra; do
	echo "static void OWN(void) {} void shared(void) { OWN(); } int main(void) { shared(); }" |
		gcc -DOWN="_ZN${#name}${name}3ownEv" -g -fPIC -shared -o $name.so -x c -
done
mkdir empty
printf 'ffffffff81000000 T _text\nffffffff81000100 T in_kernel\nffffffff81000200 T _etext\n' >symbols

# NAME PID CPU SECONDS PERIOD: seven samples in its own function, and one in `shared`
program() {
	own=$(address "$1.so" "_ZN${#1}${1}3ownEv") shared=$(address "$1.so" shared) main=$(address "$1.so" main)
	printf '%s\n' "time $4*10**9" "task $2 $2+1 $3" "comm $1" "load 0 $1.so" "sample $5 $shared $main+1"
	yes "sample $5 $own $shared+1 $main+1" | head -n 7
	echo "count $(($5 * 8))"
}

{ echo event first-event && program wanted 100 1 20 1000 && program spare 200 2 30 100; } >first
{ echo event extra-event && program extra 300 3 40 10; } >second
cat first second | forge whole.data
sed 's/^sample /&2*/' first second | forge old.data
forge extra.data <second
echo 'waits offcpu-time' | cat first second - | forge waits.data
sed 's/^sample [0-9]*/sample 1000/' first second | forge even.data
echo 'lost 5' | cat first second - | forge lossy.data
printf '%s\n' 'buildid [kernel.kallsyms] 0123456789' 'kernel 0xffffffff81000000' 'sample 1000 0xffffffff81000100' |
	cat first - second | forge kernel.data
echo 'void _text(void) {} void in_vmlinux(void) {}' | gcc -nostdlib -fPIC -shared -o vmlinux -x c -
printf '%s\n' "buildid [kernel.kallsyms] $(build_id vmlinux)" 'kernel 0xffffffff81000000' \
	"sample 1000 0xffffffff81000000+$(address vmlinux in_vmlinux)-$(address vmlinux _text)" |
	cat first - second | forge linked.data
echo 'static volatile int sink; static inline void tucked(void) { sink = 1; } void around(void) { tucked(); }' |
	gcc -O1 -g -fcf-protection=none -fPIC -shared -o inlined.so -x c -
printf 'load 0 inlined.so\nsample 1000 %s\n' "$(address inlined.so around)" | cat first - second | forge inlined.data

# What a flag must do. Each judges $OUT, beside the same view without the flag in $plain.
has() { grep -Eq -e "$1" "${2:-$OUT}"; }
adds() { has "$1" && ! has "$1" "$plain"; }
keeps() { has "$1" && ! has "$2" && has "$2" "$plain"; }
headless() { grep -Ev '^# (recording|host|event):' "$1"; }
heads() { [ "$(grep -c '^# event: extra-event' "$OUT")" = 1 ] && [ "$(headless "$OUT")" = "$(headless "$plain")" ]; }
as_plain() { cmp -s "$plain" "${1:-$OUT}"; }
saves() { [ ! -s "$OUT" ] && as_plain saved && rm saved; }
undoes_children() { as_plain && view --children >children && ! as_plain children && view --children --no-children | as_plain -; }

# shellcheck disable=SC2086 # a list of options
view() { pmu report -i "$recording.data" $view "$@"; }
without_accounts() { grep -Ev '^# ([a-z]+-event|warning|note|/[^ ]*|\[[^ ]*):|% named$|has no effect' "$1"; }

# CELL: prints what is wrong with the last run, if anything.
judge() {
	case $1$STATUS in
	x125) [ ! -s "$OUT" ] && has 'choose one of|are for|is for' "$ERR" || echo "it is refused for another cause" ;;
	0125) has 'no sample fell' "$ERR" || echo "it is refused for another cause" ;;
	[x0]*) echo "status $STATUS, wanted 125" ;;
	"$1$strictly")
		if [ ! -s "$ERR" ] || ! has 'has no effect' "$ERR"; then
			eval "$effect" 2>/dev/null || echo "it does not do this, and no line says '$flag has no effect': $effect"
		elif [ "$1" = y ]; then
			echo "it should be honoured, and not said to have no effect"
		elif [ "$(grep -c 'has no effect' "$ERR")" != 1 ] || ! has "$flag has no effect" "$ERR"; then
			echo "one line should say '$flag has no effect'"
		elif [ "$(without_accounts "$OUT")" != "$(without_accounts "$plain")" ]; then
			echo "it is said to have no effect, but has one"
		fi
		;;
	*) echo "status $STATUS under --strict, wanted $strictly" ;;
	esac
}

# A row is a flag, its argument, a cell for each view, the recording, the status under --strict, and
# what the flag must do. The views are those of the loop below, in its order.
#   y  honoured                  x  refused
#   -  honoured, or else named   0  honoured, which leaves --annotate no sample
#   .  the view's own flag, or one that the next row tries
cat >matrix <<'END'
--input            extra.data  yyyyyyyyyy  whole   0    keeps extra 'wanted|first-event'
--output           saved       yyyyyyyyyy  whole   0    saves
--sort             tid         yxxxxxxyxx  whole   0    adds '% +101 +wanted$'
--show-nr-samples  .           yyyy------  even    0    adds '% +7 .*wanted::own|wanted::own 7$'
--children         .           y------y--  whole   0    adds 'wanted.so +main$'
--no-children      .           y------y--  whole   0    undoes_children
--percent-limit    20          yyyyy--y--  whole   0    keeps wanted spare
--call-graph       caller      y..xxxxxxx  whole   0    adds 'caller, then what it calls'
--folded           .           yxx.xxxyxx  whole   0    adds '^wanted;main;shared;wanted::own (14000 )?7000$'
--flame            .           yxxx.xxyxx  whole   0    adds '<title>wanted::own \((from 0.0140 ms to )?0.00700 ms, 79.55%\)'
--script           .           yxxxx.xxxx  whole   0    adds '^spare +201 \[002\] +30\.00[0-9]+: +100 first-event'
--annotate         shared      yxxxxx.xxx  whole   0    adds 'shared in .*wanted.so: 11.36%'
--diff             old.data    yxxyyxx.xx  whole   0    adds '14 us +7 us +-7 us .*wanted::own|wanted::own (14000 7000$|.from 0.0140 ms to 0.00700 ms)'
--threads          .           yxxxxxxx.x  whole   0    adds '^ +800 +201 +spare +first-event'
--header-only      .           yxxxxxxxx.  whole   0    keeps '^# event: extra-event' wanted
--field-separator  ,           yxxxxxxyxx  whole   0    adds '^first-event,.*,7000,.*wanted::own$'
--json             .           yxxxxxxyxx  whole   0    adds ': 7000, .*"sym": "wanted::own"'
--header           .           yyyxxyyyyy  whole   0    heads
--event            extra-event yyyyyyyy--  whole   0    keeps extra 'wanted|first-event'
--comms            wanted      yyyyyyyy--  whole   0    keeps wanted spare
--dsos             wanted.so   yyyyyyyy--  whole   0    keeps wanted spare
--symbols          wanted::own yyyyyy-y--  whole   0    keeps wanted spare
--focus            wanted::own yyyyyy0y--  whole   0    keeps wanted spare
--ignore           spare::own  yyyyyy.y--  whole   0    has wanted && ! has spare::own && ! as_plain
--ignore           main        ......0...  whole   0    false
--time-quantum     1s          -xxxxxx-xx  whole   0    false
--pid              100         yyyyyyyy--  whole   0    keeps wanted spare
--tid              201         yyyyyyyy--  whole   0    keeps spare wanted
--cpu              2           yyyyyyyy--  whole   0    keeps spare wanted
--time             15,25       yyyyyyyy--  whole   0    keeps wanted spare
--symfs            empty       yyyyyy0y--  whole   124  adds 'have no name|\[wanted.so\]|\[unknown\]' && ! has 'wanted::own'
--kallsyms         symbols     yyyyyyyy--  kernel  0    adds 'in_kernel|first-event.* 100.0% named'
--vmlinux          vmlinux     yyyyyyyy--  linked  0    adds 'in_vmlinux|first-event.* 100.0% named'
--inline           .           yyyyyy-y--  inlined 0    adds 'tucked'
--inverted         .           yy---y----  whole   0    adds 'caller, then|first-event: .*wanted::own' || as_plain
--fields           comm,sym,ip xxxxxyxxxx  whole   0    keeps wanted::own first-event
--pprof            .           yxxxxxxxxx  whole   0    adds nanoseconds
--wall             .           yyyyyyy.xy  waits   0    has 'wanted|wall-clock' && ! has extra
--quiet            .           yyyyyyyyyx  whole   0    has wanted && ! has '^# '
--verbose          .           yyyyyyyyyy  whole   0    as_plain
--no-demangle      .           yyyyyyyy--  whole   0    keeps _ZN6wanted3ownEv 'wanted::own'
--strict           .           yyyyyyyyyy  lossy   124  as_plain
END
expect_equal "the matrix has a row for each flag of report" \
	"$(pmu report --help | sed -n 's/^  \(-.,\)\{0,1\} *\(--[a-z-]*\).*/\2/p' | sort | xargs)" \
	"$({ cut -d ' ' -f 1 matrix && echo --weight; } | sort -u | xargs)" # tracepoints.sh tries that with each view

before=''
for view in '' '-g caller' '-g callee' --folded --flame --script '--annotate shared' '--diff old.data' -T --header-only; do
	for recording in whole even lossy kernel linked inlined waits; do
		expect "${view:-the table} shows $recording.data" view
		cp "$OUT" $recording.plain
	done
	while read -r flag argument cells recording strictly effect; do
		# shellcheck disable=SC2295 # a pattern
		cell=${cells#$before} plain=$recording.plain
		cell=${cell%"${cell#?}"}
		[ "$cell" != . ] || continue
		set -- "$flag"
		[ "$argument" = . ] || set -- "$flag" "$argument"
		run view --strict "$@" </dev/null
		wrong=$(judge "$cell")
		if [ -z "$wrong" ]; then
			pass "${view:-the table} with $*"
		else
			fail "${view:-the table} with $*" "$wrong" || sed 's/^/     err| /;3q' "$ERR"
		fi
	done <matrix
	before="$before?"
done

for format in '-x,' --json; do
	expect_error "--header is refused with $format" 125 'header' pmu report -i whole.data --header $format
done
# 7,000, 1,000, 700 and 100 of 8,800
for limit in 1:4 1.2:3 8:2 11.4:1 79.5:1; do
	expect_output "--folded --percent-limit ${limit%:*} keeps ${limit#*:} stacks" "${limit#*:}" \
		sh -c "pmu report -i whole.data --folded --percent-limit ${limit%:*} | wc -l"
done

# ---- The environment

gcc -O1 -g -fPIC -shared -o lines.so "$TESTS/report/program.c"
printf 'event e\nload 0 lines.so\nsample 1 %s\n' "$(address lines.so alpha)" | forge lines.data
line=$(grep -n 'line: caller' "$TESTS/report/program.c" | cut -d : -f 1)
for view in '-s srcline' '--annotate alpha'; do
	# shellcheck disable=SC2086 # a list of options
	expect_match "$view finds its line under POSIXLY_CORRECT" "program.c:$line" env POSIXLY_CORRECT=1 pmu report -i lines.data $view
	# shellcheck disable=SC2086
	expect_output "and is otherwise the same" "$(cat "$OUT")" pmu report -i lines.data $view
done

# ---- Text in CSV

mkdir -p root/tmp
# TEXT: a recording whose event, command, file and function all have that name
forge_named() {
	printf '1000 10 %b\n' "$1" >root/tmp/perf-100.map
	printf '%s\n' "event \"$1\"" "comm \"$1\"" 'map 0x1000 0x1000 0 //anon' "map 0x2000 0x1000 0 \"/$1\"" \
		'sample 3 0x1000' 'sample 1 0x2000' | forge named.data
}
csv() { pmu report -i named.data --symfs root "$@" >named.csv && sed 1d named.csv; }

for text in '=1+1' '+1' '-1' '@SUM(1)'; do
	forge_named "$text"
	expect_output "report: an event, command or function named $text is text" "'$text,75.00,1,3,'$text,'$text" \
		csv -x, -s comm,sym -S "$text"
	expect_match "so is a file" ",25.00,1,1,'[${text%"${text#?}"}]" csv -x, -s dso
	expect_output "JSON has the name itself" "$text $text" \
		query '.events[0].rows[0] | .comm + " " + .sym' -i named.data --symfs root
done
expect_no_match "so has the table" "'@" pmu report -i named.data --symfs root
expect_output "a separator of ' still parts the fields" "\"'@SUM(1)\"'100.00'2'4'\"'@SUM(1)\"" csv -x "'" -s comm
forge_named '=a,b'
expect_output "the apostrophe goes inside the quotes" "\"'=a,b\",100.00,2,4,\"'=a,b\"" csv -x, -s comm
for text in '\t=1' '\r=1'; do
	forge_named "$text"
	expect_match "report: a name that begins with ${text%=1} is text" "^'[^,]*=1,100.00,2,4,'[^,]*=1\$" csv -x, -s comm
done
forge_named 'a=-1'
expect_output "a sign further in needs nothing" 'a=-1,100.00,2,4,a=-1' csv -x, -s comm
forge_named '# x'
expect_match "report: no row looks like a message" '^"# x",100.00,2,4,' csv -x, -s comm
printf 'event e\ntask 2**32-1\nsample 1 0x1000\n' | forge named.data
expect_output "an id of -1 stays a number" 'e,100.00,1,1,-1,-1,:-1' csv -x, -s pid,tid
expect_match "so does a fall" '^first-event,14000,7000,-7000,' pmu report -i whole.data --diff old.data -x,

# ---- Keys that collide

# A multiplication carries a change of the top bit nowhere, so a mix of the form x * K ^ x * K >> 32
# turns it into bits 63 and 31, which the next word can cancel whatever the seed.
printf '%x 10 %s\n' 0x1000 leaf 0x1010 inner 0x1020 middle 0x1030 outer >root/tmp/perf-100.map
forge stacks.data <<'END'
event e
comm c
map 0x1000 0x1000 0 //anon
chain 1 0x1000 0x1011 0x1021 0x1031
chain 20 0x1000 0x1011^2**63 0x1021^2**63^2**31 0x1031
chain 300 0x1000 0x1011 0x1021^2**63 0x1031^2**63^2**31
chain 4000 0x1000 0x1011^2**63 0x1021^2**31 0x1031^2**63^2**31
chain 1 0x1000 0x1011 0x1021 0x1031
END
expect_output "distinct stacks are never merged" 'c;[unknown];[unknown];[unknown];leaf 4000
c;[unknown];[unknown];inner;leaf 300
c;outer;[unknown];[unknown];leaf 20
c;outer;middle;inner;leaf 2' pmu report -i stacks.data --symfs root --folded
# 302 of 4,322
expect_match "nor in the table" '^e,0.00,0,0,6.99,inner$' pmu report -i stacks.data --symfs root --children -s sym -x,

need_events || exit 0

printf 'event e\nmap 0x1000 0x8000 0 //anon\nsweep 0x1000 0x8000\n' | forge names.data
# BIT: prints the milliseconds that a table of 32,768 names takes. Their words differ in that bit.
time_for_names() {
	"$PYTHON" -S - "$1" >root/tmp/perf-100.map <<-'END'
		import sys
		same, bit = 0x6161616161616161, int(sys.argv[1])
		names = [b""]
		for _ in range(15):
		    pairs = same << 64 | same, (same ^ 1 << bit ^ 1 << 31) << 64 | same ^ 1 << bit
		    names = [name + pair.to_bytes(16, "little") for name in names for pair in pairs]
		for index, name in enumerate(names):
		    sys.stdout.buffer.write(b"%x 1 %s\n" % (0x1000 + index, name))
	END
	pmu stat --value -e task-clock -- pmu report -i names.data --symfs root --percent-limit 1 -o /dev/null >nanoseconds &&
		echo $(($(cat nanoseconds) / 1000000))
}
expect_between "names that were chosen to collide take no longer than others" 0 $(($(time_for_names 59) * 4 + 100)) time_for_names 63

# ---- Text in stat's CSV

stat_csv() { pmu stat -x, -o - "$@"; }
for text in '=1+1' '+1' '-1' '@SUM(1)' '# x'; do
	cp "$(command -v touch-pages)" "./$text"
	stat_csv --per-thread -e "dummy/name='$text'/u" -- "./$text" 1 >row
	case $text in
	'#'*) expect_match "stat: no row looks like a message" '^"# x-[0-9]+",0,,' cat row ;;
	*) expect_output "stat: a thread or event named $text is text" "'$text-ID,0,,'$text" sed 's/-[0-9]*,0,/-ID,0,/; s/,[0-9]*,100.00,.*//' row ;;
	esac
done
echo '{"event": "page-faults:u", "count": 1000000000}' >baseline
expect_match "stat: a fall stays a number" ',-100\.000,,,' stat_csv -e page-faults:u --baseline baseline -- true

# ---- Terms

for event in "cpu-clock/name=''/" "cpu-clock/name=''/u" "cpu-clock/name=' '/" "{cpu-clock/name=''/}:u" cpu-clock/name=/; do
	for verb in stat record; do
		expect_error "$verb refuses $event" 125 'name' pmu $verb -e "$event" -- true
	done
done
expect_error "and says that the name is empty" 125 'empty' pmu stat -e "cpu-clock/name=''/" -- true

rate_of() { pmu record -q "$@" -- true && pmu report --header-only | sed -n 's/^# event: .*, //p'; }
while read -r event rate; do
	expect_output "in $event the last term wins" "$rate" rate_of -e "$event"
done <<'END'
cpu-clock/freq=100,period=2000000/u period 2000000
cpu-clock/period=2000000,freq=100/u period 10000000
page-faults/freq=100,period=7/u period 7
page-faults/period=7,freq=100/u frequency 100
page-faults/period=7,freq=100,period=9/u period 9
END
expect_near "and the samples follow it" 300 2 samples_in touch -e page-faults/freq=100,period=10/u -- touch-pages 3000

# ---- Limits

expect_output "4,096 events are counted" '4096 duration_time' stat_tally event -e "$(list_of duration_time 4096)" -- true
expect_error "4,097 are refused" 125 'more than 4,?096' pmu stat -e "$(list_of duration_time 4097)" -- true
expect_error "also from two lists" 125 'more than 4,?096' pmu stat -e "$(list_of duration_time 4096)" -e dummy:u -- true
expect_error "and by record" 125 'more than 4,?096' pmu record -e "$(list_of dummy:u 4097)" -- true

# ---- Units

while read -r unit arguments; do
	# shellcheck disable=SC2086 # a list of options
	expect_error "$arguments is refused" 125 "[^a-zA-Z]$unit([^a-zA-Z]|\$)" pmu $arguments -- true
done <<'END'
s    stat --max page-faults=5s
ms   stat --max page-faults=5ms
us   stat --max page-faults:u=5us
ns   stat -e page-faults:u --max page-faults:u=5000ns
s    stat --max peak_rss=5s
B    stat --max page-faults=5000B
KiB  stat --max page-faults=5KiB
MB   stat --max page-faults=5MB
GiB  stat --max task-clock=5GiB
GiB  stat --max duration_time=5GiB
GB   stat --max user_time=5GB
ns   stat -r 2ns
B    stat -r 2B
B    stat --warmup 2B
KiB  stat -I 1KiB
KiB  stat -I 10 --interval-count 1KiB
KiB  stat --timeout 1KiB
ms   record -e page-faults:u -c 5ms
KiB  record -e page-faults:u -c 1KiB
us   record -e cpu-clock:u -F 1us
KiB  record -e cpu-clock:u -F 1KiB
B    record -e cpu-clock:u -F 99B
us   record -e cpu-clock:u -m 64us
ms   record -e cpu-clock:u --max-size 5ms
us   record -e cpu-clock:u --call-graph dwarf,8us
END

# About 3,000 faults and 12 MB, in more than a microsecond and less than 100 seconds.
while read -r verdict budget; do
	expect_status "--max $budget gives $verdict" "$verdict" pmu stat -e dummy:u --max "$budget" -- touch-pages 3000
done <<'END'
0    page-faults:u=4k
124  page-faults:u=2.9k
0    task-clock=100s
0    cpu-clock=100000ms
124  task-clock=1us
0    duration_time=100s
124  duration_time=1000ns
0    user_time=100s
0    system_time=100s
0    peak_rss=1GiB
0    peak_rss=1G
124  peak_rss=10MB
124  peak_rss=10000KiB
124  peak_rss=10000000B
END
expect_output "-c takes a multiple" 'period 2000' rate_of -e page-faults:u -c 2k
expect_output "so does -F" 'period 500000' rate_of -e cpu-clock:u -F 2k
expect "-m and --max-size take sizes" pmu record -e cpu-clock:u -m 64KiB --max-size 1MB -- true

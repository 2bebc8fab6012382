# shellcheck shell=sh
# Command lines that people and tools type for perf give what perf gives.

# shellcheck source=tests/stat/lib.sh
. "$TESTS/stat/lib.sh"

F=page-faults:u

expect_error "stat record is refused by name" 125 'no .stat record' pmu stat record -- true
expect_match "cycles:P asks for precision" 'precise_ip=[1-3]' pmu list --encode cycles:P
expect_match "list has descriptions" '^ +(yes|no) +task-clock +[A-Za-z]' pmu list software
expect_match "but not with --no-desc" '^ +(yes|no) +task-clock$' pmu list --no-desc software

need_events && need perf || exit 0

# ---- stat

# TOOL OPTION...: the first field of CSV, for 1,000 pages in a child.
counted() {
	tool=$1
	shift
	"$tool" stat -x, -o counts "$@" -- sh -c 'touch-pages 1000; :' && grep ',.*faults' counts | cut -d, -f1
}
for options in "-e $F --inherit" "-e $F --no-inherit" "-e $F --no-merge" "-e $F -v" '-e faults --all-user'; do
	# shellcheck disable=SC2086 # a list of options
	expect_near "stat $options" "$(counted perf $options 2>/dev/null)" 40 counted pmu $options
done
! have_events kernel || expect_near "stat --all-kernel" "$(counted perf -e faults --all-kernel)" 20 \
	counted pmu -e faults --all-kernel

# TOOL: the names of the times that it prints, and the lines of any counts.
figures() { "$1" stat -n -- true 2>&1 | grep -E '^ +[0-9<]' | grep -Eo 'elapsed|user|sys|^ +[0-9,<]+ .*|msec.*' | xargs; }
expect_equal "stat -n has the times, and no count" "$(figures perf)" "$(figures pmu)"
if need_events cpu; then
	sockets() { "$1" stat -a --per-socket -x, -e dummy -- true 2>&1 | cut -d, -f1-5; }
	expect_equal "stat --per-socket" "$(sockets perf)" "$(sockets pmu)"
fi

# ---- Views, of a recording whose frames both tools name alike

perf record -q --no-bpf-event -N -B -e cpu-clock:u -F 2000 -g --sample-cpu -o perf.data -- split 100

# TOOL OPTION...: without the versions of symbols, which pmu leaves out; or its mark on a chain that reached the
# kernel's limit, as one in the dynamic loader can.
script_of() {
	tool=$1
	shift
	"$tool" script -i perf.data "$@" 2>/dev/null | sed 's/@@*GLIBC[_0-9.]*//; /\[truncated\]/d' >"$tool.out"
	[ -s "$tool.out" ] && cksum <"$tool.out"
}
while read -r options; do
	# shellcheck disable=SC2086 # a list of options
	expect_equal "script $options" "$(script_of perf $options)" "$(script_of pmu $options)"
done <<'END'
-F comm,tid,time
-F comm,pid,tid,cpu,time,period,event
-F +pid,-ip
-F ip
-G -F comm,ip,dso
END

# TOOL OPTION...: the stacks through heavy() and light(), from main() inwards or outwards.
stacks() {
	tool=$1
	shift
	"$tool" report -i perf.data --stdio -s comm "$@" 2>/dev/null | grep -E 'main;(heavy|light)$| (heavy|light);main' |
		sed -E 's/ .*;main;/ main;/; s/;main;.*/;main/' | sort
}
for options in '--no-children -g folded' '--no-children -g folded,0,caller,count' '--no-children -g folded,0.5,callee,period' \
	'--no-children -G -g folded'; do
	# shellcheck disable=SC2086 # a list of options
	expect_equal "report $options" "$(stacks perf $options)" "$(stacks pmu $options)"
done

share=$(perf report -i perf.data --stdio --no-children -g none -s sym 2>/dev/null | awk '$NF == "heavy" { print $1 + 0 }')
# FIELD COMMAND...: that field of the first line that ends in heavy.
heavy() {
	field=$1
	shift
	"$@" >view && tr , ' ' <view | awk -v field="$field" '$NF == "heavy" { print $field + 0; exit }'
}
expect_near "report -g graph,0.5,caller" "$share" 0.01 heavy 2 pmu report -i perf.data --stdio -g graph,0.5,caller
expect_near "report -G" "$share" 0.01 heavy 2 pmu report -i perf.data -G
expect_near "report -t ," "$share" 0.01 heavy 2 pmu report -i perf.data -t ,
expect_near "report -q" "$share" 0.01 heavy 1 pmu report -i perf.data -q
expect_output "which has only rows" "" sed '/^ *[0-9.]*% /d' view
expect_no_match "a threshold of 50% drops light()" light pmu report -i perf.data -g graph,50,caller
expect_error "a word that -g lacks is named" 125 "not 'fractal'" pmu report -i perf.data -g fractal

if need objdump; then
	# TOOL: the address of the hottest instruction.
	hottest() {
		"$1" annotate -i perf.data --stdio heavy 2>/dev/null | grep -E '^ *[0-9]+\.[0-9]+[% ]' | sort -rn -s |
			sed -nE '1s/.* ([0-9a-f]+):.*/\1/p'
	}
	expect_equal "annotate" "$(hottest perf)" "$(hottest pmu)"
fi
cp perf.data perf.data.old
expect_near "diff takes perf.data.old and perf.data" "$share" 0.01 heavy 7 pmu diff
expect_near "or two files" "$share" 0.01 heavy 8 pmu diff perf.data perf.data.old

# ---- record, as perf reads it

samples() {
	pmu record -q -e $F -c 100 -o made.data "$@" touch-pages 2000 && perf script -i made.data -F period | grep -c 100
}
for option in -z -z3 --compression-level=1 --aio --aio=2; do
	expect_between "record $option changes no result" 19 22 samples "$option"
done
first_time() {
	pmu record -q -e $F -c 10 -o made.data "$@" -- true && perf script -i made.data -F time | sed -n '1s/://p'
}
expect_near "record -k CLOCK_REALTIME" "$(date +%s)" 60 first_time -k CLOCK_REALTIME
expect_near "record -k boottime" "$(cut -d ' ' -f 1 /proc/uptime)" 60 first_time -k boottime
switches() {
	pmu record -q -e cpu-clock:u -o made.data "$@" -- sleep-often 20 &&
		perf script -i made.data --show-switch-events 2>/dev/null | awk '/SWITCH OUT *$/ { n++ } END { print n + 0 }'
}
expect_between "record --switch-events has each sleep" 19 25 switches --switch-events

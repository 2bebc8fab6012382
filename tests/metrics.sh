# shellcheck shell=sh
# tags: full
# stat -M, --topdown, --min and list --metrics. The answers come from the evaluator in tests/metrics,
# or were worked out by hand. metrics-table.sh checks the table itself.

# shellcheck source=tests/fake/lib.sh
. "$TESTS/fake/lib.sh"
# shellcheck source=tests/metrics/lib.sh
. "$TESTS/metrics/lib.sh"

F=page-faults:u

# 'KEY...': those values of each metric in the file "counts", on one line and rounded to 3 places.
metrics() {
	grep '"metric" *:' counts | values "$@" |
		awk '{ for (i = 1; i <= NF; i++) if ($i ~ /^-?[0-9.]+$/) $i = sprintf("%.3f", $i) + 0; print }' |
		paste -sd';' -
}

# 'KEY...' ARGUMENT...: the same from a run on the host.
hosted() {
	keys=$1
	shift
	pmu stat -j -o counts "$@" && metrics "$keys"
}

# TEXT COUNT
repeat() { yes "$1" | head -n "$2" | tr -d '\n'; }

# ---- list --metrics

# CORE KEY...: those values of each metric that the core has.
listed() {
	core=$1
	shift
	pmu list --metrics --cpu "$core" --json >listing && grep -v '"available": false' listing | values "$@"
}

expect_match "list gives a metric's kind, group and unit" '^l1d_cache_mpki metric MPKI.* per 1000 instructions$' \
	listed cortex-a53 name kind group unit
expect_match "and its formula, in the core's events" 'ld_dep_stall.*cpu_cycles' listed cortex-a53 formula
expect_no_match "terms are not listed" '^(ki|room|where_)' listed neoverse-n2 name
expect_no_match "nor is a metric offered that the core lacks" '^(retiring|dtlb_mpki)$' listed cortex-a53 name
expect_match "the text names metrics" 'frontend_bound' pmu list --metrics --cpu zen4
expect_status "an unknown core is refused" 125 pmu list --metrics --cpu no-such-core

# WANTED: holds the listed formulas against those of its answers that need no condition.
listed_formulas() {
	grep -v '^[^ ]*+' "$1" >plain
	for core in $(cut -d ' ' -f 1 plain | uniq); do
		listed "$core" name formula | sed "s/^/$core $core /"
	done >formulas
	evaluator listed formulas >got && differ plain got
}
expect_output "the listed formulas give what was worked out by hand" "" listed_formulas by-hand
have_answers=
if need_shared events/metrics.tsv; then
	expect "the vendors' formulas parse" vendors_answers && have_answers=1
	expect_output "the listed formulas equal the vendors', on every core" "" listed_formulas answers
fi

# ---- The boards, where an instruction takes one cycle and most events are dead

cat >common.sh <<'END'
. "$TESTS/stat/lib.sh"
metric() { stat_values 'metric value status' "$@" >all && grep -E '^[a-z]' all | grep ' .* '; }
expect_near "ipc is 1.00" 1 0.005 pmu stat --value -M ipc -- run-instructions 20000000
expect_match "and exact" '^ipc .* exact$' metric -M ipc -- run-instructions 20000000
expect_match "the metric of a dead event is withheld" '^l1d_cache_mpki null not-(counted|supported)$' \
	metric -M ipc,l1d_cache_mpki -- run-instructions 20000000
END
on_board arm64 --pmus big-little --put common.sh <<'END'
# The command starts on the first kind of core. Both kinds have the same id here.
pmu() { taskset 1 "$(which pmu)" "$@"; }
. ./common.sh
# KEY OPTION...: that value of each metric, after its kind of core.
kinds() { stat_values "metric core $@" | awk '$1 == "ipc" { print $2, $3 ~ /^[a-z]/ ? $3 : sprintf("%.2f", $3) }' | xargs; }
MOVING='run-steps spin 5 cpu 2 spin 5'
expect_output "a task that moves has a row for each kind of core" "armv8_cortex_a53 1.00 armv8_cortex_a72 1.00" \
	kinds value -M ipc -- $MOVING
expect_error "the second is held to a floor too" 124 'a72.*floor' pmu stat --min ipc=1.1 -M ipc -- $MOVING
expect "but not if the task was never there" pmu stat --strict --min ipc=0.9 -M ipc -- run-steps spin 5
expect_output "nor a kind that -C leaves out" "armv8_cortex_a72 exact" kinds status --strict -C 2 -M ipc -- $MOVING
expect "also in a formula" pmu stat --strict -C 0 -M x=inst_retired/cpu_cycles -- $MOVING
pmu stat -j -r 3 -M ipc -o saved -- $MOVING
expect_output "a baseline has each kind" "armv8_cortex_a53 pass armv8_cortex_a72 pass" \
	kinds verdict -r 3 -M ipc --baseline saved --max-regression 1 -- $MOVING
expect_output "-a has each kind" "armv8_cortex_a53 1.00 armv8_cortex_a72 1.00" \
	kinds value -a -M 'ipc=instructions:u/cycles:u' -- $MOVING
END
on_board armv7 --put common.sh <<'END'
. ./common.sh
six='six=(r8:u+r8:k+r8)/(r11:u+r11:k+r11)'
expect_match "six events on four counters give an estimate" '^six (1|1\.0.*|0\.9.*) scaled$' \
	metric -M "$six" -- run-instructions 100000000
expect_match "which --exact makes exact" '^six (1|1\.00.*|0\.99.*) exact$' \
	metric --exact -M "$six" -- run-instructions 20000000
END

# ---- The user's formulas

need_events || exit 0

while IFS='|' read -r formula value; do
	expect_output "$formula is $value" "x $value exact" hosted 'metric value status' -M "x=$formula" true
done <<END
$F/$F|1
2+3*$F/$F|5
(2+3)*$F/$F|5
10 - 4 - $F/$F|5
$F/$F/4/2|0.125
 0.5 * ( $F + $F ) / $F |1
$F/$F - 3|-2
min($F,2)+max(3,$F/$F)|5
max(min(7,$F),0)|7
END
expect_between "a formula counts its events" 2 2.3 pmu stat --value -M "k=$F/1000" -- touch-pages 2000
expect_between "a small value keeps its digits" 2e-9 2.3e-9 pmu stat --value -M "k=$F/1e12" -- touch-pages 2000
expect_match "in the text too" '^ +0\.000002[0-2][0-9] +k$' pmu stat -M "k=$F/1e9" -- touch-pages 2000
expect_output "blanks, CRLF and letter case do not matter" "a 1;b 2" \
	hosted 'metric value' -M "$(printf ' a = MIN(Page_Faults:u, 1)\r\n, b=2*%s\r\n/%s\r' $F $F)" true
expect_output "a list is not split at a function's comma" "a 1;b 2" \
	hosted 'metric value' -M "a=min($F,1),b=min($F,2)" true
expect_output "-M may be repeated" "a 1;b 2" hosted 'metric value' -M "a=$F/$F" -M "b=2*$F/$F" true
expect_output "a division by zero gives no value" "null undefined" hosted 'value status' -M "x=$F/dummy:u" true
expect_output "even inside min" "null undefined" hosted 'value status' -M "x=min(1,$F/dummy:u)" true
expect_output "but a true 0 is one" "0 exact" hosted 'value status' -M "x=dummy:u/$F" true
expect_no_match "the text has no nan" '\<(nan|inf)\>' pmu stat -M "x=dummy:u/dummy:u" true
expect_status "--strict fails on it" 124 pmu stat --strict -M "x=$F/dummy:u" true

# FORMULA: prints the formula from the place that the error's caret is under.
pointed_at() {
	pmu stat -M "x=$1" true 2>said
	[ $? = 125 ] && awk '/^ *\^/ { print substr(last, index($0, "^")) } { last = $0 }' said
}
expect_output "an error points at a stray operator" '*2' pointed_at 'cs+*2'
expect_output "at an unknown name" 'no_such+1' pointed_at 'cs/no_such+1'
expect_output "at a bracket too many" ')+1' pointed_at '(cs))+1'
expect_output "at a missing operator" '7' pointed_at 'cs 7'
expect_output "at a minus without spaces" 'cs-faults' pointed_at '1+cs-faults'
for formula in '' 'cs+' '(cs' 'min(cs)' 'min(cs,1,2)' 'cs%2' '1.2.3*cs' 'x+cs'; do
	expect_error "'x=$formula' is refused" 125 '^pmu: ' pmu stat -M "x=$formula" touch ran
done
expect "before the command runs" test ! -e ran
expect_error "an unknown metric is named" 125 no_such pmu stat -M no_such true

long="1$(repeat +0 485)0*$F/$F"
expect_output "a formula may have 1,000 characters" 1 hosted value -M "x=$long" true
expect_error "and no more" 125 '1,?000' pmu stat -M "x=0$long" true
expect_output "brackets may nest 16 deep" 1 hosted value -M "x=$(repeat '(' 16)$F/$F$(repeat ')' 16)" true
expect_error "and no deeper" 125 16 pmu stat -M "x=$(repeat '(' 17)$F/$F$(repeat ')' 17)" true

# ---- Gates and comparisons

K="k=$F/1000"
expect "a metric between --min and --max passes" pmu stat -M "$K" --min k=1.5 --max k=2.5 -- touch-pages 2000
expect_error "one over --max gives 124" 124 '^pmu: .*\<k\>' pmu stat -M "$K" --max k=1.5 -- touch-pages 2000
expect_error "so does one under --min" 124 '^pmu: .*\<k\>' pmu stat -M "$K" --min k=2.5 -- touch-pages 2000
expect "--min takes an event" pmu stat -e $F --min $F=2000 -- touch-pages 2000
expect_status "and holds it to the floor" 124 pmu stat -e $F --min $F=3000 -- touch-pages 2000
for gate in --min --max; do
	expect_status "no value meets no $gate" 124 pmu stat -M "x=$F/dummy:u" $gate x=0 true
done
expect_match "--compare gives a metric's change" '^k;k 9[0-9]' \
	hosted 'metric change' -r 2 -M "$K" --compare -- touch-pages 2000 ::: touch-pages 4000
expect "a baseline is saved" pmu stat -j -o saved -r 2 -M "$K" -- touch-pages 2000
expect_match "--baseline gives a metric's change" '^k 9[0-9]' \
	hosted 'metric change' -r 2 -M "$K" --baseline saved -- touch-pages 4000
expect_status "a metric's growth fails a gate" 124 \
	pmu stat -r 2 -M "$K" --baseline saved --max-regression k=50 -- touch-pages 4000
echo 1000 3000 >sizes
expect_between "-r gives the mean" 2 2.4 pmu stat --value -r 2 -M "$K" -- \
	sh -c 'read -r size rest <sizes; echo "$rest" >sizes; exec touch-pages "$size"'

# ---- Every core, under the fake kernel

need_fake || exit 0
if [ "$(uname -m)" != x86_64 ]; then
	skip_unavoidable "metrics under the fake kernel" "it fakes every vendor's cores only on x86"
	exit 0
fi
expect "pmu.c links with the fake kernel" fake_compile_pmu || exit 0

A53='weighted midr=0x410fd034' A76='weighted midr=0x414fd0b1' N2='weighted midr=0x410fd493'
ICELAKE='weighted intel=0x706e5 counters=12' ZEN4='weighted zen=0xa10f11 no-slots'

# CORE [CODE=WEIGHT...]: from now on events count as the file "weights" says, but for those given.
weigh() {
	FAKE_WEIGHTS=$(awk -v core="$1" 'NR == FNR { weight[$1] = $2; next }
		$1 == core { gsub(/-/, "_"); if ($2 in weight) printf " %s=%s", $3, weight[$2] }' weights events)
	shift
	export FAKE_WEIGHTS="$*$FAKE_WEIGHTS"
}

# MACHINE 'KEY...' OPTION...
faked() {
	machine=$1 keys=$2
	shift 2
	on "$machine" stat -j -o counts "$@" -- touch-pages 100 && metrics "$keys"
}

# WANTED, with lines CASE CORE MACHINE on standard input: counts each metric that it has for a case.
sweep() {
	: >got
	while read -r name core machine; do
		wanted=$(awk -v name="$name" '$1 == name { printf "%s%s", n++ ? "," : "", $2 }' "$1")
		[ -n "$wanted" ] || continue
		weigh "$core"
		case $name in
		*+whole-cores) ticking "$machine" 1 -a -M "$wanted" ;;
		*) on "$machine" stat -j -o counts -M "$wanted" -- touch-pages 100 ;;
		esac
		case $machine in
		*alderlake*) grep -E "\"core\" *: \"($core|cpu_$(echo "$core" | sed 's/.*p$/core/; s/.*-e$/atom/'))\"" counts ;;
		*) cat counts ;;
		esac | grep '"metric" *:' | values metric value | sed "s/^/$name /" >>got
	done
	differ "$1" got
}

# Gives each case a machine, from the first id of its core in the tables. The two architectures have none.
cat "$ROOT/events/arm.def" "$ROOT/events/intel.def" "$ROOT/events/amd.def" | awk -F '"' '
	function two(digits) { return substr("0" digits, length(digits)) }
	NR == FNR {
		if (!/^PMU_/ || split($4, id, ":") < 3 || id[3] == "")
			next
		sub(/ .*/, "", $2)
		sub(/[-, ].*/, "", id[3])
		model = two(id[3])
		low = substr(model, 2) (id[4] ~ /^5-/ ? 5 : 0)
		if (id[1] == "arm")
			machines[$2] = "slots=6 midr=0x" id[2] "0f" id[3]
		else if (id[1] == "amd")
			machines[$2] = "no-slots zen=0x" (id[2] == 17 ? 8 : id[2] == 19 ? "a" : "b") \
			               substr(model, 1, 1) "0f" low
		else
			machines[$2] = (id[1] ~ /-/ ? "alderlake " : "") "intel=0x" substr(model, 1, 1) "06" low
		next
	}
	split($0, word, " ") && word[2] in machines {
		machine = machines[word[2]]
		print word[1], word[2], "weighted counters=64", machine (machine !~ /midr/ ? "" : /early/ ? 2 : 3),
		      /smt/ ? "smt cpus=4" : ""
	}' - cases >machines

expect_output "counts give what was worked out by hand" "" sweep by-hand <machines
if [ -n "$have_answers" ]; then
	grep -Ev '^armv[78] ' answers >identified
	expect_output "every metric of every core equals the vendor's" "" sweep identified <machines
fi

weigh neoverse-n2
expect_output "r1p0 is not before r0p3" 32 faked 'weighted midr=0x411fd490' value -M retiring
expect_output "the width comes from caps/slots" 12 \
	faked 'weighted midr=0x410fd410 slots=10' value -M frontend_bound
expect_no_match "and without it there is no share" '"value" *: -?[0-9]' \
	eval 'on "weighted midr=0x410fd410" stat -j -M frontend_bound true; :'
expect_match "list shows this machine's metrics" 'bad_speculation' on "$N2" list --metrics
expect_output "a vendor's group has its metrics" "frontend_stalled_cycles;backend_stalled_cycles" \
	faked "$N2" metric -M Cycle_Accounting
expect_output "a formula may use a metric" 3 faked "$N2" value -M 'twice=2*ipc'

weigh cortex-a53
expect_match "a group gives what the core has of it" '^l1d_tlb_mpki;l1i_tlb_mpki$' faked "$A53" metric -M tlb
expect_error "a metric that it lacks names the event, and the nearest" 125 'br_mis_pred_retired.*-M branch$' \
	on "$A53" stat -M branch_mpki true
expect_error "in place of top-down, it offers stalls" 125 '\<stalls\>' on "$A53" stat --topdown true
expect_error "on Zen 3 it names no event of Arm's" 125 'for stalled issue slots.*zen3' on 'zen=0xa00f11 no-slots' stat --topdown true
expect_error "a maker's own group names that maker's event" 125 'event topdown-fe-bound' on 'zen=0xa00f11 no-slots' stat -M TopdownL1 true

# ---- Groups and statuses

# MACHINE OPTION...: prints the codes that were counted, a group to a word.
groups() {
	rm -f log
	machine=$1
	shift
	FAKE_LOG=log on "$machine" stat -o counts "$@" -- touch-pages 100 &&
		sort -k 2 log | awk '{ group[$1] = group[$1] "," $2 } END { for (n in group) print group[n] "," }' |
		sort | xargs
}

# CODES...: succeeds if each such pair is within one of the groups on standard input.
together() {
	tr ' ' '\n' >found
	for pair; do
		grep ",${pair%+*}," found | grep -q ",${pair#*+}," || return
	done
}

weigh cortex-a76
expect_output "a metric's events are one group" ,3,4, groups "$A76" -M l1d_cache_miss_ratio
expect_output "shared events are counted once" ,11,3,4,8, groups "$A76" -M ipc,l1d_cache_mpki,l1d_cache_miss_ratio
groups "$A76 counters=4" -M cache >groups.txt 2>&1
expect "where they take turns, each metric is still within a group" \
	together 3+4 3+8 1+14 1+8 17+16 17+8 37+36 37+8 <groups.txt
FIVE='x=(r1+r2+r3+r4)/r5' # (137 + 174 + 211 + 248) / 285
expect_output "a metric that fits is exact" "2.702 exact" faked "$A76" 'value status' -M "$FIVE"
expect_output "one that does not is an estimate" "2.702 scaled" faked "$A76 counters=4" 'value status' -M "$FIVE"
expect_status "which fails --strict" 124 faked "$A76 counters=4" value --strict -M "$FIVE"
expect_output "--exact makes it exact" exact faked "$A76 counters=4" status --exact -M "$FIVE"
expect_output "a plain user's metric is user-only" "1.5 user-only" faked "$A76 paranoid=2" 'value status' -M ipc
expect_output "a dead PMU gives no value" "null not-counted" faked "$A76 dead" 'value status' -M ipc
weigh cortex-a76 8=0
expect_output "the worst event decides, and only for its own metrics" "null not-counted;0.851 exact" \
	faked "$A76" 'value status' -M ipc,l1d_cache_miss_ratio

# ---- Mixed cores

weigh cortex-a53 +8=250000
expect_output "each kind of core has its own row" "1.5;2.5" faked 'weighted biglittle' value -M ipc
expect_match "which names it" 'a53.*;.*a72' metrics core
expect_match "a metric of one kind has a value only there" '^[^;]*a53 2.684(;[^;]*a72 null)?$' \
	faked 'weighted biglittle' 'core value' -M load_stalls
weigh cortex-a53
expect_output "a kind that the task never ran on has no row" "1.5 exact" faked 'weighted biglittle stays' 'value status' -M ipc
expect_error "but a metric that no other kind has is not passed over" 124 'never ran on that kind' \
	on 'weighted biglittle stays' stat -M 'x=l1d_cache_rd/cpu_cycles' --max x=9 true

# ---- Top-down

# MACHINE
last_line() { on "$1" stat --topdown -o text -- touch-pages 100 && grep . text | tail -n 1; }

weigh neoverse-n2
expect_output "--topdown gives four shares" \
	"frontend_bound 22.8 % exact;backend_bound 32.4 % exact;bad_speculation 12.8 % exact;retiring 32 % exact" \
	faked "$N2 counters=7" 'metric value unit status' --topdown
expect_match "it ends with the largest loss, and how to find it" '[Bb]ack.?end.*record -e stall_backend' last_line "$N2"
weigh neoverse-n2 3d=40000 3e=60000 3f=100000
expect_match "retiring is no loss" '[Ss]peculation.*record -e branch-misses' last_line "$N2"
weigh neoverse-n2 3d=4000 3e=296000
expect_match "a negative share is suspect" 'backend_bound -2.8 suspect' \
	faked "$N2 counters=7" 'metric value status' --topdown
weigh neoverse-n2 3d=204000
expect_output "shares that add up to 104.8% are not" "exact;exact;exact;exact" faked "$N2 counters=7" status --topdown
weigh neoverse-n2 3d=206000
expect_output "at 105.2% they are" "suspect;suspect;suspect;suspect" faked "$N2 counters=7" status --topdown
expect_match "the text says so" suspect on "$N2 counters=7" stat --topdown -- touch-pages 100
expect_status "and --strict fails" 124 on "$N2 counters=7" stat --strict --topdown -- touch-pages 100
weigh neoverse-n2 3d=154000
expect_output "as they are at 94.8%" "suspect;suspect;suspect;suspect" faked "$N2 counters=7" status --topdown
weigh zen4
expect_output "AMD's add up with the other thread's share" "15 exact;40 exact;5 exact;30 exact;10 exact" \
	faked "$ZEN4" 'value status' --topdown
expect_match "and name AMD's event" 'record -e de_no_dispatch_per_slot.backend_stalls' last_line "$ZEN4"
weigh icelake
expect_output "Intel's own names are fractions" "0.194 exact;0.403 exact;0.097 exact;0.306 exact" \
	faked "$ICELAKE" 'value status' -M TopdownL1
expect_match "and name Intel's event" 'record -e topdown.backend_bound_slots' last_line "$ICELAKE"

# ---- Outputs and targets

weigh cortex-a76
expect_output "JSON has a line for a metric" "ipc 1.5 per cycle exact" faked "$A76" 'metric value unit status' -M ipc
! need jq || expect_output "which is valid" 1.5 jq 'select(.metric) | .value * 1' counts
expect_match "the text has the value and the name" '1\.50.*\<ipc\>|\<ipc\>.*1\.50' on "$A76" stat -M ipc true
expect_match "CSV has a row" '^1\.50*,per cycle,ipc,' on "$A76" stat -x, -o - -M ipc true
expect_equal "as wide as an event's" 7 "$(awk -F , '$3 == "ipc" { print NF }' "$OUT")"
expect_near "--value prints only the metric" 1.5 0.001 on "$A76" stat --value -M ipc true
expect_match "-e counts beside -M" "\"event\" *: \"$F\"" on "$A76" stat -j -e $F -M ipc true
expect_output "-r gives one row" "ipc 1.5" faked "$A76" 'metric value' -r 3 -M ipc

for saved in 2:124 1.2:0; do
	echo "{\"metric\": \"ipc\", \"value\": ${saved%:*}, \"runs\": 9, \"stddev\": 0}" >saved
	expect_status "ipc of 1.5 against ${saved%:*}: only a fall is a regression" "${saved#*:}" \
		on "$A76" stat -r 2 -M ipc --baseline saved --max-regression 10 true
done
on "$A76" stat -j -r 2 -o saved --min ipc=1 true
expect_no_match "a metric's events are not missed in a baseline" 'cannot be compared' \
	on "$A76" stat -r 2 --min ipc=1 --baseline saved true
spread_columns() { on "$A76" stat -r 2 -o text -M ipc,cache,branch true && awk '/[+]-/ { print index($0, "+-") }' text | sort -u; }
expect_output "-r keeps the spreads in one column of 80" 71 spread_columns

# OPTION...
ticked() { ticking "$A76 cpus=8" 3 "$@" && metrics value; }
expect_output "-a gives one row" 1.5 ticked -a -M ipc
expect_output "--per-core gives one for each" "1.5;1.5;1.5;1.5" ticked -a --per-core -M ipc
expect_output "and names it" "S0-D0-C0;S0-D0-C1;S1-D0-C0;S1-D0-C1" metrics core

# An interval that ends in mid-burst has a value of its own, so the metric is of one event.
intervals() {
	pmu stat -j -o counts -I 100 -M "$K" -- sh -c 'touch-pages 2000; sleep 0.25; touch-pages 1000' &&
		metrics interval value | tr ';' '\n' | awk 'NF == 2 { rows++; sum += $2 } END { print (rows > 2) * sum }'
}
expect_between "-I gives each interval's own value" 3 3.6 intervals

mkfifo go
sh -c 'read -r _ <go; exec touch-pages 100' &
attached() { on "$A76" stat -j -o counts -M ipc -p "$1" -- sh -c 'echo >go; sleep 0.3' && metrics value; }
expect_output "-p gives a process's metric" 1.5 attached $!
kill $! 2>/dev/null || :

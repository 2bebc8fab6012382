# shellcheck shell=sh
# tags: full late no-sanitize
# pmu on the machines that people own, as tests/fake/machines.sh describes them. On each it gives the right
# figures and no warning; or it gives what the machine can, and says in one line what it cannot.
#
# There, for each 1,000 cycles, a command has 1,500 instructions, 300 branches of which 180 are taken, and
# 15 refills of the L1 data cache. tests/fake/kernel.c has the other rates.

# shellcheck source=tests/fake/lib.sh
. "$TESTS/fake/lib.sh"

# Linux 7.3 throttles a whole group, and logs only its leader. A board shows that, so the fake need not.
on_board arm64 --kernel newest --fault throttle <<'EOF'
pmu record -c 100000 -e '{cycles,cycles:u}' -- run-instructions 100000000 2>said
expect_match "the leader of a group is throttled" 'warning: cycles: throttled' cat said
expect_match "and so is its member" 'warning: .*cycles:u.*: throttled' cat said
expect_no_match "neither is complete" '"complete": true' pmu report --json
EOF

need_fake && need gzip taskset || exit 0
if ! taskset -c 0 true 2>/dev/null; then
	skip_unavoidable "checks on named machines" "CPU 0 may not be used"
	exit 0
fi
expect "pmu.c links with the fake kernel" fake_compile_pmu || exit 0

# The known work is counted by single-stepping it.
can_step() { [ "$(uname -m)" = x86_64 ]; }
can_step || skip_unavoidable "list --verify on named machines" "the fake kernel steps only x86-64"

# The kernel patches its own code as the first event of a kind opens, which takes longer than most of these
# commands. So one of each stays open.
pmu stat -o /dev/null -- sleep 180 2>/dev/null &
keeper=$!

# ---- The commands that the documents show

mkdir -m 777 shown shown/bin
cp pmu-fake shown/pmu
cp pmu-fake shown/bin/pmu
head -c 30000 "$ROOT/pmu.c" >shown/pmu.c
printf '#!/bin/sh\nexec run-instructions 20000000\n' >shown/program
printf '#!/bin/sh\nexec split 200\n' >shown/bin/python3
printf '#!/bin/sh\nshift\nexec "$@"\n' >shown/bin/ssh
chmod +x shown/program shown/bin/*

# The board is the machine itself. What would run for ever gets a command, and what compresses pmu
# gets a smaller file. The last lines are those that the README has in its prose.
{
	sed -n -e '/`/d' -e 's/^    \(\$ \)\{0,1\}\(.*pmu \(stat\|record\|report\|top\|list\)\)/\2/p' "$ROOT/README"
	sed -n 's/^\(pmu [^#]*[^# ]\).*/\1/p' "$ROOT/docs/metrics.md"
	printf '%s\n' 'pmu stat -M cache,stalls -- ./program' 'pmu top -d 0.1 -- split 40'
} | sed -e 's/^cc .* && \(.*pmu\)/\1/' -e 's|/dev/shm/flight|flight -- split 40|' -e 's/-kf pmu$/&.c/' \
	-e 's/^\(.*\) PID \(.*\)/sleep 0.5 \& \1 $! \2/' >commands
expect_between "the documents show commands" 20 - grep -c . commands

# What a machine cannot do: MACHINE, COMMAND (patterns both), the exit status, and a regular expression for
# each line that says so, with | between them. The first row that matches holds.
cat >limits <<'END'
* paranoid=2|*record -a*|125|paranoid is 2
pi4*|*branches*|0|branches.*lacks
pi4*|*stat -- ls|0|branches.*lacks
pi4*|*stat --max*|0|branches.*lacks
pi[45]*|*--topdown*|125|topdown.*lacks
rock5b*|*--topdown*|125|topdown.*lacks
pi4*|*cache,stalls*|0|stalls
alderlake*|*cache,stalls*|0|stalls
zen4*|*cache,stalls*|0|stalls|l2_cache
graviton3*|*-M *cache*|0|l2_cache
zen4*|*-M *cache*|0|l2_cache
END

# MACHINE COMMAND Prints what is amiss with it. Notes on events that take turns, and on the modes that a
# plain user may count, come on top of the limit's line.
faults_of() {
	wanted_status=0 limit=''
	while IFS='|' read -r machines pattern status words; do
		# shellcheck disable=SC2254 # patterns
		case "$1|$2" in $machines\|$pattern) wanted_status=$status limit=$words && break ;; esac
	done <../limits
	case $1 in
	*paranoid=*) fake "$1" as-nobody sh -c "$2" ;;
	*) fake "$1" sh -c "$2" ;;
	esac >../output 2>../messages
	status=$?
	[ $status = "$wanted_status" ] || echo "status $status, wanted $wanted_status"
	awk -v limit="$limit" -v user="${1#*paranoid=}" -v command="$2" '
		/warning/ { print; next }
		FILENAME ~ /output$/ || !/^pmu: / || / samples of / { next }
		/: scaled: / && command ~ /-M .*cache|--topdown/ { next }
		user == 2 && /paranoid is 2, which forbids measuring kernel mode/ { next }
		limit == "" || $0 !~ limit || ++lines > split(limit, causes, "|") { print }
		END { if (limit != "" && !lines) print "nothing matches /" limit "/" }' ../output ../messages
}

# MACHINE
try_commands() (
	cd shown || exit
	rm -f perf.data* flight* ./*.json ./*.svg ./*.gz
	PATH=$PWD/bin:$PATH
	while read -r line <&3; do
		case "$1|$line" in
		*--verify*) can_step || continue ;;
		*paranoid=*) ;;
		*' -a '*) is_root || continue ;;
		esac
		faults=$(faults_of "$1" "$line")
		if [ -z "$faults" ]; then pass "'$1': $line"; else fail "'$1': $line" "$faults"; fi
	done 3<../commands
)

for machine in pi4 pi5 rock5b graviton3-guest alderlake-laptop zen4-guest; do
	try_commands "$machine"
	try_commands "$machine paranoid=2"
done

# ---- Figures

# MACHINE ARGUMENT... Counts a short command into `rows`.
count() {
	machine=$1
	shift
	: >rows
	on "$machine" stat -j -o rows "$@" -- run-instructions 40000000
}

# MACHINE NAMES ARGUMENT... Prints the metrics that match, to two digits; and a status that is in doubt.
metrics() {
	machine=$1 names=$2
	shift 2
	count "$machine" "$@" && values metric value status <rows | awk -v names="^($names)$" '
		$1 ~ names {
			printf "%s%s", shown++ ? " " : "", $2 == "null" ? "none" : sprintf("%.2g", $2 > 0 && $2 < 0.01 ? 0 : $2)
			printf "%s", $3 ~ /^(exact|scaled|user-only)$/ ? "" : ":" $3
		}'
}

shares='frontend_bound|backend_bound|bad_speculation|retiring'
while IFS='#' read -r machine options names wanted; do
	for user in '' ' paranoid=2'; do
		# shellcheck disable=SC2086 # a list of options
		expect_output "'$machine$user': stat $options" "$wanted" metrics "$machine$user" "$names" $options
	done
done <<END
pi4#-M ipc,cache#ipc|l1d_cache_mpki|l2_cache_mpki#1.5 10 4
pi5#-M ipc,cache#ipc|l1d_cache_mpki|l2_cache_mpki#1.5 10 4
pi5#-M branch,stalls#branch_mpki|.*_stalled_cycles#4 10 30
graviton3-guest#-M ipc,cache#ipc|l1d_cache_mpki#1.5 10
zen4-guest#-M ipc,cache#ipc|l1d_cache_mpki#1.5 10
zen4-guest#--topdown#$shares|smt_contention#20 40 5 30 5
alderlake-laptop#-M ipc,cache#ipc|l2_cache_mpki#1.5 1.5 4 4
alderlake-laptop#--topdown#$shares#20 33 6.7 40 20 30 10 40
rock5b#-M ipc,cache#ipc|l1d_cache_mpki|l2_cache_miss_ratio#1.5 1.5 10 0.2 10 0.2
rock5b#-M ipc,cache --exact#ipc|l1d_cache_mpki|l2_cache_miss_ratio#1.5 1.5 10 0.2 10 0.2
graviton3-guest#--topdown#$shares#23 50 7.4 20
pi4#-M cache,stalls#l1d_cache_mpki|l2_cache_mpki#10 4
zen4-guest#-M cache,stalls#l1d_cache_mpki#10
lunarlake-laptop#--topdown#$shares#20 33 6.7 40
arrowlake-desktop#--topdown#$shares#20 33 6.7 40
END

# MACHINE EVENT
status_of() {
	count "$1" -e "task-clock,$2" && values event status <rows | awk -v event="$2" '$1 == event { print $2 }'
}

# ---- Zeros: under a hypervisor a table vouches for nothing

while IFS='|' read -r machine event wanted; do
	expect_match "'$machine': a 0 of $event is $wanted" "^$wanted\$" status_of "$machine" "$event"
done <<'END'
zen4-guest|l2_cache_req_stat.ic_fill_miss|(partial|not-counted)
graviton3-guest|l2d_cache_refill_rd|(partial|not-counted)
graviton3-guest|l2d_cache_refill|(partial|not-counted|not-supported)
graviton3-guest vendor=QEMU product=KVM_Virtual_Machine|l2d_cache_refill_rd|(partial|not-counted)
graviton3-guest board=linux,dummy-virt|l2d_cache_refill_rd|(partial|not-counted)
pi5|memory_error|exact
pi5 filtered=3|l1d_cache_refill|not-counted
pi5 filtered=4|L1-dcache-loads|not-counted
alderlake-laptop filtered=81d0|cpu_core/loads/|not-counted
END
for machine in zen4-guest graviton3-guest; do
	expect_error "'$machine': a filtered event meets no budget" 124 l2_cache_mpki \
		on $machine stat -M ipc --max l2_cache_mpki=0.1 -- run-instructions 40000000
done
expect "an event that passes the filter meets one" count zen4-guest --max l1d_cache_mpki=11

# ---- Mixed cores

expect "metrics on mixed cores are exact under --exact" count rock5b --strict --exact -M ipc,cache
expect "so they are beside a watchdog, on the kind with fewer counters" \
	count 'alderlake-laptop counters2=4' --strict --exact -M ipc,cache,branch

# ---- Intel: a share is a whole 255th of the slots

tight='alderlake-laptop stays tight-loop'
expect_output "shares of 0 are true, and one just below is clamped" "0 20 0 80" metrics "$tight" "$shares" --topdown
expect "so --strict passes" count "$tight" --strict --topdown
expect_output "a top-down event's 0 is true if slots moved" exact status_of "$tight" cpu_core/topdown-bad-spec/
expect_match "and not if they did not" '^(partial|not-counted)$' \
	status_of "$tight filtered=400" cpu_core/topdown-bad-spec/

# ---- Branches: 20 for each 100 instructions, of which 12 are taken

# MACHINE Prints that figure, and whether the text calls them taken.
branches() {
	count "$1" -e instructions,branches && on "$1" stat -e instructions,branches -- true 2>said &&
		values count event <rows | awk -v taken="$(grep -c taken said)" '
			/ instructions/ { all = $1 }
			/branches/ { printf "%.0f%s", 100 * $1 / all, taken ? " taken" : "" }'
}
for machine in pi5 graviton3-guest 'pi5 paranoid=2' rock3a 'rock5b linux=601'; do
	expect_output "'$machine': branches are br_retired" 20 branches "$machine"
done
expect_output "an A53 has only taken branches, and says so" "12 taken" branches pi3

# MACHINE
verified_branches() { on "$1" list --verify | grep branches; }
counted_branches() { on "$1" list --verify --json | grep -m 1 '"name": "[^"]*branches' | values counted; }
if can_step; then
	expect_match "--verify finds an A53's branches to be the taken ones" taken verified_branches pi3
	expect_no_match "and an A76's to be all" 'taken|absent|wrong|dead' verified_branches 'pi5 linux=612'
	expect_between "the known work has branches that are not taken" \
		"$(($(counted_branches pi3) * 5 / 4))" - counted_branches 'pi5 linux=612'
fi
expect_error "--verify fails if it could verify nothing" 124 'device tree' on no-pmu list --verify
expect_error "also for want of permission" 124 'paranoid is 4' on 'pi4 paranoid=4' list --verify

# ---- Codes that the driver does not list

for event in r3f stall_slot armv8_pmuv3_0/event=0x3f/; do
	expect_output "a guest counts $event, which KVM hides" exact status_of graviton3-guest $event
done
expect_match "a raw code that the core lacks is tried, and its 0 is not believed" '^(partial|not-counted)$' \
	status_of pi4 r3f

# ---- Default events

expect_match "a default event that a working PMU lacks is a note" 'branches.*lacks' \
	on pi4 stat --strict -- run-instructions 40000000
expect_status "one that was asked for fails --strict" 124 count pi4 --strict -e instructions,branches

# ---- Time in interrupts

on 'pi5 interrupts=40' stat -e task-clock,user_time -- split 150 >said 2>&1
expect_no_match "time in interrupts is not blamed on children" 'children|SIGCHLD' cat said
expect_match "it is named" interrupt cat said
expect_match "children that rusage lacks still are" 'children' \
	on pi5 stat -e task-clock,user_time -- run-steps ignored spin 1000

# ---- Sampling

# MACHINE OPTION... Prints the rows of a plain user's report.
skidded() {
	machine="$1 paranoid=2"
	shift
	cd shown && fake "$machine" as-nobody ./pmu record -e cycles:u "$@" -- split 50 &&
		fake "$machine" as-nobody ./pmu report --strict -s dso,sym
}
while IFS='|' read -r machine options; do
	# shellcheck disable=SC2086 # a list of options
	expect_no_match "'$machine': record $options gives a sample that skids to the user's pc, or to [skid]" \
		'warning|as root|kernel\.kallsyms|\[kernel\]|unknown' skidded "$machine" $options
done <<'END'
pi5|
pi5|-g
zen4-guest linux=703|
zen4-guest linux=703|-g
END

# The clock behind a fake counter runs on where its timer brings no sample: in the kernel, and while the
# host's own hypervisor has the CPU. A real counter of cycles stands still.
expect_no_match "cycles that come with no sample are not counted" warning \
	fake 'pi4 paranoid=2' as-nobody shown/pmu top -e cycles:u -d 5 -- \
	sh -c 'split 40; exec dd if=/dev/zero of=/dev/null bs=1M count=3000'

# MACHINE Prints the clock, in MHz, at which the period gives the 999 samples a second that are the default.
calibrated_for() {
	on "$1" record -- split 20 && on "$1" report --json | tr -d '\n' | tr '{' '\n' | values samples period |
		awk 'NF == 2 { print $2 / $1 * 947 / 1e6; exit }'
}
while read -r machine highest; do
	expect_near "'$machine': the period is for the highest clock" "$highest" 5% calibrated_for "$machine"
done <<'END'
pi4 1800
pi5 2400
rock5b 2400
alderlake-laptop 4700
graviton3-guest 2600
END

if need_root; then
	expect_no_match "idle CPUs, whose cycles stop, raise no alarm" warning \
		on 'graviton3-guest cpus=64' record --strict -a -- split 100
fi
kill $keeper

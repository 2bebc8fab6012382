# shellcheck shell=sh
# Checks that run on the host and on a 32-bit board, with tracefs mounted.

enter=raw_syscalls:sys_enter
reads=syscalls:sys_enter_read
writes=syscalls:sys_enter_write
count() { pmu stat --value -o value "$@" 2>/dev/null && cat value; }
count_copy() { count "$@" -- dd if=/dev/zero of=/dev/null bs=7 count=100; }

cp "$(command -v sleep-often)" ./napper
pmu record -q -e sched:sched_process_exec,sched:sched_switch,$enter -o own.data -- ./napper 5 1000
pmu script -i own.data -F pid,event,trace >own
pid=$(awk '{ print $1; exit }' own)
expect_match "a dynamic string, and a number" "exec: filename=./napper pid=$pid old_pid=$pid \$" cat own
expect_between "a fixed string, in each sleep" 4 5 grep -c "prev_comm=napper prev_pid=$pid .*prev_state=1 " own
expect_match "an array" 'sys_enter: id=[0-9]+ args=[{]([0-9]+,){5}[0-9]+[}] $' cat own
expect_no_match "-F -trace leaves them out" = pmu script -i own.data -F -trace

pmu record -q -e raw_syscalls:sys_exit --filter 'ret < 0' -o failed.data -- sh -c 'cd /none; cd /none' 2>/dev/null
pmu script -i failed.data -F trace >failed
expect_match "a negative word" ' ret=-2 $' cat failed
expect_no_match "record keeps only what passes a filter" 'ret=[0-9]' cat failed

expect_output "stat counts only what passes" 200 count_copy -e raw_syscalls:sys_exit --filter 'ret == 7'
expect_output "two filters must both hold" 0 \
	count_copy -e raw_syscalls:sys_exit --filter 'ret == 7' --filter 'ret != 7'
expect_output "a filter on a string" 2 \
	count -e sched:sched_process_exec --filter 'filename ~ "*napper"' -- sh -c './napper 1; ./napper 1; :'
if [ -d /sys/kernel/tracing/events/syscalls ]; then
	expect_output "as in perf, a filter is for each event of its -e" '100 100' \
		count_copy -e $reads,$writes --filter 'count == 7'
	expect_output "and for no other" '0 100' \
		count_copy -e $reads --filter 'count == 9' -e $writes --filter 'count == 7'
fi
expect_error "an unknown field is refused" 125 "refuses the filter 'none == 1'" \
	pmu stat -e $enter --filter 'none == 1' -- true
for events in '' '-e page-faults' "-e page-faults,$enter"; do
	# shellcheck disable=SC2086 # a list of words
	expect_error "a filter after '$events' is refused" 125 'filter must follow' \
		pmu stat $events --filter 'id == 1' -- true
done

# The two copies read and write 100 times 7 bytes, and 30 times 50 bytes. No other call returns either.
# By a path, as busybox's shell would run its own dd with no exec.
ln -s "$(find /usr/bin/dd /bin/dd 2>/dev/null | head -n 1)" dd
pmu record -q -e raw_syscalls:sys_exit --filter 'ret == 7 || ret == 50' -o copies.data -- \
	sh -c './dd if=/dev/zero of=/dev/null bs=7 count=100 status=none; ./dd if=/dev/zero of=/dev/null bs=50 count=30 status=none' 2>/dev/null
copies() { pmu report copies.data -x, -c dd "$@" >copies.csv && sed 1d copies.csv | cut -d, -f3- | xargs; }
expect_output "-s FIELD gives a row for each value" '200,200,7 60,60,50' copies -s ret
expect_output "--weight FIELD weighs each sample by it" '60,3000,50 200,1400,7' copies -s ret --weight ret
expect_output "under any key" '260,4400,dd' copies -s comm --weight ret
# The function that fires it changes while anything else listens to the same tracepoint.
folded_weight() { pmu report copies.data --folded --weight ret | awk '/^dd;/ { sum += $NF } END { print sum }'; }
expect_output "and in folded stacks" 4400 folded_weight
expect_match "and in --script" ' 50 raw_syscalls:sys_exit' pmu script -i copies.data -F period,event --weight ret
pmu record -q -e raw_syscalls:sys_exit --filter 'ret == 7' -c 10 -o tenths.data -- \
	./dd if=/dev/zero of=/dev/null bs=7 count=1000 status=none 2>/dev/null
tenths() { pmu report tenths.data -x, -s comm --weight ret | sed 1d | cut -d, -f4; }
expect_between "a sample of every tenth call weighs for ten" 13700 14000 tenths
for view in -T --header-only; do
	expect_match "$view says that --weight has no effect" 'weight has no effect' sh -c "pmu report copies.data $view --weight ret; true"
done
for flag in -s --weight; do
	expect_error "$flag refuses a field that the tracepoint lacks" 125 absent pmu report copies.data $flag absent
done
expect_match "-s takes a string" ',1,1,./napper$' pmu report -i own.data -e sched:sched_process_exec -s filename -x,
expect_match "a key wins over a field of its name" ",$pid,napper\$" pmu report -i own.data -e sched:sched_process_exec -s pid -x,

# Which interrupt fires most? /proc/interrupts is read inside the recording, and outside it. A board has
# its timer among those, and a PC its disk.
# BEFORE AFTER: prints the count and the name of each, the most frequent first.
fired() {
	awk '$1 ~ /^[0-9]+:$/ { for (i = 2; $i ~ /^[0-9]+$/; i++) sum[$NF] += FILENAME == ARGV[1] ? -$i : $i }
		END { for (name in sum) print sum[name], name }' "$1" "$2" | sort -nr
}
cat /proc/interrupts >first
pmu record -q -a -e irq:irq_handler_entry -o irq.data -- sh -c 'cat /proc/interrupts >before
	sleep-often 500 100; for _ in $(seq 100); do echo >>synced; sync synced; done
	cat /proc/interrupts >after'
cat /proc/interrupts >last
pmu report irq.data -s name -x, | sed -n 2p >most
name=$(cut -d, -f5 most)
times=$(fired before after | awk '{ print $1; exit }')
if [ "${times:-0}" -lt 50 ]; then
	skip_unavoidable "which interrupt fires most" "neither the timer nor the disk has a numbered interrupt here"
else
	# Linux 7.3 at times gives no sample for a few, also to perf. pmu must then have counted them as lost.
	lost=$(pmu report irq.data --json 2>/dev/null | sed -n 's/.*"lost": \([0-9]*\), "throttled": [0-9]*, "complete".*/\1/p')
	expect_between "under half of the interrupts are lost" 0 $((times / 2)) echo "$lost"
	expect_between "-s name puts the interrupt that fires most first, with its count" $((times - lost)) \
		"$(fired first last | awk -v name="${name##* }" '$2 == name { most = $1 } END { print most + 0 }')" cut -d, -f3 most
fi

expect_error "a task's sched_wakeup is not exact, as it is of those that it wakes" 124 'suspect: .*does the waking' \
	pmu stat --strict -e sched:sched_wakeup -- ./napper 1
expect_status "nor is it in the library" 124 count-steps sched:sched_wakeup sleep 1
expect_no_match "but not that of whole CPUs" 'does the waking' pmu stat -a -e sched:sched_wakeup -- ./napper 1
expect "wake-ups that the kernel counts for both tasks are no loss" \
	pmu record --strict -e sched:sched_wakeup_new -o woken.data -- sh -c '(:); (:); (:); :'
expect_match "and each is counted once" '"samples": 3, "period": 3, "counted": 3, "lost": 0,' pmu report woken.data --json

by_count() { pmu stat -o sorted -e "$1" -- sh -c '(:); (:); (:); :' && awk '$2 ~ /^sched:.*(exec|fork)$/ { print $1, $2 }' sorted | xargs; }
expect_output "a pattern's rows are sorted by count" '3 sched:sched_process_fork 1 sched:sched_process_exec' by_count 'sched:sched_process_*'

# None of these can fire in an interrupt, which would count for whichever task it came upon.
glob='sched:sched_process_exe*,sched:sched_process_for*,signal:signal_del*'
all=$(cd /sys/kernel/tracing/events && echo sched/sched_process_exe* sched/sched_process_for* signal/signal_del* | wc -w)
expect_match "those of a pattern that counted zero take one line" \
	"^ +0 +each of $((all - 1)) other tracepoints" pmu stat -e "$glob" -- ./napper 1
expect_match "also in an interval" "^ +0 +each of $((all - 1)) other tracepoints" \
	pmu stat -I 5000 -e "$glob" -- ./napper 1
expect_match "one that was named has its own" '^ +0 +signal:signal_deliver' \
	pmu stat -e signal:signal_deliver -- ./napper 1
expect_output "and JSON has them all" "$all" \
	sh -c "pmu stat --json -e '$glob' -- ./napper 1 2>&1 | grep -c '\"event\" : \"s[a-z]*:'"

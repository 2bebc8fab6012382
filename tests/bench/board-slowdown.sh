# shellcheck shell=sh
# The slowdowns on the arm64 board, whose time is a count of instructions. Its one CPU also runs the recorder.

perf='perf record -q --no-bpf-event -N -B'
for job in 'script 20' 'xz 2'; do
	for recorder in '' 'pmu record -q' "$perf" 'pmu record -q -g' "$perf -g" "$perf --call-graph dwarf"; do
		# shellcheck disable=SC2086 # lists of words
		yes | $recorder ${recorder:+-o slowed.data --} sh turns.sh $job 2>/dev/null |
			awk 'NR > 1 { time[NR] = $1 } END { for (i = int(NR / 2) + 1; i <= NR; i++) sum += time[i]; print sum }'
	done | xargs
done

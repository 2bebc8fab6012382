# shellcheck shell=sh
# The part of the benchmark that runs on the arm64 board, where cost is a count of instructions.
# Each line is a name and its figures.

user() { pmu stat --value -e instructions:u -- "$@" 2>/dev/null; }

# The recorder's own thread, in both modes, for each further sample.
per_sample() {
	for rounds in 1 3; do
		pmu stat --value --no-inherit -e instructions -- "$@" -e page-faults:u -c 1 --call-graph fp \
			-m 1024 -o per-sample.data -- touch-pages 10000 $rounds 2>/dev/null
	done | awk 'NR == 1 { first = $1 } END { printf "%d\n", ($1 - first) / 20000 }'
}

echo "stat $(user pmu stat -- true) $(user perf stat -- true) $(user floor default true)"
echo "sample $(per_sample pmu record) $(per_sample perf record --no-bpf-event -N -B)"
echo "read $(read-cost)"
echo "papi $(./papi-cost)"

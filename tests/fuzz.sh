# shellcheck shell=sh
# tags: full no-sanitize timeout=10000
# Runs each libFuzzer target under ASan and UBSan. docs/fuzzing.md lists the variables.

need clang python3 zstd || exit 0
need_events || exit 0
# shellcheck source=tests/fuzz/seeds.sh
. "$TESTS/fuzz/seeds.sh"

seconds=${FUZZ_SECONDS:-2}
# Optimising takes longer than a short run does.
level=$((seconds > 10))
expect "the targets build" clang -O$level -g -fsanitize=fuzzer,address,undefined \
	-fno-sanitize-recover=all -I"$ROOT" "$TESTS/fuzz/targets.c" -o fuzzer || exit 0

# TARGET. libFuzzer's last lines name a finding, or count the executions.
fuzz() {
	case ${FUZZ_SECONDS:+timed}$1 in
	compressed) runs=60 ;;
	formulas | proc) runs=1000 ;;
	go | jitdump | tracepoints | baseline | values | kallsyms) runs=3000 ;;
	*) runs=-1 ;;
	esac
	FUZZ_TARGET=$1 UBSAN_OPTIONS=print_stacktrace=1 ../fuzzer -seed="${FUZZ_SEED:-1}" \
		-runs=$runs -max_total_time="$seconds" -timeout=20 -detect_leaks=0 -verbosity=0 \
		-print_funcs=0 -print_final_stats=1 -artifact_prefix="$BUILD/fuzz-$1-" seeds
}

mkdir -p "$BUILD"
for target in ${FUZZ_TARGETS:-recording elf unwind demangle events maps baseline \
	compressed go jitdump tracepoints formulas values proc kallsyms}; do
	mkdir -p "$target/seeds"
	cd "$target" || exit
	"seed_$target"
	expect_between "$target has seeds" 2 - sh -c 'find seeds -type f -size +0 | wc -l'
	expect_match "$target survives" 'number_of_executed_units: +[1-9]' fuzz "$target"
	[ -z "${FUZZ_SECONDS-}" ] || sed -n "s/.*number_of_executed_units: */$target: executions: /p" "$ERR"
	cd ..
done

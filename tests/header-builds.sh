# shellcheck shell=sh
# tags: full no-sanitize
# pmu.h, copied alone into a project: every dialect, its examples, and its copy of the kernel's ABI.

# shellcheck source=tests/fake/lib.sh
. "$TESTS/fake/lib.sh"

cp "$ROOT/pmu.h" .
strict='-Wall -Wextra -Wconversion -pedantic -Werror'

# Two translation units, of which the second has the implementation. Each argument is a line to put
# ahead of pmu.h.
write_project() {
	printf '%s\n' "$@" '#include "pmu.h"' 'const char *describe(void);' \
		'const char *describe(void) { return pmu_strerror(PMU_BUSY); }' >one.c
	printf '%s\n' "$@" '#include "pmu.h"' '#define PMU_IMPLEMENTATION' '#include "pmu.h"' \
		'#include "pmu.h"' '#include <signal.h>' 'const char *describe(void);' \
		'int main(void) { return puts(describe()) < 0; }' >two.c
}

build_project() {
	# shellcheck disable=SC2086 # a list of flags
	"$@" $strict -o project one.c two.c && ./project
}

# A strict -std with stdio.h first hides all that is not ISO C, whatever pmu.h defines later.
write_project '#include <stdio.h>'
while read -r compiler flags; do
	# shellcheck disable=SC2086 # a list of flags
	need "$compiler" && expect_output "$compiler $flags" "the PMU is busy" \
		build_project "$compiler" $flags
done <<'END'
gcc -std=c99 -O2
gcc -std=c11
clang -std=c99
clang -std=c11
musl-gcc -std=c99
g++ -std=c++11 -x c++ -O2 -Wold-style-cast
clang++ -std=c++11 -x c++ -Wold-style-cast
END

if need g++; then
	expect_output "C calls an implementation that C++ compiled" "the PMU is busy" sh -c '
		sed s/describe\(\)/\"\"/ two.c | sed s/main/unused/ | g++ -x c++ -c -o two.o - &&
		echo "int puts(const char *); int main(void) { return puts(describe()) < 0; }" |
			cat one.c - | gcc -x c -c -o one.o - && g++ -o mixed one.o two.o && ./mixed'
fi

# The guards are compiled in the user's file, under the user's warnings.
cat >guards.cc <<'END'
#include "pmu.h"
static pmu_counters set;
static pmu_region region = PMU_REGION("thrown");
static void by_macro() { PMU_SCOPE(&set, &region); throw 1; }
static void by_object() { pmu_scope guard(&set, &region); throw 1; }
int main()
{
	if (pmu_open(&set, "task-clock") != 0)
		return 2;
	try { by_macro(); } catch (int) {}
	try { by_object(); } catch (int) {}
	return region.calls != 2 || region.depth != 0;
}
END
$CC -c -DPMU_IMPLEMENTATION -o library.o -x c pmu.h
for compiler in g++ clang++; do
	# shellcheck disable=SC2086 # a list of flags
	need $compiler && expect "the guards compile under $compiler" \
		$compiler -std=c++11 $strict -Wold-style-cast -Wshadow -o guards guards.cc library.o &&
		need_events && expect "and an exception ends their region" ./guards
done
printf '%s\n' '#define PMU_IMPLEMENTATION' '#include "pmu.h"' 'int mine = (int)1.5;' >cast.cc
need g++ && expect_error "the user's own casts still warn" 1 'cast.cc:3.*old-style' \
	g++ -fsyntax-only -Werror=old-style-cast cast.cc

# NAME FILE... An example runs from its #define to the next line that is indented less, or a fence.
extract_examples() {
	name=$1
	shift
	cat "$@" | awk -v name="$name" '
		/^[ *\t]*#define PMU_IMPLEMENTATION$/ {
			file = name "-" ++count ".c"
			indent = substr($0, 1, index($0, "#") - 1)
		}
		/^```/ || !/^[ *\t]*$/ && substr($0, 1, length(indent)) != indent { file = "" }
		file { print substr($0, length(indent) + 1) >file }'
}

extract_examples example pmu.h
expect_equal "the header has its four examples" 4 "$(find . -name 'example-*.c' | grep -c .)"
for example in example-*.c; do
	# shellcheck disable=SC2086 # lists of words
	expect "$example compiles" $CC -std=c99 $strict -o example "$example" &&
		need_events && expect_match "$example runs" \
		'^([1-9]|at best )[0-9]* (ns|delivered)|^printing +task-clock +3 .* exact$' ./example
done

# The examples of the docs may use hardware events, so they get the PMU of the fake kernel.
extract_examples docs "$ROOT/README" "$ROOT"/docs/*.md
for example in docs-*.c; do
	# shellcheck disable=SC2086 # lists of words
	[ -f "$example" ] && need_fake &&
		expect "$example compiles" $CC -std=c99 $strict -fsyntax-only "$example" &&
		expect "$example links" fake_compile example -O0 "$example" &&
		expect "$example runs" fake '' ./example
done

if ! echo '#include <linux/perf_event.h>' | $CC -E - >/dev/null 2>&1; then
	skip "checks against linux/perf_event.h" "it is not installed"
	exit 0
fi
write_project '#include <linux/perf_event.h>' '#include <stdio.h>'
# shellcheck disable=SC2086 # a list of words
expect_output "beside linux/perf_event.h" "the PMU is busy" build_project $CC -std=c99

sed -n '/^.. ==== .* Kernel ABI/,/^struct pmu__attr/p' pmu.h | awk '
	{ name = $1 == "#define" ? $2 : $1; sub(/,$/, "", name) }
	sub(/^PMU__/, "", name) != 1 || name == "TYPE_OWN" { next }
	name ~ /^(TYPE|COUNT|SAMPLE|FORMAT|FLAG|RECORD|CONTEXT|EVENT)_/ && $3 !~ /BIT/ {
		print "CONSTANT(" name ")"
	}
	$3 ~ /^PMU__BIT/ { print "BIT(" name ", " tolower(name) ")" }' >names.h
expect_between "the constants were found" 80 - grep -c . names.h

check_abi() {
	compiler=$1
	shift
	$compiler -static -I. -o abi "$TESTS/header/abi.c" && "$@" ./abi all -
}

if grep -qs PERF_FORMAT_LOST /usr/include/linux/perf_event.h; then
	expect "the ABI is the kernel's" check_abi "$CC"
else
	skip_unavoidable "the ABI is the kernel's" "the kernel's headers are older than Linux 6.0"
fi
# Big-endian in 64 and 32 bits, and the two rules for aligning 64-bit fields in 32.
for target in s390x-linux-gnu:s390x powerpc-linux-gnu:ppc i686-linux-gnu:i386 \
	arm-linux-gnueabihf:arm riscv64-linux-gnu:riscv64; do
	need "${target%:*}-gcc" "qemu-${target#*:}" &&
		expect "and on ${target#*:}" check_abi "${target%:*}-gcc" "qemu-${target#*:}"
done

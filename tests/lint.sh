# shellcheck shell=sh
# tags: full no-sanitize timeout=420
# Format, static analysis and warnings, for the product and the tests.

findings=$PWD/findings
cd "$ROOT" || exit
c_files=$(find pmu.c pmu.h tests docs -name '*.[ch]' | sort)
scripts=$(find test.sh .ci tests -type f -exec grep -IlE '^#!/bin/(busybox )?sh|^# shellcheck shell=' {} +)

if need clang-format; then
	for file in $c_files; do
		expect "$file is formatted" clang-format --dry-run --Werror "$file"
	done
fi

if need shellcheck; then
	for file in $(printf '%s\n' "$scripts" tests/*.sh | sort -u); do
		expect "$file passes shellcheck" shellcheck -s sh -f gcc "$file"
	done
fi

for compiler in gcc clang; do
	need $compiler || continue
	expect "pmu.c is free of warnings under $compiler" \
		$compiler -fsyntax-only -Wall -Wextra -Wconversion -Werror pmu.c
	expect "pmu.h alone is free of warnings under $compiler" \
		$compiler -fsyntax-only -Wall -Wextra -Wconversion -Werror -DPMU_IMPLEMENTATION \
		-include pmu.h -x c /dev/null
done

# The analyzer's default budget of paths for each function would take many minutes on pmu.c.
tidy() {
	clang-tidy --quiet "$@" -- -I. -Wall -Wextra -Xclang -analyzer-config -Xclang max-nodes=30000 \
		>"$findings" 2>&1 && return
	grep 'error:' "$findings"
	return 1
}

if need clang-tidy; then
	expect "pmu.c passes clang-tidy" tidy pmu.c
	# Tests misbehave on purpose, and some include all of pmu.c: they get the checks of syntax only.
	for file in $c_files; do
		case $file in
		*/*.c) expect "$file passes clang-tidy" tidy --checks='-clang-analyzer-*,-cert-*' "$file" ;;
		esac
	done
fi

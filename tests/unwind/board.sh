# shellcheck shell=sh
# The part of tests/unwind.sh that runs on either board.

# shellcheck source=tests/unwind/checks.sh
. "$TESTS/unwind/checks.sh"
TURNS=500000

if [ "$(uname -m)" = aarch64 ]; then
	programs=arm64
	expect "the core signs pointers" grep -qw paca /proc/cpuinfo
	check_chain "signed return addresses" arm64/signed plain signal
	check_deep "frame pointers" arm64/pointers
	check_clock static arm64/signed
	check_chain "a 32-bit program" armv7/mixed signal siginfo
else
	programs=armv7
	check_chain "ARM and Thumb" armv7/mixed plain signal siginfo thread
fi
check_chain "shared library" $programs/shared plain signal thread
check_chain .debug_frame $programs/debug-frame siginfo
check_chain "no tables" $programs/no-tables signal thread
check_musl musl $programs/sort-copy $programs/sort-copy-stripped 20

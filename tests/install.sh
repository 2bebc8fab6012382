# shellcheck shell=sh
# tags: full late no-sanitize timeout=500
# A stranger's way in: from the tarball or a clone, outside the checkout, to a pmu that works.
# It starts late, to find the objects that the subject build has compiled.

# DIRECTORY [CONDITION...]
files() { (cd "$1" && shift && find . ! -type d "$@" | sort | xargs); }

# MANUAL DIRECTORY: the pages that are referred to and are not there, and then the number referred to.
pages_lacking() {
	{
		grep -Eo 'Pa ([a-z]+\.md|[A-Z]+$)' "$1" | cut -c 4-
		grep -Eoh '\]\([a-z]+\.[a-z0-9]+' "$2"/*.md | cut -c 3-
	} | sort -u >referred
	while read -r page; do
		[ -s "$2/$page" ] || echo "$page"
	done <referred
	wc -l <referred
}

# LABEL BINARY
check_commands() {
	expect_match "$1: list runs" page-faults "$2" list
	need_events || return 0
	expect_near "$1: stat counts" 10000 2% "$2" stat --value -e page-faults:u -- touch-pages 10000
	expect "$1: record runs" "$2" record -e cpu-clock:u -o installed.data -- split 200
	expect_match "$1: report names the function" heavy "$2" report -i installed.data
}

# LABEL SOURCE_DIRECTORY
check_install() {
	stage="$PWD/$1 stage"
	# The pmu under test is the same build, optimised.
	expect "$1: make install runs" \
		make -s -C "$2" install DESTDIR="$stage" PREFIX=/opt/pmu CFLAGS=-O0 || return
	pages=$stage/opt/pmu/share/doc/pmu
	expect_output "$1: it installs the binary, the header and the manual" \
		'./opt/pmu/bin/pmu ./opt/pmu/include/pmu.h ./opt/pmu/share/man/man1/pmu.1' \
		files "$stage" ! -path './opt/pmu/share/doc/pmu/*'
	expect "$1: and the notice of the event tables" cmp "$2/events/NOTICE" "$pages/NOTICE"
	expect_between "$1: and each page that the manual or another page refers to" 10 - \
		pages_lacking "$stage/opt/pmu/share/man/man1/pmu.1" "$pages"
	printf '%s\n' '#define PMU_IMPLEMENTATION' '#include <pmu.h>' \
		'int main(void) { return !pmu_strerror(-1); }' >user.c
	expect "$1: the installed header builds alone" "$CC" -I"$stage/opt/pmu/include" -o user user.c
	check_commands "$1" "$stage/opt/pmu/bin/pmu"
	expect "$1: make uninstall runs" make -s -C "$2" uninstall DESTDIR="$stage" PREFIX=/opt/pmu
	expect_output "$1: it leaves nothing" '' files "$stage"
}

if [ ! -e "$ROOT/.git" ]; then
	skip_unavoidable "installing from a clone" "this tree is not a git checkout"
elif need git && expect "the checkout clones" git clone -q "file://$ROOT" clone; then
	check_install clone clone
fi

need x86_64-linux-gnu-gcc aarch64-linux-gnu-gcc arm-linux-gnueabihf-gcc riscv64-linux-gnu-gcc || exit 0
release=pmu-$(pmu --version | grep -Eo '[0-9]+(\.[0-9]+)+')
expect "make dist runs" make -s -C "$ROOT" dist DIST="$PWD/dist" LAUNCHER=tests/compile-once || exit 0
expect_output "it gives the source, two presets for four architectures, and their checksums" \
	"./SHA256SUMS $(for name in arm64 armv7 riscv64 x86_64; do printf './%s ' "$release-$name" "$release-$name-board"; done)./$release.tar.gz" \
	files dist
expect_output "the checksums hold" 9 sh -c 'cd dist && sha256sum -c SHA256SUMS | grep -c OK'
for binary in dist/"$release"-*; do
	expect_no_match "$binary is static and stripped" 'INTERP|DYNAMIC|\.symtab' readelf -lS "$binary"
done
[ "$(uname -m)" != x86_64 ] || check_commands release "dist/$release-x86_64"

# Another directory, other file times and another umask; and one plain command, where the binaries
# above were linked from shared objects.
(umask 077 && tar xmf "dist/$release.tar.gz" --no-same-permissions)
expect "make dist runs from the tarball" \
	make -s -C "$release" dist DIST_TRIPLETS=aarch64-linux-gnu DIST_PRESETS=full
expect_output "and gives the same bytes" 2 grep -cFf "$release/dist/SHA256SUMS" dist/SHA256SUMS
check_install tarball "$release"

# shellcheck shell=sh
# tags: full timeout=400
# Whatever options made a recording, its report has perf's figures, or is marked or refused with the
# cause. And perf reads pmu's recordings as its own. Both hold for the system's perf and the newest.

# shellcheck source=tests/report/lib.sh
. "$TESTS/report/lib.sh"
# shellcheck source=tests/runtimes/conda.sh
. "$TESTS/runtimes/conda.sh"
need python3 jq zstd || exit 0

totals() { query '.events[] | [.samples, .period, .complete]' "$@"; }
# shellcheck disable=SC2002 # a pipe cannot seek
piped() { cat "$1" | totals -i -; }

# CAUSE FILE: it is refused, or a warning fails --strict and not every event is complete.
marked() {
	pmu report --json --strict -s dso,sym -i "$2" >ours.json 2>said
	case $? in
	124) jq -er 'select(any(.events[]; .complete | not)) | .warnings[]' ours.json >said ;;
	125) ;;
	*) false ;;
	esac && sed "s|$2||" said | grep -E -e "$1" && return
	cat said ours.json
	return 1
}

# Compression

# The last block straddles the first 128 KiB of output. Unless the frame is given an end, the zstd
# program stops there.
{ echo 'event e' && seq 1800 | sed 's/.*/sample & 0x1000/'; } >script
for form in zstd=81 zstd=83 'zstd=81 pipe' 'zstd=83 pipe big'; do
	# shellcheck disable=SC2086 # a list of options
	forge packed.data $form <script
	expect_output "the form '$form'" '[1800,1620900,true]' totals -i packed.data
	expect_output "the form '$form', through a pipe" '[1800,1620900,true]' piped packed.data
done
forge packed.data zstd=81 pipe <script
expect_error "a missing zstd is named" 125 'zstd.*(install|PATH)|(install|PATH).*zstd' \
	env PATH=/nowhere "$PMU" report -i packed.data
head -c -1500 packed.data >cut.data
expect "a cut in compressed data is marked" marked 'cut short' cut.data
sed 's/\x28\xb5\x2f\xfd/????/' packed.data >spoilt.data
expect "so is data that zstd rejects" marked 'damaged|cut short' spoilt.data

if need_shared perfdata/intel-pt-4.14.data; then
	expect "a hardware trace is not 0 samples" marked 'trace' "$SHARED/perfdata/intel-pt-4.14.data"
fi

need_events || exit 0

# NAME: judges by the perf that is first on PATH, in a directory of that name.
judge_by() {
	mkdir "$1"
	# shellcheck source=tests/perf-options/checks.sh
	(cd "$1" && WHICH=$1 && . "$TESTS/perf-options/checks.sh") | sed -E "s/^(FAIL|skip|ok  ) /&[$1 perf] /"
}

! need perf || judge_by system
if ! have apt-get; then
	skip_unavoidable "checks that use the newest perf" "it comes from Debian, and apt is not installed"
elif expect "the newest perf is at hand" "$TESTS/board/fetch" host newest-perf; then
	PATH=$(cat "$OUT"):$PATH
	expect_match "it is later than 6.18, and so has deferred call chains" 'version (6\.19|[7-9]\.|[1-9][0-9]\.)' perf --version
	judge_by newest
fi

# shellcheck shell=sh
# What the subjects of `report` share.

# The system's interpreter starts sooner than a version manager's wrapper.
PYTHON=$(PATH=/usr/bin:$PATH command -v python3)

# OUTPUT [OPTION...] <SCRIPT; see forge.py
forge() { "$PYTHON" -S "$TESTS/report/forge.py" "$@"; }

# FILE SYMBOL [NM]: its address, by binutils
address() { "${3:-nm}" "$1" | awk -v name="$2" '$3 == name { print "0x" $1; exit }'; }

build_id() { readelf -n "$1" | sed -n 's/.*Build ID: //p'; }

# RECORDING [OPTION...]: the table on one line, as "PERIOD KEY...|PERIOD KEY...", by sym by default
rows() {
	_recording=$1
	shift
	case " $* " in *" -s "*) ;; *) set -- -s sym "$@" ;; esac
	pmu report -i "$_recording" -x '\t' "$@" >rows.csv &&
		sed 1d rows.csv | cut -f 4- | tr '\t' ' ' | paste -s -d '|' -
}

# FILTER OPTION...: a part of the JSON report
query() {
	_filter=$1
	shift
	pmu report --json "$@" >query.json && jq -rc "$_filter" query.json
}

# Names that are markup, quotes, separators, terminal escapes and bad UTF-8, as a recording.
forge_hostile() {
	mkdir -p hostile/tmp
	printf '%b\n' '1000 10 </text><script>document.title="broken"</script>]]>&amp;' \
		'1010 10 a;b,"c"\\d'"'" '1020 10 \033[31mred\007\rover' '1030 10 bad\377\300\257\302\233end' \
		'1040 10 caf\303\251 %s%n' >hostile/tmp/perf-100.map
	forge hostile.data <<'END'
event <e>\x1b\x22\xff
host h\x1b[2J r\xff
comm c;\x1b]0\x3b\x0a<\x22\xfe
map 0x1000 0x1000 0 //anon
map 0x2000 0x1000 0 /no/<d>\x1b[1m\x0a\x22\xff
sample 6 0x1000 0x1011 0x1021 0x1031 0x1041 0x2001
sample 5 0x1010
sample 4 0x1020
sample 3 0x1030
sample 2 0x1040
sample 1 0x2000
END
}

# MOST: whether the file `ours` has every line of `theirs`, and at most so many more. pmu finishes
# the rare stack that perf gives up on.
ours_has_theirs() { diff theirs ours | awk -v most="$1" '{ print } /^</ || (/^>/ && ++more > most) { exit 1 }'; }

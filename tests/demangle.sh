# shellcheck shell=sh
# tags: full
# The demanglers: agreement with c++filt on real symbols, and refusal of hostile names.

expect "the filter builds" compile demangle "$TESTS/demangle.c" -O1 || exit 0

shown() { printf '%s\n' "$1" | ./demangle; }

accepts() { expect_output "$1" "$3" shown "$2"; }

refuses() { expect_output "refuses $1" "$2" shown "$2"; }

repeat() { awk -v text="$1" -v count="$2" 'BEGIN { while (count--) printf "%s", text }'; }

# A function template whose arguments each hold the one before twice. The first is A, or with
# "hidden" they lie in the result type of an enclosing function, which only a pack search visits.
doubling_cxx() {
	awk -v levels="$1" -v hidden="${2-}" 'BEGIN {
		digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
		for (i = 1; i <= levels; i++)
			types = types "FvS" substr(digits, i, 1) "_S" substr(digits, i, 1) "_E"
		if (hidden)
			print "_ZZ1fIiEFv1A" types "EDpS" substr(digits, i, 1) "_E1x"
		else
			print "_Z1fI1A" types "Evv"
	}'
}

# The same in Rust: each tuple refers back twice to the one before. Offsets have two digits.
doubling_rust() {
	awk -v levels="$1" 'BEGIN {
		digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
		name = "IC1fh"
		for (offset = 3; levels--; name = name "T" back back "E") {
			back = "B" substr(digits, int(offset / 62) + 1, 1) substr(digits, offset % 62 + 1, 1) "_"
			offset = length(name) - 1
		}
		print "_R" name "E"
	}'
}

for name in main _Z _R _ZN1a _Z9short _Z1fIS0_Evv _Z1fIT_Evv _ZNC1Ev _Z18446744073709551617a \
	_RNvC1au7caf_dma _RNvC1a _RC1a1b _RB_ _RNvB9_1a _RIC1fRL0_hE; do
	refuses "$name" "$name"
done

# Each hostile name follows a small one of the same shape, so it is the limit that refuses it.
accepts "nested C++ types" "_Z1fI$(repeat P 100)iEvv" "f<int$(repeat '*' 100)>"
refuses "over-deep C++ types" "_Z1fI$(repeat P 300)iEvv"
refuses "C++ types deep enough to overflow the stack" "_Z1fI$(repeat P 1000000)iEvv"
accepts "nested Rust types" "_RIC1f$(repeat R 100)hE" "f::<$(repeat '&' 100)u8>"
refuses "over-deep Rust types" "_RIC1f$(repeat R 300)hE"
refuses "a Rust path that contains itself" _RNvB_1a
accepts "many arguments" "_Z1fI$(repeat i 100)Evv" "f<$(repeat 'int, ' 99)int>"
refuses "too many arguments" "_Z1fI$(repeat i 2000)Evv"
accepts "many substitutions" "_Z1fI$(repeat 1A 100)Evv" "f<$(repeat 'A, ' 99)A>"
refuses "too many substitutions" "_Z1fI$(repeat 1A 300)Evv"
accepts "a name that just fits" "_Z16383$(repeat a 16383)" "$(repeat a 16383)"
refuses "a name one byte longer" "_Z16384$(repeat a 16384)"
accepts "C++ substitutions" "$(doubling_cxx 1)" "f<A, void (A, A)>"
refuses "exploding C++ substitutions" "$(doubling_cxx 35)"
accepts "a search for a pack" "$(doubling_cxx 1 hidden)" "f<int>((void (A, A))...)::x"
refuses "an exploding search for a pack" "$(doubling_cxx 35 hidden)"
accepts "Rust back references" "$(doubling_rust 2)" "f::<u8, (u8, u8), ((u8, u8), (u8, u8))>"
refuses "exploding Rust back references" "$(doubling_rust 60)"

# The source is `template <class T> void g(T &)`, given a lambda from inside `f<int>(int &)`.
# c++filt 2.40 shows g as taking int&.
accepts "a shared template parameter belongs to the function that uses it" \
	_ZZ1gIZ1fIiEvRT_EUlvE_EvS2_E1x \
	"g<f<int>(int&)::{lambda()#1}>(f<int>(int&)::{lambda()#1}&)::x"

need c++filt nm || exit 0

# What c++filt makes of standard input, less Rust's hashes.
reference() {
	cat >mangled
	c++filt -p <mangled >readable
	paste mangled readable |
		sed -E -e 's/::h[0-9a-f]{16}$//' -e '/^_R/s/([[:alnum:]_])\[[0-9a-f]+\]/\1/g' | cut -f 2
}

while read -r name; do
	accepts "$name" "$name" "$(echo "$name" | reference)"
done <<'EOF'
_Z3foov.isra.0.cold
_ZN12_GLOBAL__N_11fB5cxx11Ev
_ZTch0_v0_n24_N1A1fEi
_ZGVZ1fiE1x_0
_ZZ1fIiEvT_ENKUlT_E_clIcEEDaS1_
_ZN1AcvPT_IiEEv
_ZN1AlsIiEEvT_
_ZN1BCI21AEi
_ZZ1fIJicEEvDpOT_ENKUlvE0_clEv
_ZZ1fIRiEvOT_E1x
_Z1fIXadL_ZN1A1gEvEEXadL_Z1gvEELDnELc3ELin3ELm4ELb1EEvv
_Z1fIPFPFivEcEA3_PA4_iRA3_KcM1AKFvvREM1AiPDoFvvEA2_A3_iPKPFvvEDv4_fEvv
_ZZ1fIiJcEEvT_1IIXplstS0_mlsZT0_Li2EEEDTqugtngfp_fp_fp_Li1EEE1x
_ZZ1fI1AEv1IIXsr1BIT_E5valueEEE1x
_ZZ1fI1AEv1IIXsr3std1BIT_EE5valueEEE1x
_ZZ1fIiEvDTcldtfp_1cIiEEEDTcvi_Li1ELi2EEEDTscitl1ALi1EEEEDTixpp_fp_mmfp0_EE1x
_Z1fIDF16_CirVKiU3fooiu3barLf3f800000ELPi0EPDOLb1EEFvvEM1AKDoFvvOEJEEvv
_ZZ1fIKcA2_iEvRKT_RKT0_E1x
_ZZ1fvEd_NKUlvE_clEv
_ZZ1fvEs
_ZTC1A0_1B
_ZDC1a1bE
_Zli2_aPKc
_ZN3foo10_$LT$a$GT$8a..b.c.d9$u7b$$C$a9$ue9$$LT$17h0123456789abcdefE
_ZN3foo3bar17h0123456789abcdefE.llvm.12
_RINvC1a1bFK3a_bhvEzPhOhQL_hShE
_RNvCs1234_3foo3bar.llvm.12
_RNSNvCs1234_3foo3bar6vtable
_RINvCs1234_3foo3barKj8_Kb1_Kc61_Kan1_KpAhj4_ThEE
_RINvCs1234_3foo3barFG0_UKCRL0_hEuDG_INtCs1_1a1bhEp1xhNtCs1_1a1cEL_E
EOF

# Every operator, and every basic type of C++ and of Rust
for code in nw na dl da aw cl ix pp mm ps ng ad de co nt pl mi ml dv rm an or eo aS pL mI mL dV rM aN oR eO \
	ls rs lS rS eq ne lt gt le ge ss aa oo cm pm pt; do
	echo "_ZN1A${code}Ev"
done >tables
for code in v i c b m j l h a s t x y n o w f d e g z Dn Da Dc Du Ds Di Dh Dd De Df; do echo "_Z1fI${code}Evv"; done >>tables
for code in a b c d e f h i j l m n o p s t u v x y z; do echo "_RIC1f${code}E"; done >>tables
expect_output "the operators and basic types match c++filt" "$(reference <tables)" sh -c './demangle <tables'

# The names in the file "symbols" that fail go to standard error, and their share, in percent, to
# standard output. Only names that c++filt can read count, and there must be enough of them.
mismatches() {
	reference <symbols >wanted && ./demangle <symbols >got || return
	paste symbols wanted got | awk -F '\t' '
		$1 != $2 { names++ }
		$1 != $2 && $2 != $3 { failed++; print | "cat >&2" }
		END { if (names < 200) exit 1; print 100 * failed / names }'
}

# The names that were demangled, but not as c++filt has them.
misnamed() { paste symbols wanted got | awk -F '\t' '$1 != $2 && $1 != $3 && $2 != $3'; }

# NAME PREFIX NM-ARGUMENTS...
agrees() {
	what=$1 prefix=$2
	shift 2
	nm "$@" | awk -v prefix="^$prefix" '$NF ~ prefix { sub(/@.*/, "", $NF); print $NF }' |
		sort -u >symbols
	expect_between "99% of $what match c++filt" 0 1 mismatches &&
		expect_output "the rest of $what are refused, not misnamed" "" misnamed
}

for library in libstdc++.so.6 libLLVM-14.so.1; do
	set -- /usr/lib/*/"$library" /usr/lib*/"$library"
	[ -f "$1" ] || shift
	if [ -f "$1" ]; then
		agrees "the symbols of $library" _Z -D "$1"
	else
		skip "the symbols of $library" "it is not installed"
	fi
done

need rustc || exit 0
cat >program.rs <<'EOF'
use std::collections::{BTreeMap, HashMap};

fn apply<const N: usize>(items: [u8; N], step: &dyn for<'a> Fn(&'a u8) -> u32) -> Vec<u32> {
    items.iter().map(step).collect()
}

fn main() {
    let words: HashMap<String, usize> = std::env::args().zip(0..).collect();
    let sorted: BTreeMap<_, _> = words.iter().map(|(word, at)| ((*at,), word.clone())).collect();
    let worker = std::thread::spawn(|| apply([1, 2, 3], &|item| u32::from(*item)));
    println!("{:?} {:?}", sorted, worker.join().ok());
}
EOF
# Naming the legacy mangling is an unstable option, whether or not it is the default.
for mangling in legacy:_ZN v0:_R; do
	expect "rustc builds with ${mangling%:*} names" env RUSTC_BOOTSTRAP=1 rustc -Z unstable-options \
		-C symbol-mangling-version="${mangling%:*}" -o program program.rs &&
		agrees "Rust's ${mangling%:*} names" "${mangling#*:}" program
done

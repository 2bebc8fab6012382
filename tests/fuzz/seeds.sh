# shellcheck shell=sh
# seed_TARGET fills seeds/, and makes the files that the target reads, in the current directory.

# SEED COUNT
random_bytes() {
	awk -v seed="$1" -v count="$2" \
		'BEGIN { srand(seed); while (count--) printf "%c", 1 + int(rand() * 255) }'
}

make_seed() { python3 -S "$TESTS/fuzz/seeds.py" "$@"; }

kernel_symbols() {
	printf '%s\n' 'ffffffff81000000 T _stext' 'ffffffff81000400 t handle_fault' \
		'ffffffff81000800 D data' 'ffffffff81001000 T _etext' \
		'ffffffffc0000000 t probe	[module]' 'ffffffffc0000040 W weak	[module]'
}

# Small programs for each processor that pmu unwinds: with tables of each kind, and with none.
make_binaries() {
	[ ! -d ../binaries ] || return 0
	mkdir ../binaries
	for triplet in x86_64-linux-gnu i686-linux-gnu aarch64-linux-gnu arm-linux-gnueabihf \
		riscv64-linux-gnu mipsel-linux-gnu; do
		need $triplet-gcc || continue
		set -- -O2 "$TESTS/unwind/chain.c" "$TESTS/unwind/relay.c" \
			-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=4096
		out=../binaries/$triplet
		$triplet-gcc "$@" -fasynchronous-unwind-tables -Wl,--build-id -o $out-tables
		$triplet-gcc "$@" -g1 -fno-asynchronous-unwind-tables -fno-unwind-tables \
			-Wl,--build-id=none -o $out-debug-frame
		$triplet-objcopy -S -R .eh_frame_hdr --add-gnu-debuglink=$out-tables $out-debug-frame \
			$out-bare
		case $triplet in *64*) word=8 ;; *) word=4 ;; esac
		make_seed go 0xfffffff1 '<' $word \
			"0x$($triplet-objdump -h $out-tables | awk '$2 == ".text" { print $4 }')" >go-table
		$triplet-objcopy -S --add-section .gopclntab=go-table --add-section .go.buildinfo=go-table \
			$out-tables $out-go
		$triplet-gcc "$@" -rdynamic -s -o $out-dynamic
		make_seed headless <$out-dynamic >$out-no-sections
		rm $out-dynamic
	done
}

seed_recording() {
	program=$(command -v touch-pages)
	mkdir -p "root${program%/*}" made
	cp "$program" "root$program"
	kernel_symbols >kallsyms
	set -- -e page-faults:u -c 16
	pmu record -q -o old.data "$@" -- touch-pages 64
	pmu record -q -o made/stacks "$@" -g -d -- touch-pages 64
	pmu record -q -o - "$@" -e minor-faults:u -s --call-graph fp -- touch-pages 16 >made/stream
	mkdir -p root/tmp
	echo '1000 40 jitted' >root/tmp/perf-2.map
	compile craft "$TESTS/hostile/craft.c"
	printf '%s\n' start 'event 1' "map 1 0x10000 0x4000 $program" 'fork 2 1' 'map 2 0x1000 64 //anon' \
		'sample 2 0x1010 3' 'sample 1 0x11100 2' 'kernel 0xffffffff81000410' | ./craft >made/crafted
	if need perf && need_events kernel; then
		set -- -q -N --no-bpf-event "$@"
		perf record "$@" -o made/perf --sample-cpu -d --call-graph dwarf,256 -- touch-pages 64
		perf record "$@" -o - -e minor-faults:u -s -g -- touch-pages 16 >made/perf-stream
	fi
	pmu record -q --wall -o made/wall -- sleep-often 2 25000 2>/dev/null
	python3 -S "$TESTS/tracepoints/forge.py" big 4 >made/tracepoint
	python3 -S "$TESTS/report/forge.py" made/deferred pipe <<-END
		event cycles
		kernel 0xffffffff81000000
		load 0x10000 $program
		ksymbol 0xffffffffc0002000 64 bpf_prog
		deferred 3 7 0xffffffffc0002010 0xffffffff81000410
		deferred 2 8 0xffffffff81000410
		callers 7 0x11100 0x11180
		ksymbol-gone 0xffffffffc0002000 64 bpf_prog
		sample 1 0xffffffffc0002010
	END
	# Too few samples put a finding into the file.
	pmu record -q -o made/findings -F 20 -e cpu-clock:u -- split 80 >/dev/null 2>&1
	! have_events kernel || pmu record -q --off-cpu -o made/off-cpu -- sleep-often 2 5000 2>/dev/null
	for name in off-cpu jitdump tracepoints; do
		cp "$TESTS/samples/55d1449/$name.data" "made/old-$name"
	done
	seed_views a b c d e f g h i j k l m n o p q r s t u v w x y
}

# LETTER...: each recording in made/, after each of those first bytes
seed_views() {
	for file in made/*; do
		for view; do
			printf %s "$view" | cat - "$file" >"seeds/${file#*/}-$view"
		done
	done
}

seed_compressed() {
	mkdir root made
	kernel_symbols >kallsyms
	pmu record -q -e page-faults:u -c 32 -g -o - -- touch-pages 64 >plain
	for form in 81-stored 83-stored 81-packed; do
		make_seed compressed ${form%-*} ${form#*-} <plain >made/$form
	done
	seed_views a b c
}

seed_go() {
	for layout in 0xfffffffa 0xfffffff0 0xfffffff1; do
		for form in '< 8' '< 4' '> 8'; do
			# shellcheck disable=SC2086 # two words
			make_seed go $layout $form 0x1000 >"seeds/$layout-$(echo $form | tr '<> ' lb-)"
		done
	done
}

seed_jitdump() {
	mkdir root
	make_seed jitdump '<' >seeds/little
	make_seed jitdump '>' >seeds/big
}

seed_tracepoints() {
	python3 -S "$TESTS/tracepoints/forge.py" little 8 data >seeds/little
	python3 -S "$TESTS/tracepoints/forge.py" big 4 data >seeds/big
	{ head -c 128 seeds/little && grep -a field: seeds/little; } >seeds/format
}

seed_elf() {
	make_binaries
	mkdir root
	cp ../binaries/* seeds
	cp ../binaries/*-tables root
}

seed_unwind() {
	make_binaries
	for file in ../binaries/*; do
		for turn in 1 2 3; do
			random_bytes $turn 1024 | cat "$file" - >"seeds/${file##*/}-$turn"
		done
	done
}

# Writes each line of standard input to a file of its own.
seed_lines() {
	awk '{ file = "seeds/" NR; printf "%s", $0 >file; close(file) }'
}

seed_demangle() {
	{
		grep -ho '_[ZR][A-Za-z0-9_.$]*' "$TESTS"/demangle*
		nm -D "$(clang -print-file-name=libstdc++.so)" | awk 'NR % 20 == 0 { print $NF }'
	} | sed 's/@.*//' | seed_lines
}

fake_sysfs() {
	# shellcheck source=tests/fake/lib.sh
	. "$TESTS/fake/lib.sh"
	for machine in biglittle ''; do
		# shellcheck disable=SC2016 # the inner shell expands it
		fake "$machine" sh -c 'cp -R "$FAKE_ROOT"/* .'
	done
}

seed_events() {
	fake_sysfs
	mkdir -p sys/kernel/tracing/events/sched/sched_switch
	echo 300 >sys/kernel/tracing/events/sched/sched_switch/id
	seed_lines <<-'END'
		cycles,instructions:u,page-faults:kpp
		{cycles,branches}:uW,task-clock
		L1-dcache-load-misses,r01c2:D,duration_time
		cpu/event=0x3c,umask=1,cmask=2,name=mine,period=10000/u
		armv8_cortex_a53/inst_retired/,l1d_cache_refill
		uncore_imc/reads/,uncore_imc_0/queued,channel=3,edge/
		cycles/freq=99,config1=7/
		sched:sched_*,sched:sched_switch:k
		mem:0x1000/8:rw
	END
}

seed_values() {
	printf '%s\n' '0-3, 8' 1.5e3KiB 200M 1m '2.5 min' 100us 1d | seed_lines
	printf 'ma*n, *_?ap\nlong_nap' >seeds/patterns
	printf '*a*a*b\naaaab' >seeds/stars
}

seed_proc() {
	mkdir -p proc/1/task/1 sys/fs/cgroup/cpu
	for file in proc/stat proc/schedstat proc/vmstat proc/1/stat proc/1/io proc/1/status proc/1/cgroup \
		proc/1/task/1/stat proc/1/task/1/io proc/1/task/1/schedstat proc/1/task/1/children \
		proc/1/task/1/syscall sys/fs/cgroup/cpu/cpu.stat sys/fs/cgroup/cpu.stat \
		sys/fs/cgroup/cpu.pressure sys/fs/cgroup/memory.stat sys/fs/cgroup/io.stat; do
		ln -s "$PWD/input" $file
	done
	for file in stat schedstat self/stat self/io self/status self/schedstat self/syscall self/maps; do
		head -n 60 /proc/$file 2>/dev/null | cut -c 1-400 >"seeds/$(echo $file | tr / -)"
	done
	printf '%s\n' 'pgfault 90' 'pgmajfault 2' 'pgpgin 7' 'anon 4096' 'file_mapped 8192' >seeds/memory
	printf '%s\n' 'usage_usec 30' 'user_usec 20' 'system_usec 10' 'throttled_usec 5' 'throttled_time 9' \
		'some avg10=0.00 total=12' '8:0 rbytes=512 wbytes=1024' '0::/a/b' >seeds/cgroup
	printf '12 13 ' >seeds/children
}

seed_kallsyms() {
	mkdir proc
	kernel_symbols >seeds/in-order
	kernel_symbols | sort -r >seeds/reversed
	kernel_symbols | sed 's/^[0-9a-f]*/0000000000000000/' >seeds/hidden
	kernel_symbols | sed 'p; s/^ffffffff//; s/$/_alias/' | sort -k 1,1 -s >seeds/narrow
}

seed_formulas() {
	fake_sysfs
	seed_lines <<-'END'
		instructions / cycles
		100 * (1 - min(branch-misses, 2.5e3) / max(branches:u, -1))
		ipc * 2 + page-faults
		cpu@event=0x3c,umask=1@ / duration_time
		((((-task-clock)))) / 0
	END
}

seed_maps() {
	mkdir -p root/tmp
	kernel_symbols >seeds/kallsyms
	printf '1000 40 JS:*run a.js:1\n0x1020 0X10 inner\r\n\n2000 8 _ZN1a1bEv' >seeds/jit
}

seed_baseline() {
	pmu stat --json -e page-faults,task-clock -o seeds/once -- touch-pages 1
	pmu stat --json -e page-faults,cycles -M each=page-faults/2 -r 5 -o seeds/repeated -- \
		touch-pages 1 2>/dev/null
	pmu stat --json -e page-faults -r 2 -o seeds/compared --compare -- touch-pages 1 ::: touch-pages 2
	cp "$TESTS"/samples/a234d9f/baseline.json seeds/oldest
	cp "$TESTS"/samples/55d1449/baseline-two-commands.json seeds/appended
	! need perf || perf stat -j -e page-faults:u,task-clock -r 2 -o seeds/perf -- touch-pages 1
}

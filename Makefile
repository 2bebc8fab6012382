# `cc -O2 -static -o pmu pmu.c` is a complete build. This file adds conveniences, for GNU make.
#
#   all         ./pmu
#   static      ./pmu, static, stripped and small; with musl where there is one
#   musl        fetches Debian's musl for CROSS_COMPILE, which `static` then uses
#   size        the price of each switch; `sections` gives the bytes of each section and event table
#   test bench install uninstall dist clean
#
# PRESET=full, board or tiny chooses the features, and CPPFLAGS=-DPMU_WITH_X=0 or 1 overrides one.
# The top of pmu.c lists them. LAUNCHER goes ahead of the compiler in `static`, `size` and `dist`.

PREFIX ?= /usr/local
CFLAGS ?= -Wall -Wextra
PRESET ?= full
OUTPUT ?= pmu
BUILD ?= build
DIST ?= dist
DIST_TRIPLETS ?= x86_64-linux-gnu aarch64-linux-gnu arm-linux-gnueabihf riscv64-linux-gnu
DIST_PRESETS ?= full board
ifeq ($(origin CC),default)
CC = $(if $(CROSS_COMPILE),$(CROSS_COMPILE)gcc,cc)
endif

PRESET_full = -DPMU_PRESET_FULL
PRESET_board = -DPMU_PRESET_BOARD
PRESET_tiny = -DPMU_PRESET_TINY
FEATURES = $(or $(PRESET_$(PRESET)),$(error PRESET is full, board or tiny, not '$(PRESET)')) $(CPPFLAGS)

SOURCES = pmu.c pmu.h $(wildcard events/*.def)
RELEASE = pmu-$(shell sed -n 's/^.define PMU_VERSION "\(.*\)".*/\1/p' pmu.h)

# gcc builds for musl by a specs file: the one that musl's package installs, or one that `make musl`
# fetched. MUSL_SPECS= keeps the compiler's own libc, as CC=musl-gcc must: it passes the file itself.
TRIPLET = $(shell $(CC) -dumpmachine)
MUSL_NAME = $(subst i686,i386,$(subst -gnu,-musl,$(TRIPLET)))
CLANG = $(findstring clang,$(shell $(CC) --version))
MUSL_SPECS ?= $(if $(CLANG)$(findstring musl,$(CC)),,$(firstword $(wildcard \
	/usr/lib/$(MUSL_NAME)/musl-gcc.specs $(if $(CROSS_COMPILE),,/usr/lib/musl/lib/musl-gcc.specs) \
	$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/pmu/$(TRIPLET)/musl/musl-gcc.specs)))

# gcc has -Oz from version 12. Each of the others was measured to save bytes with it.
GCC_OPTIMIZE = -Oz -fno-move-loop-invariants -fno-tree-loop-im -fno-shrink-wrap -fno-thread-jumps \
	-fno-align-functions -fno-align-jumps -fno-align-loops -fno-align-labels -fmerge-all-constants \
	-fno-guess-branch-probability -fno-tree-pre --param=uninlined-function-insns=0 -fno-caller-saves \
	-fno-tree-dominator-opts \
	$(if $(findstring x86_64,$(TRIPLET)),-fno-inline-functions-called-once -fno-jump-tables \
	-fcf-protection=none -malign-data=abi -fno-tree-forwprop -fno-forward-propagate -fno-ipa-sra \
	-fno-tree-sra -fno-code-hoisting)
OPTIMIZE ?= $(if $(shell echo __GNUC__ | $(CC) -E -P - | grep -E '^(1[2-9]|[2-9][0-9])$$'),$(GCC_OPTIMIZE),-Os)

# The tiny model needs code, data and bss to fit in 1 MiB, which they do only with musl. Its specs drop
# the linker's fix for a Cortex-A53 erratum, so that is asked for again, in the form that needs no stubs.
ARM64_MUSL_FLAGS = -mcmodel=tiny -Wl,--fix-cortex-a53-843419=adr
ARM64_FLAGS = -fomit-frame-pointer $(if $(MUSL_SPECS)$(findstring musl,$(CC) $(TRIPLET)),$(ARM64_MUSL_FLAGS))

# Without separate code, relro and a common page size, segments follow each other with no padding.
STATIC_FLAGS = $(addprefix -specs ,$(MUSL_SPECS)) $(OPTIMIZE) -DPMU_SMALL_ALLOCATOR -static -fno-pie \
	-fno-stack-protector -fno-asynchronous-unwind-tables -fno-unwind-tables -fno-ident \
	$(if $(CLANG),-ffunction-sections -fdata-sections,-fwhole-program) \
	-Wl,--gc-sections,--build-id=none,-z,norelro,-z,noseparate-code,-z,common-page-size=16 \
	$(if $(findstring aarch64,$(TRIPLET)),$(ARM64_FLAGS)) \
	$(FEATURES) $(CFLAGS) $(LDFLAGS)

all: $(OUTPUT)

$(OUTPUT): $(SOURCES)
	$(CC) -O2 -g $(FEATURES) $(CFLAGS) $(LDFLAGS) -o $@ pmu.c

# The tables and the help go in packed, from a file that is named after its content.
static:
	@mkdir -p $(BUILD)/tables
	$(CC) $(STATIC_FLAGS) -DPMU_PACKING -E pmu.c | events/pack >$(BUILD)/tables/$$$$ && \
	tables=$(BUILD)/tables/$$(cksum <$(BUILD)/tables/$$$$ | tr ' ' -) && mv $(BUILD)/tables/$$$$ $$tables && \
	$(LAUNCHER) $(CC) $(STATIC_FLAGS) -DPMU_PACKED_TABLES=\"$$tables\" -s -o $(OUTPUT) pmu.c

musl:
	tests/board/fetch $(TRIPLET) musl

size:
	@mkdir -p $(BUILD)/size
	@tests/size/prices $(BUILD)/size $(LAUNCHER) $(CC) $(STATIC_FLAGS)

sections:
	@mkdir -p $(BUILD)/size
	@$(CC) $(STATIC_FLAGS) -g -o $(BUILD)/size/pmu pmu.c
	@$(CC) $(STATIC_FLAGS) -w -E -o $(BUILD)/size/pmu.i pmu.c
	@CROSS_COMPILE=$(CROSS_COMPILE) tests/size/report $(BUILD)/size

test:
	./test.sh

bench:
	tests/bench/run

# The man page refers to some of these, and they link to the others.
PAGES = $(wildcard docs/*.md) docs/CHANGES events/NOTICE

install: $(OUTPUT)
	mkdir -p "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/include" \
		"$(DESTDIR)$(PREFIX)/share/man/man1" "$(DESTDIR)$(PREFIX)/share/doc/pmu"
	install -m 755 $(OUTPUT) "$(DESTDIR)$(PREFIX)/bin/pmu"
	install -m 644 pmu.h "$(DESTDIR)$(PREFIX)/include/pmu.h"
	install -m 644 docs/pmu.1 "$(DESTDIR)$(PREFIX)/share/man/man1/pmu.1"
	install -m 644 $(PAGES) "$(DESTDIR)$(PREFIX)/share/doc/pmu"

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/pmu" "$(DESTDIR)$(PREFIX)/include/pmu.h" \
		"$(DESTDIR)$(PREFIX)/share/man/man1/pmu.1" \
		$(patsubst %,"$(DESTDIR)$(PREFIX)/share/doc/pmu/%",$(notdir $(PAGES)))
	rmdir "$(DESTDIR)$(PREFIX)/share/doc/pmu" 2>/dev/null || true

# The same sources and toolchain give the same bytes, whoever builds them, wherever and whenever.
dist: dist-source $(DIST_TRIPLETS:%=dist-%)
	cd $(DIST) && sha256sum $(RELEASE).tar.gz $(RELEASE)-* >SHA256SUMS

dist-source:
	mkdir -p $(DIST)
	tar --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX --format=gnu \
		--mtime=@$(or $(SOURCE_DATE_EPOCH),946684800) --transform='s,^,$(RELEASE)/,S' \
		-I 'gzip -9n' -cf $(DIST)/$(RELEASE).tar.gz $(wildcard .ci .clang-format .clang-tidy \
		.gitignore .shellcheckrc) Makefile README docs events pmu.c pmu.h test.sh tests

DIST_NAME = $(patsubst arm,armv7,$(subst aarch64,arm64,$(firstword $(subst -, ,$*))))
$(DIST_TRIPLETS:%=dist-%): dist-%:
	mkdir -p $(DIST)
	musl=$$(tests/board/fetch $* musl) && for preset in $(DIST_PRESETS); do \
		$(MAKE) static CC=$*-gcc MUSL_SPECS=$$musl/musl-gcc.specs PRESET=$$preset \
			OUTPUT=$(DIST)/$(RELEASE)-$(DIST_NAME)$$([ $$preset = full ] || echo -$$preset) || exit; \
	done

clean:
	rm -rf $(OUTPUT) $(BUILD) $(DIST)

-include tests/programs.mk

.PHONY: all static musl size sections test bench install uninstall dist dist-source \
	$(DIST_TRIPLETS:%=dist-%) clean

# `cc -O2 -static -o pmu pmu.c` is a complete build. This file adds conveniences, for GNU make.
#
#   all         ./pmu
#   static      ./pmu, static, stripped and small; with musl where there is one
#   musl        fetches Debian's musl for CROSS_COMPILE, which `static` then uses
#   size        the bytes of each section and event table in the static binary
#   test bench install uninstall dist clean
#
# CPPFLAGS=-DPMU_NO_PROFILER leaves out record and report, and -DPMU_NATIVE_EVENTS the event tables
# of other architectures.

PREFIX ?= /usr/local
CFLAGS ?= -Wall -Wextra
OPTIMIZE ?= -Os
OUTPUT ?= pmu
BUILD ?= build
DIST ?= dist
DIST_TRIPLETS ?= x86_64-linux-gnu aarch64-linux-gnu arm-linux-gnueabihf
ifeq ($(origin CC),default)
CC = $(if $(CROSS_COMPILE),$(CROSS_COMPILE)gcc,cc)
endif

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

# The tiny model needs code, data and bss to fit in 1 MiB. musl's specs drop the linker's fix for a
# Cortex-A53 erratum, so it is asked for again.
ARM64_FLAGS = -mcmodel=tiny -fomit-frame-pointer -Wl,--fix-cortex-a53-843419

# Without separate code, relro and a common page size, segments follow each other with no padding.
STATIC_FLAGS = $(addprefix -specs ,$(MUSL_SPECS)) $(OPTIMIZE) -static -fno-pie \
	-fno-stack-protector -fno-asynchronous-unwind-tables -fno-unwind-tables -fno-ident \
	$(if $(CLANG),-ffunction-sections -fdata-sections,-fwhole-program) \
	-Wl,--gc-sections,--build-id=none,-z,norelro,-z,noseparate-code,-z,common-page-size=16 \
	$(if $(findstring aarch64,$(TRIPLET)),$(ARM64_FLAGS)) \
	$(CPPFLAGS) $(CFLAGS) $(LDFLAGS)

all: $(OUTPUT)

$(OUTPUT): $(SOURCES)
	$(CC) -O2 -g $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ pmu.c

static:
	$(CC) $(STATIC_FLAGS) -s -o $(OUTPUT) pmu.c

musl:
	tests/board/fetch $(TRIPLET) musl

size:
	@mkdir -p $(BUILD)/size
	@$(CC) $(STATIC_FLAGS) -g -o $(BUILD)/size/pmu pmu.c
	@$(CC) $(STATIC_FLAGS) -w -E -o $(BUILD)/size/pmu.i pmu.c
	@CROSS_COMPILE=$(CROSS_COMPILE) tests/size/report $(BUILD)/size

test:
	./test.sh

bench:
	tests/bench/run

install: $(OUTPUT)
	mkdir -p "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/include" \
		"$(DESTDIR)$(PREFIX)/share/man/man1"
	install -m 755 $(OUTPUT) "$(DESTDIR)$(PREFIX)/bin/pmu"
	install -m 644 pmu.h "$(DESTDIR)$(PREFIX)/include/pmu.h"
	install -m 644 docs/pmu.1 "$(DESTDIR)$(PREFIX)/share/man/man1/pmu.1"

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/pmu" "$(DESTDIR)$(PREFIX)/include/pmu.h" \
		"$(DESTDIR)$(PREFIX)/share/man/man1/pmu.1"

# The same sources and toolchain give the same bytes, whoever builds them, wherever and whenever.
dist: dist-source $(DIST_TRIPLETS:%=dist-%)
	cd $(DIST) && sha256sum $(RELEASE).tar.gz $(RELEASE)-* >SHA256SUMS

dist-source:
	mkdir -p $(DIST)
	tar --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX --format=gnu \
		--mtime=@$(or $(SOURCE_DATE_EPOCH),946684800) --transform='s,^,$(RELEASE)/,S' \
		-I 'gzip -9n' -cf $(DIST)/$(RELEASE).tar.gz $(wildcard .ci .clang-format .clang-tidy \
		.gitignore .shellcheckrc) Makefile README docs events pmu.c pmu.h test.sh tests

$(DIST_TRIPLETS:%=dist-%): dist-%:
	mkdir -p $(DIST)
	musl=$$(tests/board/fetch $* musl) && $(MAKE) static CC=$*-gcc MUSL_SPECS=$$musl/musl-gcc.specs \
		OUTPUT=$(DIST)/$(RELEASE)-$(patsubst arm,armv7,$(subst aarch64,arm64,$(firstword $(subst -, ,$*))))

clean:
	rm -rf $(OUTPUT) $(BUILD) $(DIST)

-include tests/programs.mk

.PHONY: all static musl size test bench install uninstall dist dist-source \
	$(DIST_TRIPLETS:%=dist-%) clean

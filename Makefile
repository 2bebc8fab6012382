# `cc -O2 -static -o pmu pmu.c` is a complete build. This file adds conveniences.

PREFIX ?= /usr/local
BUILD ?= build
DIST ?= dist
CFLAGS ?= -O2 -g -Wall -Wextra
ifeq ($(origin CC),default)
CC = $(if $(CROSS_COMPILE),$(CROSS_COMPILE)gcc,cc)
endif

SOURCES = pmu.c pmu.h $(wildcard events/*.def)

all: pmu

pmu: $(SOURCES)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ pmu.c

test:
	./test.sh

clean:
	rm -rf pmu $(BUILD) $(DIST)

include tests/programs.mk

.PHONY: all test clean

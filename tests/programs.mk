# What test.sh and tests/board/run build. Each file appears by a rename, as several runs may share
# one build directory.

TARGET ?= host
PUBLISH = -o $(BUILD)/new.$$$$ && mv $(BUILD)/new.$$$$ $@
ONCE = BUILD=$(BUILD) tests/compile-once
WORKLOAD_SOURCES = $(wildcard tests/workloads/*.c)
WORKLOAD_FLAGS = -O2 -g -Wall -Wextra -fno-omit-frame-pointer -fno-optimize-sibling-calls \
	-fasynchronous-unwind-tables -pthread -I. -Wl,--build-id

workloads: $(WORKLOAD_SOURCES:tests/workloads/%.c=$(BUILD)/$(TARGET)/workloads/%)

# A workload adds flags of its own with a line such as "/* flags: -fomit-frame-pointer */".
$(BUILD)/$(TARGET)/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	$(CC) $(WORKLOAD_FLAGS) $(TARGET_FLAGS) $< \
		$$(sed -n 's|^/\* flags: \(.*\) \*/$$|\1|p' $<) $(PUBLISH)

$(patsubst tests/workloads/%.c,$(BUILD)/$(TARGET)/workloads/%, \
	$(shell grep -l '"pmu.h"' $(WORKLOAD_SOURCES) /dev/null)): pmu.h

$(BUILD)/host/pmu: $(SOURCES)
	@mkdir -p $(@D)
	$(ONCE) $(CC) -O2 -g $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) pmu.c $(PUBLISH)

# The boards run what `make static` builds, with its symbols left in.
$(BUILD)/arm64/pmu $(BUILD)/armv7/pmu $(BUILD)/riscv64/pmu $(BUILD)/mipsel/pmu: $(SOURCES)
	@mkdir -p $(@D)
	$(ONCE) $(CC) $(STATIC_FLAGS) pmu.c $(PUBLISH)

$(BUILD)/sanitized/pmu: $(SOURCES)
	@mkdir -p $(@D)
	clang -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all pmu.c $(PUBLISH)

.PHONY: workloads

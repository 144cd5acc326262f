# `make` builds both programs into build/ and installs nothing. mk/ holds the other targets.

VERSION := 0.1.0
BUILD := build

CLANG ?= clang
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
CPPFLAGS ?= -D_FORTIFY_SOURCE=2
LDFLAGS ?= -Wl,-z,relro,-z,now,--as-needed

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes -Wimplicit-fallthrough -Wno-unused-parameter
PROJECT_FLAGS = -std=gnu17 -D_GNU_SOURCE -DNETTRACED_VERSION='"$(VERSION)"' -DTRACED_CPU_$(ARCH) \
	-fsigned-char -pthread -I. -isystem $(BUILD)/generated $(FEATURES) $(WARNINGS)
COMPILE_FLAGS = $(PROJECT_FLAGS) -fstack-protector-strong $(CPPFLAGS) $(CFLAGS) -MD -MP

COMMON_SOURCES := $(wildcard base/*.c proto/*.c symbols/*.c symbols/*/*.c)
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
DAEMON_SOURCES := $(sort $(shell find daemon -name '*.c' ! -path 'daemon/arch/*/*') \
	$(wildcard daemon/arch/$(ARCH)/*.c))
CLI_SOURCES := $(wildcard cli/*.c cli/*/*.c)

DAEMON_LIBS = -lbpf -ldw -lelf -lz -lsystemd -ljansson -lcap -liberty -lm
CLI_LIBS = -ldw -lelf -lz -ljansson -liberty -lm

objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2))

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:
all: $(patsubst daemon/main.c,$(BUILD)/nettraced,$(wildcard daemon/main.c)) \
	$(patsubst cli/main.c,$(BUILD)/nettracectl,$(wildcard cli/main.c))

include $(sort $(wildcard mk/*.mk))

$(BUILD)/nettraced: $(call objects,release,$(COMMON_SOURCES) $(DAEMON_SOURCES))
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/nettracectl: $(call objects,release,$(COMMON_SOURCES) $(CLI_SOURCES))
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) -o $@ $^ $(CLI_LIBS)

$(BUILD)/release/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/release $(BUILD)/sanitized $(BUILD)/fuzz $(BUILD)/bpf -name '*.d' 2>/dev/null)

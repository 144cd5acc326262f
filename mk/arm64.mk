# Builds for arm64 on another CPU, into build/arm64. On arm64 itself, plain `make` does.
#   make arm64             both programs
#   make arm64-deb         the package
#   make check-arm64       the tests that boot Debian's arm64 kernels under QEMU
#   make arm64-recording   records, in such a machine, the process that `make check` replays
# Debian's arm64 libraries are unpacked into a folder, so the host needs no second architecture.

ARM64_BUILD ?= $(BUILD)/arm64
ARM64_SYSROOT ?= $(BUILD)/arm64-sysroot
ARM64_LIBRARIES = $(filter %-dev,$(shell sed -n 's/^build //p' scripts/packages.txt))
ARM64_MAKE = $(MAKE) --no-print-directory BUILD=$(ARM64_BUILD) SYSROOT=$(abspath $(ARM64_SYSROOT)) \
	CC='aarch64-linux-gnu-gcc --sysroot=$(abspath $(ARM64_SYSROOT))' AR=aarch64-linux-gnu-ar HTTP=yes

.PHONY: arm64 arm64-deb arm64-recording check-arm64
arm64: $(ARM64_SYSROOT)/done
	+@$(ARM64_MAKE) all $(addprefix $(ARM64_BUILD)/,$(ARM64_PROGRAMS))

arm64-deb: $(ARM64_SYSROOT)/done
	+@$(ARM64_MAKE) deb

$(ARM64_SYSROOT)/done: scripts/unpack-arm64 scripts/packages.txt
	rm -rf $(@D)
	scripts/unpack-arm64 $(@D) $(ARM64_LIBRARIES)
	touch $@

# The code that reads arm64 processes also runs on any other CPU: in its unit test, in a fuzzer, and on
# a recording. It is not optimised there, as compiling takes far longer than running.
AS_ARM64_ARCH := $(wildcard daemon/arch/aarch64/*.c)
AS_ARM64_PLAY := tests/recording/play.c tests/bench/replay_memory.c $(AS_ARM64_ARCH) $(COMMON_SOURCES) \
	$(filter $(foreach folder,model process native runtime unwind,daemon/$(folder)/%),$(DAEMON_SOURCES))

$(BUILD)/as-arm64/%: ARCH := aarch64
$(BUILD)/as-arm64/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) -MD -MP -c -o $@ $<

$(BUILD)/as-arm64/play: $(call objects,as-arm64,$(AS_ARM64_PLAY))
	$(CC) -pthread $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

check-unit: $(BUILD)/as-arm64/aarch64_test
$(BUILD)/as-arm64/aarch64_test: $(call objects,as-arm64,$(AS_ARM64_ARCH) tests/unit/support/runner.c \
		tests/unit/daemon/arch/aarch64/aarch64_test.c)
	$(CC) -pthread $(LDFLAGS) -o $@ $^ $(UNIT_LIBS)

fuzz: fuzz-arm64_rules
check-fuzz: check-fuzz-arm64_rules
$(BUILD)/fuzz/arm64_rules_fuzz: private ARCH := aarch64
$(BUILD)/fuzz/arm64_rules_fuzz: tests/fuzz/unwind_rules_fuzz.c $(AS_ARM64_ARCH) \
		$(BUILD)/fuzz/tests/fuzz/seeds.o $(BUILD)/fuzz/libnettraced.a
	$(CLANG) $(PROJECT_FLAGS) $(FUZZ_SANITIZE) -w $(LDFLAGS) -o $@ $^

-include $(shell find $(BUILD)/as-arm64 -name '*.d' 2>/dev/null)

arm64-recording:
	@scripts/install-packages build check full
	@cd tests/system && ../../scripts/with-dotnet /usr/bin/python3 -m harness.arm64_recording
	@$(HAND_BACK)

check-arm64:
	@scripts/install-packages build check full
	@scripts/with-dotnet /usr/bin/python3 -m pytest --verbose -rP tests/system/arm64
	@$(HAND_BACK)

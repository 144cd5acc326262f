# Each tests/fuzz/NAME_fuzz.c is a libFuzzer program, built under ASan and UBSan.
#   make fuzz [FUZZ_SECONDS=300]   every fuzzer in turn, on a corpus that grows from run to run
#   make fuzz-NAME                 one of them
#   make check-fuzz                a short run of each, from its seeds alone
# A failing input is left in build/fuzz/findings; give it to the program to repeat the failure.

FUZZ_SECONDS ?= 300
FUZZ_CHECK_SECONDS ?= 3

FUZZ_SANITIZE := -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	-fno-omit-frame-pointer
FUZZ_SOURCES := $(wildcard tests/fuzz/*_fuzz.c)
FUZZ_SUPPORT := $(filter-out $(FUZZ_SOURCES),$(wildcard tests/fuzz/*.c tests/unit/support/*_fixture.c))
FUZZERS := $(FUZZ_SOURCES:tests/fuzz/%_fuzz.c=%)

.PHONY: fuzz check-fuzz
fuzz: $(FUZZERS:%=fuzz-%)
check-fuzz: $(FUZZERS:%=check-fuzz-%)

# Warnings are the release build's job.
$(BUILD)/fuzz/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CLANG) $(COMPILE_FLAGS) -U_FORTIFY_SOURCE $(FUZZ_SANITIZE) -w -c -o $@ $<

$(BUILD)/fuzz/libfuzz.a: $(call objects,fuzz,$(FUZZ_SUPPORT))
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/fuzz/%_fuzz: $(BUILD)/fuzz/tests/fuzz/%_fuzz.o $(BUILD)/fuzz/tests/fuzz/seeds.o \
		$(BUILD)/fuzz/libfuzz.a $(BUILD)/fuzz/libnettraced.a
	$(CLANG) -pthread $(FUZZ_SANITIZE) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS) $(CLI_LIBS)

# $(call run_fuzzer,CORPUS,OPTIONS) prints one line, or the end of the log after a failure.
define run_fuzzer
@mkdir -p $(1) $(BUILD)/fuzz/findings
@FUZZ_SEEDS=$(1) $< -artifact_prefix=$(BUILD)/fuzz/findings/$*- -timeout=20 -close_fd_mask=3 \
	$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) $(2) $(1) >$(1).log 2>&1 || \
	{ tail -n 60 $(1).log; exit 1; }
@echo "fuzz $*: $$(grep DONE $(1).log)"
endef

fuzz-%: $(BUILD)/fuzz/%_fuzz | fixtures
	$(call run_fuzzer,$(BUILD)/fuzz/corpus/$*,-max_total_time=$(FUZZ_SECONDS))

check-fuzz-%: $(BUILD)/fuzz/%_fuzz | fixtures
	@rm -rf $(BUILD)/fuzz/check/$*
	$(call run_fuzzer,$(BUILD)/fuzz/check/$*,-seed=1 -max_total_time=$(FUZZ_CHECK_SECONDS))

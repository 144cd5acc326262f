# Each NAME_test.c under tests/unit is a Check program, built as shipped and under ASan and UBSan.

SANITIZE := -O1 -U_FORTIFY_SOURCE -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
UNIT_SOURCES := $(sort $(shell find tests/unit -name '*_test.c' ! -path 'tests/unit/daemon/arch/*/*') \
	$(wildcard tests/unit/daemon/arch/$(ARCH)/*_test.c))
UNIT_SUPPORT := $(wildcard tests/unit/support/*.c)
LIBRARY_SOURCES = $(filter-out %/main.c,$(COMMON_SOURCES) $(DAEMON_SOURCES) $(CLI_SOURCES))
UNIT_PROGRAMS := $(foreach flavour,release sanitized,$(UNIT_SOURCES:%.c=$(BUILD)/$(flavour)/%))
UNIT_LIBS = $(DAEMON_LIBS) $(CLI_LIBS) $(shell $(PKG_CONFIG) --libs check)

# A failure stops none of the others. UNIT_FLAGS=--full adds the slow tests.
.PHONY: check-unit
check-unit: $(UNIT_PROGRAMS)
	@printf '%s\n' $^ | xargs --max-procs=$(CORES) --max-args=1 sh -c \
		'output=$$($$0 $(UNIT_FLAGS) 2>&1) && echo "$$output" || \
		{ echo "$$output"; echo "$$0: FAILED"; exit 1; }'

$(BUILD)/sanitized/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(SANITIZE) -c -o $@ $<

.SECONDEXPANSION:
$(BUILD)/%/libnettraced.a: $$(call objects,$$*,$$(LIBRARY_SOURCES))
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/%/libunit.a: $$(call objects,$$*,$$(UNIT_SUPPORT))
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/release/%_test: $(BUILD)/release/%_test.o $(BUILD)/release/libunit.a \
		$(BUILD)/release/libnettraced.a
	$(CC) -pthread $(LDFLAGS) -o $@ $^ $(UNIT_LIBS)

$(BUILD)/sanitized/%_test: $(BUILD)/sanitized/%_test.o $(BUILD)/sanitized/libunit.a \
		$(BUILD)/sanitized/libnettraced.a
	$(CC) -pthread $(SANITIZE) $(LDFLAGS) -o $@ $^ $(UNIT_LIBS)

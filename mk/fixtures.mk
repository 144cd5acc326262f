# One small library, built in each of the ways in which native code and its symbols are shipped.

FIXTURES := $(BUILD)/fixtures
FIXTURE_FILES := $(addprefix $(FIXTURES)/,full.so other.so forged.so old-style.so \
	stripped.so stripped.so.dbg linked.so linked.debug lines.so lines-stripped.so lines.so.dbg \
	coreclr-like.so aot-like.so rowless.so)
FIXTURE_BUILD_ID := 0xf1c50123456789abcdef0123456789abcdef0123
OBJCOPY ?= objcopy

.PHONY: fixtures
fixtures: $(FIXTURE_FILES)
$(foreach flavour,release sanitized,$(BUILD)/$(flavour)/libunit.a): | fixtures

$(FIXTURES)/full.so: VARIANT := -Wl,--build-id=$(FIXTURE_BUILD_ID)
$(FIXTURES)/forged.so: VARIANT := -Wl,--build-id=$(FIXTURE_BUILD_ID) -DHIDDEN=forged_work
$(FIXTURES)/lines.so: VARIANT := -Wl,--build-id -g
$(FIXTURES)/other.so: VARIANT := -Wl,--build-id -DHIDDEN=second_work
$(FIXTURES)/old-style.so: VARIANT := -Wl,--build-id=none,--hash-style=sysv,-z,noseparate-code

$(FIXTURES)/%.so: tests/fixtures/library.c
	@mkdir -p $(@D)
	$(CC) -O2 -fPIC -shared $(VARIANT) -o $@ $<

$(FIXTURES)/stripped.so: $(FIXTURES)/full.so
	$(OBJCOPY) --strip-all $< $@

$(FIXTURES)/stripped.so.dbg: $(FIXTURES)/full.so
	$(OBJCOPY) --only-keep-debug $< $@

$(FIXTURES)/linked.debug: $(FIXTURES)/old-style.so
	$(OBJCOPY) --only-keep-debug $< $@

$(FIXTURES)/linked.so: $(FIXTURES)/old-style.so $(FIXTURES)/linked.debug
	$(OBJCOPY) --strip-all --add-gnu-debuglink=$(FIXTURES)/linked.debug $< $@

$(FIXTURES)/lines-stripped.so: $(FIXTURES)/lines.so
	$(OBJCOPY) --strip-all $< $@

$(FIXTURES)/lines.so.dbg: $(FIXTURES)/lines.so
	$(OBJCOPY) --only-keep-debug --compress-debug-sections $< $@

$(FIXTURES)/aot-like.so: VARIANT := -DNATIVE_AOT -fno-asynchronous-unwind-tables
$(FIXTURES)/coreclr-like.so $(FIXTURES)/aot-like.so: tests/fixtures/runtime.c
	@mkdir -p $(@D)
	$(CC) -O2 -fPIC -shared -s -falign-functions=16 $(VARIANT) -o $@ $<

$(FIXTURES)/rowless.so: tests/fixtures/rowless.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -fPIC -shared -o $@ $<

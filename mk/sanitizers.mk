# The whole daemon under sanitizers, for tests/system/security/test_sanitizers.py.

SANITIZE_THREADS := -O0 -U_FORTIFY_SOURCE -fsanitize=thread

$(BUILD)/sanitized/nettraced: $(call objects,sanitized,$(COMMON_SOURCES) $(DAEMON_SOURCES))
	$(CC) -pthread $(SANITIZE) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/thread-sanitized/nettraced: $(call objects,thread-sanitized,$(COMMON_SOURCES) $(DAEMON_SOURCES))
	$(CC) -pthread $(SANITIZE_THREADS) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/thread-sanitized/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) $(SANITIZE_THREADS) -c -o $@ $<

-include $(shell find $(BUILD)/thread-sanitized -name '*.d' 2>/dev/null)

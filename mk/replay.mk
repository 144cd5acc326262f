# The program behind the replay test and the replay benchmark.

$(BUILD)/replay: $(call objects,release,$(wildcard tests/bench/replay*.c)) \
		$(BUILD)/release/libnettraced.a
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

# The daemon's side of the comparison with tests/oracle.
$(BUILD)/locate: $(call objects,release,tests/oracle/locate.c) $(BUILD)/release/libnettraced.a
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

# These two make the recording of an arm64 process, in the machine of `make check-arm64`.
$(BUILD)/take $(BUILD)/play: $(BUILD)/%: $(BUILD)/release/tests/recording/%.o \
		$(call objects,release,$(wildcard tests/bench/replay_*.c)) $(BUILD)/release/libnettraced.a
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) -o $@ $^ $(DAEMON_LIBS)

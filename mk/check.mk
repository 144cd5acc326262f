# These targets install what they lack. docs/internals/testing.md describes them.

export BUILD
CORES = $(shell nproc)

# After sudo, a plain `make` must still be able to write. The test bed's Debian trees need their owners.
HAND_BACK = $(if $(SUDO_UID),find $(BUILD) -path '$(BUILD)/testbed/*-*' -prune -o -user 0 \
	-exec chown -h $(SUDO_UID):$(SUDO_GID) {} +)

.PHONY: check check-full demo
check:
	@scripts/install-packages build check
	@scripts/with-dotnet scripts/run-checks
	@$(HAND_BACK)

check-full:
	@scripts/install-packages build check full
	@scripts/with-dotnet scripts/run-checks --full
	@$(HAND_BACK)

demo:
	@scripts/install-packages build
	@$(MAKE) --no-print-directory --silent --jobs=$(CORES) all
	@scripts/with-dotnet scripts/demo
	@$(HAND_BACK)

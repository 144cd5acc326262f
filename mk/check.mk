# These targets install what they lack. docs/testing.md describes them.

export BUILD
CORES = $(shell nproc)

.PHONY: check check-full demo
check:
	@scripts/install-packages build check
	@scripts/with-dotnet scripts/run-checks

check-full:
	@scripts/install-packages build check full
	@scripts/with-dotnet scripts/run-checks --full

demo:
	@scripts/install-packages build
	@$(MAKE) --no-print-directory --silent --jobs=$(CORES) all
	@scripts/with-dotnet scripts/demo

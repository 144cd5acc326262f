# `make bench` runs every part; `make bench BENCH='comparison --pairs 60'` passes on its words.

.PHONY: bench
bench:
	@scripts/install-packages build bench
	@$(MAKE) --no-print-directory --silent --jobs=$(CORES) all
	@scripts/with-dotnet tests/bench/bench $(BENCH)
	@$(HAND_BACK)

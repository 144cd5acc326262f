# `make soak [SOAK_SECONDS=600]`: a service under load, while clients and targets come and go.

SOAK_SECONDS ?= 600

.PHONY: soak
soak:
	@scripts/install-packages build check
	@$(MAKE) --no-print-directory --silent --jobs=$(CORES) all
	@SOAK_SECONDS=$(SOAK_SECONDS) scripts/with-dotnet /usr/bin/python3 -m pytest -q -s tests/system/soak.py
	@$(HAND_BACK)

# `make lint` checks everything; `make lint ONLY='base cli/main.c'` checks those folders and files.

ONLY = $(wildcard base proto symbols bpf daemon cli tests scripts packaging .ci)
C_FILES = $(shell find $(ONLY) -name '*.[ch]')
scripts_for = $(shell grep -rlIE '^\#!.*$(1)' $(ONLY))
SHELL_FILES = $(call scripts_for,\<(ba)?sh\>)
PYTHON_FILES = $(sort $(shell find $(ONLY) -name '*.py') $(call scripts_for,python))

.PHONY: lint lint-format lint-layout lint-shell lint-python
lint:
	@scripts/install-packages build lint
	@$(MAKE) --no-print-directory --silent --keep-going --output-sync --jobs=$(CORES) \
		lint-format lint-layout lint-shell lint-python \
		$(patsubst %.c,$(BUILD)/lint/%.tidy,$(filter-out bpf/%,$(filter %.c,$(C_FILES))))
	@$(HAND_BACK)
	@echo "lint: clean"

lint-format:
	$(if $(C_FILES),clang-format --dry-run --Werror $(C_FILES))

lint-layout:
	scripts/check-layout $(C_FILES)

lint-shell:
	$(if $(SHELL_FILES),shellcheck --external-sources $(SHELL_FILES))

lint-python:
	$(if $(PYTHON_FILES),flake8 --jobs=1 $(PYTHON_FILES))

# Code for one CPU is checked as that CPU's on any host. Setting ARCH would reach the BPF object too.
# Warnings are the compiler's job, and clang 14 takes a variable that only has a cleanup for unused.
$(addprefix $(BUILD)/lint/,daemon/arch/x86_64/% tests/unit/daemon/arch/x86_64/%): LINT_ARCH := x86_64
$(addprefix $(BUILD)/lint/,daemon/arch/aarch64/% tests/unit/daemon/arch/aarch64/%): LINT_ARCH := aarch64
LINT_FLAGS = $(patsubst -DTRACED_CPU_%,-DTRACED_CPU_$(or $(LINT_ARCH),$(ARCH)),$(PROJECT_FLAGS))
$(BUILD)/lint/%.tidy: %.c .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(LINT_FLAGS) -MM -MP -MT $@ -MF $(@:.tidy=.d) $<
	clang-tidy --quiet $< -- $(LINT_FLAGS) -w -fno-caret-diagnostics
	touch $@

-include $(shell find $(BUILD)/lint -name '*.d' 2>/dev/null)

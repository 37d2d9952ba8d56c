# `make lint` runs every linter and type checker; `make format` rewrites files to their liking.

CLANG_FORMAT ?= $(call first-tool,clang-format-16 clang-format)
CLANG_TIDY   ?= $(call first-tool,clang-tidy-16 clang-tidy)

C_FILES      := $(sort $(shell find bpf user vmlinux tests $(wildcard bench) -name '*.[ch]'))
SHELL_FILES  := .ci/run $(shell grep -rlE '^.!/(usr/bin/env |bin/)(ba)?sh' scripts tests $(wildcard packaging))
TYPED_PYTHON := $(wildcard scripts/*.py bench/*.py)
TIDIED       := $(patsubst %,$(BUILD)/tidy/%.ok,$(SOURCES) $(PROGRAMS) $(wildcard tests/unit/*.c tests/tools/*.c))

.PHONY: lint lint-c lint-scripts format

lint: lint-c lint-scripts

lint-c: $(TIDIED)
	$(Q)$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)
	$(Q)scripts/check-layers

lint-scripts:
	$(Q)shellcheck -x $(SHELL_FILES)
	$(Q)$(VENV)/bin/ruff check --quiet .
	$(Q)$(VENV)/bin/ruff format --quiet --check .
	$(Q)$(VENV)/bin/mypy --no-error-summary $(TYPED_PYTHON)

format:
	$(Q)$(CLANG_FORMAT) -i $(C_FILES)
	$(Q)$(VENV)/bin/ruff check --quiet --select I --fix .
	$(Q)$(VENV)/bin/ruff format --quiet .

tidy = $(Q)$(CLANG_TIDY) --quiet $< -- $1 >$@.log 2>&1 && mv $@.log $@ || { cat $@.log; false; }

$(BUILD)/tidy/bpf/%.c.ok: bpf/%.c $(BUILD)/bpf/%.o .clang-tidy
	$(call say,TIDY,$<)
	$(call tidy,$(BPF_COMPILE))

$(BUILD)/tidy/%.c.ok: %.c $(BUILD)/%.o .clang-tidy
	$(call say,TIDY,$<)
	$(call tidy,$(COMPILE))

# `make bench` runs each suite: a bench/*.py that has a main(). It needs `scripts/setup test`.
#
#   make bench ONLY=sampler                  one suite, or several
#   make bench ONLY=sampler FLAGS=--quick    with flags of its own; try --help

SUITES := $(basename $(notdir $(shell grep -lw '^def main' bench/*.py)))
ONLY   ?= $(SUITES)

.PHONY: bench

bench: all $(BUILD)/bench/floor
	$(if $(filter-out $(SUITES),$(ONLY)),$(error ONLY must name some of: $(SUITES)))
	@bash -c '. scripts/common.sh; for suite in $(ONLY); do \
		PYBPF=$(abspath $(BUILD))/pybpf as_root "$$VENV/bin/python" -B bench/$$suite.py "$$@" \
		|| status=1; done; exit $${status-0}' bench $(FLAGS)

$(BUILD)/bench/floor: $(BUILD)/bench/floor.o
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< $(LDLIBS)

lint-c: $(BUILD)/tidy/bench/floor.c.ok

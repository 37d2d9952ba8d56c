# Which commit this is, and of which day. `git archive` writes both into packaging/origin.

ORIGIN ?= $(or $(if $(wildcard .git),$(shell git log -1 --abbrev=12 --format='%h %cs' 2>/dev/null)), \
	       $(shell grep -v Format packaging/origin),unknown 1970-01-01)
ORIGIN := $(ORIGIN)
COMMIT := $(word 1,$(ORIGIN))
DATE   := $(word 2,$(ORIGIN))

COMPILE += -DPYBPF_COMMIT='"$(COMMIT)"' -DPYBPF_DATE='"$(DATE)"'

.PHONY: FORCE

$(BUILD)/origin: FORCE
	$(Q)mkdir -p $(@D); echo '$(VERSION) $(ORIGIN)' | cmp -s - $@ || echo '$(VERSION) $(ORIGIN)' >$@

$(foreach build,$(BUILD) $(BUILD)/sanitized,$(build)/user/main.o $(build)/user/cmd/reference/manual.o): \
	$(BUILD)/origin

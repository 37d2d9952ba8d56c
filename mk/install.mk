# `make install` and `make uninstall`, under $(DESTDIR)$(PREFIX).

PREFIX     ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc
UNITDIR    ?= $(PREFIX)/lib/systemd/system

SHARE := $(BUILD)/share

.PHONY: install uninstall

# The binary writes its own manual and completions, so they say what --help says.
$(SHARE).stamp: $(BUILD)/pybpf
	$(call say,MANUAL,$(SHARE))
	$(Q)rm -rf $(SHARE)
	$(Q)mkdir -p $(addprefix $(SHARE)/,man/man1 bash-completion/completions zsh/site-functions \
		fish/vendor_completions.d)
	$(Q)$< --manual >$(SHARE)/man/man1/pybpf.1
	$(Q)for name in $$($< --help | awk '/^  [a-z]/ { print $$1 }'); do \
		$< --manual $$name >$(SHARE)/man/man1/pybpf-$$name.1 || exit; done
	$(Q)$< --completions zsh >$(SHARE)/zsh/site-functions/_pybpf
	$(Q)for name in pybpf pybpf-top; do \
		$< --completions bash >$(SHARE)/bash-completion/completions/$$name && \
		$< --completions fish >$(SHARE)/fish/vendor_completions.d/$$name.fish || exit; done
	$(Q)touch $@

for-each-shared = cd $(SHARE) && find . -type f | while read -r file; do $1 || exit; done
installed = "$(if $(filter-out /%,$(firstword $(DESTDIR)$1)),$(CURDIR)/)$(DESTDIR)$1"

# A config file that is there already is the administrator's.
install: all $(SHARE).stamp
	install -D $(BUILD)/pybpf $(call installed,$(PREFIX)/bin/pybpf)
	ln -sf pybpf $(call installed,$(PREFIX)/bin/pybpf-top)
	$(call for-each-shared,install -Dm644 $$file $(call installed,$(PREFIX)/share/$$file))
	sed 's|/usr/bin/pybpf|$(PREFIX)/bin/pybpf|; s|/etc/pybpf/|$(SYSCONFDIR)/pybpf/|' \
		packaging/systemd/pybpf-agent.service | \
		install -Dm644 /dev/stdin $(call installed,$(UNITDIR)/pybpf-agent.service)
	test -e $(call installed,$(SYSCONFDIR)/pybpf/agent.conf) || \
		install -Dm644 packaging/systemd/agent.conf $(call installed,$(SYSCONFDIR)/pybpf/agent.conf)

uninstall: $(SHARE).stamp
	rm -f $(call installed,$(PREFIX)/bin/pybpf) $(call installed,$(PREFIX)/bin/pybpf-top)
	$(call for-each-shared,rm -f $(call installed,$(PREFIX)/share/$$file))
	rm -f $(call installed,$(UNITDIR)/pybpf-agent.service)
	! cmp -s packaging/systemd/agent.conf $(call installed,$(SYSCONFDIR)/pybpf/agent.conf) || \
		rm $(call installed,$(SYSCONFDIR)/pybpf/agent.conf)

# The HTML page. Building it takes only the shell; checking it takes Node.

WEB         := user/web
WEB_MODULES := $(wildcard $(WEB)/*.js)
WEB_STYLES  := $(wildcard $(WEB)/*.css)
NODE_TOOLS  := $(CACHE)/node
NODE_BIN    := $(NODE_TOOLS)/node_modules/.bin

SHELL_FILES += $(WEB)/bundle

$(BUILD)/page.html: $(WEB)/bundle $(WEB)/page.html $(WEB_MODULES) $(WEB_STYLES)
	$(call say,BUNDLE,$@)
	$(Q)$< >$@

$(BUILD)/page.html.inc: $(BUILD)/page.html
	$(Q)od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

$(BUILD)/$(WEB)/html.o $(SANITIZED)/$(WEB)/html.o: $(BUILD)/page.html.inc

.PHONY: lint-web format-web node-tools

lint: lint-web
format: format-web

node-tools:
	$(Q)cmp -s package.json $(NODE_TOOLS)/installed.json || { \
		mkdir -p $(NODE_TOOLS) && cp package.json $(NODE_TOOLS) && cd $(NODE_TOOLS) && \
		npm install --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error && \
		cp package.json installed.json; }

lint-web: node-tools
	$(Q)NODE_PATH=$(NODE_TOOLS)/node_modules $(NODE_BIN)/eslint -c $(WEB)/eslint.config.cjs $(WEB_MODULES)
	$(Q)$(NODE_BIN)/tsc -p $(WEB)
	$(Q)$(NODE_BIN)/prettier --log-level warn --check $(WEB_MODULES) $(WEB_STYLES)

format-web: node-tools
	$(Q)$(NODE_BIN)/prettier --log-level warn --write $(WEB_MODULES) $(WEB_STYLES)

# `make` builds build/pybpf and build/pybpf-top. The other goals are in mk/.

VERSION := 0.1.0
BUILD   ?= build
CACHE   ?= $(or $(PYBPF_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/pybpf)
VENV    := $(CACHE)/venv

first-tool = $(firstword $(shell PATH="$$PATH:/usr/sbin"; for t in $1; do command -v $$t; done; :) $1)
CLANG      ?= $(call first-tool,clang-16 clang)
BPFTOOL    ?= $(call first-tool,bpftool)
PKG_CONFIG ?= pkg-config

ARCH      ?= $(patsubst x86_64,x86,$(patsubst aarch64,arm64,$(shell uname -m)))
MULTIARCH ?= $(shell $(CC) -print-multiarch)
PACKAGES  := libbpf libelf libdw liblzma zlib jansson libevent openssl ncursesw inih

CFLAGS   ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wmissing-prototypes -Wno-unused-parameter
INCLUDES := -Iuser -I. -isystem $(BUILD) $(filter -I%,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
COMPILE  := -std=gnu11 -pthread -D_GNU_SOURCE -DPYBPF_VERSION='"$(VERSION)"' $(WARNINGS) $(INCLUDES)
LDLIBS   += -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lunistring -liberty -lm -pthread

BPF_COMPILE := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -D__TARGET_ARCH_$(ARCH) $(WARNINGS) \
	       -Wno-missing-prototypes -I. -idirafter $(SYSROOT)/usr/include/$(MULTIARCH)

SOURCES   := $(sort $(shell find user -name '*.c'))
OBJECTS   := $(SOURCES:%.c=$(BUILD)/%.o)
PROGRAMS  := $(wildcard bpf/*.bpf.c)
GENERATED := $(PROGRAMS:bpf/%.bpf.c=$(BUILD)/%.skel.h) $(BUILD)/type_names.inc

Q := $(if $(V),,@)
say = @printf '  %-7s %s\n' $1 $2; mkdir -p $(@D)

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/pybpf $(BUILD)/pybpf-top

$(BUILD)/pybpf: $(OBJECTS)
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJECTS) $(LDLIBS)

$(BUILD)/pybpf-top: | $(BUILD)/pybpf
	$(Q)ln -sf pybpf $@

$(BUILD)/%.o: %.c
	$(call say,CC,$<)
	$(Q)$(CC) $(COMPILE) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(filter $(BUILD)/user/kernel/%,$(OBJECTS)): | $(GENERATED)

# Linking drops the DWARF that clang had to write in order to get BTF.
$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	$(call say,BPF,$<)
	$(Q)$(CLANG) $(BPF_COMPILE) -MMD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.full $<
	$(Q)$(BPFTOOL) gen object $@ $@.full

# For user/kernel/btf_subset.c.
$(BUILD)/type_names.inc: $(PROGRAMS:bpf/%.c=$(BUILD)/bpf/%.o)
	$(call say,GEN,$@)
	$(Q)for object in $^; do $(BPFTOOL) btf dump file $$object; done \
		| sed -nE "s/___[^']*//; s/^\[[0-9]+\] (STRUCT|UNION|ENUM|ENUM64|TYPEDEF) '(\w+)'.*/\"\2\",/p" \
		| LC_ALL=C sort -u >$@

$(BUILD)/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(call say,SKEL,$@)
	$(Q)$(BPFTOOL) gen skeleton $< name $*_bpf >$@

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard mk/*.mk))
-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)

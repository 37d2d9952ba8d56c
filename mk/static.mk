# `make static` builds build/pybpf-static, which needs nothing of the host but its kernel.
# `make cross` builds the same for the other architecture, as build/ARCH/pybpf-static.

OTHER_ARCH := $(if $(filter x86,$(ARCH)),arm64,x86)

machine-x86   := x86_64
machine-arm64 := aarch64
debian-x86    := amd64
debian-arm64  := arm64

# libdw opens compressed files, and its pkg-config file does not name all that this takes.
STATIC_LIBS = $(shell $(PKG_CONFIG) --static --libs $(PACKAGES) libcares) -lbz2 -lunistring -liberty -lm -pthread

# GNU ld warns of each function that might load an NSS module; see packaging/static.c.
STATIC_FLAGS = -static-pie -s -Wl,--gc-sections,-z,now $(if $(SYSROOT),,-Wl,--no-warnings)

.PHONY: static cross

static: $(BUILD)/pybpf-static

STATIC_OBJECTS := $(filter-out %/net/libcurl.o,$(OBJECTS)) $(BUILD)/libcurl-linked-in.o \
		  $(BUILD)/packaging/static.o

$(BUILD)/libcurl-linked-in.o: user/net/libcurl.c
	$(call say,CC,$@)
	$(Q)$(CC) $(COMPILE) -DLIBCURL_LINKED_IN $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/pybpf-static: $(STATIC_OBJECTS) scripts/static-curl
	$(call say,LINK,$@)
	$(Q)curl=$$(PYBPF_CACHE=$(CACHE) scripts/static-curl $(ARCH) $(CC)) && \
	$(CC) $(CFLAGS) $(LDFLAGS) $(STATIC_FLAGS) -o $@ $(STATIC_OBJECTS) "$$curl" \
		-Wl,--start-group $(STATIC_LIBS) -Wl,--end-group

cross: TRIPLE := $(machine-$(OTHER_ARCH))-linux-gnu
cross:
	+$(Q)root=$$(PYBPF_CACHE=$(CACHE) scripts/sysroot $(debian-$(OTHER_ARCH))) && \
	$(MAKE) --no-print-directory static ARCH=$(OTHER_ARCH) BUILD=$(BUILD)/$(OTHER_ARCH) \
		SYSROOT=$$root MULTIARCH=$(TRIPLE) \
		CC="$(CLANG) --target=$(TRIPLE) --sysroot=$$root" LDFLAGS=-fuse-ld=lld CFLAGS="$(filter-out -g,$(CFLAGS))" \
		PKG_CONFIG="PKG_CONFIG_SYSROOT_DIR=$$root \
			PKG_CONFIG_LIBDIR=$$root/usr/lib/$(TRIPLE)/pkgconfig $(PKG_CONFIG)"

ifdef SYSROOT
BPF_COMPILE += --sysroot=$(SYSROOT)
endif

C_FILES += packaging/static.c
lint-c: $(BUILD)/tidy/packaging/static.c.ok

# `make dist` packs the static binary for both architectures, and `make deb` builds the Debian
# package. Both leave their files in build/dist.

DIST := $(BUILD)/dist

# Their licences travel with the code that is linked in.
LINKED_IN := libc6 libgcc-s1 libbpf1 libelf1 libdw1 liblzma5 libbz2-1.0 zlib1g libiberty-dev \
	     libjansson4 libevent-2.1-7 libssl3 libncursesw6 libinih1 libunistring2 libxxhash0 \
	     libcurl4 libc-ares2

release-name = pybpf-$(VERSION)-linux-$(machine-$1)

.PHONY: dist deb

# Lays a release out under $1, with the static binary $2.
define stage
	$(Q)set -e; rm -rf $1; \
	install -D $2 $1/bin/pybpf; \
	ln -s pybpf $1/bin/pybpf-top; \
	cp -r $(BUILD)/share $1/share; \
	install -Dm644 -t $1/share/doc/pybpf LICENSE $(wildcard README.md) packaging/systemd/*; \
	for package in $(LINKED_IN); do \
		install -Dm644 /usr/share/doc/$$package/copyright $1/share/doc/pybpf/licences/$$package; \
	done
endef

# $1 is the architecture, and $2 its binary.
define pack
	@printf '  %-7s %s\n' PACK $(DIST)/$(release-name).tar.gz
	$(call stage,$(DIST)/$(release-name),$2)
	$(Q)tar -C $(DIST) --sort=name --owner=0 --group=0 --mode=go=rX --mtime=$(DATE) \
		-czf $(DIST)/$(release-name).tar.gz $(release-name)
	$(Q)rm -r $(DIST)/$(release-name)
endef

dist: static cross $(BUILD)/share.stamp
	$(call pack,$(ARCH),$(BUILD)/pybpf-static)
	$(call pack,$(OTHER_ARCH),$(BUILD)/$(OTHER_ARCH)/pybpf-static)
	$(Q)cd $(DIST) && sha256sum pybpf-$(VERSION)-linux-*.tar.gz >SHA256SUMS

# Whoever builds the package answers for it. Debian demands an address, and this one says "none".
deb: export MAINTAINER := $(or $(DEBFULLNAME),The pybpf authors) <$(or $(DEBEMAIL),nobody@pybpf.invalid)>

# dpkg-buildpackage writes in and above the tree that it builds, so it gets a copy.
deb: SOURCE := $(BUILD)/deb/source
# The package is compiled with Debian's flags, so its objects are kept apart.
deb: DEB_OBJECTS ?= $(BUILD)/deb/objects
deb:
	$(Q)rm -rf $(SOURCE) $(BUILD)/deb/pybpf* && mkdir -p $(SOURCE) $(DIST)
	$(Q)cp -a Makefile $(wildcard README.md) bench bpf docs mk packaging scripts tests user vmlinux \
		packaging/debian $(SOURCE)
	$(Q)echo '$(ORIGIN)' >$(SOURCE)/packaging/origin
	$(Q)sed "s/@VERSION@/$(VERSION)/; s/@COMMIT@/$(COMMIT)/; s/@DATE@/$$(date -uRd $(DATE))/" \
		packaging/debian/changelog >$(SOURCE)/debian/changelog
	$(Q)perl -pi -e 's/\@MAINTAINER\@/$$ENV{MAINTAINER}/' $(SOURCE)/debian/changelog $(SOURCE)/debian/control
	$(Q)cd $(SOURCE) && MAKEFLAGS= PYBPF_BUILD=$(abspath $(DEB_OBJECTS)) \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean
	$(Q)mv $(BUILD)/deb/*.deb $(DIST)

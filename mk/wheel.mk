# `make wheel` packs the static binary as a wheel for each architecture, in build/dist.
# `pip install .` compiles for this machine instead. Both go through packaging/wheel/hook.py.

WHEEL     := $(BUILD)/wheel
HATCHLING := $(WHEEL)/venv/bin/hatchling

# The binary loads no libc, so it serves under glibc and musl alike.
wheel-platform = manylinux_2_17_$(machine-$1).manylinux2014_$(machine-$1).musllinux_1_1_$(machine-$1)

.PHONY: wheel $(WHEEL)/local

$(HATCHLING):
	$(call say,PIP,$@)
	$(Q)/usr/bin/python3 -m venv $(WHEEL)/venv && $(WHEEL)/venv/bin/pip install --quiet hatchling==1.27.0

# $1 is the architecture, and $2 its binary.
define pack-wheel
	$(call stage,$(WHEEL)/$1,$2)
	$(Q)PYBPF_WHEEL_TREE=$(abspath $(WHEEL)/$1) PYBPF_WHEEL_PLATFORM=$(wheel-platform) \
		$(HATCHLING) build --target wheel --directory $(DIST)
endef

wheel: static cross $(BUILD)/share.stamp $(HATCHLING)
	$(call pack-wheel,$(ARCH),$(BUILD)/pybpf-static)
	$(call pack-wheel,$(OTHER_ARCH),$(BUILD)/$(OTHER_ARCH)/pybpf-static)

$(WHEEL)/local: $(BUILD)/pybpf $(BUILD)/share.stamp
	$(Q)rm -rf $@ && install -Ds $< $@/bin/pybpf && cp -r $(BUILD)/share $@/share

TYPED_PYTHON += packaging/wheel/hook.py

# Unit tests: each tests/unit/test_*.c is a cmocka program, linked with the product's own code
# under ASan and UBSan. They need no root.

SANITIZE  := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZED := $(BUILD)/sanitized

UNIT_TESTS   := $(patsubst %.c,$(SANITIZED)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
UNIT_OBJECTS := $(patsubst %.c,$(SANITIZED)/%.o,$(filter-out user/main.c,$(SOURCES)) $(UNIT_SUPPORT))

.PHONY: unit sanitized

unit: $(UNIT_TESTS)
	@for test in $^; do $$test || exit; done

sanitized: $(SANITIZED)/pybpf

$(SANITIZED)/%.o: %.c
	$(call say,CC,$@)
	$(Q)$(CC) $(COMPILE) $(SANITIZE) -MD -MP -c -o $@ $<

$(filter $(SANITIZED)/user/sample/%,$(UNIT_OBJECTS)): | $(SKELETONS)

$(SANITIZED)/libpybpf.a: $(UNIT_OBJECTS)
	$(Q)rm -f $@ && $(AR) rcsT $@ $(UNIT_OBJECTS)

$(UNIT_TESTS): %: %.o $(SANITIZED)/libpybpf.a
	$(call say,LINK,$@)
	$(Q)$(CC) $(SANITIZE) -o $@ $^ $(LDLIBS) -lcmocka

$(SANITIZED)/pybpf: $(SOURCES:%.c=$(SANITIZED)/%.o)
	$(call say,LINK,$@)
	$(Q)$(CC) $(SANITIZE) -o $@ $^ $(LDLIBS)
	$(Q)ln -sf pybpf $@-top

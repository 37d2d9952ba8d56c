# Unit tests: each tests/unit/test_*.c is a cmocka program, linked with the product's own code
# under ASan and UBSan. They need no root. tests/tools/ is built the same way, for pytest to run.

SANITIZE  := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
SANITIZED := $(BUILD)/sanitized

UNIT_TESTS   := $(patsubst %.c,$(SANITIZED)/%,$(wildcard tests/unit/test_*.c))
TEST_TOOLS   := $(patsubst %.c,$(SANITIZED)/%,$(wildcard tests/tools/*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
UNIT_OBJECTS := $(patsubst %.c,$(SANITIZED)/%.o,$(filter-out user/main.c,$(SOURCES)) $(UNIT_SUPPORT))

.PHONY: unit sanitized

unit: $(UNIT_TESTS) | $(TEST_TOOLS)
	@for test in $^; do $$test || exit; done

sanitized: $(SANITIZED)/pybpf

$(SANITIZED)/%.o: %.c
	$(call say,CC,$@)
	$(Q)$(CC) $(COMPILE) $(SANITIZE) -MD -MP -c -o $@ $<

$(filter $(SANITIZED)/user/kernel/%,$(UNIT_OBJECTS)): | $(GENERATED)

$(SANITIZED)/libpybpf.a: $(UNIT_OBJECTS)
	$(Q)rm -f $@ && $(AR) rcsT $@ $(UNIT_OBJECTS)

$(UNIT_TESTS) $(TEST_TOOLS): %: %.o $(SANITIZED)/libpybpf.a
	$(call say,LINK,$@)
	$(Q)$(CC) $(SANITIZE) -o $@ $^ $(LDLIBS) -lcmocka

# Beside a shared ASan, GCC's shared UBSan ignores log_path, by which the tests find its reports.
$(SANITIZED)/pybpf: $(SOURCES:%.c=$(SANITIZED)/%.o) $(SANITIZED)/tests/support/sanitized.o
	$(call say,LINK,$@)
	$(Q)$(CC) $(SANITIZE) $(if $(findstring clang,$(CC)),,-static-libasan -static-libubsan) -o $@ $^ $(LDLIBS)
	$(Q)ln -sf pybpf $@-top

# Fuzzing: each tests/fuzz/fuzz_*.c is a libFuzzer program, under ASan and UBSan. It needs no root.
#
#   make fuzz                                   each for ten minutes; -j runs several at once
#   make fuzz ONLY=memory FUZZ_SECONDS=60       one of them, or several
#   make fuzz-brief                             each for a fixed number of runs from a fixed seed
#   build/fuzz/fuzz_elf build/fuzz/findings/X   repeats a finding

FUZZ         := $(BUILD)/fuzz
FUZZERS      := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 600
FUZZ_RUNS    ?= 2000

FUZZ_CFLAGS := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all \
	-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
FUZZ_LIMITS := -timeout=60 -malloc_limit_mb=1100

# ONLY has a default of bench's.
fuzzers-chosen = $(if $(filter file,$(origin ONLY)),$(FUZZERS),$(ONLY))

# The parsers, and what they call.
FUZZED := $(filter $(addprefix user/,base/% model/% binary/% target/% runtime/% resolve/% \
	heap/% aggregate/% format/% print/% web/% discover/discovery.c agent/settings% agent/text_file.c \
	net/host.c net/message.c net/server.c),$(SOURCES))
FUZZ_OBJECTS := $(patsubst %.c,$(FUZZ)/%.o,$(FUZZED) $(wildcard tests/unit/fake_*.c) \
	$(filter-out tests/fuzz/fuzz_%,$(wildcard tests/fuzz/*.c)))

.PHONY: fuzz fuzz-brief $(FUZZERS:%=fuzz-long-%) $(FUZZERS:%=fuzz-brief-%)

fuzz: $(addprefix fuzz-long-,$(fuzzers-chosen))
fuzz-brief: $(addprefix fuzz-brief-,$(fuzzers-chosen))

# The first directory is the one that grows.
run-fuzzer = $(Q)mkdir -p $(FUZZ)/findings $1 && \
	if $< $(FUZZ_LIMITS) -artifact_prefix=$(FUZZ)/findings/$*- $2 $1 $(FUZZ)/seeds/$* 2>$<.log; \
	then printf '  %-7s %s: %s\n' FUZZ $* "$$(grep '^Done' $<.log)"; \
	else grep -v '^\#' $<.log; false; fi

$(FUZZERS:%=fuzz-long-%): fuzz-long-%: $(FUZZ)/fuzz_% $(FUZZ)/seeds/%.ok
	$(call run-fuzzer,$(FUZZ)/corpus/$*,-max_total_time=$(FUZZ_SECONDS))

$(FUZZERS:%=fuzz-brief-%): fuzz-brief-%: $(FUZZ)/fuzz_% $(FUZZ)/seeds/%.ok
	$(Q)rm -rf $(FUZZ)/brief/$*
	$(call run-fuzzer,$(FUZZ)/brief/$*,-seed=1 -reload=0 -runs=$(FUZZ_RUNS))

$(FUZZ)/seeds/%.ok: $(wildcard tests/fuzz/*.py)
	$(call say,SEEDS,$*)
	$(Q)PYTHONPATH=tests PYBPF_CACHE=$(CACHE) python3 -B tests/fuzz/seeds.py $* $(FUZZ) && touch $@

$(FUZZ)/seeds/memory.ok: $(FUZZ)/fuzz_memory $(wildcard tests/targets/*specimen.py)

$(FUZZ)/%.o: %.c
	$(call say,CC,$@)
	$(Q)$(CLANG) $(COMPILE) $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

$(FUZZ)/user/web/html.o: $(BUILD)/page.html.inc

$(FUZZ)/libpybpf.a: $(FUZZ_OBJECTS)
	$(Q)rm -f $@ && $(AR) rcsT $@ $(FUZZ_OBJECTS)

$(FUZZERS:%=$(FUZZ)/fuzz_%): $(FUZZ)/%: $(FUZZ)/tests/fuzz/%.o $(FUZZ)/libpybpf.a
	$(call say,LINK,$@)
	$(Q)$(CLANG) $(FUZZ_CFLAGS) -fsanitize=fuzzer -Wl,--wrap=usleep,--wrap=heap_scan -o $@ $^ $(LDLIBS)

lint-c: $(patsubst %,$(BUILD)/tidy/%.ok,$(wildcard tests/fuzz/*.c))

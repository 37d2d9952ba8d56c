/* The unwinder on a stack in a buffer, and the merge of what it finds with Python's frames. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "bpf/walk/native.h"
#include "resolve/interleave.h"

#define STACK 0x7000000
#define STACK_WORDS 1024
#define TEXT 0x400000
#define ANCHOR 0x500000
#define JIT 0x9000000
#define FUNCTION_SIZE 0x100
#define SLOT(index) (STACK + 8 * (index))
#define IN(function) (TEXT + FUNCTION_SIZE * (function) + 8)

enum function {
	START,
	SMALL,
	EVAL,
	FRAMED,
	UNDESCRIBED,
	FUNCTIONS
};

static struct {
	struct host_walk host;
	struct native_host lookups;
	uint64_t stack[STACK_WORDS];
	struct unwind_row rows[FUNCTIONS];
} fake;

static bool fake_read(void *context, void *to, size_t size, __u64 address)
{
	if (address - STACK > sizeof(fake.stack) - size)
		return false;
	memcpy(to, (char *)fake.stack + (address - STACK), size);
	return true;
}

static void fake_region(struct native_host *host, __u64 address, struct region *region)
{
	*region = (struct region){ .kind = REGION_DATA };
	if (address - TEXT < FUNCTIONS * FUNCTION_SIZE)
		*region = (struct region){ TEXT, FUNCTIONS * FUNCTION_SIZE, 0, REGION_FILE,
					   .table = { .library = 1, .count = FUNCTIONS } };
	else if (address - JIT < 4096)
		*region = (struct region){ JIT, 4096, .kind = REGION_GENERATED };
}

static struct unwind_row fake_row(struct native_host *host, __u32 library, __u32 offset)
{
	return fake.rows[offset / FUNCTION_SIZE];
}

static int set_up(void **state)
{
	memset(&fake, 0, sizeof(fake));
	fake.host.read = fake_read;
	fake.host.options = WALK_NATIVE;
	fake.host.walk.anchor = ANCHOR;
	fake.lookups = (struct native_host){ fake_region, fake_row };
	fake.host.walk.native.host = (uintptr_t)&fake.lookups;
	fake.rows[START].rule = RULE_ROOT;
	fake.rows[SMALL] = (struct unwind_row){ .rule = RULE_SP, .cfa = 16, .ra = -8 };
	fake.rows[EVAL] = (struct unwind_row){ .rule = RULE_SP, .cfa = 160, .ra = -8 };
	fake.rows[FRAMED] = (struct unwind_row){ .rule = RULE_FP, .cfa = 16, .fp = -16, .ra = -8 };
	return 0;
}

/* A letter for each word: its function's, j for generated code, * for an owner, ! for a gap. */
static const char *unwind(uint64_t pc, uint64_t fp, uint64_t entry, bool compiled)
{
	static char letters[WORDS_MAX + 1];
	struct walk *walk = &fake.host.walk;
	char *end = letters;

	walk->sample.length = walk->loss = 0;
	if (compiled)
		walk_push(walk, WORD_COMPILED, true);
	if (entry)
		walk_push(walk, WORD_ENTRY, entry);
	walk->native.registers = (struct native_registers){ .pc = pc, .sp = STACK, .fp = fp };
	native_walk(walk);
	for (uint32_t at = walk->native.runtime_words; at < walk->sample.length; at++) {
		uint64_t word = walk->sample.words[at];

		if (WORD_TAG(word) == WORD_NATIVE)
			*end++ = "0sefu"[(PLACE_OFFSET(word) - !!(word & NATIVE_RETURN)) /
					 FUNCTION_SIZE];
		else
			*end++ = WORD_TAG(word) == WORD_GENERATED
					 ? 'j'
					 : "!*"[WORD_TAG(word) == WORD_OWNER];
	}
	*end = '\0';
	return letters;
}

static void each_frame_goes_by_its_own_rule(void **state)
{
	fake.stack[1] = IN(FRAMED);
	fake.stack[7] = IN(EVAL);
	fake.stack[27] = IN(START);
	assert_string_equal(unwind(IN(SMALL), SLOT(6), SLOT(12), false), "sfe*0");
}

static void the_jit_is_passed_by_way_of_the_entry(void **state)
{
	fake.stack[3] = IN(SMALL); /* left by an earlier call */
	fake.stack[13] = IN(EVAL);
	fake.stack[33] = IN(START);
	assert_string_equal(unwind(JIT + 8, 7, SLOT(20), true), "je*0");
	assert_string_equal(unwind(JIT + 8, 7, SLOT(20), false), "j!e*0");
	assert_string_equal(unwind(JIT + 8, 7, 0, false), "j!");
	fake.host.options |= WALK_ONLY_FP;
	assert_string_equal(unwind(JIT + 8, 7, SLOT(20), true), "j!");
}

static void a_frame_pointer_serves_where_there_is_no_row(void **state)
{
	fake.stack[5] = IN(START);
	assert_string_equal(unwind(IN(UNDESCRIBED), SLOT(4), 0, false), "u0");
	fake.host.options |= WALK_ONLY_TABLES;
	assert_string_equal(unwind(IN(UNDESCRIBED), SLOT(4), 0, false), "u!");
}

static void a_loop_and_a_wild_return_end_the_stack(void **state)
{
	fake.stack[4] = SLOT(4);
	fake.stack[5] = IN(FRAMED);
	assert_string_equal(unwind(IN(FRAMED), SLOT(4), 0, false), "ff!");
	fake.stack[5] = 0x41414141;
	assert_string_equal(unwind(IN(FRAMED), SLOT(4), 0, false), "f!");
}

static uint64_t random_word(unsigned int *seed)
{
	switch (rand_r(seed) % 4) {
	case 0:
		return SLOT(rand_r(seed) % STACK_WORDS);
	case 1:
		return rand_r(seed) % 8 ? (uint64_t)rand_r(seed) << rand_r(seed) % 40 : JIT + 8;
	}
	return IN(rand_r(seed) % FUNCTIONS);
}

static void any_stack_ends_at_a_root_or_says_why_not(void **state)
{
	unsigned int seed = 3;

	for (int round = 0; round < 3000; round++) {
		const char *letters;

		for (size_t i = 0; i < STACK_WORDS; i++)
			fake.stack[i] = random_word(&seed);
		fake.rows[SMALL] = (struct unwind_row){ .rule = 2 + rand_r(&seed) % 8,
							.cfa = rand_r(&seed) % 256 - 32,
							.fp = -(rand_r(&seed) % 32),
							.ra = -8 * (rand_r(&seed) % 3) };
		letters = unwind(random_word(&seed), random_word(&seed), random_word(&seed),
				 round & 1);
		/* A frame pointer of 0 is how a thread starts where nothing describes that. */
		assert_non_null(strchr("0!uj", letters[strlen(letters) - 1]));
		assert_true(strchr(letters, '*') == strrchr(letters, '*'));
	}
}

static struct frame *frame_for(char letter, enum frame_kind kind)
{
	static struct frame frames[128];
	static char names[128][2];

	names[(int)letter][0] = letter;
	frames[(int)letter] = (struct frame){ .name = names[(int)letter], .kind = kind };
	return letter == '!' ? &frame_truncated : &frames[(int)letter];
}

/* Leaf first. Capitals are Python, a digit is an entry or its owner, and roles go by ROLES. */
#define ROLES "oiejtw!"
static const char *merged(const char *python, const char *native, bool all)
{
	struct draft draft = { 0 }, result = { 0 };
	native_list natives = { 0 };
	static char letters[64];
	char *end = letters;

	for (; *python; python++) {
		if (*python < '0' || *python > '9')
			draft_add(&draft,
				  frame_for(*python, *python == '!' ? FRAME_MARKER : FRAME_PYTHON));
		else if (draft.frames.count)
			draft.frames.items[draft.frames.count - 1].entry = (unsigned char)*python;
	}
	for (; *native; native++)
		vec_push(&natives,
			 (struct native_frame){ frame_for(*native, FRAME_NATIVE), *native,
						.role = strchr(ROLES, *native)
								? strchr(ROLES, *native) - ROLES
								: ROLE_OWNER });
	if (!interleave_stacks(&draft, &natives, &(struct native_options){ .all = all }, &result))
		*end++ = '?';
	vec_for_each(&result.frames, one)
		*end++ = one->frame == &frame_truncated ? '!' : one->frame->name[0];
	*end = '\0';
	vec_release(&draft.frames);
	vec_release(&result.frames);
	vec_release(&natives);
	return letters;
}

static void frames_are_merged_by_address(void **state)
{
	assert_string_equal(merged("AB1C2", "oii1tioiji2io", false), "oiABoCio");
	assert_string_equal(merged("AB1C2", "oii1tioiji2io", true), "oiABitioijCiio");
	assert_string_equal(merged("C2", "e1ie2o", false), "eiCo");
	assert_string_equal(merged("A1B2", "o!e1e2o", false), "o!ABo");
	assert_string_equal(merged("A1B2", "oe1o!", false), "oAo!B!");
	assert_string_equal(merged("A1BC!", "oe1oieoeo", false), "oAoBC!");
	assert_string_equal(merged("", "oio", false), "oio");
}

static void frames_are_merged_by_order(void **state)
{
	assert_string_equal(merged("AB", "oeioeio", false), "oAoBio");
	assert_string_equal(merged("AB", "eieioeio", false), "eiAoBio");
	assert_string_equal(merged("ABC", "oeo!", false), "oAo!BC!");
	assert_string_equal(merged("AB", "oiioeio", false), "?o!AB!");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(each_frame_goes_by_its_own_rule, set_up),
		cmocka_unit_test_setup(the_jit_is_passed_by_way_of_the_entry, set_up),
		cmocka_unit_test_setup(a_frame_pointer_serves_where_there_is_no_row, set_up),
		cmocka_unit_test_setup(a_loop_and_a_wild_return_end_the_stack, set_up),
		cmocka_unit_test_setup(any_stack_ends_at_a_root_or_says_why_not, set_up),
		cmocka_unit_test(frames_are_merged_by_address),
		cmocka_unit_test(frames_are_merged_by_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

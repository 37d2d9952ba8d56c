/* Putting stacks together: the unwinder, PyPy's codemap, the merge of frames, and task graphs. */
#include "bpf/walk/native.h"
#include "bpf/walk/runtime.h"
#include "print/tasks.h"
#include "resolve/resolver.h"
#include "tests/fuzz/harness.h"
#include "tests/unit/fake_pypy.h"

/* The address space is a stack, and after it regions of code that all have the same bytes. */
#define STACK_START 0x7f0000000000
#define STACK_WORDS 256
#define CODE_START 0x400000
#define TEXT_SIZE 256
#define REGION_SPACING (INTERPRETER_SPAN / 2)
#define REGIONS 8
#define ROWS 16
#define SPANS_MAX 256
#define BLOCK_UNIT 8
#define TASKS_MAX 100

struct machine {
	struct native_host lookups;
	struct host_walk host;
	struct region regions[REGIONS];
	struct unwind_row rows[ROWS];
	uint64_t stack[STACK_WORDS];
	uint8_t code[TEXT_SIZE];
};

/* Two bytes, so that nearly every value leads somewhere. */
static uint64_t take_word(struct cursor *input)
{
	uint8_t space = cursor_byte(input), offset = cursor_byte(input);

	if (space < 16)
		return space == 15 ? -(uint64_t)offset : offset;
	if (space < 128)
		return STACK_START + 8 * offset + (space == 127);
	return CODE_START + (uint64_t)REGION_SPACING * (space % REGIONS) + offset;
}

static bool on_read(void *context, void *to, size_t size, __u64 address)
{
	const struct machine *machine = context;
	uint64_t into_stack = address - STACK_START, into_code = address - CODE_START;

	if (size <= sizeof(machine->stack) && into_stack <= sizeof(machine->stack) - size)
		return memcpy(to, (const char *)machine->stack + into_stack, size);
	if (into_code / REGION_SPACING < REGIONS && into_code % REGION_SPACING + size <= TEXT_SIZE)
		return memcpy(to, machine->code + into_code % REGION_SPACING, size);
	return false;
}

static void find_region(struct native_host *lookups, __u64 address, struct region *region)
{
	const struct machine *machine = (const struct machine *)lookups;

	*region = (struct region){ .kind = REGION_DATA };
	for (int i = 0; i < REGIONS; i++)
		if (address - machine->regions[i].start < TEXT_SIZE)
			*region = machine->regions[i];
}

static struct unwind_row find_row(struct native_host *lookups, __u32 library, __u32 offset)
{
	return ((const struct machine *)lookups)->rows[offset % ROWS];
}

static void machine_fill(struct machine *machine, struct cursor *input)
{
	for (int i = 0; i < REGIONS; i++) {
		uint8_t sort = cursor_byte(input);

		machine->regions[i] = (struct region){
			.start = CODE_START + (uint64_t)REGION_SPACING * i,
			.size = TEXT_SIZE,
			.kind = sort & 1 ? REGION_GENERATED : REGION_FILE,
			.table = { !(sort & 3), .state = (sort >> 3) % 3, .count = !(sort & 7) },
		};
	}
	for (struct unwind_row *row = machine->rows; row < machine->rows + ROWS; row++) {
		row->rule = cursor_byte(input) % (RULE_UNSUPPORTED + 1);
		row->cfa = 4 * (int8_t)cursor_byte(input);
		row->fp = 4 * (int8_t)cursor_byte(input);
		row->ra = 4 * (int8_t)cursor_byte(input);
	}
	for (int at = 0; at < 2 * ROWS; at++)
		machine->code[at] = cursor_byte(input);
	for (int at = 0; at < STACK_WORDS; at++)
		machine->stack[at] = take_word(input);
}

static void resolve(const struct raw_sample *raw, struct native_options options)
{
	struct resolver *resolver = resolver_new(&(struct resolver_options){ 0 });
	struct instance instance = {
		.program = "python",
		.interpreter = &(struct interpreter){ .ops = &(struct runtime_ops){ 0 } },
		.process.traits = TRAIT_JIT
	};
	struct sample sample;

	resolver_natives(resolver)->options = options;
	expect(resolver_take_sample(resolver, &instance, raw, &sample) < LOSS_COUNT);
	expect_printable_stack(&sample.stack);
	resolver_forget(resolver, &instance);
	resolver_free(resolver);
}

static void unwind(struct cursor input)
{
	static struct machine machine = { .lookups = { find_region, find_row },
					  .host = { .read = on_read, .context = &machine } };
	static const unsigned int methods[] = { 0, WALK_ONLY_FP, WALK_ONLY_TABLES, WALK_PCS };
	struct walk *walk = &machine.host.walk;
	uint8_t options = cursor_byte(&input);

	machine.host.options = WALK_NATIVE | WALK_ENTRIES | methods[options % 4];
	walk->anchor = CODE_START + REGION_SPACING;
	walk->native = (struct native_walk){ .host = (uintptr_t)&machine.lookups };
	walk->native.registers.pc = take_word(&input);
	walk->native.registers.sp = take_word(&input);
	walk->native.registers.fp = take_word(&input);
	walk->native.registers.base = take_word(&input);
	walk->native.registers.link = take_word(&input);
	walk_begin(walk, 0, 0, 0);
	walk->sample.words[0] = 0;
	for (int i = 0; i < 4; i++) {
		uint64_t entry = take_word(&input);

		if (options & 16 << i)
			walk_push(walk, WORD_COMPILED, 0);
		if (entry) {
			walk_push(walk, WORD_CODE, 0);
			walk_push(walk, WORD_ENTRY, entry);
		}
	}
	machine_fill(&machine, &input);
	native_walk(walk);
	expect(walk->sample.length <= WORDS_MAX - KERNEL_FRAMES_MAX);
	if (!walk->loss)
		resolve(&walk->sample, (struct native_options){ true, .all = options & 4,
								.addresses = options % 4 == 3 });
}

static uint32_t take_offset(struct cursor *input)
{
	return BLOCK_UNIT * cursor_byte(input);
}

/* A replica holds only the few blocks that its JIT happened to make. This has one of any shape. */
static void walk_block(struct cursor input)
{
	uint32_t size = 255 * BLOCK_UNIT, call = take_offset(&input), end = take_offset(&input);
	uint32_t offset = take_offset(&input) + cursor_byte(&input) % BLOCK_UNIT;
	struct fake_span spans[SPANS_MAX + 1] = { 0 };
	struct fake_pypy *fake = fake_pypy_new();
	uint8_t options = cursor_byte(&input);
	uint64_t block;

	for (struct fake_span *span = spans; span < spans + SPANS_MAX && cursor_more(&input);
	     span++) {
		span->name = "-abcdefghijklmnopqrstuvwxyz"[cursor_byte(&input) % 27];
		span->depth = cursor_byte(&input);
		span->start = take_offset(&input);
		span->stop = take_offset(&input);
	}
	block = fake_pypy_block(fake, size, 1, spans);
	if (call + FAKE_CALL_END < size)
		fake_pypy_write_call(fake, block + call,
				     options & 2 ? fake_pypy_stub(fake, 'b') : block + end,
				     options & 1);
	if (end < size)
		fake_pypy_write_return(fake, block + end);
	fake_pypy_interpret(fake, 'a', 1);
	fake_pypy_call_from(fake, block + offset);
	if (options & 4)
		fake_pypy_run(fake, block + offset / 2);
	expect(!strchr(fake_pypy_walk(fake), '[') == !fake->loss);
	fake_pypy_free(fake);
}

/* A byte for each frame. However the two stacks disagree, Python's must come out whole. */
static void merge(struct cursor input)
{
	static struct frame python_frame = { .name = "f", .kind = FRAME_PYTHON };
	static struct frame jit_frame = { .name = "f", .kind = FRAME_PYTHON, .flags = FRAME_JIT };
	static const struct raw_sample with_jit_entries = { .flags = SAMPLE_JIT_ENTRIES };
	static struct frame native_frame = { .name = "g", .kind = FRAME_NATIVE };
	struct frame *const sorts[] = { &python_frame, &jit_frame, &frame_unknown,
					&frame_truncated };
	uint8_t flags = cursor_byte(&input);
	struct native_options options = { true, .all = flags & 1, .addresses = flags & 2 };
	struct draft python = { .raw = flags & 4 ? &with_jit_entries : NULL }, merged = { 0 };
	native_list natives = { 0 };
	size_t placed = 0, count = 0;

	while (cursor_more(&input)) {
		uint8_t byte = cursor_byte(&input), address = byte >> 4 & 7;

		if (byte & 0x80) {
			vec_push(&natives,
				 (struct native_frame){ .frame = &native_frame,
							.address = address,
							.role = byte % 8 % (ROLE_OWNER + 1),
							.inlined = byte & 8 });
		} else {
			count += sorts[byte % 4]->kind == FRAME_PYTHON;
			vec_push(&python.frames, (struct draft_frame){ .frame = sorts[byte % 4],
								       .address = count,
								       .entry = address });
		}
	}
	interleave_stacks(&python, &natives, &options, &merged);
	vec_for_each(&merged.frames, frame)
		expect(frame->frame->kind != FRAME_PYTHON || frame->address == ++placed);
	expect(placed == count);
	vec_release(&merged.frames);
	vec_release(&python.frames);
	vec_release(&natives);
}

/* A byte for each task, and then two for each that awaits another. */
static void list_tasks(struct task_list *list, struct cursor input)
{
	size_t count = cursor_byte(&input) % TASKS_MAX + 1;

	for (size_t at = 0; at < count; at++) {
		uint8_t sort = cursor_byte(&input);
		struct frame *frames[] = { &frame_unknown, &frame_truncated };

		vec_push(&list->tasks,
			 (struct task){
				 .id = at,
				 .name = xasprintf(sort & 4 ? "worker %zu" : "Task-%zu", at),
				 .state = sort % 4,
				 .stack = { xmemdup(frames, sizeof(frames)), (sort >> 3) % 3 },
			 });
	}
	while (cursor_more(&input)) {
		struct task *awaited = &list->tasks.items[cursor_byte(&input) % count];

		vec_push(&awaited->awaited_by, cursor_byte(&input) % count);
	}
}

/* However they await each other, the trees must hold every task once. */
static void graph_tasks(struct cursor input)
{
	const struct process process = { .runtime = "", .version = "", .command_line = "" };
	struct task_list list = { 0 };
	struct task_graph graph;
	frame_list frames = { 0 };
	size_t shown = 0, size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	list_tasks(&list, input);
	task_graph_build(&graph, &list);
	vec_for_each(&graph.roots, root)
		shown += graph.nodes[*root].copies * graph.nodes[*root].size;
	expect(shown == list.tasks.count);
	tasks_print(out, &process, &graph, false);
	tasks_print_json(out, &process, &graph, true);
	task_list_stack(&list, list.tasks.items, &frames);
	vec_release(&frames);
	fclose(out);
	free(text);
	task_graph_release(&graph);
	task_list_release(&list);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct parser parsers[] = {
		{ 'u', unwind },
		{ 'y', walk_block },
		{ 'm', merge },
		{ 't', graph_tasks },
	};

	return fuzz_one_of(parsers, data, size);
}

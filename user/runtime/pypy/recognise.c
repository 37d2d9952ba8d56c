#include "runtime/pypy/recognise.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "runtime/pypy/build.h"
#include "runtime/pypy/statics.h"
#include "runtime/pypy/types.h"

#define TYPE_CODE "pypy.interpreter.pycode.PyCode"
#define TYPE_CODE_BASE "pypy.interpreter.eval.Code"
#define TYPE_CODE_LIST "rpython.rlib.rvmprof.rvmprof.WeakCodeObjectList"
#define TYPE_CONTEXT "pypy.interpreter.executioncontext.ExecutionContext"
#define TYPE_FRAME "pypy.interpreter.pyframe.PyFrame"
#define TYPE_FRAME_MADE "pypy.objspace.std.frame.StdObjSpaceFrame" /* its one subclass */
#define TYPE_JIT_FRAME "JITFRAME"
#define TYPE_REFERENCE "JitVirtualRef"

#define BANNER "\n[PyPy "
#define SERIES "7.3."
#define HEADER 8
#define CODES_CHECKED 16

/* From the entry of the shadow stack in a frame of machine code: see jit/backend/x86/arch.py. */
#define JIT_FRAME_END 40
#define JIT_SAVED_FP (-56)

#define refuse(interpreter, ...)                                                                   \
	(void)snprintf((interpreter)->problem, sizeof((interpreter)->problem), __VA_ARGS__)

/* What is found among the objects that the build made ahead of time. */
struct prebuilt {
	const struct elf_file *file;
	struct interpreter *interpreter;
	uint32_t list_type, list_handles;
	uint64_t handles_at;
};

/* sys.version reads "3.9.16 (BUILD)\n[PyPy 7.3.11 with GCC". */
static bool find_version(void *context, const struct window *window)
{
	const uint8_t *banner = window_find(window, window->bytes, BANNER, strlen(BANNER));
	struct interpreter *interpreter = context;
	char *version = interpreter->version;

	if (!banner)
		return false;
	memcpy(version, banner + strlen(BANNER), sizeof(interpreter->version) - 1);
	for (size_t at = strspn(version, "0123456789."); at < sizeof(interpreter->version); at++)
		version[at] = '\0';
	return true;
}

/* The head of the list of threads, which starts out linked to itself. */
static bool find_threads(void *context, const struct window *window)
{
	const uint64_t *words = (const uint64_t *)window->bytes;
	struct prebuilt *prebuilt = context;

	for (size_t at = 0; at < window->size / 8; at++) {
		const struct pypy_thread *head = (const struct pypy_thread *)&words[at];
		uint64_t address = window->address + 8 * at;

		if (head->next == address && head->previous == address && !head->stack_end &&
		    head->ready == PYPY_THREAD_HEAD) {
			prebuilt->interpreter->anchor = address;
			return true;
		}
	}
	return false;
}

static bool is_string(const struct prebuilt *prebuilt, uint64_t address)
{
	return (uint32_t)file_word(prebuilt->file, address) ==
	       prebuilt->interpreter->layout.pypy.string_type;
}

static bool code_is_sound(const struct prebuilt *prebuilt, uint64_t code)
{
	const struct pypy_layout *layout = &prebuilt->interpreter->layout.pypy;
	const struct elf_file *file = prebuilt->file;
	uint64_t id = file_word(file, code + layout->code_id);

	for (size_t part = 0; part < CODE_PARTS; part++)
		if (layout->code_parts[part] &&
		    !is_string(prebuilt, file_word(file, code + layout->code_parts[part])))
			return false;
	return (uint32_t)file_word(file, code) == layout->code_type && id && !(id % PYPY_ID_STEP) &&
	       !(id >> 24) && !(file_word(file, code + layout->code_first_line) >> 20);
}

/* The build has compiled some Python of its own, which puts our offsets to the test. */
static bool handles_are_sound(const struct prebuilt *prebuilt, uint64_t handles)
{
	const struct elf_file *file = prebuilt->file;
	uint64_t count = file_word(file, handles + PYPY_ARRAY_LENGTH), checked = 0;

	for (uint64_t at = 0; at < MIN(count, 1 << 16) && checked < CODES_CHECKED; at++) {
		uint64_t handle = file_word(file, handles + PYPY_ARRAY_ITEMS + 8 * at);
		uint64_t code = file_word(file, handle + PYPY_WEAK_TARGET);

		if (code && !code_is_sound(prebuilt, code))
			return false;
		checked += !!code;
	}
	return checked == CODES_CHECKED;
}

/* The one object of its type: a header, whose flags are few, and a pointer to an array. */
static bool find_code_list(void *context, const struct window *window)
{
	const uint64_t *words = (const uint64_t *)window->bytes;
	struct prebuilt *prebuilt = context;

	for (size_t at = 0; at < window->size / 8; at++) {
		uint64_t flags = words[at] >> 32;

		if ((uint32_t)words[at] == prebuilt->list_type && flags && flags < 1 << 16) {
			prebuilt->handles_at = window->address + 8 * at + prebuilt->list_handles;
			return true;
		}
	}
	return false;
}

static uint32_t span_of(const uint32_t *offsets, size_t count)
{
	uint32_t span = 0;

	for (size_t at = 0; at < count; at++)
		span = MAX(span, offsets[at] + 8);
	return span;
}

static bool derive_code(const struct pypy_types *types, struct pypy_layout *layout,
			struct pypy_build *build)
{
	uint32_t start = pypy_type_offset(types, TYPE_CODE_BASE, HEADER, NULL);
	uint32_t *parts = layout->code_parts;

#define FIELD(name) pypy_type_offset(types, TYPE_CODE, start, "inst_" name)
	layout->code_type = pypy_type_id(types, TYPE_CODE);
	layout->code_id = FIELD("_vmprof_unique_id");
	layout->code_first_line = FIELD("co_firstlineno");
	parts[CODE_NAME] = pypy_type_offset(types, TYPE_CODE_BASE, HEADER, "inst_co_name");
	parts[CODE_QUALNAME] = FIELD("co_qualname");
	parts[CODE_FILE] = FIELD("co_filename");
	parts[CODE_LINES] = FIELD("co_linetable") ?: FIELD("co_lnotab");
	build->positions = !!FIELD("co_linetable");
#undef FIELD
	layout->code_span =
		MAX(span_of(parts, CODE_PARTS), MAX(layout->code_id, layout->code_first_line) + 8);
	layout->string_type = pypy_type_id(types, "rpy_string");
	return layout->code_id && layout->code_first_line && parts[CODE_NAME] && parts[CODE_FILE] &&
	       layout->code_span <= PYPY_CODE_MAX;
}

static bool derive_frame(const struct pypy_types *types, struct pypy_layout *layout)
{
#define FIELD(name) pypy_type_offset(types, TYPE_FRAME, HEADER, name)
	layout->frame_type = pypy_type_id(types, TYPE_FRAME_MADE);
	layout->frame_token = FIELD("vable_token");
	layout->frame_back = FIELD("inst_f_backref");
	layout->frame_instruction = FIELD("inst_last_instr");
	layout->frame_code = FIELD("inst_pycode");
#undef FIELD
	layout->context_frame = pypy_type_offset(types, TYPE_CONTEXT, HEADER, "inst_topframeref");
	layout->reference_type = pypy_type_id(types, TYPE_REFERENCE);
	layout->reference_forced = pypy_type_offset(types, TYPE_REFERENCE, HEADER, "forced");
	layout->frame_span =
		span_of((uint32_t[]){ layout->frame_token, layout->frame_back, layout->frame_code,
				      layout->frame_instruction, layout->reference_forced },
			5);
	return layout->frame_back && layout->frame_instruction && layout->frame_code &&
	       layout->context_frame && layout->frame_span <= PYPY_FRAME_MAX;
}

/*
 * A thread's state is all the thread-local storage that PyPy has. Its fields are sorted by name,
 * and the last three are thread_ident, the execution context's tlref0 and vmprof_tl_stack.
 */
static bool derive_thread(const struct elf_file *file, struct pypy_layout *layout)
{
	uint64_t size = section_named(file, ".tbss").size;

	if (size % 8 || size < sizeof(struct pypy_thread) + 24 || size > PYPY_THREAD_MAX)
		return false;
	layout->thread_span = size;
	layout->thread_id = size - 24;
	layout->thread_context = size - 16;
	layout->thread_stack = size - 8;
	return true;
}

static int32_t from_anchor(const struct interpreter *interpreter, uint64_t address)
{
	return address ? (int32_t)(address - interpreter->anchor) : 0;
}

static struct pypy_range range_of(const struct interpreter *interpreter, struct section code)
{
	return (struct pypy_range){ from_anchor(interpreter, code.address), code.size };
}

/* Returns what makes no sense, or NULL. */
static const char *derive_layout(struct prebuilt *prebuilt, const struct pypy_types *types,
				 struct section data)
{
	struct interpreter *interpreter = prebuilt->interpreter;
	struct pypy_build *build = (struct pypy_build *)interpreter->notes;
	struct pypy_layout *layout = &interpreter->layout.pypy;
	const struct elf_file *file = prebuilt->file;
	struct pypy_statics statics;

	if (!derive_thread(file, layout) || !scan_section(file, data, find_threads, prebuilt))
		return "threads";
	if (!derive_frame(types, layout))
		return "frames";
	if (!derive_code(types, layout, build) || !prebuilt->list_handles ||
	    !scan_section(file, data, find_code_list, prebuilt) ||
	    !handles_are_sound(prebuilt, file_word(file, prebuilt->handles_at)))
		return "code objects";
	build->code_handles = from_anchor(interpreter, prebuilt->handles_at);

	pypy_statics_find(file, &statics);
	layout->gil = from_anchor(interpreter, statics.gil);
	layout->codemap = from_anchor(interpreter, statics.codemap);
	layout->compiler = range_of(interpreter, statics.compiler);
	layout->collector = range_of(interpreter, statics.collector);
	if (pypy_type_id(types, TYPE_JIT_FRAME)) {
		interpreter->traits |= TRAIT_JIT;
		if (!layout->codemap)
			return "compiled code";
	}
	interpreter->layout.kind = RUNTIME_PYPY;
	interpreter->layout.needs_registers = true;
	interpreter->layout.jit_frame_end = JIT_FRAME_END;
	interpreter->layout.jit_saved_fp = JIT_SAVED_FP;
	return NULL;
}

static void examine(struct prebuilt *prebuilt, struct section data)
{
	struct interpreter *interpreter = prebuilt->interpreter;
	struct pypy_types types;
	const char *unsound;

	if (!pypy_types_load(&types, prebuilt->file, data))
		return refuse(interpreter,
			      "its layout does not validate: it has no table of types");
	prebuilt->list_type = pypy_type_id(&types, TYPE_CODE_LIST);
	prebuilt->list_handles = pypy_type_offset(&types, TYPE_CODE_LIST, HEADER, "inst_handles");
	if (!prebuilt->list_type)
		refuse(interpreter, "it was built without vmprof, whose stack is what pybpf reads");
	else if (prebuilt->list_handles > WINDOW_MARGIN)
		refuse(interpreter, "its layout does not validate: its table of types is corrupt");
	else if ((unsound = derive_layout(prebuilt, &types, data)))
		refuse(interpreter, "its layout does not validate: that of its %s makes no sense",
		       unsound);
	pypy_types_release(&types);
}

static bool is_pypy(const struct elf_file *file)
{
	GElf_Sym symbol;

	return elf_symbol(file, SHT_DYNSYM, "pypy_setup_home", &symbol) &&
	       elf_symbol(file, SHT_DYNSYM, "rpython_startup_code", &symbol);
}

bool pypy_recognise(const struct elf_file *file, struct interpreter *interpreter)
{
	struct prebuilt prebuilt = { .file = file, .interpreter = interpreter };
	struct section data;

	if (!is_pypy(file))
		return false;
	data = section_named(file, ".data");
	strcpy(interpreter->version, "?");

	if (!scan_section(file, data, find_version, interpreter))
		refuse(interpreter, "it only looks like PyPy: its file gives no version");
	else if (!elf_is_native(file) || file->header.e_machine != EM_X86_64)
		refuse(interpreter, "PyPy is supported only on x86-64");
	else if (!text_starts_with(interpreter->version, SERIES))
		refuse(interpreter, "that version is not supported, only PyPy 7.3");
	else
		examine(&prebuilt, data);
	return true;
}

bool pypy_find_eval(const struct image *image, struct address_range parts[EVAL_PARTS])
{
	struct pypy_statics statics;

	if (!is_pypy(&image->file))
		return false;
	pypy_statics_find(&image->file, &statics);
	parts[0] = (struct address_range){ statics.eval.address,
					   statics.eval.address + statics.eval.size };
	return true;
}

/* On x86-64 the id of a thread is the address of a word that points to itself. */
int pypy_check(const struct instance *instance, struct error *error)
{
	const struct pypy_layout *layout = &instance->interpreter->layout.pypy;
	const struct memory *memory = &instance->memory;
	struct pypy_thread head, oldest;
	uint64_t id;

	/* No thread is what a library is like while it is being loaded. */
	if (memory_read(memory, instance->anchor, &head, sizeof(head)) ||
	    memory_read(memory, head.previous, &oldest, sizeof(oldest)) ||
	    oldest.ready != PYPY_THREAD_READY)
		return 0;
	id = memory_word(memory, head.previous + layout->thread_id);
	if (memory_word(memory, id) == id ||
	    (int32_t)memory_word(memory, head.previous) != PYPY_THREAD_READY)
		return 0;
	return error_set(error, -EINVAL,
			 "its layout does not validate: its threads are not as its file says");
}

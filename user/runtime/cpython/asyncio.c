#include "runtime/cpython/asyncio.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "target/maps.h"

#define STATE_MAX (1 << 22) /* of a thread or an interpreter */

static const CPYTHON_ROW(struct asyncio_layout) rows[] = {
#include "runtime/cpython/rows/asyncio.inc"
};

void asyncio_layout_derive(const struct cpython_build *build, const struct cpython_layout *frames,
			   struct asyncio_layout *layout)
{
	uint64_t frame, span;

	cpython_table_read(build, rows, layout);
	frame = MAX(frames->frame_span,
		    MAX(layout->frame_stack_depth, layout->frame_stack_pointer) + 8ULL);
	span = MAX(layout->generator_frame + frame, layout->function_qualname + 8ULL);
	if (layout->task.task_size && span <= ASYNCIO_OBJECT_MAX)
		layout->object_span = span;
	else
		memset(layout, 0, sizeof(*layout));
}

static bool word_within(uint64_t offset, uint64_t size)
{
	return offset >= 8 && offset % 8 == 0 && offset < size;
}

bool asyncio_exports_apply(const struct asyncio_exports *exports, struct task_layout *layout)
{
	uint64_t size = exports->task_size;

	if (size > ASYNCIO_OBJECT_MAX || !word_within(exports->task_name, size) ||
	    !word_within(exports->task_awaited_by, size) ||
	    !word_within(exports->task_coro, size) || !word_within(exports->task_node, size) ||
	    !word_within(exports->task_is_task - 4, size) ||
	    exports->task_awaited_by_is_set >= size ||
	    MAX(exports->thread_size, exports->interpreter_size) > STATE_MAX ||
	    !word_within(exports->thread_task, exports->thread_size) ||
	    !word_within(exports->thread_tasks, exports->thread_size) ||
	    !word_within(exports->interpreter_tasks, exports->interpreter_size))
		return false;

	layout->future_awaited_by = exports->task_awaited_by;
	layout->future_awaited_by_set = exports->task_awaited_by_is_set;
	layout->task_size = size;
	layout->task_coroutine = exports->task_coro;
	layout->task_name = exports->task_name;
	layout->task_node = exports->task_node;
	layout->thread_task = exports->thread_task;
	layout->thread_tasks = exports->thread_tasks;
	layout->interpreter_tasks = exports->interpreter_tasks;

	/* These two are not exported, but each comes just before one that is. */
	layout->future_state = exports->task_is_task - 4;
	layout->task_waiter = exports->task_coro - 8;
	return true;
}

static bool read_exports(int pid, const struct mapping *mapping, struct asyncio_exports *exports)
{
	int fd = maps_open(pid, mapping);
	struct elf_file file;
	GElf_Shdr section;
	bool found = false;

	if (fd < 0)
		return false;
	if (!elf_open(&file, fd)) {
		found = elf_section(&file, ".AsyncioDebug", &section) &&
			section.sh_size >= sizeof(*exports) &&
			elf_read(&file, section.sh_addr, exports, sizeof(*exports)) ==
				sizeof(*exports);
		elf_close(&file);
	}
	close(fd);
	return found;
}

/* The module's own file, or else the interpreter's: the last to be mapped below its state. */
static const struct mapping *find_module(const mapping_list *maps, uint64_t anchor)
{
	const struct mapping *interpreter = NULL;

	vec_for_each(maps, mapping) {
		if (text_starts_with(text_basename(mapping->path), "_asyncio."))
			return mapping;
		if (mapping->inode && mapping->start <= anchor)
			interpreter = mapping;
	}
	return interpreter;
}

bool asyncio_task_layout(const struct instance *instance, struct task_layout *layout)
{
	const struct mapping *module = NULL;
	int pid = instance->process.pid;
	struct asyncio_exports exports;
	mapping_list maps = { 0 };
	bool found;

	*layout = instance->interpreter->layout.asyncio.task;
	if (!layout->future_awaited_by)
		return false;
	if (!maps_read(pid, MAPS_EXECUTABLE, &maps))
		module = find_module(&maps, instance->anchor);
	found = module && read_exports(pid, module, &exports) &&
		asyncio_exports_apply(&exports, layout);
	if (found)
		log_debug("process %d: asyncio's offsets are those that %s exports", pid,
			  module->path);
	else
		log_debug("process %d: asyncio exports no offsets, so its release's are used", pid);
	maps_release(&maps);
	return found;
}

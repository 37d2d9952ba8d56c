#include "resolve/kallsyms.h"

#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "target/proc.h"

#define FUNCTION_MAX (1 << 20)

static int by_address(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->name > b->name) - (a->name < b->name);
}

static void take_line(struct kallsyms *kallsyms, char *line)
{
	uint64_t address = strtoull(line, &line, 16);
	size_t length, at = kallsyms->names.count;

	if (!address || strnlen(line, 4) < 4 || !strchr("tTwW", line[1]) ||
	    text_starts_with(line + 3, "__pfx_"))
		return;
	length = strcspn(line + 3, ".\t\n");
	vec_reserve(&kallsyms->names, at + length + 1);
	*(char *)mempcpy(kallsyms->names.items + at, line + 3, length) = '\0';
	kallsyms->names.count += length + 1;
	vec_push(&kallsyms->symbols, (struct kernel_symbol){ address, at });
}

static void load(struct kallsyms *kallsyms)
{
	char line[1024];
	FILE *file;

	if (kallsyms->loaded)
		return;
	kallsyms->loaded = true;
	file = fopen("/proc/kallsyms", "re");
	if (file) {
		while (fgets(line, sizeof(line), file))
			take_line(kallsyms, line);
		fclose(file);
	}
	vec_sort(&kallsyms->symbols, by_address);
	if (!kallsyms->symbols.count)
		log_info("kernel frames will have no names: /proc/kallsyms hides its addresses\n"
			 "Grant pybpf CAP_SYSLOG, and see that kernel.kptr_restrict is below 2.");
}

static const char *name_at(const struct kallsyms *kallsyms, uint64_t address)
{
	const struct kernel_symbol *symbols = kallsyms->symbols.items;
	size_t below = vec_count_up_to(&kallsyms->symbols, address, address);

	if (!below || address - symbols[below - 1].address > FUNCTION_MAX)
		return NULL;
	return kallsyms->names.items + symbols[below - 1].name;
}

/* A stack that is taken from a tracepoint starts with the way there. */
static bool is_tracing(const char *name)
{
	return (text_starts_with(name, "bpf_prog_") && strstr(name, "_pybpf_")) ||
	       text_starts_with(name, "bpf_trace_run") || text_starts_with(name, "__bpf_trace_") ||
	       text_starts_with(name, "__traceiter_") || text_starts_with(name, "bpf_get_stack");
}

struct frame *kallsyms_frame(struct kallsyms *kallsyms, uint64_t address)
{
	struct frame *frame;
	const char *name;

	load(kallsyms);
	name = name_at(kallsyms, address);
	if (!name)
		return &frame_unknown;
	frame = table_find(&kallsyms->frames, hash_number((uintptr_t)name), NULL, NULL);
	if (!frame && !is_tracing(name)) {
		frame = frame_copy(&(struct frame){ .kind = FRAME_KERNEL, .name = name });
		table_insert(&kallsyms->frames, hash_number((uintptr_t)name), frame);
	}
	return frame;
}

/* Its lines read "[<0>] do_select+0x5a1/0x7c0". */
size_t kallsyms_thread_stack(struct kallsyms *kallsyms, int tid, uint64_t *addresses, size_t limit)
{
	char text[16384], *rest = text, *line;
	size_t count = 0;

	if (proc_read(tid, "stack", text, sizeof(text)) <= 0)
		return 0;
	load(kallsyms);
	while (count < limit && (line = strsep(&rest, "\n")) && (line = strchr(line, ' '))) {
		line++;
		line[strcspn(line, ".+")] = '\0';
		addresses[count] = UINT64_MAX;
		vec_for_each(&kallsyms->symbols, symbol)
			if (!strcmp(kallsyms->names.items + symbol->name, line)) {
				addresses[count] = symbol->address + 1;
				break;
			}
		count++;
	}
	return count;
}

void kallsyms_release(struct kallsyms *kallsyms)
{
	table_release(&kallsyms->frames, free);
	vec_release(&kallsyms->symbols);
	vec_release(&kallsyms->names);
}

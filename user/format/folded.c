/* Folded stacks: one a line, root first, then the count. A difference has two, as flamegraph.pl
 * reads. */
#include <inttypes.h>

#include "format/format.h"
#include "format/stacks.h"

static int folded_write(const struct profile *profile, const struct format_options *options,
			FILE *out, struct error *error)
{
	struct stacks stacks;

	stacks_collect(&stacks, profile, options->before);
	vec_for_each(&stacks.list, stack) {
		for (uint32_t i = 0; i < stack->depth; i++) {
			const struct spelling *frame = &stacks.spellings.items[stack->frames[i]];

			if (i)
				putc_unlocked(';', out);
			fwrite_unlocked(frame->text, 1, frame->length, out);
		}
		if (options->before)
			fprintf(out, " %" PRIu64, stack->before);
		fprintf(out, " %" PRIu64 "\n", stack->count);
	}
	stacks_release(&stacks);
	return 0;
}

const struct format_ops format_folded = {
	.name = "folded",
	.alias = "raw",
	.extensions = { ".folded", ".collapsed", ".raw" },
	.to_stdout = true,
	.compares = true,
	.write = folded_write,
};

/* A flame graph as one SVG file, root at the top. A browser adds zooming and searching. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "aggregate/diff.h"
#include "base/table.h"
#include "format/format.h"
#include "format/stacks.h"
#include "model/library.h"

#define WIDTH 1200
#define ROW 17
#define HEADER 64
#define NARROWEST (0.1 / WIDTH) /* of the whole */
#define BOXES_MAX 500000

struct box {
	const struct spelling *spelling; /* NULL for the root */
	uint32_t row;
	uint64_t start, count, before;
};

struct graph {
	const struct profile *profile;
	FILE *out;
	const struct diff *diff; /* or NULL */
	double total, largest_change;
	VEC(struct box) boxes;
	uint32_t rows;
};

struct colour {
	int red, green, blue;
};

enum category {
	APPLICATION,
	LIBRARY,
	NATIVE,
	KERNEL,
	JIT,
	WAITING,
	OTHER
};

static const struct legend {
	const char *name;
	struct colour colour;
} categories[] = {
	[APPLICATION] = { "application", { 247, 166, 84 } },
	[LIBRARY] = { "library", { 238, 212, 120 } },
	[NATIVE] = { "native", { 128, 190, 222 } },
	[KERNEL] = { "kernel", { 190, 160, 220 } },
	[JIT] = { "JIT", { 135, 205, 130 } },
	[WAITING] = { "waiting", { 160, 178, 196 } },
	[OTHER] = { "other", { 208, 208, 204 } },
}, changes[] = {
	{ "grew", { 240, 96, 84 } },
	{ "shrank", { 92, 152, 236 } },
	{ "within noise", { 218, 218, 218 } },
};

/* Each box is an svg element of its own, which clips its label at whatever width it has. */
static const char style[] = "text{font:12px sans-serif;fill:#1c1c1c}"
			    "#title{font-size:15px;font-weight:bold}"
			    "#boxes svg,#search{cursor:pointer}"
			    "#boxes rect{stroke:#fff;stroke-width:.6}"
			    "#boxes svg:hover rect{stroke:#000;stroke-width:2}"
			    "#boxes .found rect{fill:#e879e0}";

static const char script[] =
	"const boxes = [...document.querySelectorAll('#boxes > svg')].map((node) => ({ node,\n"
	"  x: parseFloat(node.getAttribute('x')), width: parseFloat(node.getAttribute('width')),\n"
	"  name: node.lastChild.textContent }));\n"
	"function zoom(to) {\n"
	"  for (const { node, x, width } of boxes) {\n"
	"    const left = Math.max(x, to.x), right = Math.min(x + width, to.x + to.width);\n"
	"    node.style.display = right - left > 1e-4 ? '' : 'none';\n"
	"    node.setAttribute('x', `${100 * (left - to.x) / to.width}%`);\n"
	"    node.setAttribute('width', `${100 * Math.max(right - left, 0) / to.width}%`);\n"
	"  }\n"
	"}\n"
	"for (const box of boxes) box.node.onclick = () => zoom(box);\n"
	"const search = document.getElementById('search');\n"
	"search.textContent = 'Search';\n"
	"search.onclick = () => {\n"
	"  const text = (prompt('Find frames that contain:') || '').toLowerCase();\n"
	"  let matched = 0, reached = 0;\n"
	"  for (const { node, x, width, name } of [...boxes].sort((a, b) => a.x - b.x)) {\n"
	"    if (!node.classList.toggle('found', !!text && name.toLowerCase().includes(text))) continue;\n"
	"    matched += Math.max(x + width - Math.max(x, reached), 0);\n"
	"    reached = Math.max(reached, x + width);\n"
	"  }\n"
	"  search.textContent = text ? `Search: ${matched.toFixed(1)}% matched` : 'Search';\n"
	"};\n";

/* The text is printable already, which leaves two characters that XML does not allow. */
static void write_text(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (*text == '<' || *text == '>' || *text == '&') {
			fputs(*text == '<' ? "&lt;" : *text == '>' ? "&gt;" : "&amp;", out);
		} else if (*text == '\xef' && text[1] == '\xbf' && (text[2] & 0xfe) == 0xbe) {
			text += 2;
			fputs(*text & 1 ? "\\uffff" : "\\ufffe", out);
		} else {
			putc_unlocked(*text, out);
		}
	}
}

static void keep_box(struct graph *graph, struct box box)
{
	if (box.row && (box.count < NARROWEST * graph->total || graph->boxes.count >= BOXES_MAX))
		return;
	vec_push(&graph->boxes, box);
	graph->rows = MAX(graph->rows, box.row + 1);
	if (graph->diff && box.row) {
		struct change change = diff_judge(graph->diff, box.before, box.count);

		graph->largest_change = MAX(graph->largest_change, fabs(change.points));
	}
}

/*
 * The stacks are sorted, so one sweep does: a box ends where a stack no longer passes
 * through it.
 */
static void lay_out(struct graph *graph, const struct stacks *stacks)
{
	VEC(struct box) open = { 0 };
	uint64_t count = 0, before = 0;

	for (size_t i = 0; i <= stacks->list.count; i++) {
		struct spelled_stack stack = i < stacks->list.count ? stacks->list.items[i]
								    : (struct spelled_stack){ 0 };
		size_t shared = 0;

		while (shared < MIN(open.count, stack.depth) &&
		       open.items[shared].spelling ==
			       &stacks->spellings.items[stack.frames[shared]])
			shared++;
		while (open.count > shared) {
			struct box box = open.items[--open.count];

			box.count = count - box.start;
			box.before = before - box.before;
			keep_box(graph, box);
		}
		for (; shared < stack.depth; shared++)
			vec_push(&open,
				 (struct box){ &stacks->spellings.items[stack.frames[shared]],
					       shared + 1, count, 0, before });
		count += stack.count;
		before += stack.before;
	}
	keep_box(graph, (struct box){ .count = count, .before = before });
	vec_release(&open);
}

static enum category category_of(const struct frame *frame)
{
	if (frame->flags)
		return JIT;
	if (frame->kind == FRAME_PYTHON)
		return frame_in_library(frame) ? LIBRARY : APPLICATION;
	if (frame->kind == FRAME_MARKER)
		return frame->marker == MARKER_WAIT ? WAITING : OTHER;
	return frame->kind == FRAME_KERNEL ? KERNEL : NATIVE;
}

static struct colour lighten(struct colour colour, double amount)
{
	return (struct colour){ colour.red + (255 - colour.red) * amount,
				colour.green + (255 - colour.green) * amount,
				colour.blue + (255 - colour.blue) * amount };
}

static struct colour box_colour(const struct graph *graph, const struct box *box)
{
	struct change change;

	if (!box->spelling)
		return categories[OTHER].colour;
	/* A shade for each function sets neighbours apart, and is the same in every graph. */
	if (!graph->diff)
		return lighten(categories[category_of(box->spelling->frame)].colour,
			       (double)(hash_text(box->spelling->frame->name, 0) % 32) / 100);
	change = diff_judge(graph->diff, box->before, box->count);
	if (change.noise)
		return changes[2].colour;
	return lighten(changes[change.points < 0].colour,
		       0.7 * (1 - fabs(change.points) / graph->largest_change));
}

static void write_fill(FILE *out, struct colour colour)
{
	fprintf(out, " fill=\"#%02x%02x%02x\"/>", colour.red, colour.green, colour.blue);
}

static void write_box(const struct graph *graph, const struct box *box)
{
	const char *name = box->spelling ? box->spelling->text : "all";
	double width = box->row ? 100 * (box->count / graph->total) : 100;
	FILE *out = graph->out;

	fprintf(out, "<svg x=\"%.5f%%\" y=\"%u\" width=\"%.5f%%\" height=\"%d\"><title>",
		100 * (box->start / graph->total), HEADER + box->row * ROW, width, ROW);
	write_text(out, name);
	fprintf(out, " (%" PRIu64 " ", box->count);
	write_text(out, measure_noun(&profile_about(graph->profile)->measure));
	fprintf(out, ", %.2f%%", width);
	if (graph->diff) {
		struct change change = diff_judge(graph->diff, box->before, box->count);

		fprintf(out, "; %+.2f%% from %" PRIu64 "%s", change.points, box->before,
			change.noise ? ", within noise" : "");
	}
	fputs(")</title><rect width=\"100%\" height=\"100%\"", out);
	write_fill(out, box_colour(graph, box));
	fputs("<text x=\"4\" y=\"13\">", out);
	write_text(out, name);
	fputs("</text></svg>\n", out);
}

static void write_legend(FILE *out, const struct legend *legend, size_t count)
{
	for (size_t x = 8; count--; x += 36 + 6 * strlen(legend++->name)) {
		fprintf(out, "<rect x=\"%zu\" y=\"46\" width=\"10\" height=\"10\"", x);
		write_fill(out, legend->colour);
		fprintf(out, "<text x=\"%zu\" y=\"55\">%s</text>\n", x + 14, legend->name);
	}
}

static void write_header(const struct graph *graph, const struct profile *before)
{
	const struct profile_info *info = profile_about(graph->profile);
	char *summary = profile_describe(graph->profile);
	FILE *out = graph->out;

	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\">\n"
		"<style>:root{width:100%%}%s</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		"<text id=\"search\" x=\"99%%\" y=\"55\" text-anchor=\"end\"/>\n"
		"<text id=\"title\" x=\"8\" y=\"20\">",
		WIDTH, HEADER + graph->rows * ROW + 8, style);
	write_text(out, info->title ? info->title : before ? "What changed" : "Flame graph");
	fputs("</text>\n<text x=\"8\" y=\"37\">", out);
	write_text(out, summary);
	free(summary);
	if (before) {
		summary = profile_describe(before);
		fputs("; before: ", out);
		write_text(out, summary);
		free(summary);
	} else if (info->tally) {
		fputs("; ", out);
		write_text(out, info->tally);
	}
	fputs("</text>\n", out);
	if (before)
		write_legend(out, changes, ARRAY_SIZE(changes));
	else
		write_legend(out, categories, ARRAY_SIZE(categories));
}

static int svg_write(const struct profile *profile, const struct format_options *options, FILE *out,
		     struct error *error)
{
	struct graph graph = { profile, out, .total = MAX(profile_total(profile), 1) };
	struct diff diff = { 0 };
	struct stacks stacks;

	if (options->before) {
		diff_build(&diff, options->before, profile, options->basis);
		graph.diff = &diff;
	}
	stacks_collect(&stacks, profile, options->before);
	lay_out(&graph, &stacks);
	write_header(&graph, options->before);
	fputs("<g id=\"boxes\">\n", out);
	vec_for_each(&graph.boxes, box)
		write_box(&graph, box);
	fprintf(out, "</g>\n<script type=\"text/javascript\"><![CDATA[\n%s]]></script>\n</svg>\n",
		script);
	vec_release(&graph.boxes);
	stacks_release(&stacks);
	diff_release(&diff);
	return 0;
}

const struct format_ops format_svg = {
	.name = "svg",
	.alias = "flamegraph",
	.extensions = { ".svg" },
	.compares = true,
	.write = svg_write,
};

#include "top/top.h"

#include "base/clock.h"
#include "base/text.h"
#include "top/process_tree.h"

struct top *top_new(const struct top_options *options, uint64_t now_ns)
{
	struct top *top = xmalloc(sizeof(*top));

	*top = (struct top){
		.options = *options,
		.process_list = { .read_usage = options->read_usage },
		.processes = { .columns = process_columns,
			       .sort = column_find(process_columns, "cpu") },
		.threads = { .columns = thread_columns,
			     .sort = column_find(thread_columns, view_threads.sort) },
		.requests = { .columns = request_columns,
			      .sort = column_find(request_columns, view_requests.sort) },
		.tasks = { .columns = function_columns,
			   .sort = options->sort
					   ?: column_find(function_columns, view_tasks.sort) },
	};
	top_set_view(top, &view_functions);
	top_samples_init(&top->samples, options->mode, options->gil_only, now_ns);
	top_update(top, &top->tally, now_ns);
	return top;
}

void top_free(struct top *top)
{
	top_samples_release(&top->samples);
	process_list_release(&top->process_list);
	profile_free(top->recent);
	profile_free(top->selection);
	profile_free(top->shaped);
	threads_clear(&top->thread_rows);
	vec_release(&top->threads.rows);
	vec_release(&top->processes.rows);
	vec_release(&top->functions.rows);
	vec_release(&top->tasks.rows);
	vec_release(&top->requests.rows);
	table_release(&top->folded, NULL);
	free(top->subject);
	free(top->request);
	free(top->options.target);
	free(top);
}

struct measure top_measure(const struct top *top)
{
	return mode_measure(top->options.mode, NS_PER_S / top->options.rate);
}

void top_update(struct top *top, const struct tally *tally, uint64_t now_ns)
{
	top->tally = *tally;
	profile_free(top->recent);
	top->recent = top_samples_recent(&top->samples, top->options.span_ns, now_ns);
	profile_info(top->recent)->measure = top_measure(top);
	process_list_update(&top->process_list, top->recent, top->processes.cursor_id, now_ns);
	top_update_threads(top);
}

void top_update_threads(struct top *top)
{
	if (top->options.read_threads && (top->options.threads || top->view == &view_threads))
		threads_update(&top->thread_rows, top->options.read_threads,
			       top->options.threads_context);
	else
		threads_clear(&top->thread_rows);
	top_rebuild(top);
}

static bool member_admitted(const struct top *top, const struct process_row *member)
{
	const struct row row = { .member = member };
	char buffer[32];

	if (!member->listed)
		return false;
	if (pane_admits(&top->processes, member->title))
		return true;
	for (const struct column *column = process_columns; column_exists(column); column++)
		if (column->title && column->ascending &&
		    pane_admits(&top->processes, column_format(column, &row, buffer)))
			return true;
	return false;
}

static void processes_build(struct top *top)
{
	struct pane *pane = &top->processes;
	struct process_row *member, *sum = &top->everyone;

	*sum = (struct process_row){ .summary =
					     *pane->filter ? "all that match" : "all processes" };
	pane->rows.count = 0;
	vec_push(&pane->rows, (struct row){ .member = sum });
	table_for_each(&top->process_list.members, member) {
		if (!member_admitted(top, member))
			continue;
		vec_push(&pane->rows, (struct row){ .id = member->pid, .member = member });
		sum->cpu_percent += member->cpu_percent;
		for (enum share share = 0; share < SHARES; share++)
			sum->share_percent[share] += member->share_percent[share];
		sum->usage.threads += member->usage.threads;
		sum->usage.resident += member->usage.resident;
		sum->first_resident += member->usage.resident ? member->first_resident : 0;
		sum->samples += member->samples;
	}
	pane_sort(pane, 1);
	if (top->options.process_tree)
		process_tree_arrange(pane, 1);
	pane_settle(pane);
	/* A filter has hidden the chosen process: do not slip to whichever is in its place. */
	if (pane_current(pane)->id != pane->cursor_id)
		pane->cursor = pane->cursor_id = 0;
}

static bool is_selected(const struct labels *labels, const void *context)
{
	const struct top *top = context;
	const struct process_row *member = process_list_find(&top->process_list, labels);

	return member && member->selected &&
	       (!top->request || text_same(request_of(labels), top->request));
}

static void samples_select(struct top *top)
{
	const struct process_row *chosen = top_chosen(top);
	const struct shape *shape = &top->options.shape;
	struct process_row *member;

	table_for_each(&top->process_list.members, member)
		member->selected = chosen ? member == chosen : member_admitted(top, member);
	profile_free(top->selection);
	profile_free(top->shaped);
	top->selection = top->shaped = NULL;
	if (chosen || *top->processes.filter || top->request)
		top->selection = profile_select(top->recent, is_selected, top);
	if (shape->my_code || shape->fold_libraries)
		top->shaped = profile_reshape(top_shown(top), shape);
}

void top_rebuild(struct top *top)
{
	struct view_input input = { .subject = top->subject,
				    .folded = &top->folded,
				    .processes = &top->process_list,
				    .threads = &top->thread_rows,
				    .ownership = &top->options.shape.ownership,
				    .my_code = top->options.shape.my_code };

	processes_build(top);
	samples_select(top);
	input.profile = top_shown(top);
	ranking_build(&input.ranking, input.profile, top->options.by_line);
	top->functions.rows.count = 0;
	if (top->view != &view_requests || top->options.requests)
		top->view->build(&input, &top->functions);
	top->requests.rows.count = 0;
	if (top->options.requests)
		view_requests.build(&input, &top->requests);
	top->tasks.rows.count = 0;
	if (top->options.async)
		view_tasks.build(&input, &top->tasks);
	top->threads.rows.count = 0;
	if (top->options.threads)
		view_threads.build(&input, &top->threads);
	ranking_release(&input.ranking);
	pane_settle(&top->functions);
}

void top_set_view(struct top *top, const struct view *view)
{
	struct pane *pane = &top->functions;

	top->view = view;
	pane->columns = view->columns;
	pane->sort = column_find(pane->columns, view->sort);
	if (top->options.sort && view->columns == function_columns)
		pane->sort = top->options.sort;
	pane->inverted = false;
	pane->first = pane->shift = 0;
	pane->cursor_id = view == &view_calls ? SUBJECT_ID : 0;
}

void top_choose_request(struct top *top, const char *name)
{
	char *copy = name ? xstrdup(name) : NULL;

	free(top->request);
	top->request = copy;
}

void top_show_everything(struct top *top)
{
	top_choose_request(top, NULL);
	top_set_view(top, &view_functions);
	*top->functions.filter = *top->processes.filter = '\0';
	top->processes.cursor_id = 0;
	top->options.span_ns = 0;
	top->options.process_tree = false;
}

const struct process_row *top_chosen(const struct top *top)
{
	return top->processes.cursor ? pane_current(&top->processes)->member : NULL;
}

struct profile *top_shown(const struct top *top)
{
	return top->shaped ?: top->selection ?: top->recent;
}

int top_save(struct top *top, const char *path, struct error *error)
{
	const struct process_row *chosen = top_chosen(top);
	struct profile *profile = top_shown(top);
	struct profile_info *info = profile_info(profile);

	free(info->title);
	info->title = xstrdup(chosen ? chosen->command : top->options.target);
	info->start_wall_ns = clock_wall() - (clock_now() - info->start_ns);
	return top->options.save(profile, path, error);
}

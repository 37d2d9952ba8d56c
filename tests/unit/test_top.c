/* What top counts and how it stays bounded, with made-up samples and a made-up clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "top/command.h"
#include "top/top.h"

#define START_NS (100 * NS_PER_S)

static uint64_t cpu_ns;

static bool read_usage(int pid, struct usage *usage)
{
	*usage = (struct usage){ .cpu_ns = cpu_ns, .threads = 2 };
	return true;
}

static void add_stack(struct top *top, int pid, struct stack stack, uint64_t count,
		      uint64_t time_ns)
{
	struct measure cpu = top_measure(top);
	struct labels labels = { 0 };

	labels_set_number(&labels, LABEL_PID, pid);
	history_add(top->samples.history,
		    &(struct sample){ time_ns, count, stack, &labels,
				      &(struct process){ .pid = pid }, .measure = &cpu });
	labels_release(&labels);
}

static struct top *top_for_test(uint64_t span_ns)
{
	struct top_options options = { .rate = 100, .span_ns = span_ns, .read_usage = read_usage };

	return top_new(&options, START_NS);
}

/* Each letter of `stack` is a function, root first. */
static void add(struct top *top, int pid, const char *stack, uint64_t count, uint64_t time_ns)
{
	struct frame frames[16], *pointers[16];
	size_t depth = strlen(stack);
	char names[16][2] = { 0 };

	for (size_t i = 0; i < depth; i++) {
		names[i][0] = stack[depth - 1 - i];
		frames[i] = (struct frame){ .name = names[i], .file = "app.py" };
		pointers[i] = &frames[i];
	}
	add_stack(top, pid, (struct stack){ pointers, depth }, count, time_ns);
}

static void update(struct top *top, uint64_t now_ns)
{
	top_update(top, &(struct tally){ 0 }, now_ns);
}

/* Rows read "name:own/total" in samples, and a heading is a bar. */
static void assert_rows(const struct top *top, const char *expected)
{
	char text[256] = "", *end = text;

	vec_for_each(&top->functions.rows, row)
		end += row->heading ? sprintf(end, "| ")
				    : sprintf(end, "%s:%d/%d ", row->frame->name, (int)row->own,
					      (int)row->total);
	assert_string_equal(text, expected);
}

static void test_views_count_recursion_once(void **state)
{
	struct top *top = top_for_test(0);

	add(top, 1, "mfffg", 5, START_NS);
	add(top, 1, "mf", 2, START_NS);
	add(top, 1, "mhf", 1, START_NS);
	update(top, START_NS + 1);
	assert_rows(top, "g:5/5 f:3/8 m:0/8 h:0/1 ");

	top->subject = frame_copy(top->functions.rows.items[1].frame);
	top_set_view(top, &view_calls);
	top_rebuild(top);
	assert_rows(top, "| m:2/7 f:0/5 h:1/1 | f:3/8 | g:5/5 f:0/5 ");

	top_set_view(top, &view_tree);
	top_rebuild(top);
	assert_rows(top, "m:0/8 f:2/7 f:0/5 f:0/5 g:5/5 h:0/1 f:1/1 ");
	top_free(top);
}

static void test_the_cursor_follows_its_row(void **state)
{
	struct top *top = top_for_test(0);

	add(top, 1, "a", 3, START_NS);
	add(top, 1, "b", 2, START_NS);
	update(top, START_NS + 1);
	pane_move(&top->functions, 1);
	add(top, 1, "b", 9, START_NS + 2);
	update(top, START_NS + 3);
	assert_int_equal(top->functions.cursor, 0);
	assert_string_equal(pane_current(&top->functions)->frame->name, "b");
	top_free(top);
}

static void test_an_exited_process_leaves_with_its_samples(void **state)
{
	struct top *top = top_for_test(5 * NS_PER_S);

	process_list_add(&top->process_list, &(struct process){ .pid = 7 }, START_NS);
	add(top, 7, "a", 1, START_NS);
	cpu_ns += 1500 * NS_PER_MS;
	update(top, START_NS + NS_PER_S);
	assert_float_equal(top->everyone.cpu_percent, 150, 0.01);

	process_list_remove(&top->process_list, 7, START_NS + NS_PER_S);
	update(top, START_NS + 4 * NS_PER_S);
	assert_int_equal(top->processes.rows.count, 2);
	assert_rows(top, "a:1/1 ");
	update(top, START_NS + 6 * NS_PER_S);
	assert_int_equal(top->processes.rows.count, 1);
	assert_rows(top, "");
	top_free(top);
}

static void test_a_burst_of_processes_is_bounded(void **state)
{
	struct top *top = top_for_test(0);

	for (int pid = 1; pid < 5000; pid++) {
		process_list_add(&top->process_list, &(struct process){ .pid = pid }, START_NS);
		process_list_remove(&top->process_list, pid, START_NS);
	}
	assert_int_equal(top->process_list.members.count, PROCESS_LIST_EXITED_MAX);
	top_free(top);
}

static void test_a_long_run_keeps_its_counts(void **state)
{
	const uint64_t samples = HISTORY_SAMPLES_MAX + 1000, step_ns = NS_PER_S / 4;
	struct top *top = top_for_test(0);
	uint64_t now_ns = START_NS;

	for (uint64_t i = 0; i < samples; i++)
		add(top, 1, "a", 1, now_ns += step_ns);
	update(top, now_ns + 1);
	assert_true(profile_tick_count(top->recent) < HISTORY_SAMPLES_MAX / 2);
	assert_int_equal(profile_total(top->recent), samples);

	top->options.span_ns = TOP_SPAN_MAX_NS;
	update(top, now_ns + 1);
	assert_int_equal(profile_total(top->recent), TOP_SPAN_MAX_NS / step_ns);
	top_free(top);
}

static void test_endless_new_names_push_out_the_oldest(void **state)
{
	const size_t bytes_max = HISTORY_BYTES_MAX + TOP_OLDER_BYTES_MAX;
	struct top *top = top_for_test(0);
	uint64_t now_ns = START_NS;
	struct profile *all;
	char name[4096];

	for (size_t i = 0; i < 3 * bytes_max / sizeof(name); i++) {
		struct frame frame = { .name = name }, *stack = &frame;

		snprintf(name, sizeof(name), "%04095zu", i);
		add_stack(top, 1, (struct stack){ &stack, 1 }, 1, now_ns += NS_PER_MS);
	}
	all = top_samples_recent(&top->samples, 0, now_ns);
	assert_string_equal(profile_frame(all, profile_frame_count(all) - 1)->name, name);
	assert_in_range(profile_frame_count(all), 1000, bytes_max / sizeof(name));
	assert_int_equal(profile_total(all), profile_about(all)->duration_ns / NS_PER_MS);
	profile_free(all);
	top_free(top);
}

static void test_a_command_keeps_what_tells_it_apart(void **state)
{
	static const struct {
		char *command;
		int cells;
		const char *shown;
	} cases[] = {
		{ "gunicorn -k gevent -w 2 --bind :80 shop.wsgi:application", 30,
		  "gunicorn gevent ~ shop.wsgi~" },
		{ "gunicorn -k sync -w 2 --bind :80 shop.wsgi:application", 46,
		  "gunicorn -k sync -w 2 ~ shop.wsgi:application" },
		{ "celery --quiet --app shop worker --concurrency 2", 30,
		  "celery ~ --concurrency 2" },
		{ "celery --quiet --app shop worker --concurrency 8", 33,
		  "celery ~ shop ~ --concurrency 8" },
		{ "uwsgi --master --ini /etc/uwsgi/enabled/shop.ini", 20, "uwsgi ~ shop.ini" },
		{ "uwsgi --master --ini /etc/uwsgi/enabled/mail.ini", 1, "uwsgi ~ mail.ini" },
	};
	struct top *top = top_for_test(0);

	for (int at = 0; at < (int)ARRAY_SIZE(cases); at++)
		process_list_add(
			&top->process_list,
			&(struct process){ .pid = at + 1, .command_line = cases[at].command },
			START_NS);
	update(top, START_NS);
	for (int at = 0; at < (int)ARRAY_SIZE(cases); at++) {
		char *shown = command_fit(&top->process_list,
					  process_list_get(&top->process_list, at + 1),
					  cases[at].cells, "~");

		assert_string_equal(shown, cases[at].shown);
		free(shown);
	}
	top_free(top);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_views_count_recursion_once),
		cmocka_unit_test(test_the_cursor_follows_its_row),
		cmocka_unit_test(test_an_exited_process_leaves_with_its_samples),
		cmocka_unit_test(test_a_burst_of_processes_is_bounded),
		cmocka_unit_test(test_a_long_run_keeps_its_counts),
		cmocka_unit_test(test_endless_new_names_push_out_the_oldest),
		cmocka_unit_test(test_a_command_keeps_what_tells_it_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Names, parts and the pairing of starts with ends, none of which needs a kernel. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "aggregate/parts.h"
#include "runtime/cpython/routes.h"
#include "source/requests/calls.h"
#include "source/requests/hits.h"
#include "source/requests/mark.h"
#include "source/requests/near.h"

static void a_path_fits_the_first_template_that_it_can(void **state)
{
	char *templates[] = { "/orders/<int:id>", "/orders/{slug}", "/f/<path:rest>/raw",
			      "/v/{major}.{minor:int}" };
	name_list routes = { templates, ARRAY_SIZE(templates), 0 };

	assert_ptr_equal(routes_match(&routes, "/orders/17"), templates[0]);
	assert_ptr_equal(routes_match(&routes, "/orders/17b"), templates[1]);
	assert_ptr_equal(routes_match(&routes, "/f/a/raw/b/raw"), templates[2]);
	assert_ptr_equal(routes_match(&routes, "/v/1.x.2"), templates[3]);
	assert_null(routes_match(&routes, "/orders/"));
	assert_null(routes_match(&routes, "/orders/17/items"));
}

static void a_regex_of_named_groups_is_a_template(void **state)
{
	char *route = route_of_regex("^users/(?P<pk>[^/.]+)\\.(?P<format>(a|b))/$");

	assert_string_equal(route, "users/<pk>.<format>/");
	assert_null(route_of_regex("^users/(\\d+)$"));
	assert_null(route_of_regex("(?P<open"));
	free(route);
}

static void ids_are_hidden_and_names_are_bounded(void **state)
{
	struct request_names names = { 0 };

	assert_string_equal(request_name_of_path(&names, "GET", "/v2/users/42/a@b.org/")->text,
			    "GET /v2/users/*/*/");
	assert_string_equal(request_name_of_path(&names, "BREW", "")->text, "OTHER /");
	assert_string_equal(request_name_of_path(&names, "GET", NULL)->text, "GET (other)");
	for (int at = 0; at < 26 * 26; at++)
		request_name_of_path(&names, "GET",
				     (char[]){ '/', 'a' + at / 26, 'a' + at % 26, 0 });
	assert_in_range(names.by_text.count, PATH_NAMES_MAX, PATH_NAMES_MAX + 1);
	assert_string_equal(request_name_of_route(&names, "GET", "/<id>")->text, "GET /<id>");
	request_names_release(&names);
}

static void a_path_stays_text_and_has_no_query(void **state)
{
	struct raw_request mark = { .target = "/\033[2J?token=1",
				    .target_size = 13,
				    .target_width = 1 };
	char *path = mark_target(&mark, true);

	assert_string_equal(path, "/\\x1b[2J");
	free(path);
}

static void ids_are_made_of_30_bit_digits(void **state)
{
	struct span_ids ids = mark_span(&(struct raw_request){ .span_source = SPAN_OF_SDK,
							       .trace_id = { 1, 0, 0, 0, 0xab },
							       .span_id = { 2, 1 } });

	assert_string_equal(span_trace_text(&ids), "ab000000000000000000000000000001");
	assert_string_equal(span_text(&ids), "0000000040000002");
}

static void parts_add_up_and_a_large_shortfall_is_unknown(void **state)
{
	part_list parts = { 0 }, fitted;

	parts_add(&parts, &(struct request_part){ "cpu", .duration_ns = 10 });
	parts_add(&parts, &(struct request_part){ "network", "db:1", 40, .count = 1 });
	parts_add(&parts, &(struct request_part){ "network", "db:1", 40, .count = 2 });
	fitted = parts_fit(&parts, 100, 10);
	assert_int_equal(fitted.count, 2);
	assert_int_equal(fitted.items[0].count, 3);
	assert_int_equal(fitted.items[0].duration_ns + fitted.items[1].duration_ns, 100);
	vec_release(&fitted);

	fitted = parts_fit(&parts, 200, 10);
	assert_string_equal(fitted.items[0].what, PART_UNKNOWN);
	assert_int_equal(fitted.items[0].duration_ns, 110);
	vec_release(&fitted);
	parts_release(&parts);
}

static void a_part_that_took_no_time_shows_any_stack_that_it_has(void **state)
{
	struct frame *frame = &(struct frame){ .name = "ask", .path = "/srv/shop.py" };
	part_list parts = { 0 }, fitted;

	parts_add(&parts, &(struct request_part){ "network", "db:1", .count = 9 });
	parts_add(&parts,
		  &(struct request_part){ "network", "db:1", .count = 1, .stack = { &frame, 1 } });
	fitted = parts_fit(&parts, 100, 0);
	assert_int_equal(fitted.items[1].count, 10);
	assert_int_equal(fitted.items[1].stack.depth, 1);
	vec_release(&fitted);
	parts_release(&parts);
}

static void note_duration(void *duration_ns, struct call *call, uint64_t end_ns, bool unfinished)
{
	*(uint64_t *)duration_ns = end_ns - call->start_ns;
}

static void a_call_ends_only_when_its_caller_is_back(void **state)
{
	struct raw_request mark = { .frames = { 0x200 }, .root = 0x80, .caller = 0x100 };
	struct entry_facts facts = { .ending = ENDS_IN_CALLER, .ends_late = true };
	uint64_t duration_ns = 0;
	struct calls calls = { .ended = note_duration, .context = &duration_ns };

	calls_start(&calls, &mark, &(struct sample){ .tid = 1, .time_ns = 10 }, &facts, NULL);
	calls_start(&calls, &mark, &(struct sample){ .tid = 1, .time_ns = 11 }, &facts, NULL);
	calls_hint_end(&calls, &(struct raw_request){ .caller = 0x200 }, 1, 20);
	calls_hint_end(&calls, &mark, 2, 20);
	calls_end_absent(&calls, &(struct raw_request){ .root = 0x900 }, 1, 20);
	assert_int_equal(calls.open.count, 1);
	calls_hint_end(&calls, &mark, 1, 30);
	assert_int_equal(duration_ns, 20);

	calls_start(&calls, &mark, &(struct sample){ .tid = 1, .time_ns = 40 }, &facts, NULL);
	calls_end_absent(&calls, &(struct raw_request){ .root = 0x80 }, 1, 45);
	assert_int_equal(duration_ns, 5);
	calls_clear(&calls);
}

static void a_coroutine_that_is_resumed_starts_no_call(void **state)
{
	struct frame leaf = { .name = "ask", .line = 5, .first_line = 5 };
	struct sample sample = { .time_ns = 10, .stack = { &(struct frame *){ &leaf }, 1 } };
	struct raw_request mark = { .frames = { 0x200 }, .caller = 0x100, .context = 0x300 };
	struct entry_facts facts = { .ending = ENDS_IN_AWAITER };
	uint64_t duration_ns = 0;
	struct calls calls = { .ended = note_duration, .context = &duration_ns };

	calls_start(&calls, &mark, &sample, &facts, NULL);
	leaf.line = 7;
	sample.time_ns = 1000000;
	calls_start(&calls, &mark, &sample, &facts, NULL);
	assert_int_equal(calls.open.items[0]->start_ns, 10);

	leaf.line = 5;
	calls_start(&calls, &mark, &sample, &facts, NULL);
	assert_int_equal(calls.open.items[0]->start_ns, 1000000);
	calls_clear(&calls);
}

static void near_names_come_nearest_first(void **state)
{
	char *known[] = { "shop:handles", "shop:Worker.handle", "shop:main" };
	char *near = names_near(&(name_list){ known, ARRAY_SIZE(known), 0 }, "Wroker.handle");

	assert_string_equal(near, "shop:Worker.handle, shop:handles");
	free(near);
}

/* For how long hits that take this share are borne, if they come for `busy_ms` of every 2 s. */
static uint64_t milliseconds_borne(unsigned int percent, uint64_t busy_ms)
{
	struct hits hits = { 0 };
	uint64_t ms = 0;

	while (ms < 60000 && (ms % 2000 >= busy_ms || hits_count(&hits, (12345 + ms) * NS_PER_MS,
								 NS_PER_MS / 100 * percent)))
		ms++;
	return ms;
}

static void a_burst_of_hits_is_borne_and_a_lasting_excess_is_not(void **state)
{
	assert_int_equal(milliseconds_borne(9, 2000), 60000);
	assert_int_equal(milliseconds_borne(20, 700), 60000);
	assert_in_range(milliseconds_borne(12, 2000), 2000, 10000);
	assert_in_range(milliseconds_borne(20, 2000), 1000, 2000);
	assert_in_range(milliseconds_borne(80, 2000), 1, 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_fits_the_first_template_that_it_can),
		cmocka_unit_test(a_regex_of_named_groups_is_a_template),
		cmocka_unit_test(ids_are_hidden_and_names_are_bounded),
		cmocka_unit_test(a_path_stays_text_and_has_no_query),
		cmocka_unit_test(ids_are_made_of_30_bit_digits),
		cmocka_unit_test(parts_add_up_and_a_large_shortfall_is_unknown),
		cmocka_unit_test(a_part_that_took_no_time_shows_any_stack_that_it_has),
		cmocka_unit_test(a_call_ends_only_when_its_caller_is_back),
		cmocka_unit_test(a_coroutine_that_is_resumed_starts_no_call),
		cmocka_unit_test(near_names_come_nearest_first),
		cmocka_unit_test(a_burst_of_hits_is_borne_and_a_lasting_excess_is_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

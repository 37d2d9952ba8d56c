/* Which names a process gets from its environment, its placement and its arguments. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "discover/service.h"
#include "target/container.h"
#include "target/served.h"
#include "target/title.h"

static void assert_declares(const char *block, size_t size, const char *service,
			    const char *version)
{
	char *copy = xmemdup(block, size);
	struct labels labels = { 0 };
	const struct label *found;

	environment_label(&(struct environment){ copy, size, NULL }, &labels);
	found = labels_find(&labels, LABEL_VERSION);
	assert_string_equal(labels_service(&labels), service);
	assert_string_equal(found ? found->text : "", version);
	labels_release(&labels);
	free(copy);
}

#define assert_literal(block, ...) assert_declares(block, sizeof(block), __VA_ARGS__)

static void only_the_standard_variables_are_taken_in_their_order(void **state)
{
	assert_declares("", 0, "unknown", "");
	assert_literal("A=1\0OTEL_SERVICE_NAME=api\0OTEL_SERVICE_NAME=second", "api", "");
	assert_literal("MY_OTEL_SERVICE_NAME=x\0OTEL_SERVICE_NAMES=y\0OTEL_SERVICE\0=z", "unknown",
		       "");
	assert_literal("OTEL_SERVICE_NAME=a\nb\xff", "a\\x0ab\\xff", "");
	assert_literal("OTEL_SERVICE_NAME=\0DD_SERVICE=dog\0DD_VERSION=7", "dog", "7");
	assert_literal("DD_SERVICE=dog\0DD_VERSION=7\0OTEL_RESOURCE_ATTRIBUTES=key=secret,,x,"
		       "my.service.name=no, service.name = a%20b+c=d ,service.version=1.2",
		       "a b+c=d", "1.2");
	assert_literal(
		"OTEL_RESOURCE_ATTRIBUTES=service.name=b,service.version\0OTEL_SERVICE_NAME=a", "a",
		"");
}

static void a_value_is_cut_to_length_but_never_taken_in_part(void **state)
{
	char block[1024] = "", expected[SERVICE_NAME_MAX + 1] = "";

	memset(expected, 'x', SERVICE_NAME_MAX);
	memset(stpcpy(block, "OTEL_SERVICE_NAME="), 'x', 900);
	assert_declares(block, sizeof(block), expected, "");
	assert_declares(block, 30, "unknown", "");
}

static void assert_text(char *text, const char *expected)
{
	assert_string_equal(text ?: "(none)", expected);
	free(text);
}

static void replicas_share_the_name_of_their_workload_or_unit(void **state)
{
	static const char *const pods[] = {
		"check-out-7d9f8b6c5-x2k4p",
		"check-out-5b4dc7f6bd-zzzzz",
		"check-out-x2k4p",
		"check-out-28934765-q7w9n",
		"check-out-0",
		"check-out-12",
		"check-out",
	};
	static const char long_name[] = "a-very-long-name-of-a-release-and-of-its-chart-worker";
	char pod[64];

	for (size_t i = 0; i < ARRAY_SIZE(pods); i++)
		assert_text(workload_of_pod(pods[i]), "check-out");
	snprintf(pod, sizeof(pod), "%s-7d9fx2k4p", long_name);
	assert_int_equal(strlen(pod), 63);
	assert_text(workload_of_pod(pod), long_name);
	assert_text(workload_of_pod("shop-redis"), "shop-redis");
	assert_text(workload_of_pod("api-v2-x2k4p"), "api-v2");
	assert_text(workload_of_pod("shop-backend-x2k4p"), "shop-backend");

	assert_text(service_of_unit("worker@12.service"), "worker");
	assert_text(service_of_unit("uwsgi@shop.service"), "uwsgi@shop");
	assert_text(service_of_unit("run-reports.service"), "run-reports");
	assert_text(service_of_unit("run-r1f3c0a.service"), "(none)");
	assert_text(service_of_unit("user@1000.service"), "(none)");
	assert_text(service_of_unit("session-3.scope"), "(none)");
}

#define assert_script(arguments, script)                                                           \
	assert_text(arguments_script(arguments, sizeof(arguments)), script)

static void no_title_and_no_other_argument_is_taken_for_the_script(void **state)
{
	assert_script("/venv/bin/python3.13t\0--check-hash-based-pycs\0never\0/a/app.py", "app.py");
	assert_script("pypy3\0--jit\0off\0-Wignore::X\0app.py\0secret", "app.py");
	assert_script("[worker] (-b queue://user:secret@broker)\0\0\0", "(none)");
	assert_script("worker -b queue://secret/python\0\0\0", "(none)");
	assert_script("python: secret\0leftover", "(none)");
	assert_script("python-tool\0secret", "(none)");
	assert_script("python3\0-\0secret", "(none)");
	assert_script("python3\0-Sc\0secret\0secret", "(none)");
}

static void only_a_server_names_its_application(void **state)
{
	static const char *const cases[][3] = {
		{ "gunicorn", "python -m gunicorn -w 4 shop.wsgi:application", "shop" },
		{ "gunicorn", "gunicorn --bind unix:app.sock --preload shop.wsgi", "shop" },
		{ "gunicorn", "gunicorn -c python:conf shop:create_app()", "shop" },
		{ "gunicorn", "gunicorn --bind localhost:8000 --config conf.py", "" },
		{ "gunicorn", "gunicorn: worker [shop:app]", NULL },
		{ "uvicorn", "uvicorn --header server:mine --port=80 shop.api:app", "shop" },
		{ "celery", "celery --broker redis://host -A shop.jobs worker", "shop" },
		{ "celery", "celery --app=shop worker", "shop" },
		{ "celery", "celery --apple x -A", "" },
		{ "uwsgi", "uwsgi --module shop.wsgi:application", "shop" },
		{ "flask", "flask --app src/shop.py run", "" },
		{ "login.py", "python login.py user:password", "" },
	};

	for (size_t at = 0; at < ARRAY_SIZE(cases); at++) {
		size_t size = strlen(cases[at][1]);
		char *arguments = xmemdup(cases[at][1], size), *package;

		/* A title is one argument. */
		for (size_t i = 0; cases[at][2] && i < size; i++)
			if (arguments[i] == ' ')
				arguments[i] = '\0';
		package = served_package(cases[at][0], arguments, size);
		assert_string_equal(package ?: "", cases[at][2] ?: "");
		free(package);
		free(arguments);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_standard_variables_are_taken_in_their_order),
		cmocka_unit_test(a_value_is_cut_to_length_but_never_taken_in_part),
		cmocka_unit_test(replicas_share_the_name_of_their_workload_or_unit),
		cmocka_unit_test(no_title_and_no_other_argument_is_taken_for_the_script),
		cmocka_unit_test(only_a_server_names_its_application),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

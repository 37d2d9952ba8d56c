/* Reading HTTP requests and URLs, whatever the other end sends. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/table.h"
#include "net/client.h"
#include "net/message.h"
#include "net/server.h"
#include "net/url.h"

static void no_mutation_of_a_request_escapes_the_bounds(void **state)
{
	static const char request[] = "GET /?a=b HTTP/1.1\r\nhost:  here \r\nAccept: */*\r\n\r\n";
	static const char alphabet[] = "\r\n\r\n: \t0fF;\0\xff";
	static struct http_head head;
	uint64_t seed = 0;

	assert_int_equal(http_head_parse(request, strlen(request), &head), strlen(request));
	assert_string_equal(http_head_find(&head, "Host"), "here");
	for (int round = 0; round < 100000; round++) {
		size_t size = 1 + hash_number(++seed) % sizeof(request);
		char *bytes = xmemdup(request, size);

		for (int edits = round % 5; edits >= 0; edits--, seed += 2)
			bytes[hash_number(seed + 1) % size] =
				alphabet[hash_number(seed + 2) % sizeof(alphabet)];
		assert_true(http_head_parse(bytes, size, &head) <= (ssize_t)size);
		free(bytes);
	}
}

static void assert_address(const char *url, const char *route, const char *expected)
{
	struct client_options options = { url, route, .proxy = "localhost" };
	struct error error;
	struct client *client = client_new(&options, &error);

	assert_non_null(client);
	assert_string_equal(client_address(client), expected);
	assert_int_not_equal(client_set_header(client, "X", "a\r\nY: b", &error), 0);
	assert_int_not_equal(client_set_header(client, "content-length", "1", &error), 0);
	client_free(client);
}

static void a_route_joins_its_base_once(void **state)
{
	assert_address("http://a", "/ingest", "http://a:80/ingest");
	assert_address("HTTP://me:pw@[::1]:9/b//?c=d", "/ingest", "http://[::1]:9/b/ingest");
	assert_address("http://a/ingest/", "/ingest", "http://a:80/ingest");
	assert_address("http://a", "", "http://a:80/");
	assert_address("http://a/b/", "", "http://a:80/b/");
}

static void no_proxy_is_put_in_the_terms_of_libcurl(void **state)
{
	struct error error;
	struct url url;
	char *list;

	assert_int_equal(url_parse("http://example.com:4318", &url, &error), 0);
	setenv("no_proxy", "*.a.com,b:4318 c:80,10.0.0.0/8,fd00::4318,*", true);
	list = url_no_proxy_from_environment(&url);
	assert_string_equal(list, ",.a.com,b,c:80,10.0.0.0/8,fd00::4318,example.com");
	free(list);
	url_release(&url);
}

static void only_loopback_counts_as_loopback(void **state)
{
	static const char *const near[] = { "80", "localhost:80", "127.9.9.9:80", "[::1]:80" };
	static const char *const far[] = { ":80", "0.0.0.0:80", "[::]:80", "128.0.0.1:80" };
	static const char *const wrong[] = {
		"", ":", "[]:1", "::1:80", "name:80", "[:1", "1.2.3.4"
	};
	struct server_address address;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(near); i++) {
		assert_int_equal(server_address_parse(near[i], &address, &error), 0);
		assert_true(address.loopback);
		assert_int_equal(server_address_parse(far[i], &address, &error), 0);
		assert_false(address.loopback);
	}
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_int_equal(server_address_parse(wrong[i], &address, &error), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_mutation_of_a_request_escapes_the_bounds),
		cmocka_unit_test(a_route_joins_its_base_once),
		cmocka_unit_test(no_proxy_is_put_in_the_terms_of_libcurl),
		cmocka_unit_test(only_loopback_counts_as_loopback),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

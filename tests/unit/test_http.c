/* Reading HTTP messages and URLs, whatever the other end sends. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/table.h"
#include "net/client.h"
#include "net/server.h"

static const char chunked[] = "HTTP/1.1 100 Continue\r\n\r\n"
			      "HTTP/1.1 503 Not now\r\nretry-after:  7 \r\n"
			      "Transfer-Encoding: chunked\r\n\r\n"
			      "3;x=y\r\nabc\r\nA\r\n0123456789\r\n0\r\nTrailer: z\r\n\r\n";

static struct http_response response;

/* From a copy of exactly that size, so that the sanitizer sees any read past it. */
static int parse(const char *bytes, size_t size)
{
	char *copy = xmemdup(bytes, size);
	int result = http_response_parse(copy, size, &response);

	free(copy);
	return result;
}

static int parse_text(const char *text)
{
	return parse(text, strlen(text));
}

static void a_response_is_whole_only_at_its_last_byte(void **state)
{
	uint64_t wait;

	for (size_t size = 1; size < strlen(chunked); size++)
		assert_int_equal(parse(chunked, size), -EAGAIN);
	assert_int_equal(parse_text(chunked), 0);
	assert_int_equal(response.status, 503);
	assert_string_equal(response.body, "abc0123456789");
	assert_true(response.reusable);
	assert_true(http_retry_after(&response.head, 0, &wait));
	assert_int_equal(wait, 7 * NS_PER_S);
}

static void only_a_clean_end_leaves_the_connection_reusable(void **state)
{
	static const char *const spoilt[] = {
		"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n",
		"HTTP/1.1 200 OK\r\nConnection: Close\r\nContent-Length: 0\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nmore",
		"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
		"HTTP/1.1 200 OK\r\n\r\nuntil the end",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffffffffffffffffff\r\nx",
	};

	for (size_t i = 0; i < ARRAY_SIZE(spoilt); i++) {
		parse_text(spoilt[i]);
		assert_int_equal(response.status, 200);
		assert_false(response.reusable);
	}
	assert_int_equal(parse_text("HTTP/1.1 204\n\n"), 0);
	assert_true(response.reusable);
	assert_int_equal(parse_text("SSH-2.0"), -EBADMSG);
	assert_int_equal(parse_text("HTTP/1.1 999 What\r\n\r\n"), -EBADMSG);
	assert_int_equal(parse_text("HTTP/1.1 200 OK\r\nno colon\r\n\r\n"), -EBADMSG);
}

static void retry_after_may_be_a_date(void **state)
{
	uint64_t wait;

	parse_text("HTTP/1.1 429 x\r\nRetry-After: Thu, 01 Jan 1970 00:01:40 GMT\r\n\r\n");
	assert_true(http_retry_after(&response.head, 40 * NS_PER_S, &wait));
	assert_int_equal(wait, 60 * NS_PER_S);
	assert_true(http_retry_after(&response.head, 500 * NS_PER_S, &wait));
	assert_int_equal(wait, 0);
	parse_text("HTTP/1.1 429 x\r\nRetry-After: soon\r\n\r\n");
	assert_false(http_retry_after(&response.head, 0, &wait));
}

static void no_mutation_escapes_the_bounds(void **state)
{
	static const char alphabet[] = "\r\n\r\n: \t0fF;\0\xff";
	char bytes[sizeof(chunked)];
	uint64_t seed = 0;

	for (int round = 0; round < 100000; round++) {
		size_t size = 1 + hash_number(++seed) % sizeof(bytes);

		memcpy(bytes, chunked, sizeof(bytes));
		for (int edits = round % 5; edits >= 0; edits--, seed += 2)
			bytes[hash_number(seed + 1) % size] =
				alphabet[hash_number(seed + 2) % sizeof(alphabet)];
		if (!parse(bytes, size))
			assert_in_range(response.status, 200, 599);
		assert_in_range(response.size, 0, size);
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

static bool listed(const char *text, const char *list)
{
	struct error error;
	struct url url;
	bool result;

	assert_int_equal(url_parse(text, &url, &error), 0);
	result = url_is_listed(&url, list);
	url_release(&url);
	return result;
}

static void no_proxy_covers_domains_ports_and_blocks(void **state)
{
	assert_true(listed("http://a.example.com", "x, .Example.com"));
	assert_true(listed("http://example.com:4318", "example.com:4318"));
	assert_true(listed("http://10.1.130.3", "10.1.128.0/17"));
	assert_true(listed("http://[fd00::1]", "fd00::/8"));
	assert_true(listed("http://anything", "*"));
	assert_false(listed("http://badexample.com", "example.com,,."));
	assert_false(listed("http://example.com", "example.com:4318"));
	assert_false(listed("http://10.1.2.3", "10.1.128.0/17,2.3,10.0.0.0/33"));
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
		cmocka_unit_test(a_response_is_whole_only_at_its_last_byte),
		cmocka_unit_test(only_a_clean_end_leaves_the_connection_reusable),
		cmocka_unit_test(retry_after_may_be_a_date),
		cmocka_unit_test(no_mutation_escapes_the_bounds),
		cmocka_unit_test(a_route_joins_its_base_once),
		cmocka_unit_test(no_proxy_covers_domains_ports_and_blocks),
		cmocka_unit_test(only_loopback_counts_as_loopback),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

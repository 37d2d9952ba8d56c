#include "resolve/functions.h"

#include <string.h>

#include "base/text.h"
#include "model/library.h"
#include "resolve/filenames.h"

/*
 * In bytes, for each process. One that makes new code without end gets [unknown] for most of it,
 * and takes neither memory nor time from the others.
 */
#define BUDGET_AT_ONCE (64 << 20)
#define BUDGET_PER_SECOND (64 << 10)
#define FUNCTION_OVERHEAD 400
#define RETRY_COST 256

/* The budget refills in this time, so a program can always afford the functions that come back. */
#define UNUSED_LIFE_NS (BUDGET_AT_ONCE / BUDGET_PER_SECOND * NS_PER_S)

static const struct budget_terms terms = { BUDGET_AT_ONCE, BUDGET_PER_SECOND };

struct functions {
	struct table by_code, by_digest;
	struct filenames filenames;
	bool full_filenames;
};

struct functions *functions_new(bool full_filenames)
{
	struct functions *functions = xcalloc(1, sizeof(*functions));

	functions->full_filenames = full_filenames;
	return functions;
}

static void function_free(void *item)
{
	struct function *function = item;

	table_release(&function->frames, free);
	code_free(function->code);
	free(function);
}

void functions_free(struct functions *functions)
{
	table_release(&functions->by_digest, NULL);
	table_release(&functions->by_code, function_free);
	filenames_release(&functions->filenames);
	free(functions);
}

static void set_digest(struct functions *functions, struct function *function, uint64_t digest)
{
	if (function->digest)
		table_remove(&functions->by_digest, function->digest, function);
	function->digest = digest;
	if (digest)
		table_insert(&functions->by_digest, digest, function);
}

static void drop_unused(struct functions *functions, struct function_account *account,
			uint64_t before_ns)
{
	struct function *oldest = TAILQ_FIRST(&account->unused), *next;

	for (; oldest && oldest->unused_since_ns < before_ns; oldest = next) {
		next = TAILQ_NEXT(oldest, unused_link);
		TAILQ_REMOVE(&account->unused, oldest, unused_link);
		set_digest(functions, oldest, 0);
		table_remove(&functions->by_code, oldest->hash, oldest);
		function_free(oldest);
	}
}

void function_account_open(struct function_account *account)
{
	account->budget = (struct budget){ 0 };
	TAILQ_INIT(&account->unused);
}

void function_account_close(struct functions *functions, struct function_account *account)
{
	drop_unused(functions, account, UINT64_MAX);
}

bool function_account_pay_retry(struct function_account *account)
{
	if (!budget_remains(&account->budget, terms))
		return false;
	account->budget.spent += RETRY_COST;
	return true;
}

static size_t lines_size(const struct code *code)
{
	return code->lines.count * sizeof(*code->lines.items);
}

static bool function_matches(const void *item, const void *key)
{
	const struct function *one = item, *other = key;
	const struct code *a = one->code, *b = other->code;

	return text_same(a->name, b->name) && text_same(a->short_name, b->short_name) &&
	       text_same(a->path, b->path) && text_same(one->file, other->file) &&
	       one->origin == other->origin && a->first_line == b->first_line &&
	       a->lines.count == b->lines.count &&
	       (!a->lines.count || !memcmp(a->lines.items, b->lines.items, lines_size(a)));
}

/* Text counts twice, because the profile takes a copy of it. */
static size_t cost_of(const struct code *code)
{
	size_t text =
		strlen(code->name) + strlen(code->short_name ?: "") + strlen(code->path ?: "");

	return FUNCTION_OVERHEAD + 2 * text + 2 * code->lines.capacity * sizeof(*code->lines.items);
}

static const char *served_package_of(const struct instance *instance)
{
	const struct label *label = labels_find(&instance->process.labels, LABEL_APP_PACKAGE);

	return label ? label->text : NULL;
}

static enum frame_origin origin_of(const struct instance *instance, const struct function *function)
{
	struct frame frame = { .file = function->file, .path = function->code->path };
	char package[PACKAGE_NAME_SIZE];

	if (!frame_in_library(&frame) ||
	    (!frame_in_standard_library(&frame) &&
	     text_same(served_package_of(instance), frame_package(&frame, package))))
		return ORIGIN_APPLICATION;
	return ORIGIN_LIBRARY;
}

static struct function *intern(struct functions *functions, struct function_account *account,
			       struct instance *instance, struct code *code)
{
	struct function key = { .code = code, .file = code->path }, *function;

	if (code->path && !functions->full_filenames)
		key.file = filenames_shorten(&functions->filenames, instance, code->path);
	key.origin = origin_of(instance, &key);
	key.hash = hash_text(code->name, hash_text(code->path, code->first_line));
	if (code->lines.count)
		key.hash = hash_bytes(code->lines.items, lines_size(code), key.hash);

	function = table_find(&functions->by_code, key.hash, function_matches, &key);
	if (function) {
		code_free(code);
		return function;
	}
	account->budget.spent += cost_of(code);
	function = xmemdup(&key, sizeof(key));
	table_insert(&functions->by_code, key.hash, function);
	return function;
}

static struct function *decode(struct functions *functions, struct function_account *account,
			       struct instance *instance, const struct raw_code *raw, size_t size)
{
	struct code *code;

	if (!budget_remains(&account->budget, terms))
		return NULL;
	/* It takes time to fetch what the kernel left behind, also for a known function. */
	for (size_t part = 0; part < CODE_PARTS; part++)
		if (!raw->parts[part].copied)
			account->budget.spent += MIN(raw->parts[part].size, 4 << 20) / 8;
	code = instance->interpreter->ops->decode(instance, raw, size);
	return code ? intern(functions, account, instance, code) : NULL;
}

/*
 * A record that holds all its parts is recognised without being decoded. The user is part of the
 * digest, so that nobody can make up a collision with another's code.
 */
static uint64_t digest_of(const struct instance *instance, const struct raw_code *raw, size_t size)
{
	uint32_t facts[3 + 2 * CODE_PARTS] = { instance->process.uid, instance->mount_namespace,
					       raw->first_line };
	uint64_t hash = hash_text(instance->interpreter->version,
				  hash_text(served_package_of(instance), 0));

	for (size_t at = 0; at < CODE_PARTS; at++) {
		const struct raw_code_part *part = &raw->parts[at];

		if (!part->copied && (part->object || at == CODE_NAME))
			return 0;
		facts[3 + 2 * at] = part->size;
		facts[4 + 2 * at] = part->width;
	}
	return hash_bytes(raw->data, size, hash_bytes(facts, sizeof(facts), hash));
}

struct function *function_get(struct functions *functions, struct function_account *account,
			      struct instance *instance, const struct raw_code *raw, size_t size)
{
	size_t data_size = size - offsetof(struct raw_code, data);
	uint64_t digest = digest_of(instance, raw, data_size);
	struct function *function =
		digest ? table_find(&functions->by_digest, digest, NULL, NULL) : NULL;

	if (!function) {
		function = decode(functions, account, instance, raw, data_size);
		if (!function)
			return NULL;
		set_digest(functions, function, digest);
	}
	if (function->account)
		TAILQ_REMOVE(&function->account->unused, function, unused_link);
	function->account = NULL;
	function->users++;
	return function;
}

void function_put(struct functions *functions, struct function_account *account,
		  struct function *function)
{
	uint64_t now;

	if (--function->users)
		return;
	now = clock_now();
	drop_unused(functions, account, now - MIN(now, UNUSED_LIFE_NS));
	function->account = account;
	function->unused_since_ns = now;
	TAILQ_INSERT_TAIL(&account->unused, function, unused_link);
}

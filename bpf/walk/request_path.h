/* Follows a path of abi/requests.h through the objects of a CPython. */
#pragma once

#include "bpf/walk/env.h"

#define PATH_ENTRIES_MAX 512
#define PATH_REFERENCE_TAGS 3ULL
#define PATH_DICT_SUBCLASS (1 << 29)

/* A key moves by a few places when a request has more or fewer headers than the last. */
#define PATH_HINT_SLACK 6

#define HAMT_LEVELS 7
#define HAMT_BITS 5
#define HAMT_ARRAY_NAME 0x7272615f746d6168 /* "hamt_arr" */

#define copy_field(request, type, offset)                                                          \
	walk_field(type, (const __u8 *)(request)->copy, offset, sizeof((request)->copy))

/* The word at an address, or 0. */
WALK_INLINE __u64 path_word(struct walk *walk, __u64 address)
{
	__u64 *word = &walk->request.copy[7];

	return walk_read_word(walk, word, address) ? *word : 0;
}

WALK_INLINE bool path_key_matches(struct walk *walk, __u64 key)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	struct request_walk *request = &walk->request;
	__u64 length = request->step.length, text = layout->str_ascii_data - layout->str_length;

	__builtin_memset(request->copy, 0, sizeof(request->copy));
	return key &&
	       walk_read_span(walk, request->copy,
			      text + (length < REQUEST_KEY_BYTES ? length : REQUEST_KEY_BYTES),
			      sizeof(request->copy), key + layout->str_length) &&
	       request->copy[0] == length &&
	       copy_field(request, __u64, text) == request->step.key[0] &&
	       copy_field(request, __u64, text + 8) == request->step.key[1];
}

/* Tries the entry at `at`, which ends in its key and its value. A match is left in `object`. */
WALK_ROUTINE(path_try_entry)
{
	struct request_walk *request = &walk->request;
	__u64 end = request->entries + (__u64)request->stride * (request->at + 1), pair[2];

	if (walk_read(walk, pair, sizeof(pair), end - sizeof(pair)) &&
	    path_key_matches(walk, pair[0])) {
		request->object = request->values
					  ? path_word(walk, request->values + 8 * request->at)
					  : pair[1];
		return STEP_DONE;
	}
	request->at = request->at + 1 < request->count ? request->at + 1 : 0;
	return --request->left ? STEP_AGAIN : STEP_DONE;
}

WALK_LOOP(path_search, path_try_entry, PATH_ENTRIES_MAX)

/* Aims the search at a dict's keys, or at those that the instances of a class share. */
WALK_INLINE bool path_open_keys(struct walk *walk, __u64 keys, __u64 values)
{
	struct request_walk *request = &walk->request;
	const struct request_plan *plan = &request->plan;
	__u64 size;

	if (!walk_read(walk, request->copy, 40, keys))
		return false;
	size = plan->keys_size ? copy_field(request, __u64, plan->keys_size)
			       : 1ULL << (copy_field(request, __u8, plan->keys_log2_size) & 63);
	request->count = copy_field(request, __u32, plan->keys_count);
	request->stride = plan->keys_kind && copy_field(request, __u8, plan->keys_kind) ? 16 : 24;
	request->entries = keys + plan->keys_indices + (size <= 0xff ? size : 2 * size);
	request->values = values ? values + plan->values_items : 0;
	return request->count && request->count <= size && size <= 0xffff;
}

/* Opens the dict that is in `object`. Its values, where they lie apart, follow its keys. */
WALK_ROUTINE(path_open_dict)
{
	struct request_walk *request = &walk->request;
	const struct request_plan *plan = &request->plan;
	__u64 keys, values;

	if (!walk_read_span(walk, request->copy, plan->dict_keys + 16, sizeof(request->copy),
			    request->object))
		return false;
	keys = copy_field(request, __u64, plan->dict_keys);
	values = copy_field(request, __u64, plan->dict_keys + 8);
	return path_word(walk, copy_field(request, __u64, plan->object_type) + plan->type_flags) &
		       PATH_DICT_SUBCLASS &&
	       path_open_keys(walk, keys, values);
}

/* Until something asks for its __dict__, an instance has only values, for its class's keys. */
WALK_ROUTINE(path_open_instance)
{
	struct request_walk *request = &walk->request;
	const struct request_plan *plan = &request->plan;
	__u64 object = request->object, type = path_word(walk, object + plan->object_type);
	__u64 flags = path_word(walk, type + plan->type_flags), values = 0;

	if (!(flags & plan->flag_managed_dict)) {
		request->object =
			path_word(walk, object + path_word(walk, type + plan->type_dict_offset));
		return path_open_dict(walk);
	}
	request->object = path_word(walk, object - plan->managed_dict_before);
	if (flags & plan->flag_inline_values) {
		values = object + path_word(walk, type + plan->type_size);
		values = (__u8)path_word(walk, values + plan->values_valid) ? values : 0;
	} else if (plan->managed_values_before) {
		values = path_word(walk, object - plan->managed_values_before);
	} else if (request->object & 1) {
		values = request->object + 1;
	}
	if (!values)
		return path_open_dict(walk);
	return path_open_keys(walk, path_word(walk, type + plan->type_shared_keys), values);
}

/* A method and a path are mostly in one dict, which is then still open. */
WALK_INLINE bool path_open(struct walk *walk)
{
	struct request_walk *request = &walk->request;
	bool is_dict = request->step.kind == FOLLOW_KEY;

	if (is_dict && request->object == request->open_dict)
		return true;
	request->open_dict = 0;
	if (!is_dict)
		return path_open_instance(walk);
	if (path_open_dict(walk))
		request->open_dict = request->object;
	return request->open_dict;
}

WALK_INLINE void path_look_up(struct walk *walk, bool is_open, __u32 *hint)
{
	struct request_walk *request = &walk->request;

	request->object = 0;
	if (!is_open)
		return;
	request->at = *hint < request->count ? *hint : request->count - 1;
	request->left = 1;
	path_try_entry(walk);
	if (request->object)
		return;
	request->at = *hint > PATH_HINT_SLACK && *hint - PATH_HINT_SLACK < request->count
			      ? *hint - PATH_HINT_SLACK
			      : 0;
	request->left = request->count;
	path_search(walk);
	if (request->object)
		*hint = request->at;
}

/*
 * Goes down one level of the trie that holds a Context's variables, by the next bits of the hash in
 * `at`. A node is an array of nodes, or a bitmap with pairs in which a NULL key marks a node.
 */
WALK_ROUTINE(path_descend)
{
	struct request_walk *request = &walk->request;
	const struct request_plan *plan = &request->plan;
	__u64 node = request->object, body = node + plan->object_body, key, pair;
	__u32 place = request->at % (1 << HAMT_BITS), bitmap;

	request->at >>= HAMT_BITS;
	key = path_word(walk, path_word(walk, node + plan->object_type) + plan->type_name);
	if (path_word(walk, key) == HAMT_ARRAY_NAME) {
		request->object = path_word(walk, body + 8 * place);
		return request->object ? STEP_AGAIN : STEP_DONE;
	}
	bitmap = path_word(walk, body + 8);
	pair = body + 16 + 16ULL * __builtin_popcount(bitmap & ((1U << place) - 1));
	key = path_word(walk, pair);
	request->object = bitmap >> place & 1 && (!key || key == request->step.key[0])
				  ? path_word(walk, pair + 8)
				  : 0;
	return request->object && !key ? STEP_AGAIN : STEP_DONE;
}

WALK_INLINE void path_read_variable(struct walk *walk)
{
	struct request_walk *request = &walk->request;
	__u64 variables = path_word(walk, request->object + request->plan.context_variables);
	__u64 hash = request->step.key[1];

	request->object = path_word(walk, variables + request->plan.object_body);
	request->at = hash ^ hash >> 32;
	WALK_ROLLED for (int level = 0; level < HAMT_LEVELS; level++)
	{
		if (path_descend(walk))
			return;
	}
	request->object = 0;
}

/* Takes the step that `path` numbers, counting through all paths. */
WALK_ROUTINE(path_step)
{
	struct request_walk *request = &walk->request;
	__u64 index = request->path++;
	__u32 *hint;

	bounded(index);
	if (index >= (__u64)REQUEST_PATHS * REQUEST_STEPS)
		return STEP_DONE;
	hint = (__u32 *)request->hints + index;
	request->step = ((const struct request_step *)request->plan.paths)[index];
	switch (request->step.kind) {
	case FOLLOW_WORD:
		request->object = path_word(walk, request->object + request->step.offset) &
				  ~PATH_REFERENCE_TAGS;
		break;
	case FOLLOW_KEY:
	case FOLLOW_ATTRIBUTE:
		path_look_up(walk, path_open(walk), hint);
		break;
	case FOLLOW_VARIABLE:
		path_read_variable(walk);
		break;
	default:
		return STEP_DONE;
	}
	return request->object ? STEP_AGAIN : STEP_DONE;
}

/* The object at the end of the path, or 0. */
WALK_INLINE __u64 path_follow(struct walk *walk, enum request_path path, __u64 from)
{
	struct request_walk *request = &walk->request;

	if (!from || !request->plan.paths[path][0].kind)
		return 0;
	request->object = from;
	request->path = path * REQUEST_STEPS;
	WALK_ROLLED for (int step = 0; step < REQUEST_STEPS; step++)
	{
		if (path_step(walk))
			break;
	}
	return request->object;
}

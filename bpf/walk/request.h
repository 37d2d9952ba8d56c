/* Adds to a sample the request that its stack is under, with that request's name and its span. */
#pragma once

#include "bpf/walk/cpython.h"
#include "bpf/walk/request_path.h"
#include "bpf/walk/request_span.h"
#include "bpf/walk/request_worker.h"

#ifdef __bpf__
#include "bpf/task.h"
#endif

#define PARKED_FRAMES_MAX 256
#define GREENLET_IMPLEMENTATION 16 /* after its weak references and its dict */

#define REQUEST_SIZE_UP_TO(member) __builtin_offsetof(struct raw_request, member)

/* Comes before the stack is walked. `plan` is NULL for a process that has none. */
WALK_INLINE void request_begin(struct walk *walk, const struct request_plan *plan)
{
	struct request_walk *request = &walk->request;

	if (!plan) {
		request->plan.revision = request->plan.id = 0;
		request->plan.entries[0].code = request->plan.entries[1].code = 0;
		request->plan.workers[0] = request->plan.workers[1] = 0;
		return;
	}
#ifdef __bpf__
	if (request->plan.revision != plan->revision)
		bpf_probe_read_kernel(&request->plan, sizeof(*plan), plan);
	if (request_has_thread_record(plan))
		request->thread_pointer = task_tls_base(task_current());
#else
	request->plan = *plan;
#endif
	__builtin_memset(&request->found, 0, REQUEST_SIZE_UP_TO(target) + 4);
	request->found.plan = plan->id;
	request->worker_frame = request->open_dict = 0;
	walk->asyncio.chain_length = 0;
}

/* Notes what else than its frames tells one flow of control from another. */
WALK_ROUTINE(request_identify)
{
	struct request_walk *request = &walk->request;
	const struct request_plan *plan = &request->plan;
	__u32 tasks = walk->asyncio.chain_length;

	request->found.context = path_word(walk, walk->thread.state + plan->thread_context);
	if (plan->greenlets.thread == walk->sample.thread_id)
		request->found.greenlet = path_word(walk, plan->greenlets.state + 8);
	if (tasks)
		request->found.task = walk->asyncio.chain[(tasks - 1) % TASK_CHAIN_MAX];
	return 0;
}

/* Notes the frame in `object`, and moves on to its caller. */
WALK_ROUTINE(request_parked_step)
{
	const struct cpython_layout *layout = &walk->layout.cpython;
	__u64 frame = walk->request.object;

	request_note_frame(
		walk, path_word(walk, frame + layout->frame_code) & ~STACK_REFERENCE_TAGS, frame);
	walk->request.object = path_word(walk, frame + layout->frame_previous);
	return walk->request.object ? STEP_AGAIN : STEP_DONE;
}

WALK_LOOP(request_parked_steps, request_parked_step, PARKED_FRAMES_MAX)

/* A greenlet that a coroutine has switched to, as SQLAlchemy's do, works for that one's request. */
WALK_INLINE void request_search_main_greenlet(struct walk *walk)
{
	struct request_walk *request = &walk->request;
	const struct request_plan *plan = &request->plan;
	__u64 main = path_word(walk, plan->greenlets.state), frame;

	if (main == request->found.greenlet)
		return;
	frame = path_word(walk, main + plan->object_body + GREENLET_IMPLEMENTATION);
	frame = path_word(walk, frame + plan->greenlets.top_frame);

	/* From 3.11 a frame object has f_back, and then a pointer to the frame proper. */
	request->object = walk->layout.cpython.frame_owner
				  ? path_word(walk, frame + plan->object_body + 8)
				  : frame;
	if (request->object)
		request_parked_steps(walk);
}

/* Copies the start of a str. Returns its size in bytes, and gives the width of a character. */
WALK_INLINE __u32 request_copy_text(struct walk *walk, __u64 text, void *to, __u32 limit,
				    __u16 *width)
{
	struct raw_code_part part = { .object = text };
	__u64 data = text ? cpython_locate_str(walk, &part) : 0;
	__u32 size = part.size < limit ? part.size : limit;

	*width = data && walk_read_span(walk, to, size, limit, data) ? part.width : 0;
	return *width ? size : 0;
}

WALK_ROUTINE(request_read_name)
{
	struct raw_request *found = &walk->request.found;

	found->application = path_follow(walk, PATH_APPLICATION, found->frames[0]);
	request_copy_text(walk, path_follow(walk, PATH_METHOD, found->frames[0]), found->method,
			  REQUEST_METHOD_MAX, &found->target_width);
	found->target_size =
		request_copy_text(walk, path_follow(walk, PATH_TARGET, found->frames[0]),
				  found->target, REQUEST_TARGET_MAX, &found->target_width);
	return 0;
}

WALK_ROUTINE(request_push)
{
	const struct raw_request *found = &walk->request.found;
	__u64 size = found->target_width  ? REQUEST_SIZE_UP_TO(target) + found->target_size
		     : found->span_source ? REQUEST_SIZE_UP_TO(method)
					  : REQUEST_SIZE_UP_TO(application);
	__u64 length = walk->sample.length, *word;

	bounded(length);
	if (length > WORDS_MAX - sizeof(*found) / REQUEST_PIECE - 1)
		return 0;
	word = walk->sample.words + length;
	walk->sample.length += (size + REQUEST_PIECE - 1) / REQUEST_PIECE;
	bounded(size);
	WALK_ROLLED for (__u64 at = 0; at < sizeof(*found) && at < size; at += REQUEST_PIECE)
	{
		*word++ = WORD(WORD_REQUEST, walk_field(__u64, (const __u8 *)found, at, 512));
	}
	return 0;
}

/* To follow walk_runtime(). The triggers that have more to say push the words themselves. */
WALK_ROUTINE(request_walk)
{
	struct request_walk *request = &walk->request;
	struct raw_request *found = &request->found;

	if (walk->loss || !request->plan.id)
		return 0;
	request_identify(walk);
	if (found->greenlet && !found->frames[0] && !found->frames[1])
		request_search_main_greenlet(walk);
	if (request->worker_frame && !found->frames[0] && !found->frames[1] &&
	    walk->sample.trigger != TRIGGER_REQUEST_START)
		request_search_awaiters(walk);
	if (!request->plan.timed || walk->sample.trigger == TRIGGER_REQUEST_START)
		request_read_name(walk);
	request_read_span(walk);
	if (walk->sample.trigger != TRIGGER_REQUEST_START &&
	    walk->sample.trigger != TRIGGER_REQUEST_SEND)
		request_push(walk);
	return 0;
}

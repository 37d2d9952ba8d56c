/* Which lock a thread waits for and who holds it, in every release's layout. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "fake_python.h"
#include "runtime/cpython/locks.h"
#include "runtime/cpython/object.h"

#define OBJECT_BYTES 1024
#define FRAME_BYTES 8192 /* more than is searched for the awaited lock */
#define LOCALS 2
#define FLAG_TYPE_SUBCLASS (1U << 31)
#define MEMBER_OBJECT_EX 16

/* The body of the `with` statement, in instructions. */
#define BODY_START 70
#define BODY_LENGTH 10

static struct fixture {
	struct fake_python *fake;
	struct cpython_object_layout objects;
	unsigned int minor;
	uint64_t metatype;
} fixture;

static uint64_t allocate(size_t size)
{
	fixture.fake->next_free += size;
	return fixture.fake->next_free - size;
}

static void put(uint64_t address, uint64_t word)
{
	fake_put(fixture.fake, address, word, sizeof(word));
}

static uint64_t get(uint64_t address)
{
	return memory_word(&fixture.fake->instance.memory, address);
}

static uint64_t member(uint64_t object, size_t index)
{
	return object + fixture.objects.object_body + 8 * index;
}

static uint64_t c_string(const char *text)
{
	uint64_t address = allocate(OBJECT_BYTES);

	memcpy(fixture.fake->bytes + (address - FAKE_BASE), text, strlen(text) + 1);
	return address;
}

static uint64_t object_new(const char *type_name, uint64_t first, uint64_t second)
{
	uint64_t type = allocate(OBJECT_BYTES), object = allocate(OBJECT_BYTES);

	put(type + fixture.objects.object_type, fixture.metatype);
	put(type + fixture.objects.type_name, c_string(type_name));
	put(object + fixture.objects.object_type, type);
	put(member(object, 0), first);
	put(member(object, 1), second);
	return object;
}

static uint64_t str_new(const char *text)
{
	return get(fake_code(fixture.fake, text, 1) + fixture.fake->layout->code_name);
}

/* `owner` is an RLock's. */
static uint64_t lock_new(const char *type, uint64_t owner)
{
	return object_new(type, fixture.minor < 13 ? allocate(32) : 1, owner);
}

static uint64_t condition_new(uint64_t lock)
{
	uint64_t condition = object_new("Condition", lock, 0), slots = allocate(OBJECT_BYTES);

	put(get(condition + fixture.objects.object_type) + fixture.objects.type_members, slots);
	put(slots, c_string("_lock"));
	put(slots + 8, MEMBER_OBJECT_EX);
	put(slots + 16, fixture.objects.object_body);
	return condition;
}

static uint64_t local(uint64_t frame, size_t index)
{
	return frame + fixture.objects.frame_locals + 8 * index;
}

static uint64_t call(struct fake_thread *thread, const char *function)
{
	const struct cpython_layout *layout = fixture.fake->layout;
	uint64_t code = fake_code(fixture.fake, function, 1), frame = allocate(FRAME_BYTES);

	if (layout->frame_owner)
		put(code + fixture.objects.code_local_names, object_new("tuple", LOCALS, 0));
	put(frame + layout->frame_code, code);
	put(frame + layout->frame_previous, thread->leaf);
	if (layout->thread_frame)
		put(thread->state + layout->thread_frame, frame);
	else
		put(get(thread->state + layout->thread_cframe) + layout->cframe_frame, frame);
	return thread->leaf = frame;
}

static uint64_t exception_table_field(uint64_t frame)
{
	return get(frame + fixture.fake->layout->frame_code) + fixture.objects.code_flags - 8;
}

/* Says that the handler of the statement's body keeps two slots of the value stack. */
static void guard(uint64_t frame, bool inside)
{
	const uint8_t entry[] = { 128 | 64 | BODY_START / 64, BODY_START % 64, BODY_LENGTH, 0,
				  2 << 1 };
	const struct cpython_layout *layout = fixture.fake->layout;
	uint64_t table, code = get(frame + layout->frame_code);

	if (!layout->frame_owner) {
		/* f_valuestack, f_iblock, and the b_level of the first of 20 blocks. */
		put(frame + layout->frame_code + 32, local(frame, LOCALS));
		fake_put(fixture.fake, local(frame, 0) - 248, inside, 4);
		fake_put(fixture.fake, local(frame, 0) - 240 + 8, 2, 4);
		return;
	}
	table = object_new("bytes", sizeof(entry), 0);
	memcpy(fixture.fake->bytes + (table + layout->bytes_data - FAKE_BASE), entry,
	       sizeof(entry));
	put(exception_table_field(frame), table);
	put(frame + layout->frame_instruction,
	    code + layout->code_bytecode + 2ULL * (BODY_START + BODY_LENGTH - inside));
}

static void push_method(uint64_t frame, uint64_t lock, const char *name)
{
	uint64_t definition = allocate(32);

	put(definition, c_string(name));
	if (fixture.minor < 14) {
		put(local(frame, LOCALS),
		    object_new("builtin_function_or_method", definition, lock));
		return;
	}
	put(local(frame, LOCALS), object_new("method_descriptor", 0, str_new(name)));
	put(local(frame, LOCALS + 1), lock);
}

static struct fake_thread thread_with_method(uint64_t lock, const char *method, bool inside)
{
	struct fake_thread thread = fake_thread(fixture.fake);
	uint64_t frame = call(&thread, "hold");

	push_method(frame, lock, method);
	guard(frame, inside);
	return thread;
}

static struct fake_thread thread_inside(uint64_t lock)
{
	return thread_with_method(lock, "__exit__", true);
}

/* What is said of a new thread that waits for the lock. */
static struct futex_wait wait_for(uint64_t lock)
{
	struct fake_thread thread = fake_thread(fixture.fake);
	struct futex_wait wait = { .thread_id = thread.id, .address = get(member(lock, 0)) };
	uint64_t frame = call(&thread, "take");

	if (fixture.minor < 13) {
		push_method(frame, lock, "acquire");
	} else {
		wait.address = allocate(32) + 8;
		put(wait.address - 8, member(lock, 0));
	}
	cpython_locks(&fixture.fake->instance, &wait, 1);
	return wait;
}

static void assert_holder(uint64_t lock, uint64_t holder_id)
{
	struct futex_wait wait = wait_for(lock);

	assert_true(wait.is_mutex);
	assert_int_equal(wait.holder_id, holder_id);
}

static void an_rlock_names_its_owner(void)
{
	uint64_t owner = fake_thread(fixture.fake).id;

	assert_holder(lock_new("_thread.RLock", owner), owner);
}

static void a_lock_is_held_by_the_thread_inside_with(void)
{
	uint64_t lock = lock_new("_thread.lock", 0);
	struct fake_thread holder = thread_inside(lock);

	thread_inside(lock_new("_thread.lock", 0));
	assert_holder(lock, holder.id);
	call(&holder, "callee");
	assert_holder(lock, holder.id);
}

static void a_stale_slot_or_another_method_proves_nothing(void)
{
	uint64_t lock = lock_new("_thread.lock", 0);

	thread_with_method(lock, "__exit__", false);
	thread_with_method(lock, "release", true);
	assert_holder(lock, 0);
}

static void of_two_threads_inside_neither_is_named(void)
{
	uint64_t lock = lock_new("_thread.lock", 0);

	assert_holder(lock, thread_inside(lock).id);
	thread_inside(lock);
	assert_holder(lock, 0);
}

static void a_condition_holds_its_lock_until_it_waits(void)
{
	uint64_t lock = lock_new("_thread.lock", 0), condition = condition_new(lock);
	struct fake_thread thread = fake_thread(fixture.fake);
	uint64_t frame = call(&thread, "consume");

	put(local(frame, LOCALS),
	    fixture.minor < 14 ? object_new("method", 0, condition) : object_new("function", 0, 0));
	put(local(frame, LOCALS + 1), fixture.minor < 14 ? 0 : condition);
	guard(frame, true);
	assert_holder(lock, thread.id);
	put(local(call(&thread, "wait"), 0), condition);
	assert_holder(lock, 0);
}

static void another_futex_is_no_mutex(void)
{
	uint64_t queue = lock_new("_queue.SimpleQueue", 0);

	thread_inside(queue);
	assert_false(wait_for(queue).is_mutex);
}

static void a_cycle_of_frames_and_an_endless_table_end(void)
{
	uint64_t lock = lock_new("_thread.lock", 0);
	struct fake_thread holder = thread_inside(lock), damaged = thread_inside(lock);

	put(holder.leaf + fixture.fake->layout->frame_previous, holder.leaf);
	if (fixture.fake->layout->frame_owner)
		put(member(get(exception_table_field(damaged.leaf)), 0), UINT64_MAX);
	else
		fake_put(fixture.fake, local(damaged.leaf, 0) - 248, UINT32_MAX, 4);
	assert_holder(lock, holder.id);
}

static void on_each_release(void **test)
{
	for (size_t at = 0; at < FAKE_RELEASES; at++) {
		fixture.fake = fake_python_new(fake_releases[at]);
		fake_export_objects(fixture.fake);
		fixture.objects = cpython_heap_of(&fixture.fake->instance).layout;
		fixture.minor = fake_releases[at].minor;
		fixture.metatype = allocate(OBJECT_BYTES);
		put(fixture.metatype + fixture.objects.type_flags, FLAG_TYPE_SUBCLASS);
		((void (*)(void)) * test)();
		fake_python_free(fixture.fake);
	}
}

#define EACH_RELEASE(test)                                                                         \
	{                                                                                          \
		.name = #test, .test_func = on_each_release, .initial_state = (test)               \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		EACH_RELEASE(an_rlock_names_its_owner),
		EACH_RELEASE(a_lock_is_held_by_the_thread_inside_with),
		EACH_RELEASE(a_stale_slot_or_another_method_proves_nothing),
		EACH_RELEASE(of_two_threads_inside_neither_is_named),
		EACH_RELEASE(a_condition_holds_its_lock_until_it_waits),
		EACH_RELEASE(another_futex_is_no_mutex),
		EACH_RELEASE(a_cycle_of_frames_and_an_endless_table_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

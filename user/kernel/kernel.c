#include "kernel/kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "bpf/walk/state.h"
#include "kernel/percpu.h"
#include "kernel/prune.h"
#include "kernel/refusal.h"
#include "process.skel.h"
#include "target/proc.h"

#define INITIAL_PID_NAMESPACE 0xeffffffc

#define RING_MIN (1 << 20)
#define RING_MAX (64 << 20)
#define RING_BYTES_PER_HZ 4096 /* on each CPU: a second's worth of stacks 500 deep */

#define DRAIN_RECORDS_MAX 200000

/* Another of our threads may change the mappings while the program searches them. */
#define FILE_KEY_TRIES 8

struct named_map {
	const char *name;
	int fd;
};

struct kernel {
	struct kernel_options options;
	struct process_bpf *hooks; /* loaded first, so it is the one that creates the maps */
	VEC(struct named_map) lent;
	struct ring_buffer *ring;
	struct cpu_counters *counters;
	struct thread_lister *lister;
	int cpu_count;
	unsigned int drained;
	uint64_t drain_start_ns;
};

static int libbpf_message(enum libbpf_print_level level, const char *format, va_list args)
{
	return level != LIBBPF_DEBUG && log_is_verbose() ? vfprintf(stderr, format, args) : 0;
}

static void raise_limit(int resource)
{
	struct rlimit limit;

	if (!getrlimit(resource, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

static uint32_t ring_size(unsigned int rate, int cpu_count)
{
	uint64_t wanted = (uint64_t)MIN(rate, 500) * cpu_count * RING_BYTES_PER_HZ;
	uint32_t size = RING_MIN;

	while (size < wanted && size < RING_MAX)
		size *= 2;
	return size;
}

static int share_maps(struct kernel *kernel, struct bpf_object *object)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
	{
		int fd = bpf_map__is_internal(map) ? -1 : kernel_map(kernel, bpf_map__name(map));
		int err = fd < 0 ? 0 : bpf_map__reuse_fd(map, fd);

		if (err)
			return err;
	}
	return 0;
}

int kernel_open_skeleton(const struct kernel *kernel, struct bpf_object_skeleton *skeleton,
			 bool pypy)
{
	void *object = object_pruned(skeleton->data, skeleton->data_sz,
				     kernel->options.settings.walk_options, pypy);
	int err;

	skeleton->data = object;
	err = bpf_object__open_skeleton(skeleton, btf_open_options());
	free(object);
	return err;
}

int kernel_load_skeleton(struct kernel *kernel, struct bpf_object_skeleton *skeleton,
			 struct settings *settings, struct error *error)
{
	int err;

	*settings = kernel->options.settings;
	err = skeleton == kernel->hooks->skeleton ? 0 : share_maps(kernel, *skeleton->obj);
	if (!err)
		err = bpf_object__load_skeleton(skeleton);
	/* libbpf's word for a BTF that it could not read. We have seen that it is there. */
	if (err == -ESRCH)
		return error_set(
			error, err,
			"cannot read the kernel's BTF\npybpf may be short of memory or descriptors: see ulimit -a, and --verbose.");
	return err ? refusal_explain(err, "load the BPF programs", error) : 0;
}

/*
 * A drain does not chase the kernel, however fast that writes. Timers and signals must get their
 * turn, and each sample that is newer than the drain would need its leases proved anew.
 */
static int on_record(void *context, void *record, size_t size)
{
	const struct raw_sample *sample = record;
	struct kernel *kernel = context;

	kernel->options.receive(kernel->options.context, record, size);
	if (sample->kind == RECORD_SAMPLE && sample->time_ns > kernel->drain_start_ns)
		return -EAGAIN;
	return ++kernel->drained < DRAIN_RECORDS_MAX ? 0 : -EAGAIN;
}

static void size_maps(struct kernel *kernel)
{
	struct settings *settings = &kernel->options.settings;
	uint32_t ring = ring_size(kernel->options.rate, kernel->cpu_count);

	settings->wake_above = ring / 4;
	bpf_map__set_max_entries(kernel->hooks->maps.ring, ring);
	bpf_map__set_max_entries(kernel->hooks->maps.walks, kernel->cpu_count);
	bpf_map__set_max_entries(kernel->hooks->maps.counters, kernel->cpu_count);
	if (settings->walk_options & WALK_TASKS)
		bpf_map__set_max_entries(kernel->hooks->maps.task_layouts, TASK_LAYOUTS_MAX);
	if (settings->walk_options & WALK_REQUESTS)
		bpf_map__set_max_entries(kernel->hooks->maps.request_plans, REQUEST_PLANS_MAX);
	if (settings->scope != SCOPE_MEMBERS)
		bpf_map__set_max_entries(kernel->hooks->maps.members, 1);
}

static void describe_machine(struct settings *settings)
{
	settings->page_size = sysconf(_SC_PAGESIZE);
	/* The stack lies at the top of the address space. */
	settings->address_bits = 64 - __builtin_clzl((uintptr_t)__builtin_frame_address(0));
	settings->typed_pointers = btf_is_built_in();
}

static int kernel_start(struct kernel *kernel, struct error *error)
{
	uint32_t namespace = proc_namespace(getpid(), "pid"), zero = 0;
	void *counters;
	int err;

	kernel->options.settings.pid_namespace = namespace == INITIAL_PID_NAMESPACE ? 0 : namespace;
	describe_machine(&kernel->options.settings);
	kernel->cpu_count = libbpf_num_possible_cpus();
	if (kernel->cpu_count < 0)
		return error_set(error, kernel->cpu_count,
				 "cannot count the CPUs: %m\nIs /sys mounted?");
	kernel->hooks = kernel_open_programs(kernel, process_bpf);
	if (kernel->hooks)
		size_maps(kernel);
	err = kernel_load(kernel, kernel->hooks, error);
	if (err)
		return err;
	counters = mmap(NULL, kernel->cpu_count * sizeof(*kernel->counters), PROT_READ, MAP_SHARED,
			kernel_map(kernel, "counters"), 0);
	if (counters == MAP_FAILED)
		return refusal_explain(-errno, "map the counters", error);
	kernel->counters = counters;

	if (kernel->options.settings.scope == SCOPE_CGROUP)
		err = bpf_map_update_elem(kernel_map(kernel, "scope_cgroup"), &zero,
					  &kernel->options.cgroup_fd, BPF_ANY);
	if (!err)
		err = process_bpf__attach(kernel->hooks);
	return err ? refusal_explain(err, "follow processes", error) : 0;
}

int kernel_listen(struct kernel *kernel, struct error *error)
{
	kernel->ring = ring_buffer__new(kernel_wake_fd(kernel), on_record, kernel, NULL);
	return kernel->ring ? 0 : refusal_explain(-errno, "map the ring buffer", error);
}

struct kernel *kernel_open(const struct kernel_options *options, struct error *error)
{
	struct kernel *kernel;

	libbpf_set_print(libbpf_message);
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);
	if (refusal_foresee(error))
		return NULL;

	kernel = xcalloc(1, sizeof(*kernel));
	kernel->options = *options;
	if (!kernel_start(kernel, error))
		return kernel;
	kernel_close(kernel);
	return NULL;
}

void kernel_close(struct kernel *kernel)
{
	if (!kernel)
		return;
	ring_buffer__free(kernel->ring);
	if (kernel->counters)
		munmap(kernel->counters, kernel->cpu_count * sizeof(*kernel->counters));
	process_bpf__destroy(kernel->hooks);
	vec_release(&kernel->lent);
	free(kernel);
}

int kernel_map(const struct kernel *kernel, const char *name)
{
	vec_for_each(&kernel->lent, map)
		if (!strcmp(map->name, name))
			return map->fd;
	return bpf_object__find_map_fd_by_name(kernel->hooks->obj, name);
}

void kernel_share_map(struct kernel *kernel, const char *name, int fd)
{
	vec_push(&kernel->lent, (struct named_map){ name, fd });
}

void kernel_set_walk_options(struct kernel *kernel, uint32_t options)
{
	kernel->options.settings.walk_options = options;
}

struct thread_lister **kernel_thread_lister(struct kernel *kernel)
{
	return &kernel->lister;
}

#define MAP_FD(kernel, name) bpf_map__fd((kernel)->hooks->maps.name)

int kernel_cpu_count(const struct kernel *kernel)
{
	return kernel->cpu_count;
}

const struct settings *kernel_settings(const struct kernel *kernel)
{
	return &kernel->options.settings;
}

int kernel_wake_fd(const struct kernel *kernel)
{
	return MAP_FD(kernel, ring);
}

void kernel_drain(struct kernel *kernel)
{
	kernel->drained = 0;
	kernel->drain_start_ns = clock_now();
	ring_buffer__consume(kernel->ring);
}

void kernel_counters(const struct kernel *kernel, struct counters *sum)
{
	*sum = (struct counters){ 0 };
	for (int cpu = 0; cpu < kernel->cpu_count; cpu++)
		percpu_add(sum, &kernel->counters[cpu], sizeof(*sum));
}

void kernel_put_layout(struct kernel *kernel, uint32_t id, const struct layout *layout)
{
	if (layout)
		bpf_map_update_elem(MAP_FD(kernel, layouts), &id, layout, BPF_ANY);
	else
		bpf_map_delete_elem(MAP_FD(kernel, layouts), &id);
}

static int read_file_key(void *context, int fd, struct binary_key *key)
{
	struct kernel *kernel = context;
	void *address = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
	int program = bpf_program__fd(kernel->hooks->progs.pybpf_file_key), err = 0;

	if (address == MAP_FAILED)
		return -errno;
	for (int tries = 0; !err && !run.retval && tries < FILE_KEY_TRIES; tries++)
		err = bpf_prog_test_run_opts(program, &run);
	munmap(address, 1);
	if (err || !run.retval)
		return err ?: -EAGAIN;
	return bpf_map_lookup_elem(MAP_FD(kernel, file_keys), &(uint32_t){ 0 }, key);
}

struct key_source kernel_key_source(struct kernel *kernel)
{
	return (struct key_source){ kernel, read_file_key };
}

void kernel_put_binary(struct kernel *kernel, const struct binary_key *key,
		       const struct binary *binary)
{
	bpf_map_update_elem(MAP_FD(kernel, binaries), key, binary, BPF_ANY);
}

void kernel_put_task_layout(struct kernel *kernel, int pid, const struct task_layout *layout)
{
	if (layout)
		bpf_map_update_elem(MAP_FD(kernel, task_layouts), &pid, layout, BPF_ANY);
	else
		bpf_map_delete_elem(MAP_FD(kernel, task_layouts), &pid);
}

bool kernel_add_member(struct kernel *kernel, int pid)
{
	uint8_t yes = true;

	return !bpf_map_update_elem(MAP_FD(kernel, members), &pid, &yes, BPF_NOEXIST);
}

void kernel_list_members(const struct kernel *kernel, pid_list *pids)
{
	int pid = 0;

	/* The walk starts over when its key has been deleted, so it needs a bound. */
	for (int steps = 0; steps < PROCESSES_MAX; steps++) {
		if (bpf_map_get_next_key(MAP_FD(kernel, members), &pid, &pid))
			break;
		vec_push(pids, pid);
	}
	pids_sort(pids);
}

bool kernel_get_process(const struct kernel *kernel, int pid, struct process_state *state)
{
	return !bpf_map_lookup_elem(MAP_FD(kernel, processes), &pid, state);
}

bool kernel_put_process(struct kernel *kernel, int pid, const struct process_state *state)
{
	return !bpf_map_update_elem(MAP_FD(kernel, processes), &pid, state, BPF_ANY);
}

void kernel_drop_process(struct kernel *kernel, int pid)
{
	bpf_map_delete_elem(MAP_FD(kernel, processes), &pid);
}

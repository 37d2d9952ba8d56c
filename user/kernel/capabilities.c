#include "kernel/capabilities.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "kernel/perf_syscall.h"

#define BIT(capability) (1ULL << (capability))

struct capabilities {
	uint64_t effective, permitted, inheritable;
};

static struct capabilities capabilities_get(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, halves);
	return (struct capabilities){
		halves[0].effective | (uint64_t)halves[1].effective << 32,
		halves[0].permitted | (uint64_t)halves[1].permitted << 32,
		halves[0].inheritable | (uint64_t)halves[1].inheritable << 32,
	};
}

/* The kernel takes out of the ambient set whatever is no longer permitted. */
static int capabilities_set(struct capabilities sets)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = {
		{ sets.effective, sets.permitted, sets.inheritable },
		{ sets.effective >> 32, sets.permitted >> 32, sets.inheritable >> 32 },
	};

	return syscall(SYS_capset, &header, halves) ? -errno : 0;
}

static int capabilities_keep(uint64_t mask)
{
	struct capabilities sets = capabilities_get();

	return capabilities_set((struct capabilities){ sets.effective & mask, sets.permitted & mask,
						       sets.inheritable & mask });
}

bool has_capability(int capability)
{
	return capabilities_get().effective & BIT(capability);
}

bool may_load_programs(void)
{
	return has_capability(CAP_SYS_ADMIN) ||
	       (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

bool may_open_mapped_files(void)
{
	return has_capability(CAP_SYS_ADMIN) || has_capability(CAP_CHECKPOINT_RESTORE);
}

/* Debian's and Ubuntu's kernels are patched so, and a number in a sysctl does not tell of that. */
static bool perf_takes_admin(void)
{
	struct capabilities held = capabilities_get(), without = held;
	bool refused;

	without.effective &= ~BIT(CAP_SYS_ADMIN);
	capabilities_set(without);
	refused = perf_try();
	capabilities_set(held);
	return refused && !perf_try();
}

static int keep_only_admin(void)
{
	return capabilities_keep(BIT(CAP_SYS_ADMIN));
}

int capabilities_drop_admin(struct error *error)
{
	const uint64_t all =
		BIT(CAP_SYS_ADMIN) | BIT(CAP_BPF) | BIT(CAP_PERFMON) | BIT(CAP_CHECKPOINT_RESTORE);
	int err;

	/* A process that may load kernel modules, as plain root may, would be no safer for it. */
	if ((capabilities_get().effective & all) != all || has_capability(CAP_SYS_MODULE))
		return 0;
	if (perf_takes_admin()) {
		err = perf_start_helper(keep_only_admin);
		if (err)
			return error_set(error, err, "cannot start the helper for perf events: %m");
		log_debug("perf events take CAP_SYS_ADMIN here, so a helper opens them");
	}
	err = capabilities_keep(~BIT(CAP_SYS_ADMIN));
	if (err)
		return error_set(error, err,
				 "cannot give up CAP_SYS_ADMIN: %m\n"
				 "Let pybpf call capset(2), or do not grant it that capability.");
	return 0;
}

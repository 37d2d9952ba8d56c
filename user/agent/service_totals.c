#include "agent/service_totals.h"

#include <string.h>

static struct service_totals *totals_of(struct service_table *services, const char *service,
					bool may_open)
{
	struct service_totals *fresh;

	vec_for_each(&services->totals, totals)
		if (!strcmp((*totals)->service, service))
			return *totals;
	if (!may_open)
		return NULL;
	fresh = xcalloc(1, sizeof(*fresh));
	fresh->service = xstrdup(service);
	vec_push(&services->totals, fresh);
	return fresh;
}

struct service_totals *services_enter(struct service_table *services, const char *service,
				      uint64_t now_ns)
{
	struct service_totals *totals;

	if (services->totals.count >= SERVICES_MAX)
		services_expire(services, SERVICE_KEEP_MIN_NS, now_ns);
	totals = totals_of(services, service, services->totals.count < SERVICES_MAX);
	if (!totals)
		totals = totals_of(services, SERVICE_OTHER, true);
	totals->processes++;
	return totals;
}

void services_leave(struct service_totals *totals, uint64_t now_ns)
{
	totals->processes--;
	totals->left_ns = now_ns;
}

static void totals_free(struct service_totals *totals)
{
	free(totals->service);
	free(totals);
}

void services_expire(struct service_table *services, uint64_t idle_ns, uint64_t now_ns)
{
	size_t kept = 0;

	vec_for_each(&services->totals, totals) {
		if ((*totals)->processes || now_ns - (*totals)->left_ns < idle_ns)
			services->totals.items[kept++] = *totals;
		else
			totals_free(*totals);
	}
	services->totals.count = kept;
}

void services_release(struct service_table *services)
{
	vec_for_each(&services->totals, totals)
		totals_free(*totals);
	vec_release(&services->totals);
}

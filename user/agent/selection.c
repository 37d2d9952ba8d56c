#include "agent/selection.h"

#include <string.h>

#include "aggregate/copier.h"
#include "format/format.h"

static uint32_t relabel(const void *context, const struct labels *labels, struct profile *to)
{
	const struct selection *selection = context;
	struct labels stamped = { 0 };
	char replica[LABEL_REPLICA_MAX];
	uint32_t id;

	if (selection->service && strcmp(selection->service, labels_service(labels)) &&
	    strcmp(selection->service, labels_replica(labels, replica)))
		return COPIER_LEFT_OUT;
	labels_set_all(&stamped, labels);
	if (selection->stamp)
		labels_set_all(&stamped, selection->stamp);
	id = profile_put_labels(to, &stamped);
	labels_release(&stamped);
	return id;
}

static struct profile *profile_selection(const struct profile *from,
					 const struct selection *selection)
{
	struct profile *to =
		profile_new(&(struct profile_options){ .timeline = selection->timeline });
	struct copier *copier = copier_new(from, to, relabel, selection);

	profile_info_copy(profile_info(to), profile_about(from));
	for (size_t i = 0; i < profile_entry_count(from); i++)
		copier_add_entry(copier, i, profile_entry(from, i)->count);
	for (uint32_t id = 1; id <= profile_link_count(from); id++)
		copier_add_link(copier, id, profile_link(from, id)->count);
	for (size_t i = 0; selection->timeline && i < profile_tick_count(from); i++)
		copier_add_tick(copier, *profile_tick(from, i));
	for (size_t i = 0; selection->timeline && i < profile_event_count(from); i++)
		copier_add_event(copier, *profile_event(from, i));
	copier_free(copier);
	return to;
}

char *profile_pprof(struct profile *profile, size_t *size)
{
	char *bytes = NULL;
	FILE *out = open_memstream(&bytes, size);

	/* Not format_write(): what is stored or sent keeps its stacks as they were sampled. */
	profile_sort_timeline(profile);
	format_pprof.write(profile, &(struct format_options){ 0 }, out, &(struct error){ 0 });
	fclose(out);
	return bytes;
}

char *profile_selection_pprof(const struct profile *from, const struct selection *selection,
			      size_t *size)
{
	struct profile *part = profile_selection(from, selection);
	char *bytes = profile_pprof(part, size);

	profile_free(part);
	return bytes;
}

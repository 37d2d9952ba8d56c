#include "model/native.h"

#include <string.h>

#define PAGE_SIZE_MIN 4096

void jit_report_cover(struct jit_report *report, uint64_t address)
{
	uint64_t page = address / PAGE_SIZE_MIN * PAGE_SIZE_MIN;
	struct address_range *ranges;
	size_t at = 0;

	while (at < report->ranges.count && report->ranges.items[at].end <= address)
		at++;
	if (at < report->ranges.count && report->ranges.items[at].start <= address)
		return;
	vec_reserve(&report->ranges, report->ranges.count + 1);
	ranges = report->ranges.items;
	memmove(ranges + at + 1, ranges + at, (report->ranges.count++ - at) * sizeof(*ranges));
	ranges[at] = (struct address_range){ page, page + PAGE_SIZE_MIN };
}

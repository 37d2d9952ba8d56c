#include "model/heap_report.h"

#include "model/stack.h"

void heap_report_release(struct heap_report *report)
{
	vec_for_each(&report->gaps, gap)
		free(*gap);
	vec_for_each(&report->types, type) {
		free(type->name);
		free(type->module);
	}
	vec_for_each(&report->holders, holder) {
		free(holder->path);
		free(holder->type);
		free(holder->item_type);
		stack_release(&holder->adder);
	}
	vec_release(&report->gaps);
	vec_release(&report->types);
	vec_release(&report->holders);
}

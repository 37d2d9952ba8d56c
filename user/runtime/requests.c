#include "runtime/requests.h"

void name_list_release(name_list *names)
{
	vec_for_each(names, name)
		free(*name);
	vec_release(names);
}

void request_standing_release(struct request_standing *standing)
{
	vec_for_each(&standing->suspensions, suspension)
		task_release(&suspension->task);
	vec_release(&standing->suspensions);
	vec_release(&standing->helpers);
	task_list_release(&standing->frames);
}

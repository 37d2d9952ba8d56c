/* The program that times collections, from watchpoints on the flags that collectors set. */
#pragma once

#include "kernel/kernel.h"
#include "kernel/watchpoint.h"
#include "model/event.h"

/* Collections from the threshold on are reported; with 0, none are, but samples still get [gc]. */
struct gc_program *gc_program_open(struct kernel *kernel, uint64_t threshold_ns,
				   struct error *error);
void gc_program_close(struct gc_program *program);

/* Adds what it has counted. */
void gc_program_totals(const struct gc_program *program, struct event_totals *totals);

/* As watchpoint_set(), watchpoint_clear(), watchpoints_widen() and watchpoints_poll(). */
struct watchpoint *gc_program_watch(struct gc_program *program, int pid, uint64_t flag);
void gc_program_unwatch(struct gc_program *program, int pid, uint64_t flag,
			struct watchpoint *watchpoint);
void gc_program_widen(struct gc_program *program);
void gc_program_poll(struct gc_program *program);

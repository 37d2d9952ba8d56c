/* Finds where a process's threads publish their spans, by OpenTelemetry's proposal 4947. */
#pragma once

#include "bpf/abi.h"
#include "target/memory.h"

/* Leaves `place` as it is if the process publishes none. */
void thread_record_locate(const struct memory *memory, struct request_thread_record *place);

/* The one way in which user space touches the kernel's caches of code objects. */
#pragma once

/* Has the next sample that meets a slot describe its code anew. The context is a struct kernel. */
void kernel_describe_again(void *kernel, unsigned int cpu, unsigned int slot);

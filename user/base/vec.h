/* A growable array of any type. All zeroes is an empty one. */
#pragma once

#include "base/util.h"

#define VEC(type)                                                                                  \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count, capacity;                                                            \
	}

#define vec_reserve(vec, wanted)                                                                   \
	do {                                                                                       \
		if ((wanted) > (vec)->capacity) {                                                  \
			(vec)->capacity = MAX((size_t)(wanted), 2 * (vec)->capacity);              \
			(vec)->items = xreallocarray((vec)->items, (vec)->capacity,                \
						     sizeof(*(vec)->items));                       \
		}                                                                                  \
	} while (0)

#define vec_push(vec, ...)                                                                         \
	do {                                                                                       \
		__typeof__(*(vec)->items) item_ = (__VA_ARGS__);                                   \
		vec_reserve(vec, (vec)->count + 1);                                                \
		(vec)->items[(vec)->count++] = item_;                                              \
	} while (0)

/* Declares `item` and points it at each element in turn. */
#define vec_for_each(vec, item)                                                                    \
	for (__typeof__ (&*(vec)->items)(item) = (vec)->items;                                     \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define vec_sort(vec, compare)                                                                     \
	((vec)->count ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

/* In a vec sorted by `member`: how many elements have it no greater than `value`. */
#define vec_count_up_to(vec, member, value)                                                        \
	({                                                                                         \
		size_t low_ = 0, high_ = (vec)->count;                                             \
		while (low_ < high_) {                                                             \
			size_t middle_ = (low_ + high_) / 2;                                       \
			if ((vec)->items[middle_].member <= (value))                               \
				low_ = middle_ + 1;                                                \
			else                                                                       \
				high_ = middle_;                                                   \
		}                                                                                  \
		low_;                                                                              \
	})

#define vec_release(vec)                                                                           \
	(free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

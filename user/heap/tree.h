/*
 * What the walks of one process found: a tree of the paths that lead to its objects, and totals by
 * type. All the items of a collection share one path, so the tree is small beside the heap.
 */
#pragma once

#include "base/table.h"
#include "base/vec.h"

/* The walks whose bytes are remembered: at the start of a period, in its middle, and at its end. */
enum {
	WALK_FIRST,
	WALK_MIDDLE,
	WALK_LAST,
	WALKS
};

/*
 * An object with several owners goes to the path whose steps cost least. Paths from COST_LATE on
 * are taken only when the threads' frames have had their turn.
 */
#define COST_LATE 128
#define COSTS 256

enum step_flags {
	STEP_ITEM = 1 << 0,    /* it leads to any item of a collection */
	STEP_GROUP = 1 << 1,   /* it leads to a module or a call, which is no holder itself */
	STEP_CLOSED = 1 << 2,  /* all that lies beyond it is charged to it */
	STEP_RUNNING = 1 << 3, /* it leads into a call that may return at any moment */
	STEP_STALE =
		1 << 4, /* it leads into C state, whose free lists may point at reused objects */
};

/* One step of a path, as it is written: "shop.cache", ".SESSIONS" or "[*]". */
struct path_step {
	uint32_t id;
	uint8_t cost, flags;
	char text[];
};

/* The types of one name in one module. */
struct type_total {
	char *name, *module;
	bool in_library;
	uint64_t count;
	uint64_t bytes[WALKS];
	uint64_t running_bytes[WALKS]; /* those of `bytes` that only a running call holds */
};

/* The longest collection at a path. */
struct container {
	uint64_t object, length_address, length;
};

/* A path, and the objects that were reached by it. All but `bytes` is of the last walk. */
struct node {
	struct node *parent;
	const struct path_step *step;
	struct type_total *type; /* that of most of its heads */
	uint64_t bytes[WALKS];
	uint64_t objects;
	uint64_t items; /* in all of its collections */
	struct container longest;
	uint64_t length_before; /* longest.length in the walk before */
	uint32_t heads;		/* the objects that the path itself names, without their parts */
	uint32_t type_votes;
	uint32_t id; /* higher than its parent's */
	uint8_t cost, depth;
	bool running;  /* it or an ancestor has STEP_RUNNING */
	bool repeated; /* its step recurs below it, as in a linked list */
};

struct tree {
	VEC(struct node *) nodes; /* the root is first */
	VEC(struct path_step *) steps;
	struct table children, steps_by_text, types;
	size_t footprint, footprint_max; /* past this, new paths end at their parents */
	bool full;
};

void tree_init(struct tree *tree, size_t footprint_max);
void tree_release(struct tree *tree);

/* Makes room for another walk. Of three, the first is kept; the last becomes the middle one. */
void tree_begin_walk(struct tree *tree, unsigned int walks_done);

const struct path_step *tree_step(struct tree *tree, unsigned int cost, unsigned int flags,
				  const char *format, ...) PRINTF(4);

/* Where a step leads. That is the parent itself if the step is NULL or the path is too long. */
struct node *tree_child(struct tree *tree, struct node *parent, const struct path_step *step);

unsigned int tree_cost(const struct node *parent, const struct path_step *step);

struct type_total *tree_type(struct tree *tree, const char *module, const char *name);

/* The whole path, for free(). */
char *node_path(const struct node *node);

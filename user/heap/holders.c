/*
 * A holder is the innermost object that accounts for its bytes. Working up from the leaves of the
 * tree, a node that is fit to be one takes all below it that no other has taken.
 */
#include "heap/holders.h"

#include <string.h>

#define HOLDER_BYTES_MIN (16 << 10)
#define HOLDER_GROWTH_MIN (4 << 10)
#define GROWING_BYTES_MIN (16 << 10)
#define IN_FLIGHT_BYTES_MAX (128 << 10)
#define PARENT_SHARE_MIN 1000 /* A part that is so many times smaller stays with the whole. */
#define LONG_COLLECTION 16
#define STACK_BYTES_MIN 4096

struct amount {
	uint64_t bytes[WALKS], objects;
};

/* What is known of a node from its place in the tree. */
struct place {
	struct amount total, unclaimed;
	const struct node *enclosing;  /* the nearest ancestor that is fit to be a holder */
	const struct node *items;      /* its child [*] */
	const struct node *lengthened; /* the unclaimed node below whose collection gained most */
	bool is_part;		       /* It is one of many, or a library's private business. */
	bool is_fit;
};

static void amount_add(struct amount *to, const struct amount *amount)
{
	for (int walk = 0; walk < WALKS; walk++)
		to->bytes[walk] += amount->bytes[walk];
	to->objects += amount->objects;
}

static int64_t growth(const uint64_t bytes[WALKS])
{
	return (int64_t)(bytes[WALK_LAST] - bytes[WALK_FIRST]);
}

static bool is_private(const struct node *node)
{
	const struct type_total *owner = node->parent->type;
	const char *text = node->step->text;

	if (!owner || text[0] != '.' || !strcmp(owner->name, "type"))
		return false;
	return text[1] == '<' || (text[1] == '_' && text[2] != '_' && owner->in_library);
}

/* Among the parts of something else, only one long collection stands out. */
static bool stands_out(const struct node *node)
{
	return node->longest.length >= LONG_COLLECTION && node->longest.length > node->items / 3;
}

static void place_node(struct place *places, const struct node *node)
{
	const struct node *parent = node->parent;
	struct place *place = &places[node->id], *above = &places[parent->id];

	place->is_part = above->is_part || parent->heads > 1 || parent->repeated ||
			 node->repeated || node->step->flags & STEP_ITEM || is_private(node);
	place->enclosing = above->is_fit ? parent : above->enclosing;
	place->is_fit = node->heads && !(node->step->flags & STEP_CLOSED) &&
			(!place->is_part || !place->enclosing || stands_out(node));
	if (node->heads && !strcmp(node->step->text, "[*]"))
		above->items = node;
}

static struct place *places_of(const struct tree *tree)
{
	struct place *places = xcalloc(tree->nodes.count, sizeof(*places));

	vec_for_each(&tree->nodes, each) {
		const struct node *node = *each;
		struct place *place = &places[node->id];

		memcpy(place->total.bytes, node->bytes, sizeof(node->bytes));
		place->total.objects = node->objects;
		place->unclaimed = place->total;
		if (node->id)
			place_node(places, node);
	}
	for (size_t id = tree->nodes.count - 1; id; id--)
		amount_add(&places[tree->nodes.items[id]->parent->id].total, &places[id].total);
	return places;
}

static bool is_holder(const struct place *places, const struct node *node, bool with_growth)
{
	const struct place *place = &places[node->id];
	const uint64_t *own = place->unclaimed.bytes;
	const uint64_t *whole = place->enclosing ? places[place->enclosing->id].total.bytes : own;
	int64_t share = place->is_part ? 2 : PARENT_SHARE_MIN;

	if (!place->is_fit)
		return false;
	if (with_growth && growth(own) >= MAX(HOLDER_GROWTH_MIN, growth(whole) / share))
		return true;
	return own[WALK_LAST] >= MAX(HOLDER_BYTES_MIN, whole[WALK_LAST] / share);
}

/* A buffer that doubles makes one half of the period gain far more than the other. */
static bool grew_in_each_half(const uint64_t bytes[WALKS])
{
	int64_t least = growth(bytes) / 16;

	return growth(bytes) >= GROWING_BYTES_MIN &&
	       (int64_t)(bytes[WALK_MIDDLE] - bytes[WALK_FIRST]) >= least &&
	       (int64_t)(bytes[WALK_LAST] - bytes[WALK_MIDDLE]) >= least;
}

static bool may_be_stale(const struct node *node)
{
	while (node->depth > 1)
		node = node->parent;
	return node->step->flags & STEP_STALE;
}

static int64_t items_gained(const struct node *node)
{
	return node ? (int64_t)(node->longest.length - node->length_before) : 0;
}

/* In a dict of lists that are appended to, the dict's own length may never change. */
static const struct node *lengthened(const struct node *node, const struct place *place)
{
	return items_gained(node) > 0 || !place->lengthened ? node : place->lengthened;
}

/*
 * The parts of an object may lead to the requests in flight, as a server's pool of greenlets does.
 * So a small gain in them needs a collection that has become longer, and keeps its items.
 */
static bool may_be_in_flight(const struct node *node, const struct place *place)
{
	return node->heads == 1 && !node->repeated && !place->items &&
	       place->unclaimed.objects > node->objects &&
	       growth(place->unclaimed.bytes) < IN_FLIGHT_BYTES_MAX;
}

static void judge_growth(const struct node *node, const struct place *place, unsigned int walks,
			 const struct growth_check *check, struct holder *holder)
{
	bool in_flight = may_be_in_flight(node, place);
	const struct node *collection = in_flight ? lengthened(node, place) : node;
	const uint64_t *bytes = place->unclaimed.bytes;
	bool is_longer = items_gained(collection) > 0;

	holder->grew_bytes = growth(bytes);
	holder->growing =
		walks == WALKS ? grew_in_each_half(bytes) : growth(bytes) >= GROWING_BYTES_MIN;
	holder->growing &= bytes[WALK_FIRST] || !node->running;
	holder->growing &= is_longer || !(in_flight || may_be_stale(node));

	/* One that is no longer may only seem larger, as its items died during the walk before. */
	if (holder->growing && check && (is_longer || (node->running && node->longest.object)))
		holder->growing = check->holds(check->context, &collection->longest,
					       collection->length_before + is_longer);

	/* What a call happens to have in hand at one moment is no growth. */
	if (node->running && !holder->growing)
		holder->grew_bytes = 0;
}

static void pass_up(const struct node *node, const struct place *place, struct place *parent)
{
	amount_add(&parent->unclaimed, &place->unclaimed);
	if (items_gained(lengthened(node, place)) > items_gained(parent->lengthened))
		parent->lengthened = lengthened(node, place);
}

static struct holder holder_of(const struct node *node, const struct place *place)
{
	const struct container *watched = &lengthened(node, place)->longest;

	return (struct holder){
		.path = node_path(node),
		.type = xstrdup(node->type->name),
		.item_type = place->items ? xstrdup(place->items->type->name) : NULL,
		.count = node->heads,
		.length = node->heads == 1 || stands_out(node) ? node->items : 0,
		.objects = place->unclaimed.objects,
		.bytes = place->unclaimed.bytes[WALK_LAST],
		.watched_length = watched->length,
		.length_address = watched->length_address,
	};
}

static void add_holders(const struct tree *tree, unsigned int walks,
			const struct growth_check *check, struct heap_report *report)
{
	struct place *places = places_of(tree);

	for (size_t id = tree->nodes.count - 1; id; id--) {
		const struct node *node = tree->nodes.items[id];
		struct holder holder;

		if (!is_holder(places, node, walks > 1)) {
			pass_up(node, &places[id], &places[node->parent->id]);
			continue;
		}
		holder = holder_of(node, &places[id]);
		if (walks > 1)
			judge_growth(node, &places[id], walks, check, &holder);
		vec_push(&report->holders, holder);
	}
	free(places);
}

static bool running_call_grows(const struct tree *tree)
{
	uint64_t bytes[WALKS] = { 0 };
	const struct type_total *type;

	table_for_each(&tree->types, type)
		for (int walk = 0; walk < WALKS; walk++)
			bytes[walk] += type->running_bytes[walk];
	return grew_in_each_half(bytes);
}

static void add_types(const struct tree *tree, unsigned int walks, struct heap_report *report)
{
	bool count_running = report->holders.count && report->holders.items[0].growing &&
			     running_call_grows(tree);
	const struct type_total *type;

	table_for_each(&tree->types, type) {
		int64_t grew =
			growth(type->bytes) - (count_running ? 0 : growth(type->running_bytes));

		grew = walks > 1 ? grew : 0;
		report->reached_grew_bytes += grew;
		if (type->count || grew)
			vec_push(&report->types,
				 (struct heap_type){ xstrdup(type->name), xstrdup(type->module),
						     type->count, type->bytes[WALK_LAST], grew });
	}
}

#define DESCENDING(one, other) (((one) < (other)) - ((one) > (other)))

static int compare_holders(const void *a, const void *b)
{
	const struct holder *one = a, *other = b;

	return DESCENDING(one->grew_bytes, other->grew_bytes)
		       ?: DESCENDING(one->bytes, other->bytes) ?: strcmp(one->path, other->path);
}

static int compare_types(const void *a, const void *b)
{
	const struct heap_type *one = a, *other = b;

	return DESCENDING(one->grew_bytes, other->grew_bytes)
		       ?: DESCENDING(one->bytes, other->bytes) ?: strcmp(one->name, other->name);
}

void holders_report(const struct tree *tree, unsigned int walks, const struct growth_check *check,
		    struct heap_report *report)
{
	add_holders(tree, walks, check, report);
	vec_sort(&report->holders, compare_holders);
	add_types(tree, walks, report);
	vec_sort(&report->types, compare_types);
}

/*
 * A frame is named for its step, and has the path up to there in place of a file. "[*]" alone
 * would say nothing in a table, so it takes the name before it along.
 */
static struct frame *frame_of(const struct node *node)
{
	const struct node *named = node;
	char *path = node_path(node), *before;
	struct frame *frame;
	const char *name;

	while (named->depth > 1 && named->step->text[0] == '[')
		named = named->parent;
	before = node_path(named->parent);
	name = path + strlen(before);
	frame = frame_copy(
		&(struct frame){ .name = name + (*name == '.'), .file = *before ? before : NULL });
	free(before);
	free(path);
	return frame;
}

static int64_t shown(const struct amount *amount, bool gained)
{
	return gained ? growth(amount->bytes) : (int64_t)amount->bytes[WALK_LAST];
}

void holders_stacks(const struct tree *tree, bool gained, path_fn *emit, void *context)
{
	struct frame **frames = xcalloc(tree->nodes.count, sizeof(struct frame *));
	struct place *places = places_of(tree);

	for (size_t id = tree->nodes.count - 1; id; id--) {
		const struct node *node = tree->nodes.items[id];
		struct frame *path[UINT8_MAX];
		struct stack stack = { path, 0 };

		if (node->depth > 1 && places[id].total.bytes[WALK_LAST] < STACK_BYTES_MIN) {
			amount_add(&places[node->parent->id].unclaimed, &places[id].unclaimed);
			continue;
		}
		for (; node->parent; node = node->parent)
			path[stack.depth++] = frames[node->id] = frames[node->id] ?: frame_of(node);
		if (shown(&places[id].unclaimed, gained) > 0)
			emit(context, &stack, shown(&places[id].unclaimed, gained));
	}
	for (size_t id = 0; id < tree->nodes.count; id++)
		free(frames[id]);
	free(frames);
	free(places);
}

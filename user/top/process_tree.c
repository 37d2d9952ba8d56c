#include "top/process_tree.h"

/* By index into the rows, where 0 is none: the first row is never part of the tree. */
struct node {
	size_t first_child, next_sibling, parent;
	bool placed;
};

static struct node *link_nodes(const struct pane *pane, size_t first)
{
	struct node *nodes = xcalloc(pane->rows.count, sizeof(*nodes));
	struct table by_pid = { 0 };

	for (size_t at = first; at < pane->rows.count; at++)
		table_insert(&by_pid, hash_number(pane->rows.items[at].member->pid), &nodes[at]);
	for (size_t at = pane->rows.count - 1; at >= first; at--) {
		uint64_t hash = hash_number(pane->rows.items[at].member->usage.parent);
		struct node *parent = table_find(&by_pid, hash, NULL, NULL) ?: nodes;

		nodes[at].parent = parent - nodes;
		nodes[at].next_sibling = parent->first_child;
		parent->first_child = at;
	}
	table_release(&by_pid, NULL);
	return nodes;
}

static size_t next_in_order(const struct node *nodes, size_t at)
{
	if (nodes[at].first_child)
		return nodes[at].first_child;
	while (at && !nodes[at].next_sibling)
		at = nodes[at].parent;
	return nodes[at].next_sibling;
}

void process_tree_arrange(struct pane *pane, size_t first)
{
	struct row *rows = xmemdup(pane->rows.items, pane->rows.count * sizeof(*rows));
	struct node *nodes = link_nodes(pane, first);
	size_t placed = first;

	for (size_t at = next_in_order(nodes, 0); at; at = next_in_order(nodes, at)) {
		const struct indent *above = &rows[nodes[at].parent].indent;

		if (nodes[at].parent)
			rows[at].indent = (struct indent){
				.level = above->level + 1,
				.rails = above->rails << 1 | (nodes[at].next_sibling != 0),
				.forks = true,
			};
		nodes[at].placed = true;
		pane->rows.items[placed++] = rows[at];
	}
	/* Pids are used again, so one that has exited can seem to be its own ancestor. */
	for (size_t at = first; at < pane->rows.count; at++)
		if (!nodes[at].placed)
			pane->rows.items[placed++] = rows[at];
	free(nodes);
	free(rows);
}

#include "heap/queue.h"

#define CHUNK_REFERENCES 1024
#define RECENT_SLOTS 16384

struct chunk {
	struct chunk *next;
	uint32_t taken, count;
	struct reference references[CHUNK_REFERENCES];
};

struct queue {
	struct bucket {
		struct chunk *first, *last;
	} buckets[COSTS];
	unsigned int lowest; /* No bucket below this one has a chunk. */
	size_t chunks;

	/* A million items may all refer to one object, which then need not wait a million times. */
	struct recent {
		uint64_t address : 56, cost : 8;
	} recent[RECENT_SLOTS];
};

struct queue *queue_new(void)
{
	return xcalloc(1, sizeof(struct queue));
}

static void drop_first(struct queue *queue, struct bucket *bucket)
{
	struct chunk *chunk = bucket->first;

	bucket->first = chunk->next;
	if (!bucket->first)
		bucket->last = NULL;
	queue->chunks--;
	free(chunk);
}

void queue_free(struct queue *queue)
{
	for (size_t cost = 0; cost < COSTS; cost++)
		while (queue->buckets[cost].first)
			drop_first(queue, &queue->buckets[cost]);
	free(queue);
}

void queue_push(struct queue *queue, unsigned int cost, struct reference reference)
{
	struct recent *recent = &queue->recent[hash_number(reference.address) % RECENT_SLOTS];
	struct bucket *bucket = &queue->buckets[cost];

	if (recent->address == reference.address && recent->cost <= cost)
		return;
	*recent = (struct recent){ reference.address, cost };
	if (!bucket->last || bucket->last->count == CHUNK_REFERENCES) {
		struct chunk *chunk = xmalloc(sizeof(*chunk));

		chunk->next = NULL;
		chunk->taken = chunk->count = 0;
		*(bucket->last ? &bucket->last->next : &bucket->first) = chunk;
		bucket->last = chunk;
		queue->chunks++;
	}
	bucket->last->references[bucket->last->count++] = reference;
	queue->lowest = MIN(queue->lowest, cost);
}

bool queue_pop(struct queue *queue, unsigned int cost_limit, struct reference *reference)
{
	for (; queue->lowest < cost_limit; queue->lowest++) {
		struct bucket *bucket = &queue->buckets[queue->lowest];
		struct chunk *chunk = bucket->first;

		if (!chunk)
			continue;
		*reference = chunk->references[chunk->taken++];
		if (chunk->taken == chunk->count)
			drop_first(queue, bucket);
		return true;
	}
	return false;
}

size_t queue_footprint(const struct queue *queue)
{
	return sizeof(*queue) + queue->chunks * sizeof(struct chunk);
}

/*
 * What the overview needs of each window, kept in the store as summaries/HOUR so that a week can be
 * shown without reading its windows. They are a cache: any that is missing is made again.
 *
 * A record is a newline, the window's name, fields that each start with a tab and a letter, and
 * "\t.". It is appended in one write, and one that was cut short is ignored.
 */
#pragma once

#include "agent/store.h"
#include "aggregate/profile.h"

#define SUMMARY_DIRECTORY "summaries"

enum summary_field {
	SUMMARY_SERVICE = 's',	 /* its name; the fields up to the next are about it */
	SUMMARY_CPU = 'c',	 /* milliseconds */
	SUMMARY_VERSION = 'v',	 /* one that had samples */
	SUMMARY_DEATH = 'd',	 /* nanoseconds since 1970, a space, and the cause */
	SUMMARY_UNREADABLE = 'x' /* the window is damaged */
};

typedef VEC(struct span) span_list;

/* The windows in a store, oldest first. */
int summary_list_windows(const char *directory, span_list *windows, struct error *error);

/* The fields for a window, for free(). `stamp`, or NULL, has labels that all its samples get. */
char *summary_of_window(const struct profile *window, const struct labels *stamp);

/* The same for a window that is in the store. NULL if it has been removed. */
char *summary_of_file(const char *directory, struct span window);

/* A failure is not reported, as it costs only the time to make the record again. */
void summary_append(const char *directory, struct span window, const char *fields);

/* Removes the hours before that of `oldest_ns`, and returns the bytes of disk that the rest take.
 */
uint64_t summary_prune(const char *directory, uint64_t oldest_ns);

/* Finds records quickly if it is asked for them an hour at a time. */
struct summary_reader *summary_reader_new(const char *directory);
void summary_reader_free(struct summary_reader *reader);

/* A window's fields, which last until the next call and may be cut up in place; or NULL. */
char *summary_find(struct summary_reader *reader, struct span window);

/* A thread that makes the records which a store lacks, newest first, and then ends. */
struct summary_backfill *summary_backfill_start(const char *directory);
void summary_backfill_stop(struct summary_backfill *backfill);

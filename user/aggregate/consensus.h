/* The one stack that stands for many samples. */
#pragma once

#include "aggregate/history.h"

/*
 * The longest stack that most of their time was spent under. It is the root end of one of theirs,
 * and so is lent by the history.
 */
struct stack samples_consensus(const history_sample_list *samples);

#include "aggregate/diff.h"

#include <math.h>

/* With fewer samples than this in both together, the normal approximation means nothing. */
#define SAMPLES_MIN 10

/*
 * In standard errors. Of many functions one is bound to stray far, so a fixed chance of a false
 * alarm is dealt out among them by share: a crowd of small ones does not blunt the test of a large.
 */
static double noise_threshold(double share)
{
	return MAX(3, sqrt(2 * log(20 / share)));
}

static double log_ratio(double count, double expected)
{
	return count ? count * log(count / expected) : 0;
}

/*
 * How many standard errors two Poisson counts are apart, by their likelihood ratio. The normal
 * approximation raises false alarms where one range is much shorter than the other.
 */
static double counts_apart(double before, double after, double after_scale)
{
	double expected = (before + after) / (1 + after_scale);

	return sqrt(MAX(
		2 * (log_ratio(before, expected * after_scale) + log_ratio(after, expected)), 0));
}

struct change diff_judge(const struct diff *diff, uint64_t before, uint64_t after)
{
	struct change change = { .before = before, .after = after };
	double a = before, b = after, n = diff->before_total, m = diff->after_total;
	double share = (a + b) / (n + m), growth, apart;

	if (diff->absolute) {
		growth = (b * diff->after_scale - a) / n;
		apart = counts_apart(a, b, diff->after_scale);
	} else {
		/* Two proportions, pooled. */
		growth = b / m - a / n;
		apart = growth ? fabs(growth) / sqrt(share * (1 - share) * (1 / n + 1 / m)) : 0;
	}
	change.points = 100 * growth;
	if (!diff->sampled)
		change.noise = growth == 0;
	else
		change.noise = before + after < SAMPLES_MIN || apart <= noise_threshold(share);
	return change;
}

const struct change *diff_row_change(const struct diff_row *row)
{
	return row->own.noise && !row->total.noise ? &row->total : &row->own;
}

static int tier(const struct change *change, int weight)
{
	return change->noise ? 0 : change->points > 0 ? weight : -weight;
}

static int descending(double a, double b)
{
	return (a < b) - (a > b);
}

/* The function that spends the time comes before the callers that inherit its growth. */
static int own_compare(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;
	int order = descending(tier(&a->own, 2) ?: tier(&a->total, 1),
			       tier(&b->own, 2) ?: tier(&b->total, 1));

	if (!order)
		order = descending(diff_row_change(a)->points, diff_row_change(b)->points);
	if (!order)
		order = descending(a->total.points, b->total.points);
	return order ? order : frame_order(a->frame, b->frame);
}

static int total_compare(const void *left, const void *right)
{
	const struct diff_row *a = left, *b = right;
	int order = descending(tier(&a->total, 1), tier(&b->total, 1));

	if (!order)
		order = descending(a->total.points, b->total.points);
	return order ? order : own_compare(left, right);
}

static void add_row(struct diff *diff, const struct frame *frame, const struct rank *before,
		    const struct rank *after)
{
	static const struct rank none;

	before = before ? before : &none;
	after = after ? after : &none;
	vec_push(&diff->rows, (struct diff_row){
				      .frame = frame,
				      .own = { .before = before->own, .after = after->own },
				      .total = { .before = before->total, .after = after->total },
			      });
}

void diff_build(struct diff *diff, const struct profile *before, const struct profile *after,
		enum diff_basis basis)
{
	const struct profile_info *first = profile_about(before), *second = profile_about(after);
	struct ranking old, new;

	*diff = (struct diff){
		.before_total = profile_total(before),
		.after_total = profile_total(after),
		.absolute = basis != DIFF_SHARES,
		.after_scale = 1,
		.sampled = first->measure.unit == UNIT_PERIODS,
	};
	if (first->measure.period_ns && second->measure.period_ns)
		diff->after_scale = (double)second->measure.period_ns / first->measure.period_ns;
	if (basis == DIFF_RATES)
		diff->after_scale *= (double)first->duration_ns / second->duration_ns;
	ranking_build(&old, before, false);
	ranking_build(&new, after, false);
	vec_for_each(&new.rows, rank)
		add_row(diff, (*rank)->frame, ranking_find(&old, (*rank)->frame), *rank);
	vec_for_each(&old.rows, rank) {
		const struct rank *now = ranking_find(&new, (*rank)->frame);

		if (!now || !now->total)
			add_row(diff, (*rank)->frame, *rank, NULL);
	}
	ranking_release(&old);
	ranking_release(&new);

	vec_for_each(&diff->rows, row) {
		row->own = diff_judge(diff, row->own.before, row->own.after);
		row->total = diff_judge(diff, row->total.before, row->total.after);
	}
	vec_sort(&diff->rows, own_compare);
}

void diff_sort_by_total(struct diff *diff)
{
	vec_sort(&diff->rows, total_compare);
}

void diff_release(struct diff *diff)
{
	vec_release(&diff->rows);
}

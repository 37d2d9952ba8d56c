#include "base/quantity.h"

#include <math.h>
#include <stdio.h>

struct quantity_buffer quantity_format(int64_t quantity, const char *unit, bool with_sign)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	struct quantity_buffer buffer = { "0" };
	double amount = (double)quantity;
	size_t scale = 0;
	int decimals;

	if (with_sign && !quantity)
		return buffer;
	for (; fabs(amount) >= (scale || *unit ? 999.5 : 10000); scale++)
		amount /= 1000;
	decimals = !scale || fabs(amount) >= 99.95 ? 0 : fabs(amount) >= 9.995 ? 1 : 2;
	snprintf(buffer.text, sizeof(buffer.text), "%s%.*f%s%s%s",
		 with_sign && quantity > 0 ? "+" : "", decimals, amount, scale || *unit ? " " : "",
		 prefixes[scale], unit);
	return buffer;
}

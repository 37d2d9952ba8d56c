#include "agent/service_totals.h"

#include <string.h>

static struct account *account_of(struct ledger *ledger, const char *service, bool may_open)
{
	struct account *fresh;

	vec_for_each(&ledger->accounts, account)
		if (!strcmp((*account)->service, service))
			return *account;
	if (!may_open)
		return NULL;
	fresh = xcalloc(1, sizeof(*fresh));
	fresh->service = xstrdup(service);
	vec_push(&ledger->accounts, fresh);
	return fresh;
}

struct account *ledger_enter(struct ledger *ledger, const char *service, uint64_t now_ns)
{
	struct account *account;

	if (ledger->accounts.count >= LEDGER_SERVICES_MAX)
		ledger_expire(ledger, LEDGER_KEEP_MIN_NS, now_ns);
	account = account_of(ledger, service, ledger->accounts.count < LEDGER_SERVICES_MAX);
	if (!account)
		account = account_of(ledger, LEDGER_OVERFLOW, true);
	account->processes++;
	return account;
}

void ledger_leave(struct account *account, uint64_t now_ns)
{
	account->processes--;
	account->left_ns = now_ns;
}

static void account_free(struct account *account)
{
	free(account->service);
	free(account);
}

void ledger_expire(struct ledger *ledger, uint64_t idle_ns, uint64_t now_ns)
{
	size_t kept = 0;

	vec_for_each(&ledger->accounts, account) {
		if ((*account)->processes || now_ns - (*account)->left_ns < idle_ns)
			ledger->accounts.items[kept++] = *account;
		else
			account_free(*account);
	}
	ledger->accounts.count = kept;
}

void ledger_release(struct ledger *ledger)
{
	vec_for_each(&ledger->accounts, account)
		account_free(*account);
	vec_release(&ledger->accounts);
}

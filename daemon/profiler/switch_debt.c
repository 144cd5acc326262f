#include "daemon/profiler/switch_debt.h"

#include "base/cleanup.h"
#include "base/clock.h"

/* Old switches must not explain a later shortfall, nor an old surplus hide one. */
#define MAX_EXPLAINED_SLOTS 16
#define MAX_DIFFERENCE_SLOTS 256

void switch_debt_update(struct switch_debt *debt, struct cpu_account account, uint64_t period_ns)
{
	if (!account.used_us && !account.n_switches)
		return;
	struct cpu_account last = TAKE(debt->last, account);
	if (!last.used_us && !last.n_switches)
		return;
	int64_t limit_ns = MAX_DIFFERENCE_SLOTS * (int64_t)period_ns;
	debt->unsampled_ns += (int64_t)((account.used_us - last.used_us) * NS_PER_US);
	debt->unsampled_ns = MAX(MIN(debt->unsampled_ns, limit_ns), -limit_ns);
	debt->explained_ns += (int64_t)(account.n_switches - last.n_switches) * SWITCH_MAX_COST_NS;
	debt->explained_ns = MIN(debt->explained_ns, MAX_EXPLAINED_SLOTS * (int64_t)period_ns);
}

void switch_debt_count_sample(struct switch_debt *debt, uint64_t period_ns)
{
	debt->unsampled_ns -= (int64_t)period_ns;
}

bool switch_debt_take_slot(struct switch_debt *debt, uint64_t period_ns, unsigned min_slots)
{
	if (MIN(debt->unsampled_ns, debt->explained_ns) < (int64_t)(min_slots * period_ns))
		return false;
	debt->explained_ns -= (int64_t)period_ns;
	return true;
}

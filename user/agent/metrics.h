/* /metrics, in Prometheus's text format. */
#pragma once

#include "agent/agent.h"

void metrics_serve(struct agent *agent, struct exchange *exchange);

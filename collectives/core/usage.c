#include "collectives/core/usage.h"

usage_t usage;

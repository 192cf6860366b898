#include "runtime/observe/usage.h"

usage_t onc_usage;

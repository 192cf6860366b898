#include "runtime/util/limits.h"

onc_limits_t onc_limits;

#include "runtime/util/history.h"

onc_history_t onc_history;

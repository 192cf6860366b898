#include "runtime/util/help.h"

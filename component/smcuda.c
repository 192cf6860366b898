#include "component/smcuda.h"

bool onc_smcuda_wanted(void)
{
    return false;
}

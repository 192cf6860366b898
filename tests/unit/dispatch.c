/* Finding the driver's dispatch table from the code of its exported functions. */
#include "runtime/cuda/dispatch.h"
#include "runtime/cuda/hooks.h"
#include "tests/unit/unit.h"

#include <dlfcn.h>

START_TEST(a_wrapper_leads_to_its_own_slot)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    void **slot = onc_dispatch_slot(dlsym(driver, "cuMemFree_v2"));
    ck_assert_ptr_nonnull(slot);
    ck_assert_ptr_eq(*slot, dlsym(driver, "sim_cuMemFree_v2"));
    ck_assert(onc_driver_load() && onc_application.is_hooked && onc_hooks_problem() == NULL);
    ck_assert_ptr_ne(*slot, dlsym(driver, "sim_cuMemFree_v2"));
}
END_TEST

START_TEST(other_code_has_none)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    ck_assert_ptr_null(onc_dispatch_slot(dlsym(driver, "cuGetErrorName")));
    ck_assert_ptr_null(onc_dispatch_slot((char *)dlsym(driver, "cuMemFree_v2") + 1));
    ck_assert_ptr_null(onc_dispatch_slot(&driver));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_wrapper_leads_to_its_own_slot);
    tcase_add_test(tests, other_code_has_none);
}

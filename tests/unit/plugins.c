/* The plug-ins load as Open MPI loads them, and bring in neither CUDA nor NCCL. */
#include "opal_config.h"

#include "opal/mca/mca.h"

#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *folder, *framework, *name;
} plugins[] = {
#if OPAL_MAJOR_VERSION >= 5
    {"component", "accelerator", "cuda"},
    {"onesided", "osc", "cuda"},
#endif
    {"collectives", "coll", "nccl"},
};

static bool is_loaded(const char *library)
{
    return dlopen(library, RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

START_TEST(loads_with_every_symbol_resolved)
{
    char path[4096], symbol[64];
    snprintf(path, sizeof path, "%s/%s/.libs/mca_%s_%s.so", getenv("BUILD_FOLDER"),
             plugins[_i].folder, plugins[_i].framework, plugins[_i].name);
    snprintf(symbol, sizeof symbol, "mca_%s_%s_component", plugins[_i].framework, plugins[_i].name);
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    ck_assert_msg(plugin != NULL, "%s", dlerror());
    const mca_base_component_t *component = dlsym(plugin, symbol);
    ck_assert_ptr_nonnull(component);
    ck_assert_str_eq(component->mca_type_name, plugins[_i].framework);
    ck_assert_str_eq(component->mca_component_name, plugins[_i].name);
    ck_assert(!is_loaded("libcuda.so.1") && !is_loaded("libnccl.so.2"));
    dlclose(plugin);
    ck_assert_msg(is_loaded(path), "a second session would find the plug-in unloaded");
}
END_TEST

void add_tests(TCase *tests)
{
    ADD_FOR_EACH(tests, loads_with_every_symbol_resolved, plugins);
}

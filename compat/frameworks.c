#include "compat/frameworks.h"

#include "opal/mca/base/base.h"
#include "opal/mca/btl/base/base.h"

#include <string.h>

const mca_base_component_t *compat_open_component(mca_base_framework_t *framework, const char *name)
{
    if (!mca_base_framework_is_open(framework)) {
        return NULL;
    }
    mca_base_component_list_item_t *item = NULL;
    OPAL_LIST_FOREACH(item, &framework->framework_components, mca_base_component_list_item_t)
    {
        if (strcmp(item->cli_component->mca_component_name, name) == 0) {
            return item->cli_component;
        }
    }
    return NULL;
}

mca_btl_base_module_t *compat_running_btl(const char *name)
{
    const mca_base_component_t *component = compat_open_component(&opal_btl_base_framework, name);
    if (component == NULL) {
        return NULL;
    }
    mca_btl_base_selected_module_t *item = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        if (&item->btl_component->btl_version == component) {
            return item->btl_module;
        }
    }
    return NULL;
}

#include "runtime/topology/network.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static bool attribute_contains(const char *port, const char *name, const char *word)
{
    char path[PATH_MAX];
    char line[64] = "";
    (void)snprintf(path, sizeof path, "%s/%s", port, name);
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return false;
    }
    bool found = fgets(line, sizeof line, file) != NULL && strstr(line, word) != NULL;
    (void)fclose(file);
    return found;
}

static bool has_active_port(const char *devices, const char *link_layer)
{
    char pattern[PATH_MAX];
    glob_t ports = {0};
    bool found = false;
    (void)snprintf(pattern, sizeof pattern, "%s/*/ports/*", devices);
    glob(pattern, 0, NULL, &ports);
    for (size_t i = 0; !found && i < ports.gl_pathc; i++) {
        const char *port = ports.gl_pathv[i];
        found = attribute_contains(port, "state", ": ACTIVE") &&
                attribute_contains(port, "link_layer", link_layer);
    }
    globfree(&ports);
    return found;
}

/* For cards with another link layer, such as Amazon's, it needs a plug-in. */
static bool has_port_for_nccl(const char *devices)
{
    return has_active_port(devices, "InfiniBand") || has_active_port(devices, "Ethernet");
}

/* `nothing` is the value that says the same as leaving it unset. */
static bool is_set(const char *variable, const char *nothing)
{
    const char *value = getenv(variable);
    return value != NULL && value[0] != '\0' && strcasecmp(value, nothing) != 0;
}

bool onc_nccl_has_only_sockets(const char *rdma_devices)
{
    if (is_set("NCCL_NET", "")) {
        return !is_set("NCCL_NET", "Socket");
    }
    return !is_set("NCCL_NET_PLUGIN", "none") &&
           (is_set("NCCL_IB_DISABLE", "0") || !has_port_for_nccl(rdma_devices));
}

bool onc_node_has_only_sockets(const char *rdma_devices, const char *nvlink_channels)
{
    return !has_active_port(rdma_devices, "") && access(nvlink_channels, F_OK) != 0;
}

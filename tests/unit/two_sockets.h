/* A synthetic node for hwloc. Socket 0 has the even processors of 64 and socket 1 the odd ones;
 * each has a NUMA node and four GPUs, on the simulated driver's buses 0x10 to 0x17. */
#ifndef TEST_UNIT_TWO_SOCKETS_H
#define TEST_UNIT_TWO_SOCKETS_H

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    NODE_PROCESSORS = 64,
    NODE_GPUS = 8,
    SOCKET_GPUS = 4,
    FIRST_GPU_BUS = 0x10
};

static inline void open_object(int file, const char *type, int index, unsigned long long cpus,
                               unsigned nodes)
{
    char set[32];
    snprintf(set, sizeof set, "0x%08llx,0x%08llx", cpus >> 32, cpus & 0xffffffff);
    dprintf(file,
            "<object type=\"%s\" os_index=\"%d\" cpuset=\"%s\" complete_cpuset=\"%s\" "
            "nodeset=\"0x%x\" complete_nodeset=\"0x%x\">\n",
            type, index, set, set, nodes, nodes);
}

static inline void write_socket(int file, int socket)
{
    unsigned long long cpus = 0x5555555555555555ULL << socket;
    open_object(file, "Package", socket, cpus, 1U << socket);
    open_object(file, "NUMANode", socket, cpus, 1U << socket);
    dprintf(file, "</object>\n");
    for (int cpu = socket; cpu < NODE_PROCESSORS; cpu += 2) {
        open_object(file, "PU", cpu, 1ULL << cpu, 1U << socket);
        dprintf(file, "</object>\n");
    }
    for (int gpu = socket * SOCKET_GPUS; gpu < (socket + 1) * SOCKET_GPUS; gpu++) {
        dprintf(file,
                "<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" "
                "pci_type=\"0302 [10de:2330] [10de:0000] a1\"/>\n",
                FIRST_GPU_BUS + gpu);
    }
    dprintf(file, "</object>\n");
}

/* Makes hwloc take this node for the machine that the process runs on. */
static inline void pretend_two_sockets(void)
{
    int file = memfd_create("two-sockets.xml", 0);
    dprintf(file, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n<topology version=\"2.0\">\n");
    open_object(file, "Machine", 0, ~0ULL, 3);
    write_socket(file, 0);
    write_socket(file, 1);
    dprintf(file, "</object>\n</topology>\n");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    setenv("HWLOC_XMLFILE", path, 1);
    setenv("HWLOC_THISSYSTEM", "1", 1);
}

#endif

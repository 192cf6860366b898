#include "runtime/util/abi.h"

#include "runtime/util/help.h"

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/request/request.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static bool matches;

/* Looked up by name, because the accelerator is also loaded by programs without libmpi. */
static void *find_symbol(const char *name)
{
    void *libmpi = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = dlsym(RTLD_DEFAULT, name);
    if (libmpi != NULL) {
        symbol = symbol != NULL ? symbol : dlsym(libmpi, name);
        dlclose(libmpi);
    }
    return symbol;
}

static bool same_version(const char *built, char *difference, size_t size)
{
    int (*get_version)(char *, int *) = find_symbol("PMPI_Get_library_version");
    char running[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    if (get_version == NULL || get_version(running, &length) != MPI_SUCCESS) {
        return true;
    }
    running[strcspn(running, ",")] = '\0';
    (void)snprintf(difference, size, "this is %.100s", running);
    const char *number = running + strcspn(running, "0123456789");
    size_t digits = strspn(number, "0123456789.");
    return digits == strlen(built) && strncmp(number, built, digits) == 0;
}

static bool same_structs(char *difference, size_t size)
{
    static const struct {
        const char *class;
        size_t size;
    } structs[] = {
        {"opal_object_t_class", sizeof(opal_object_t)},
        {"ompi_communicator_t_class", sizeof(ompi_communicator_t)},
        {"ompi_request_t_class", sizeof(ompi_request_t)},
        {"mca_coll_base_module_t_class", sizeof(mca_coll_base_module_t)},
    };
    for (size_t i = 0; i < sizeof structs / sizeof *structs; i++) {
        const opal_class_t *class = find_symbol(structs[i].class);
        if (class != NULL && class->cls_sizeof != structs[i].size) {
            (void)snprintf(difference, size, "with other options: %s has %zu bytes, not %zu,",
                           class->cls_name, class->cls_sizeof, structs[i].size);
            return false;
        }
    }
    return true;
}

/* libmpi_abi's functions would replace libmpi's in our calls, but have other constants. */
static bool uses_native_abi(char *difference, size_t size)
{
    void *standard = dlopen("libmpi_abi.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (standard != NULL) {
        dlclose(standard);
        (void)snprintf(difference, size, "this program is linked by mpicc_abi, not mpicc,");
    }
    return standard == NULL;
}

static void compare(void)
{
    char built[32];
    char difference[160];
    (void)snprintf(built, sizeof built, "%d.%d.%d", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                   OMPI_RELEASE_VERSION);
    matches = (OMPI_MAJOR_VERSION < 6 || uses_native_abi(difference, sizeof difference)) &&
              same_version(built, difference, sizeof difference) &&
              same_structs(difference, sizeof difference);
    if (!matches && onc_speaks_for_job()) {
        onc_help(onc_runtime_topics(), "wrong open mpi", built, difference, onc_hostname());
    }
}

bool onc_abi_matches(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compare);
    return matches;
}

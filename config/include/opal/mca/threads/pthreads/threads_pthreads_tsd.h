/* opal/mca/threads/tsd.h includes this header, which Open MPI does not install. */
#ifndef ONC_CONFIG_THREADS_TSD_H
#define ONC_CONFIG_THREADS_TSD_H

#include <pthread.h>

typedef pthread_key_t opal_tsd_key_t;

#define opal_tsd_get(key, value) (*(value) = pthread_getspecific(key), OPAL_SUCCESS)

#endif

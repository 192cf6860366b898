/* Whether the application works on a GPU, even if it never shows MPI a device buffer. */
#ifndef ONC_RUNTIME_OBSERVE_CUDA_USE_H
#define ONC_RUNTIME_OBSERVE_CUDA_USE_H

#include <stdbool.h>

/* Neither starts CUDA nor makes a context. Once true, it stays true. */
bool application_has_used_cuda(void);

#endif

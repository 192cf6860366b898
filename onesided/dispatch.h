/* Finds where an access's memory is, and gives the access to the way that suits it. */
#ifndef ONC_ONESIDED_DISPATCH_H
#define ONC_ONESIDED_DISPATCH_H

#include "onesided/window.h"

/* `request` is NULL for the forms that have none. */
int dispatch(ompi_win_t *win, const rma_call_t *call, ompi_request_t **request);

#endif

/* Runs collectives on device buffers, checks the results, and notes the route that each took. */
#ifndef ONC_DOCTOR_SELF_TEST_H
#define ONC_DOCTOR_SELF_TEST_H

/* Collective. A rank with a negative `device` takes part with host memory. */
void self_test(int device);

#endif

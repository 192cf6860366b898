/* The MPI messages that this rank sends, by Open MPI's own count. Needs pml_monitoring_enable=1. */
#ifndef TEST_SUPPORT_TRAFFIC_H
#define TEST_SUPPORT_TRAFFIC_H

typedef struct {
    long messages, bytes;
} traffic_t;

traffic_t traffic_now(void);
traffic_t traffic_since(traffic_t before);

#endif

/* The MCA parameters of messages. They are registered under the accelerator's name. */
#ifndef ONC_MESSAGES_SETTINGS_H
#define ONC_MESSAGES_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    bool messages, pack_kernels;
    size_t message_scratch, message_switch_bytes;
    int message_patience_us;
} message_settings_t;

extern message_settings_t message_settings;

void message_settings_register(const void *component);

#endif

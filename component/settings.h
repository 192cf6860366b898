/* The values of the accelerator_cuda_* parameters; settings.c explains each. */
#ifndef ONC_COMPONENT_SETTINGS_H
#define ONC_COMPONENT_SETTINGS_H

enum {
    ONC_SELECT_NONE,
    ONC_SELECT_NEAREST
};

typedef struct {
    int verbose;
    int select_device;
} onc_accelerator_settings_t;

extern onc_accelerator_settings_t onc_accelerator_settings;

/* `component` is an mca_base_component_t. */
void onc_accelerator_settings_register(const void *component);

#endif

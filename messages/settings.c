#include "messages/settings.h"

#include "runtime/util/parameters.h"

#include <limits.h>

message_settings_t message_settings;

static onc_parameter_t table[] = {
    {"messages", ONC_PARAMETER_BOOL, &message_settings.messages, "true", 4,
     .help = "Within a node, the receiver copies a message straight from the sender's device "
             "memory. With false, Open MPI's own transports carry the data"},
    {"pack_kernels", ONC_PARAMETER_BOOL, &message_settings.pack_kernels, "true", 5,
     .help = "Where Open MPI packs or unpacks device memory, use kernels, and accept MPI_BOTTOM, "
             "external32 and an attached buffer there. With false it copies block by block"},
    {"message_scratch", ONC_PARAMETER_SIZE, &message_settings.message_scratch, "128M", 5,
     .help = "Most device memory that a rank takes, on each GPU and when first needed, for sends "
             "of derived types and from memory that other ranks cannot map. Sends that find no "
             "room go through it piece by piece"},
    {"message_switch_bytes", ONC_PARAMETER_SIZE, &message_settings.message_switch_bytes, "512K", 6,
     .help = "On a GPU shared without MPS, a lone contiguous message below this size goes through "
             "the host rather than through scratch, which would cost two process switches"},
    {"message_patience_us", ONC_PARAMETER_INT, &message_settings.message_patience_us, "5", 7,
     "Microseconds for each small message that a sender waits for the receivers to fetch them, "
     "before it sends them through the host",
     .least = 0, .most = INT_MAX},
};

void message_settings_register(const void *component)
{
    onc_parameters_register(component, table, sizeof table / sizeof *table);
}

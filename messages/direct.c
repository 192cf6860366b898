#include "messages/direct.h"

#include "runtime/util/clock.h"

/* A packet need not be aligned, so it is copied first. */
static void take_packet(compat_link_t link, const void *bytes, size_t size)
{
    union {
        uint64_t kind;
        hello_t hello;
        rts_t rts;
        fin_t fin;
        eager_data_t data;
        cts_t cts;
        fragment_t fragment;
    } packet;
    memcpy(&packet, bytes, size < sizeof packet ? size : sizeof packet);
    neighbour_t *sender = neighbour_of(link, NULL);
    switch ((packet_kind_t)packet.kind) {
    case PACKET_HELLO:
        neighbour_greeted(sender, &packet.hello);
        break;
    case PACKET_RTS:
        receive_rts(sender, &packet.rts);
        break;
    case PACKET_FIN:
        send_fin(&packet.fin);
        break;
    case PACKET_CTS:
        send_cts(&packet.cts);
        break;
    case PACKET_FRAGMENT:
        receive_fragment(&packet.fragment);
        break;
    case PACKET_EAGER_DATA:
        receive_eager_data(sender, packet.data.eager_number,
                           (const char *)bytes + sizeof packet.data, size - sizeof packet.data);
        break;
    }
}

bool direct_start(void)
{
    compat_ob1_attach(&(compat_ob1_hooks_t){send_start, receive_matched, take_packet});
    return compat_sm_is_open();
}

/* Messages that peers still wait for get a moment to leave. */
void direct_stop(void)
{
    uint64_t deadline = clock_now() + 5 * SECOND;
    while ((compat_notices_flush() || sends_are_open()) && clock_now() < deadline) {
        opal_progress();
    }
    compat_ob1_detach();
    onc_gpus_drop_part(ONC_PART_TRANSFERS);
    sends_stop();
    receives_stop();
    neighbours_stop();
}

// A module that is loaded only to be unloaded; see idle.c.
extern "C" __global__ void onc_sentinel()
{
}

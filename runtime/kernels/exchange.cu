// The kernels of stream order. No others wait for other ranks on the GPU.
#include "runtime/kernels/exchange_chunks.cuh"
#include "runtime/kernels/exchange_convert.cuh"
#include "runtime/kernels/exchange_packets.cuh"

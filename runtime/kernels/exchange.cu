// The only kernels that wait for other ranks on the GPU.
#include "runtime/kernels/exchange_chunks.cuh"
#include "runtime/kernels/exchange_packets.cuh"

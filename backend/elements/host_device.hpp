// The functions in this folder are shared by the CPU device and GPU kernels, so they use no containers or exceptions.
#pragma once

#ifdef __CUDACC__
#define SEQPLAN_HOST_DEVICE __host__ __device__
#else
#define SEQPLAN_HOST_DEVICE
#endif

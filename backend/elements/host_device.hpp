// The functions in this folder are shared by the CPU device and GPU kernels, so they use no containers or exceptions.
#pragma once

#ifdef __CUDACC__
#define SEQPLAN_HOST_DEVICE __host__ __device__
#else
#define SEQPLAN_HOST_DEVICE
#endif

// Before a loop over an array that must stay in a GPU's registers.
#ifdef __CUDA_ARCH__
#define SEQPLAN_UNROLLED _Pragma("unroll")
#else
#define SEQPLAN_UNROLLED
#endif

// What code that both devices compile needs.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define SLR_INLINE __host__ __device__ __forceinline__
#define SLR_UNROLL _Pragma("unroll")
#define SLR_INLINE_LAMBDA __attribute__((always_inline))
#elif defined(SLR_CUDA_ON_HOST)  // sanitizers take minutes to instrument the unrolled kernels
#define SLR_INLINE inline
#define SLR_UNROLL
#define SLR_INLINE_LAMBDA
#else
#define SLR_INLINE inline __attribute__((always_inline))
#define SLR_UNROLL _Pragma("GCC unroll 32")
#define SLR_INLINE_LAMBDA __attribute__((always_inline))
#endif

namespace slr {

using Index = std::int64_t;

SLR_INLINE constexpr Index ceil_div(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}

SLR_INLINE constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace slr

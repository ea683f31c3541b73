// SimdMath's functions (simd_math.h) on a GPU's scalars.
#pragma once

#include <cmath>

#include "common/portable.h"
#include "common/scaled.h"

namespace slr {

template <class T>
struct DeviceMath {
  using Real = T;
  using V = T;

  static SLR_INLINE bool all(bool condition) { return condition; }
  static SLR_INLINE T clamp(T x, T low, T high) { return x < low ? low : x > high ? high : x; }
  static SLR_INLINE T abs(T x) { return std::fabs(x); }
  static SLR_INLINE T copysign(T magnitude, T sign) { return std::copysign(magnitude, sign); }
  static SLR_INLINE T larger_magnitude(T a, T b) { return a > b || a != a ? a : b; }
  static SLR_INLINE T sqrt(T x) { return std::sqrt(x); }
  static SLR_INLINE T cbrt(T x) { return std::cbrt(x); }
  static SLR_INLINE T exp(T x) { return std::exp(x); }
  static SLR_INLINE T tanh(T x) { return std::tanh(x); }
  static SLR_INLINE T sigmoid(T x) { return 1 / (1 + std::exp(-x)); }
  static SLR_INLINE T pow(T x, T p) { return x > 0 ? std::exp2(std::log2(x) * p) : 0; }
  static SLR_INLINE T pow2(T whole) { return std::exp2(whole); }

  static SLR_INLINE Scaled<T> split(T x) {
    int exponent = 0;
    const T half = std::frexp(x, &exponent);
    return {2 * half, static_cast<T>(exponent - 1)};
  }

  static SLR_INLINE Scaled<T> scaled_exp(T x) {
    const T whole = std::rint(x * T(1.4426950408889634));
    return {std::exp(clamp(std::fma(whole, T(-0.6931471805599453), x), -1, 1)), whole};
  }
};

}  // namespace slr

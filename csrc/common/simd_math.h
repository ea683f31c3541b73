// Elementary functions on vectors. DeviceMath offers the same on a GPU's scalars.
#pragma once

#include <cmath>
#include <limits>

#include "common/scaled.h"
#include "common/simd.h"

namespace slr::SLR_ISA {

// GCC compiles a comparison with a constant to compare-and-blend, but one with an unknown value to
// a single min or max.
template <class T>
SLR_INLINE Vec<T> opaque(T constant) {
  Vec<T> value = splat(constant);
#ifdef __AVX2__
  asm("" : "+v"(value));
#endif
  return value;
}

template <class T>
struct SimdMath {
  using Real = T;
  using V = Vec<T>;

  static SLR_INLINE bool all(Bits<T> condition) { return lanes_set((Bits<float>)~condition) == 0; }

  // NaN passes through.
  static SLR_INLINE V clamp(V x, T low, T high) {
    return at_least(at_most(x, opaque(high)), opaque(low));
  }

  static SLR_INLINE V abs(V x) { return (V)((Word)x << 1 >> 1); }
  static SLR_INLINE V copysign(V magnitude, V sign) {
    return (V)((Word)magnitude | ((Word)sign & (Word)splat<T>(-0.)));
  }

  // The larger of two magnitudes, or NaN if either is: as integers, NaNs lie above infinity.
  static SLR_INLINE V larger_magnitude(V a, V b) { return (V)at_least((Bits<T>)a, (Bits<T>)b); }

  static SLR_INLINE V sqrt(V x) {
    V root;
    for (int lane = 0; lane < kLanes<T>; ++lane)
      root[lane] = std::sqrt(x[lane]);  // one instruction
    return root;
  }

  // For x ≥ 0. A third of a float's bits is within 4% of its cube root, and each of Halley's steps
  // cubes that error.
  static SLR_INLINE V cbrt(V x) {
    if constexpr (!kSingle) {
      return pow(x, T(1) / 3);
    } else {
      const V third = __builtin_convertvector((Bits<T>)x, V) * T(1. / 3) + T(0x2a510554);
      V root = (V) __builtin_convertvector(third, Bits<T>);
      SLR_UNROLL
      for (int step = 0; step < 2; ++step) {
        const V cube = root * root * root;
        root *= (cube + 2 * x) / (2 * cube + x);
      }
      return x > 0 ? root : V{};
    }
  }

  // 2^whole, which is zero below the normal range and stops at its top.
  static SLR_INLINE V pow2(V whole) {
    return (V)((Word)(clamp(whole, -kBias, kBias) + (kRounder + kBias)) << kFractionBits);
  }

  // A positive normal number with its mantissa in [1, 2).
  static SLR_INLINE Scaled<V> split(V x) {
    const Word biased = (Word)x >> kFractionBits;
    return {(V)((Word)x - (biased << kFractionBits) + (Word)splat<T>(1)),
            (V)(biased | (Word)splat(kRounder)) - (kRounder + kBias)};
  }

  // e^x for any finite x.
  static SLR_INLINE Scaled<V> scaled_exp(V x) {
    const V whole = round(x * kLog2E);
    return {1 + expm1_near_zero(clamp(remainder(x, whole), -1, 1)), whole};
  }

  static SLR_INLINE V exp(V x) {
    x = clamp(x, -kBias * kLn2, kBias * kLn2);
    const V whole = round(x * kLog2E), power = pow2_in_range(whole);
    return power + power * expm1_near_zero(remainder(x, whole));
  }

  // x^p for x ≥ 0, taking 0^p as 0.
  static SLR_INLINE V pow(V x, T p) {
    const V exponent = clamp(log2(x) * p, -kBias, kBias);
    const V whole = round(exponent), power = pow2_in_range(whole);
    return x > 0 ? power + power * expm1_near_zero((exponent - whole) * kLn2) : V{};
  }

  static SLR_INLINE V tanh(V x) {
    if constexpr (kSingle) {
      return rational_tanh<1>(x);
    } else {
      // m / (m + 2) with m = e^2x - 1, formed so that small values stay accurate.
      x = 2 * clamp(x, -20, 20);
      const V whole = round(x * kLog2E), power = pow2_in_range(whole);
      const V m = power * expm1_near_zero(remainder(x, whole)) + (power - 1);
      return m / (m + 2);
    }
  }

  static SLR_INLINE V sigmoid(V x) {
    if constexpr (kSingle) return rational_tanh<2>(x) + T(0.5);
    return tanh(x * T(0.5)) * T(0.5) + T(0.5);
  }

 private:
  static constexpr bool kSingle = sizeof(T) == 4;
  using Word = Vec<std::conditional_t<kSingle, std::uint32_t, std::uint64_t>>;
  static constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  static constexpr T kBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr T kLn2 = 0.6931471805599453, kLog2E = 1.4426950408889634;
  // Adding this rounds to a whole number, and leaves that number in the low bits.
  static constexpr T kRounder = kSingle ? 0x1.8p23 : 0x1.8p52;

  static SLR_INLINE V round(V x) { return x + kRounder - kRounder; }

  static SLR_INLINE V pow2_in_range(V whole) {
    return (V)((Word)(whole + (kRounder + kBias)) << kFractionBits);
  }

  // x - whole·ln 2, with ln 2 in two parts so that the first product is exact.
  static SLR_INLINE V remainder(V x, V whole) {
    constexpr T kHigh = kSingle ? 0x1.62ep-1 : 0x1.62e42feep-1;
    constexpr T kLow = kSingle ? 0.6931471805599453 - kHigh : 0x1.a39ef35793c76p-33;
    return x - whole * kHigh - whole * kLow;
  }

  // Coefficients run from the constant term up; only the first kTerms count.
  template <int kTerms = 99, int kCount>
  static SLR_INLINE V polynomial(V x, const T (&coefficients)[kCount]) {
    constexpr int kDegree = (kTerms < kCount ? kTerms : kCount) - 1;
    V sum = splat(coefficients[kDegree]);
    SLR_UNROLL
    for (int power = kDegree - 1; power >= 0; --power) sum = sum * x + coefficients[power];
    return sum;
  }

  // tanh(x / k) / k, from a minimax fit on [-9, 9], beyond which tanh rounds to ±1. Relative error
  // 2e-8.
  template <int k>
  static SLR_INLINE V rational_tanh(V x) {
    constexpr T r = T(1) / (k * k);
    x = clamp(x, -9 * k, 9 * k);
    const V s = x * x;
    return x *
           polynomial(s, {r, T(.1338398041 * r * r), T(3.498996239e-3 * r * r * r),
                          T(2.066126531e-5 * r * r * r * r), T(1.3419826e-8 * r * r * r * r * r)}) /
           polynomial(s, {1, T(.4671730189 * r), T(2.589020699e-2 * r * r),
                          T(3.291038641e-4 * r * r * r), T(7.8047310e-7 * r * r * r * r)});
  }

  // Taylor's series, for |r| ≤ ln 2 / 2.
  static SLR_INLINE V expm1_near_zero(V r) {
    return r * polynomial<kSingle ? 6 : 13>(
                   r, {1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                       1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800});
  }

  // With x = 2^e·m and m within √2 of 1, ln m = 2·atanh((m - 1) / (m + 1)).
  static SLR_INLINE V log2(V x) {
    const Word shifted = (Word)x + ((Word)splat<T>(1) - (Word)splat<T>(0.7071067811865476));
    const Word biased = shifted >> kFractionBits;
    const V m = (V)((Word)x - (biased << kFractionBits) + (Word)splat<T>(1));
    const V s = (m - 1) / (m + 1);
    const V series = polynomial<kSingle ? 4 : 10>(
        s * s, {1, 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13, 1. / 15, 1. / 17, 1. / 19});
    return ((V)(biased | (Word)splat(kRounder)) - (kRounder + kBias)) + s * (2 * kLog2E) * series;
  }
};

}  // namespace slr::SLR_ISA

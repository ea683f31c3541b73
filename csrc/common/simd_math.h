// Elementary functions on vectors. Each passes NaN through.
#pragma once

#include "common/simd.h"

namespace slr::SLR_ISA {

// Coefficients run from the constant term up.
template <class T, int kCount>
SLR_INLINE Vec<T> polynomial(Vec<T> x, const T (&coefficients)[kCount]) {
  Vec<T> sum = splat(coefficients[kCount - 1]);
  SLR_UNROLL
  for (int power = kCount - 2; power >= 0; --power) sum = sum * x + coefficients[power];
  return sum;
}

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

struct SimdMath {
  // A minimax rational fit on [-9, 9], beyond which tanh rounds to ±1. Relative error 2e-8.
  static SLR_INLINE Vec<float> tanh(Vec<float> x) {
    x = at_least(at_most(x, opaque(9.f)), opaque(-9.f));
    const Vec<float> square = x * x;
    return x *
           polynomial(square,
                      {1.f, .1338398041f, 3.498996239e-3f, 2.066126531e-5f, 1.3419826e-8f}) /
           polynomial(square, {1.f, .4671730189f, 2.589020699e-2f, 3.291038641e-4f, 7.8047310e-7f});
  }

  // m / (m + 2) with m = e^2x - 1 = 2^n (e^r - 1) + (2^n - 1), which keeps small values accurate.
  static SLR_INLINE Vec<double> tanh(Vec<double> x) {
    constexpr double kRounder = 0x1.8p52 + 1023;  // leaves n's biased exponent in the low bits
    x = 2. * at_least(at_most(x, opaque(20.)), opaque(-20.));
    const Vec<double> rounded = x * 1.4426950408889634 + kRounder, n = rounded - kRounder;
    const Vec<double> r = x - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33;
    const auto power = (Vec<double>)((Vec<std::uint64_t>)rounded << 52);
    const Vec<double> series =
        polynomial(r, {1., 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                       1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800});
    const Vec<double> m = power * (r * series) + (power - 1.);
    return m / (m + 2.);
  }
};

}  // namespace slr::SLR_ISA

// The maths of batch norm and ReLU over the frames that are not padding. Both devices compile it.
//
//   y = max(0, (x - mean)·scale + bias)
//
// Each direction is a pass that sums two terms per channel, then one that maps each element. The
// few per-channel values in between are the caller's to work out.
#pragma once

#include "common/isa.h"
#include "common/lengths.h"
#include "common/tensor.h"

namespace slr::temporal {

enum class NormPass {
  kMoments,       // Σ (x - mean), Σ (x - mean)²; here `mean` need only be near the true one
  kApply,         // y
  kGradientSums,  // Σ g, Σ g·(x - mean), with g the gradient before the ReLU
  kGradient,      // dx = g·scale - offset - slope·(x - mean)
};

SLR_INLINE constexpr bool sums(NormPass pass) {
  return pass == NormPass::kMoments || pass == NormPass::kGradientSums;
}

enum Coefficient { kMean, kScale, kBias, kOffset, kSlope, kCoefficients };

// The frames that one partial sum, or one task, covers.
constexpr Index kRunFrames = 32;

template <class T>
struct Norm {
  NormPass pass;
  Index batch, channels;
  Lengths lengths;        // its limit is T
  Index y_steps;          // T or more
  const T* x;             // (B, T, C)
  const T* dy;            // (B, y_steps, C) for the gradient passes
  const T* coefficients;  // (kCoefficients, C)
  T* out;                 // sums: (B, runs, 2, C). y: as dy. dx: as x. Padding gets zeros.

  SLR_INLINE Index out_steps() const { return pass == NormPass::kApply ? y_steps : lengths.limit; }
  SLR_INLINE Index runs() const { return ceil_div(out_steps(), kRunFrames); }
};

template <class V>
struct Terms {
  V first, second;
};

template <NormPass kPass, class V>
SLR_INLINE Terms<V> norm_terms(const V (&coefficients)[kCoefficients], V x, V dy) {
  const V centred = x - coefficients[kMean];
  if (kPass == NormPass::kMoments) return {centred, centred * centred};
  const V normal = centred * coefficients[kScale] + coefficients[kBias];
  if (kPass == NormPass::kApply) return {normal < V{} ? V{} : normal, V{}};
  const V gradient = normal > V{} ? dy : V{};
  if (kPass == NormPass::kGradientSums) return {gradient, gradient * centred};
  return {gradient * coefficients[kScale] - coefficients[kOffset] - coefficients[kSlope] * centred,
          V{}};
}

template <class Body>
void with_pass(NormPass pass, Body&& body) {
  const auto when = [&](auto constant) {
    if (pass == constant()) body(constant);
  };
  when(std::integral_constant<NormPass, NormPass::kMoments>{});
  when(std::integral_constant<NormPass, NormPass::kApply>{});
  when(std::integral_constant<NormPass, NormPass::kGradientSums>{});
  when(std::integral_constant<NormPass, NormPass::kGradient>{});
}

template <Isa, class T>
void norm_cpu(const Norm<T>& norm, int threads);
template <class T>
void norm_cuda(const Norm<T>& norm, const Device& device);

}  // namespace slr::temporal

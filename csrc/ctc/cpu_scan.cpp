#include <cmath>

#include "common/simd.h"
#include "ctc/scan.h"

namespace slr::SLR_ISA {
namespace {

template <class T>
ctc::Largest<T> largest(const T* values, Index size) {
  constexpr int kChains = 4, kWidth = kLanes<T>;
  Vec<T> maxima[kChains], sums[kChains] = {};  // a sum turns NaN if any of its terms is
  for (Vec<T>& maximum : maxima) maximum = splat<T>(-HUGE_VAL);
  const auto take = [&](int chain, Vec<T> value) SLR_INLINE_LAMBDA {
    maxima[chain] = at_least(maxima[chain], value);
    sums[chain] += value;
  };
  Index at = 0;
  for (; at + kChains * kWidth <= size; at += kChains * kWidth) {
    SLR_UNROLL
    for (int chain = 0; chain < kChains; ++chain) take(chain, load(values + at + chain * kWidth));
  }
  for (; at + kWidth <= size; at += kWidth) take(0, load(values + at));
  if (size >= kWidth) {
    take(1, load(values + size - kWidth));
  } else {
    for (; at < size; ++at) take(1, splat(values[at]));
  }
  const auto larger = [](Vec<T> a, Vec<T> b) { return at_least(a, b); };
  const Vec<T> sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  return {fold<T>(larger(larger(maxima[0], maxima[1]), larger(maxima[2], maxima[3])), larger),
          lanes_set((Bits<float>)(sum != sum)) != 0};
}

template <class T>
Index find(const T* values, Index at, Index size, T cutoff) {
  constexpr int kWidth = kLanes<T>, kBitsPerLane = sizeof(T) / sizeof(float);
  const auto reaches = [&](Index from) SLR_INLINE_LAMBDA {
    return (Bits<float>)(load(values + from) >= cutoff);
  };
  for (; at + 4 * kWidth <= size; at += 4 * kWidth) {
    if (lanes_set(reaches(at) | reaches(at + kWidth) | reaches(at + 2 * kWidth) |
                  reaches(at + 3 * kWidth))) {
      break;
    }
  }
  for (; at + kWidth <= size; at += kWidth) {
    if (const unsigned hits = lanes_set(reaches(at)))
      return at + __builtin_ctz(hits) / kBitsPerLane;
  }
  while (at < size && !(values[at] >= cutoff)) ++at;
  return at;
}

}  // namespace
}  // namespace slr::SLR_ISA

namespace slr::ctc {

template <Isa, class T>
Scans<T> scans_for() {
  return {SLR_ISA::largest<T>, SLR_ISA::find<T>};
}

template Scans<float> scans_for<Isa::SLR_ISA, float>();
template Scans<double> scans_for<Isa::SLR_ISA, double>();

}  // namespace slr::ctc

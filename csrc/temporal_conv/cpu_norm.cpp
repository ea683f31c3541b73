#include "common/simd.h"
#include "common/threads.h"
#include "temporal_conv/norm.h"

namespace slr::SLR_ISA {
namespace {

using namespace temporal;

template <NormPass kPass, class T>
void run_frames(const Norm<T>& norm, Index item, Index run) {
  const Index channels = norm.channels, length = norm.lengths[item], first = run * kRunFrames;
  const T* const coefficients = norm.coefficients;
  T* const totals = sums(kPass) ? norm.out + (item * norm.runs() + run) * 2 * channels : nullptr;
  if (totals) std::fill_n(totals, 2 * channels, T{});

  for (Index time = first; time < std::min(first + kRunFrames, norm.out_steps()); ++time) {
    T* const out = totals ? totals : norm.out + (item * norm.out_steps() + time) * channels;
    if (time >= length) {
      if (!totals) std::fill_n(out, channels, T{});
      continue;
    }
    const T* const x = norm.x + (item * norm.lengths.limit + time) * channels;
    const T* const dy = norm.dy ? norm.dy + (item * norm.y_steps + time) * channels : x;
    for_each_vector<T>(channels, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
      Vec<T> own[kCoefficients];
      SLR_UNROLL
      for (int i = 0; i < kCoefficients; ++i)
        own[i] = load(coefficients + i * channels + at, lanes);
      const auto terms = norm_terms<kPass>(own, load(x + at, lanes), load(dy + at, lanes));
      if constexpr (sums(kPass)) {
        store(out + at, load(out + at, lanes) + terms.first, lanes);
        store(out + channels + at, load(out + channels + at, lanes) + terms.second, lanes);
      } else {
        store(out + at, terms.first, lanes);
      }
    });
  }
}

}  // namespace
}  // namespace slr::SLR_ISA

namespace slr::temporal {

template <Isa, class T>
void norm_cpu(const Norm<T>& norm, int threads) {
  threads = threads_for(8. * norm.batch * norm.out_steps() * norm.channels, threads);
  if (!sums(norm.pass)) prefer_huge_pages(norm.out, norm.batch * norm.out_steps() * norm.channels);
  with_pass(norm.pass, [&](auto pass) {
    parallel_for(norm.batch * norm.runs(), threads, [&](Index task) {
      SLR_ISA::run_frames<decltype(pass)::value>(norm, task / norm.runs(), task % norm.runs());
    });
  });
}

template void norm_cpu<Isa::SLR_ISA>(const Norm<float>&, int);
template void norm_cpu<Isa::SLR_ISA>(const Norm<double>&, int);

}  // namespace slr::temporal

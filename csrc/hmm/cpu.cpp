// Viterbi on the CPU: vectors run across the states that a step arrives in.
#include <algorithm>

#include "common/simd.h"
#include "common/threads.h"
#include "hmm/viterbi.h"

namespace slr::SLR_ISA {
namespace {

// `rows` has room for two rows of states, each rounded up to whole vectors.
template <class T>
T walk(const hmm::Trellis<T>& trellis, T* rows) {
  const int states = trellis.states;
  T *before = rows, *now = rows + round_up(states, kLanes<T>);
  for (Index t = 0; t < trellis.length; ++t) {
    std::swap(before, now);
    for_each_vector<T>(states, [&](Index j, auto lanes) SLR_INLINE_LAMBDA {
      const auto from = [&](int i) SLR_INLINE_LAMBDA {
        return before[i] + load(trellis.transitions + i * states + j, lanes);
      };
      Vec<T> top = t ? from(0) : load(trellis.start + j, lanes);
      if (t) {
        Vec<T> other = from(states - 1);  // two chains, so that neither waits for the other
        for (int i = 1; i + 1 < states; i += 2) {
          top = at_least(top, from(i));
          other = at_least(other, from(i + 1));
        }
        top = at_least(top, other);
      }
      top += load(trellis.emissions + t * trellis.pitch + j, lanes);
      store(now + j, top);
      if (trellis.best) store(trellis.best + t * states + j, top, lanes);
    });
  }
  return trellis.length ? trellis.finish(now) : 0;
}

}  // namespace
}  // namespace slr::SLR_ISA

namespace slr::hmm {

template <Isa, class T>
void viterbi_cpu(const Viterbi<T>& v, int threads) {
  constexpr Index kPairsPerTask = 32;
  const Index pairs = v.sequences * v.columns;
  double frames = 0;
  for (Index sequence = 0; sequence < v.sequences; ++sequence) frames += v.spans[2 * sequence + 1];
  threads = threads_for(4 * frames * v.columns * v.states * v.states, threads);
  parallel_for(ceil_div(pairs, kPairsPerTask), threads, [&](Index task) {
    alignas(kCacheLine) T rows[2 * kMaxStates];
    const Index end = std::min(pairs, (task + 1) * kPairsPerTask);
    for (Index pair = task * kPairsPerTask; pair < end; ++pair) {
      v.scores[pair] = SLR_ISA::walk(Trellis<T>(v, pair), rows);
    }
  });
}

template void viterbi_cpu<Isa::SLR_ISA>(const Viterbi<float>&, int);
template void viterbi_cpu<Isa::SLR_ISA>(const Viterbi<double>&, int);

}  // namespace slr::hmm

// The likeliest path of a sequence through a hidden Markov model:
//   best[t][j] = max over i of (best[t - 1][i] + transitions[i][j]) + emissions[t][j]
#pragma once

#include "common/isa.h"
#include "common/tensor.h"

namespace slr::hmm {

constexpr int kMaxStates = 1024;

// All values are logarithms. Each sequence meets every model, or with `chosen` only its own.
template <class T>
struct Viterbi {
  const T* emissions;    // (frames, columns, states)
  const Index* spans;    // (sequences, 2): the first frame and the length
  const Index* chosen;   // (sequences), or null
  const T* starts;       // (models, states)
  const T* transitions;  // (models, from, to)
  T* scores;             // (sequences, columns)
  T* best;               // (frames, states) of scratch, with `chosen`
  Index* path;           // (frames), with `chosen`
  Index sequences, columns;
  int states;
};

// One sequence and one model.
template <class T>
struct Trellis {
  SLR_INLINE Trellis(const Viterbi<T>& v, Index pair) : states(v.states) {
    const Index sequence = pair / v.columns, column = pair % v.columns;
    const Index model = v.chosen ? v.chosen[sequence] : column, first = v.spans[2 * sequence];
    length = v.spans[2 * sequence + 1];
    pitch = v.columns * states;
    emissions = v.emissions + first * pitch + column * states;
    start = v.starts + model * states;
    transitions = v.transitions + model * states * states;
    best = v.chosen ? v.best + first * states : nullptr;
    path = v.chosen ? v.path + first : nullptr;
  }

  // Ties go to the lowest state. Predecessors are found again here, which is cheaper than keeping
  // one for every state on the way forward.
  SLR_INLINE T finish(const T* last) const {
    int state = likeliest([&](int i) { return last[i]; });
    const T score = last[state];
    for (Index t = length - 1; path && t >= 0; --t) {
      path[t] = state;
      if (t == 0) break;
      const T *before = best + (t - 1) * states, *into = transitions + state;
      state = likeliest([&](int i) { return before[i] + into[i * states]; });
    }
    return score;
  }

  template <class Score>
  SLR_INLINE int likeliest(Score score) const {
    int winner = 0;
    T top = score(0);
    for (int i = 1; i < states; ++i) {
      const T value = score(i);
      winner = value > top ? i : winner;
      top = value > top ? value : top;
    }
    return winner;
  }

  const T *emissions, *start, *transitions;
  T* best;
  Index* path;
  Index length, pitch;
  int states;
};

template <Isa, class T>
void viterbi_cpu(const Viterbi<T>& viterbi, int threads);
template <class T>
void viterbi_cuda(const Viterbi<T>& viterbi, const Device& device);

}  // namespace slr::hmm

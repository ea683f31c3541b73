// A weighted automaton with back-off arcs. N-gram models and word lists both take this form, so
// the search has one way to score a token on either device.
#pragma once

#include <cmath>
#include <vector>

#include "common/portable.h"

namespace slr::ctc {

// Scores are natural logarithms.
struct State {
  int first_arc, end_arc;  // sorted by symbol
  int backoff_state;       // an earlier state, or -1 if a symbol without an arc is forbidden
  float backoff_score, final_score;
};

struct Arc {
  int symbol, next_state;
  float score;
};

struct Transition {
  int state;
  double score;
};

// Null pointers stand for no automaton: everything is allowed and scores zero.
struct AutomatonView {
  const int* symbol_of_token;
  const State* states;
  const Arc* arcs;
  int start;

  SLR_INLINE Transition follow(int state, int token) const {
    if (!states) return {0, 0};
    const int symbol = symbol_of_token[token];
    for (double backoff = 0; state >= 0; state = states[state].backoff_state) {
      int low = states[state].first_arc, high = states[state].end_arc;
      // The unigram state has every symbol, each at its own index.
      if (symbol < high - low && arcs[low + symbol].symbol == symbol) high = low += symbol;
      while (low < high) {
        const int middle = low + (high - low) / 2;
        if (arcs[middle].symbol < symbol) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      if (low < states[state].end_arc && arcs[low].symbol == symbol) {
        return {arcs[low].next_state, backoff + arcs[low].score};
      }
      backoff += states[state].backoff_score;
    }
    return {0, -HUGE_VAL};
  }

  SLR_INLINE double final_score(int state) const { return states ? states[state].final_score : 0; }
};

// Owns the three arrays, checked once and laid end to end so that one copy moves them to a GPU.
class Automaton {
 public:
  Automaton(const std::vector<int>& symbol_of_token, const std::vector<State>& states,
            const std::vector<Arc>& arcs, int start);

  Index tokens() const { return tokens_; }
  // No transition scores more. Positive back-off weights can lift this above zero.
  double score_limit() const { return score_limit_; }
  const std::vector<char>& bytes() const { return bytes_; }

  // `copy` is bytes(), wherever it now lives.
  AutomatonView view(const void* copy) const;
  AutomatonView view() const { return view(bytes_.data()); }

  // The score of each token after those before it, then that of ending there.
  std::vector<double> scores(const std::vector<Index>& tokens) const;

 private:
  Index tokens_, states_;
  int start_;
  double score_limit_ = 0;
  std::vector<char> bytes_;
};

}  // namespace slr::ctc

#include "ctc/automaton.h"

#include <algorithm>

#include "common/tensor.h"

namespace slr::ctc {

Automaton::Automaton(const std::vector<int>& symbol_of_token, const std::vector<State>& states,
                     const std::vector<Arc>& arcs, int start)
    : tokens_(symbol_of_token.size()), states_(states.size()), start_(start) {
  const auto is_state = [&](int state) { return state >= 0 && state < states_; };
  const auto is_score = [](float score) { return score < HUGE_VALF; };
  bool sound = is_state(start);
  for (const int symbol : symbol_of_token) sound &= symbol >= 0;
  for (const Arc& arc : arcs) sound &= is_state(arc.next_state) && is_score(arc.score);
  for (Index index = 0; index < states_; ++index) {
    const State& state = states[index];
    sound &= 0 <= state.first_arc && state.first_arc <= state.end_arc &&
             state.end_arc <= Index(arcs.size()) && state.backoff_state < index &&
             is_score(state.backoff_score) && is_score(state.final_score);
  }
  require(sound, "the automaton has an index out of range or a score that is NaN or +inf");

  std::vector<double> limits;
  for (const State& state : states) {
    double limit =
        state.backoff_state < 0 ? -HUGE_VAL : state.backoff_score + limits[state.backoff_state];
    for (int arc = state.first_arc; arc < state.end_arc; ++arc)
      limit = std::max<double>(limit, arcs[arc].score);
    limits.push_back(limit);
    score_limit_ = std::max(score_limit_, limit);
  }

  const auto append = [&](const auto& array) {
    const char* const begin = reinterpret_cast<const char*>(array.data());
    bytes_.insert(bytes_.end(), begin, begin + array.size() * sizeof array[0]);
  };
  append(symbol_of_token);
  append(states);
  append(arcs);
}

AutomatonView Automaton::view(const void* copy) const {
  const auto* const symbols = static_cast<const int*>(copy);
  const auto* const states = reinterpret_cast<const State*>(symbols + tokens_);
  return {symbols, states, reinterpret_cast<const Arc*>(states + states_), start_};
}

std::vector<double> Automaton::scores(const std::vector<Index>& tokens) const {
  const AutomatonView automaton = view();
  std::vector<double> scores;
  int state = start_;
  for (const Index token : tokens) {
    require(token >= 0 && token < tokens_, "token ", token, " is outside the vocabulary");
    const Transition next = automaton.follow(state, static_cast<int>(token));
    scores.push_back(next.score);
    state = next.state;
  }
  scores.push_back(automaton.final_score(state));
  return scores;
}

}  // namespace slr::ctc

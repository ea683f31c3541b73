#include "ctc/search_op.h"

#include <climits>
#include <utility>

#include "common/threads.h"

namespace slr::ctc {

SearchSettings SearchOptions::settings(Index tokens) const {
  constexpr double kMaxWeight = 100;  // keeps one token's factor far inside a double's range
  require(tokens <= INT_MAX, "the vocabulary is too large");
  require(0 <= blank && blank < tokens, "blank must be one of the ", tokens, " tokens, not ",
          blank);
  require(1 <= beam_size && beam_size <= kMaxBeamSize, "beam_size must be from 1 to ", kMaxBeamSize,
          ", not ", beam_size);
  require(1 <= nbest && nbest <= beam_size, "nbest must be from 1 to beam_size (", beam_size,
          "), not ", nbest);
  require(beam_threshold >= 0, "beam_threshold must not be negative, but is ", beam_threshold);
  require(0 <= lm_weight && lm_weight <= kMaxWeight, "lm_weight must be from 0 to ", kMaxWeight,
          ", not ", lm_weight);
  require(std::abs(insertion_bonus) <= kMaxWeight, "insertion_bonus must be within ±", kMaxWeight,
          ", not ", insertion_bonus);
  const auto view = [&](const char* name, const Automaton* automaton) {
    if (!automaton) return AutomatonView{};
    require(automaton->tokens() == tokens, "the ", name, "'s vocabulary has ", automaton->tokens(),
            " tokens, but log_probs has ", tokens, " (both count the blank)");
    return automaton->view();
  };
  return {int(tokens),
          int(blank),
          int(beam_size),
          int(nbest),
          std::exp(-beam_threshold),
          lm_weight,
          insertion_bonus,
          view("language model", lm.get()),
          view("word list", words.get())};
}

std::vector<NBest> beam_search_cpu(const Tensor& log_probs, const Tensor& lengths,
                                   const SearchOptions& options, int threads) {
  log_probs.require_rank("log_probs (batch, time, tokens)", 3);
  const Index batch = log_probs.sizes[0], steps = log_probs.sizes[1], tokens = log_probs.sizes[2];
  const SearchSettings settings = options.settings(tokens);
  const Index* const length = lengths.dense_or_null<Index>("lengths", Device{}, {batch});
  check_lengths(length, batch, steps);

  std::vector<NBest> results(batch);
  with_real_type("log_probs", log_probs, [&](auto real) {
    const auto* const data = log_probs.rows<decltype(real)>("log_probs", Device{});
    const double work = double(batch) * steps * (tokens + 200 * settings.beam_size);
    parallel_for(batch, threads_for(work, threads), [&](Index item) {
      Search search(settings);
      try {
        search.advance(data + item * log_probs.strides[0], length ? length[item] : steps,
                       log_probs.strides[1]);
      } catch (const std::invalid_argument& error) {
        refuse("item ", item, ": ", error.what());
      }
      results[item] = search.hypotheses(true);
    });
  });
  return results;
}

Stream::Stream(const SearchOptions& options, Index tokens, Index commit_every)
    : options_(options),
      settings_(options.settings(tokens)),
      commit_every_(commit_every),
      search_(settings_) {
  require(commit_every > 0, "commit_every must be positive, not ", commit_every);
}

std::vector<Hypothesis> Stream::feed(const Tensor& log_probs) {
  log_probs.require_rank("log_probs (time, tokens)", 2);
  require(log_probs.sizes[1] == settings_.tokens, "log_probs must have ", settings_.tokens,
          " tokens, not ", log_probs.sizes[1]);
  const std::lock_guard<std::mutex> guard(lock_);
  std::vector<Hypothesis> committed;
  with_real_type("log_probs", log_probs, [&](auto real) {
    const auto* const data = log_probs.rows<decltype(real)>("log_probs", Device{});
    const Index frames = log_probs.sizes[0], stride = log_probs.strides[0];
    search_.check(data, frames, stride);
    for (Index frame = 0; frame < frames; ++frame) {
      if (search_.time() > 0 && search_.time() % commit_every_ == 0) {
        committed.push_back(search_.commit());
      }
      search_.advance(data + frame * stride, 1, stride);
    }
  });
  return committed;
}

NBest Stream::partial() const {
  const std::lock_guard<std::mutex> guard(lock_);
  return search_.hypotheses(false);
}

NBest Stream::finish() {
  const std::lock_guard<std::mutex> guard(lock_);
  return std::exchange(search_, Search(settings_)).hypotheses(true);
}

}  // namespace slr::ctc

// The maths of CTC prefix beam search, for one frame. Both devices compile it.
//
// Each prefix in the beam carries the summed probability of its alignments, split by whether they
// end in blank. These masses are plain doubles under a common scale, not logarithms, so merging
// alignments is one addition. A frame turns the beam into candidates (each prefix staying as it is,
// or growing by a token) and the heaviest become the next beam.
#pragma once

#include <cmath>

#include "ctc/automaton.h"

namespace slr::ctc {

struct SearchSettings {
  int tokens, blank, beam_size, nbest;
  // Once the beam has been full, candidates below this share of the nbest-th are dropped.
  double keep_ratio;
  double lm_weight, insertion_bonus;
  double log_factor_limit;  // of an Extension
  AutomatonView lm, words;
};

constexpr int kNoToken = -1;
constexpr int kNoRecord = -1;

// A finished token of some prefix. Records form a tree through `earlier`, and are never changed.
struct Record {
  Index frame;
  int token, earlier;
};

// When the tokens of a prefix occur, along its dominant alignment.
struct Trace {
  Index frame;  // where the last token has peaked so far
  float peak;
  int earlier;  // the record of the token before it
};

struct Prefix {
  double ends_in_blank, ends_in_token;
  Trace blank_trace, token_trace;
  // Prefixes are told apart by a 64-bit hash of their tokens.
  std::uint64_t hash, parent_hash;
  int last, lm_state, words_state;
  int parent;  // the slot in this beam of the prefix without `last`, or -1

  SLR_INLINE double mass() const { return ends_in_blank + ends_in_token; }
  SLR_INLINE Trace trace() const {
    return ends_in_token > ends_in_blank ? token_trace : blank_trace;
  }

  // A repeated token is a new one only after a blank.
  SLR_INLINE double mass_before(int token) const { return token == last ? ends_in_blank : mass(); }
  SLR_INLINE Trace trace_before(int token) const { return token == last ? blank_trace : trace(); }
};

SLR_INLINE Prefix empty_prefix(const SearchSettings& settings) {
  const Trace none{0, 0, kNoRecord};
  return {1, 0, none, none, 1, 0, kNoToken, settings.lm.start, settings.words.start, -1};
}

SLR_INLINE std::uint64_t extend_hash(std::uint64_t hash, int token) {
  hash = (hash + static_cast<std::uint64_t>(token) + 1) * 0x9e3779b97f4a7c15u;
  hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93u;
  return hash ^ hash >> 32;
}

struct alignas(16) Candidate {
  double mass;
  int slot;
  int token;  // kNoToken if the prefix stays

  // A total order, so that ties fall the same way on both devices.
  SLR_INLINE bool beats(const Candidate& other) const {
    if (mass != other.mass) return mass > other.mass;
    return slot != other.slot ? slot < other.slot : token < other.token;
  }
};

// What the language model and the word list make of one more token.
struct Extension {
  double log_factor;
  int lm_state, words_state;
};

SLR_INLINE Extension extension_of(const SearchSettings& settings, const Prefix& prefix, int token) {
  const Transition word = settings.words.follow(prefix.words_state, token);
  if (word.score == -HUGE_VAL) return {-HUGE_VAL, 0, 0};
  const Transition gram = settings.lm.follow(prefix.lm_state, token);
  if (gram.score == -HUGE_VAL) return {-HUGE_VAL, 0, 0};
  return {settings.lm_weight * gram.score + settings.insertion_bonus, gram.state, word.state};
}

enum class Fault : int { kNone, kNan, kPositive, kImpossible };

SLR_INLINE Fault fault_of(double largest, bool has_nan) {
  constexpr double kRounding = 1e-5;  // a mixture of log-probabilities can land just above zero
  if (largest > kRounding) return Fault::kPositive;
  if (has_nan) return Fault::kNan;
  return largest == -HUGE_VAL ? Fault::kImpossible : Fault::kNone;
}

// The two ways in which a prefix can end a frame in its last token.
struct Stay {
  double ends_in_blank, repeated, from_parent;

  SLR_INLINE double mass() const { return ends_in_blank + (repeated + from_parent); }
};

template <class T>
struct Frame {
  const SearchSettings& settings;
  const T* log_probs;
  Index time;
  double shift;  // taken from every log-probability: the largest, plus any rescaling of the beam
  double blank_probability;

  SLR_INLINE Frame(const SearchSettings& settings, const T* log_probs, Index time, double shift)
      : settings(settings), log_probs(log_probs), time(time), shift(shift) {
    blank_probability = probability(settings.blank);
  }

  SLR_INLINE double probability(int token) const {
    const double exponent = log_probs[token] - shift;
    return exponent == 0 ? 1 : exp(exponent);
  }

  // The mass of `prefix` + `token`, given the token's probability.
  SLR_INLINE double grown(const Prefix& prefix, int token, double probability) const {
    const double mass = prefix.mass_before(token) * probability;
    const double log_factor = extension_of(settings, prefix, token).log_factor;
    return log_factor == 0 ? mass : mass * exp(log_factor);
  }

  // No token with a lower log-probability can grow a prefix of `mass` to `floor`.
  SLR_INLINE double token_cutoff(double mass, double floor) const {
    return log(floor / mass) + shift - settings.log_factor_limit - 1e-4;
  }

  SLR_INLINE Stay stay(const Prefix* beam, int slot, double last_probability) const {
    const Prefix& prefix = beam[slot];
    return {prefix.mass() * blank_probability, prefix.ends_in_token * last_probability,
            prefix.parent < 0 ? 0 : grown(beam[prefix.parent], prefix.last, last_probability)};
  }

  // The next beam's entry for a chosen candidate, all but its `parent`. keep(record) stores a
  // record and returns its index; it is called at most once.
  template <class Keep>
  SLR_INLINE Prefix realize(const Prefix* beam, const Stay* stays, const Candidate& candidate,
                            Keep keep) const {
    const auto begin_token = [&](const Prefix& parent, int token) {
      const Trace before = parent.trace_before(token);
      const int record = parent.last == kNoToken
                             ? kNoRecord
                             : keep(Record{before.frame, parent.last, before.earlier});
      return Trace{time, static_cast<float>(log_probs[token]), record};
    };
    const Prefix& source = beam[candidate.slot];
    if (candidate.token != kNoToken) {
      const Extension extension = extension_of(settings, source, candidate.token);
      const Trace trace = begin_token(source, candidate.token);
      return {0,
              candidate.mass,
              trace,
              trace,
              extend_hash(source.hash, candidate.token),
              source.hash,
              candidate.token,
              extension.lm_state,
              extension.words_state,
              -1};
    }

    const Stay& stay = stays[candidate.slot];
    Prefix prefix = source;
    prefix.blank_trace = source.trace();
    prefix.ends_in_blank = stay.ends_in_blank;
    prefix.ends_in_token = stay.repeated + stay.from_parent;
    if (stay.from_parent > stay.repeated) {
      prefix.token_trace = begin_token(beam[source.parent], source.last);
    } else if (stay.repeated > 0 &&
               static_cast<float>(log_probs[source.last]) > source.token_trace.peak) {
      prefix.token_trace.frame = time;
      prefix.token_trace.peak = static_cast<float>(log_probs[source.last]);
    }
    return prefix;
  }
};

// The logarithm by which to scale the beam down during the next frame, given its best mass.
SLR_INLINE double rescaling(double best_mass) {
  return best_mass < 1e-20 || best_mass > 1e20 ? log(best_mass) : 0;
}

}  // namespace slr::ctc

#include "ctc/search.h"

#include <algorithm>
#include <cfloat>
#include <climits>
#include <utility>

#include "common/tensor.h"

namespace slr::ctc {
namespace {

constexpr auto kBestFirst = [](const Candidate& a, const Candidate& b) { return a.beats(b); };

// Reads the tokens of a chain of records, and splits `score` into its parts.
Hypothesis spell_out(const SearchSettings& settings, const Beam& beam, Record last, double score,
                     bool ended) {
  Hypothesis result{{}, {}, score, 0, 0};
  for (Record record = last; record.token != kNoToken; record = beam.records[record.earlier]) {
    result.tokens.push_back(record.token);
    result.frames.push_back(record.frame);
    if (record.earlier == kNoRecord) break;
  }
  std::reverse(result.tokens.begin(), result.tokens.end());
  std::reverse(result.frames.begin(), result.frames.end());

  Transition at{beam.lm_start, 0};
  for (const int token : result.tokens) {
    at = settings.lm.follow(at.state, token);
    result.lm_score += at.score;
  }
  if (ended) result.lm_score += settings.lm.final_score(at.state);
  result.ctc_score = score - settings.lm_weight * result.lm_score -
                     settings.insertion_bonus * result.tokens.size();
  return result;
}

// The largest log-probability of a frame other than the blank's. Refuses a faulty frame.
template <class T>
T best_token_score(const SearchSettings& settings, const T* log_probs, Index time,
                   const Scans<T>& scans) {
  const int blank = settings.blank;
  const Largest<T> before = scans.largest(log_probs, blank);
  const Largest<T> after = scans.largest(log_probs + blank + 1, settings.tokens - blank - 1);
  const T best = std::max(before.value, after.value);
  const Fault fault = fault_of(std::max(best, log_probs[blank]),
                               before.has_nan || after.has_nan || std::isnan(log_probs[blank]));
  if (fault != Fault::kNone) refuse_frame(fault, time);
  return best;
}

template <class T>
Scans<T> current_scans() {
  return with_isa([](auto isa) { return scans_for<isa(), T>(); });
}

}  // namespace

std::vector<Hypothesis> best_hypotheses(const SearchSettings& settings, const Beam& beam,
                                        bool ended) {
  std::vector<Candidate> ranking;
  for (int slot = 0; slot < beam.size; ++slot) {
    const Prefix& prefix = beam.prefixes[slot];
    double score = std::log(prefix.mass()) + beam.log_scale;
    if (ended) {
      score += settings.lm_weight * settings.lm.final_score(prefix.lm_state) +
               settings.words.final_score(prefix.words_state);
    }
    if (score > -HUGE_VAL) ranking.push_back({score, slot, kNoToken});
  }
  std::sort(ranking.begin(), ranking.end(), kBestFirst);
  ranking.resize(std::min<std::size_t>(ranking.size(), settings.nbest));

  std::vector<Hypothesis> hypotheses;
  for (const Candidate& ranked : ranking) {
    const Prefix& prefix = beam.prefixes[ranked.slot];
    const Record last{prefix.trace().frame, prefix.last, prefix.trace().earlier};
    hypotheses.push_back(spell_out(settings, beam, last, ranked.mass, ended));
  }
  return hypotheses;
}

void refuse_frame(Fault fault, Index time) {
  if (fault == Fault::kNan) refuse("log_probs holds NaN at frame ", time);
  if (fault == Fault::kImpossible) refuse("log_probs is -inf for every token at frame ", time);
  refuse("log_probs holds a positive value at frame ", time,
         ": pass log-probabilities (log_softmax), not probabilities or logits");
}

Search::Search(const SearchSettings& settings)
    : settings_(settings),
      most_growth_(std::exp(settings.log_factor_limit)),
      lm_start_(settings.lm.start),
      beam_{empty_prefix(settings)} {
  link_parents();
}

template <class T>
void Search::advance(const T* log_probs, Index frames, Index stride) {
  const Scans<T> scans = current_scans<T>();
  for (Index frame = 0; frame < frames; ++frame, ++time_) step(log_probs + frame * stride, scans);
}

template <class T>
void Search::check(const T* log_probs, Index frames, Index stride) const {
  for (Index frame = 0; frame < frames; ++frame) {
    best_token_score(settings_, log_probs + frame * stride, time_ + frame, current_scans<T>());
  }
}

template void Search::check(const float*, Index, Index) const;
template void Search::check(const double*, Index, Index) const;
template void Search::advance(const float*, Index, Index);
template void Search::advance(const double*, Index, Index);

template <class T>
void Search::step(const T* log_probs, const Scans<T>& scans) {
  const int blank = settings_.blank, tokens = settings_.tokens;
  const T best = best_token_score(settings_, log_probs, time_, scans);
  const T largest = std::max(best, log_probs[blank]);
  if (beam_.empty()) return;  // the word list has ruled everything out

  const double best_mass = beam_[0].mass();
  const Frame<T> frame(settings_, log_probs, time_, largest + rescaling(best_mass));
  log_scale_ += frame.shift;
  offer_stays(frame);

  // Most frames are surely blank and stop at this test. On the others the likeliest token goes
  // first, which lifts the floor above nearly all the rest.
  const auto cutoff = [&] { return static_cast<T>(frame.token_cutoff(best_mass, floor_)); };
  if (best >= cutoff()) {
    const auto next = [&](Index from, T least) {
      const Index token = scans.find(log_probs, from, tokens, least);
      return token == blank ? scans.find(log_probs, token + 1, tokens, least) : token;
    };
    const Index likeliest = next(0, best);
    if (likeliest < tokens) offer_token(frame, static_cast<int>(likeliest));
    raise_floor();
    double known_floor = floor_;
    T least = cutoff();
    for (Index token = next(0, least); token < tokens; token = next(token + 1, least)) {
      if (token != likeliest) offer_token(frame, static_cast<int>(token));
      if (floor_ != known_floor) known_floor = floor_, least = cutoff();
    }
    raise_floor();
  }

  require(records_.size() < std::size_t(INT_MAX - settings_.beam_size),
          "the sequence is too long for this beam");
  std::sort(candidates_.begin(), candidates_.end(), kBestFirst);
  next_beam_.clear();
  for (const Candidate& candidate : candidates_) {
    next_beam_.push_back(
        frame.realize(beam_.data(), stays_.data(), candidate, [&](const Record& record) {
          records_.push_back(record);
          return static_cast<int>(records_.size() - 1);
        }));
  }
  beam_.swap(next_beam_);
  has_been_full_ |= Index(beam_.size()) == settings_.beam_size;
  link_parents();
}

template <class T>
void Search::offer_stays(const Frame<T>& frame) {
  candidates_.clear();
  stays_.resize(beam_.size());
  floor_ = DBL_MIN;
  int known_token = kNoToken;  // neighbours in the beam often end alike
  double probability = 0;
  for (int slot = 0; slot < Index(beam_.size()); ++slot) {
    const int last = beam_[slot].last;
    if (last != known_token) {
      known_token = last;
      probability = last == kNoToken ? 0 : frame.probability(last);
    }
    stays_[slot] = frame.stay(beam_.data(), slot, probability);
    offer({stays_[slot].mass(), slot, kNoToken});
  }
  raise_floor();
}

template <class T>
void Search::offer_token(const Frame<T>& frame, int token) {
  const double probability = frame.probability(token), most = probability * most_growth_;
  for (int slot = 0; slot < Index(beam_.size()) && beam_[slot].mass() * most >= floor_; ++slot) {
    // A child that is in the beam has already taken this mass as it stayed.
    int child = first_child_[slot];
    while (child >= 0 && beam_[child].last != token) child = next_sibling_[child];
    if (child < 0) offer({frame.grown(beam_[slot], token, probability), slot, token});
  }
  if (Index(candidates_.size()) >= 2 * settings_.beam_size) raise_floor();
}

void Search::offer(const Candidate& candidate) {
  if (candidate.mass >= floor_) candidates_.push_back(candidate);
}

// Drops every candidate that could not enter the beam if the frame ended now.
void Search::raise_floor() {
  const auto mass_at_rank = [&](Index rank) {
    const auto nth = candidates_.begin() + (rank - 1);
    if (rank == 1) {
      std::iter_swap(nth, std::min_element(candidates_.begin(), candidates_.end(), kBestFirst));
    } else if (rank == Index(candidates_.size())) {
      return std::max_element(candidates_.begin(), candidates_.end(), kBestFirst)->mass;
    } else {
      std::nth_element(candidates_.begin(), nth, candidates_.end(), kBestFirst);
    }
    return nth->mass;
  };
  if (has_been_full_ && Index(candidates_.size()) >= settings_.nbest) {
    floor_ = std::max(floor_, mass_at_rank(settings_.nbest) * settings_.keep_ratio);
    std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.mass < floor_; });
  }
  if (Index(candidates_.size()) >= settings_.beam_size) {
    floor_ = std::max(floor_, mass_at_rank(settings_.beam_size));
    candidates_.resize(settings_.beam_size);
  }
}

void Search::link_parents() {
  const int size = static_cast<int>(beam_.size());
  std::size_t buckets = 4;
  while (buckets < 4 * beam_.size()) buckets *= 2;
  slot_by_hash_.assign(buckets, -1);
  const auto bucket_of = [&](std::uint64_t hash) -> int& {
    for (std::size_t at = hash;; ++at) {
      int& slot = slot_by_hash_[at & (buckets - 1)];
      if (slot < 0 || beam_[slot].hash == hash) return slot;
    }
  };
  for (int slot = 0; slot < size; ++slot) bucket_of(beam_[slot].hash) = slot;

  first_child_.assign(size, -1);
  next_sibling_.resize(size);
  for (int slot = 0; slot < size; ++slot) {
    const int parent = beam_[slot].parent = bucket_of(beam_[slot].parent_hash);
    if (parent >= 0) next_sibling_[slot] = std::exchange(first_child_[parent], slot);
  }
}

std::vector<Hypothesis> Search::hypotheses(bool ended) const {
  const Beam beam{beam_.data(), Index(beam_.size()), records_.data(), log_scale_, lm_start_};
  return best_hypotheses(settings_, beam, ended);
}

Hypothesis Search::commit() {
  if (beam_.empty()) return {{}, {}, -HUGE_VAL, -HUGE_VAL, 0};
  beam_.erase(beam_.begin() + 1, beam_.end());
  Prefix& best = beam_[0];
  const int earlier = best.trace().earlier;
  const Beam beam{&best, 1, records_.data(), log_scale_, lm_start_};
  Hypothesis committed = spell_out(
      settings_, beam, earlier == kNoRecord ? Record{0, kNoToken, kNoRecord} : records_[earlier], 0,
      false);

  // The committed piece takes the CTC score so far; the open token keeps only its own weighting.
  for (const int token : committed.tokens) lm_start_ = settings_.lm.follow(lm_start_, token).state;
  const double open = best.last == kNoToken
                          ? 0
                          : settings_.lm_weight * settings_.lm.follow(lm_start_, best.last).score +
                                settings_.insertion_bonus;
  committed.score = std::log(best.mass()) + log_scale_ - open;
  committed.ctc_score += committed.score;
  log_scale_ -= committed.score;
  best.blank_trace.earlier = best.token_trace.earlier = kNoRecord;
  records_.clear();
  link_parents();
  return committed;
}

}  // namespace slr::ctc

// Prefix beam search over one sequence on the CPU, a frame at a time. beam.h has the maths.
#pragma once

#include <vector>

#include "ctc/beam.h"
#include "ctc/scan.h"

namespace slr::ctc {

struct Hypothesis {
  std::vector<int> tokens;
  std::vector<Index> frames;
  double score, ctc_score, lm_score;
};

// A search at some frame, from either device: enough to read its hypotheses off.
struct Beam {
  const Prefix* prefixes;
  Index size;
  const Record* records;
  double log_scale;  // a prefix's score is log(mass) + log_scale
  int lm_start;      // the language model's state before the first recorded token
};

// The nbest hypotheses, best first. `ended` scores the end of the sequence too.
std::vector<Hypothesis> best_hypotheses(const SearchSettings& settings, const Beam& beam,
                                        bool ended);

[[noreturn]] void refuse_frame(Fault fault, Index time);

class Search {
 public:
  explicit Search(const SearchSettings& settings);

  // `stride` separates the frames, each of which is contiguous.
  template <class T>
  void advance(const T* log_probs, Index frames, Index stride);

  // Refuses the frames that advance() would, without taking any.
  template <class T>
  void check(const T* log_probs, Index frames, Index stride) const;

  std::vector<Hypothesis> hypotheses(bool ended) const;

  // Keeps only the best prefix and returns its tokens, except for the last, which may still be
  // going on. Frees every record. Later hypotheses continue from there.
  Hypothesis commit();

  Index time() const { return time_; }

 private:
  template <class T>
  void step(const T* log_probs, const Scans<T>& scans);
  template <class T>
  void offer_stays(const Frame<T>& frame);
  template <class T>
  void offer_token(const Frame<T>& frame, int token);
  void offer(const Candidate& candidate);
  void raise_floor();
  void link_parents();

  SearchSettings settings_;
  double most_growth_;  // the largest factor by which a token can multiply a mass
  Index time_ = 0;
  double log_scale_ = 0;
  int lm_start_;
  bool has_been_full_ = false;
  std::vector<Prefix> beam_, next_beam_;  // heaviest first
  std::vector<Record> records_;

  // Scratch for one frame.
  double floor_ = 0;  // no lighter candidate can enter the next beam
  std::vector<Candidate> candidates_;
  std::vector<Stay> stays_;
  std::vector<int> first_child_, next_sibling_, slot_by_hash_;
};

}  // namespace slr::ctc

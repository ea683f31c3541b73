// The entry points of beam search: they check tensors and options and start the search.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "common/tensor.h"
#include "ctc/search.h"

namespace slr::ctc {

constexpr Index kMaxBeamSize = 1 << 16;

struct SearchOptions {
  Index blank, beam_size, nbest;
  double beam_threshold, lm_weight, insertion_bonus;
  std::shared_ptr<Automaton> lm, words;  // or null

  // Refuses options that make no sense, alone or for this many tokens.
  SearchSettings settings(Index tokens) const;
};

using NBest = std::vector<Hypothesis>;

// log_probs is (B, T, V) with contiguous frames. lengths is (B) or absent.
std::vector<NBest> beam_search_cpu(const Tensor& log_probs, const Tensor& lengths,
                                   const SearchOptions& options, int threads);

// The GPU's search takes three calls: for the shapes of its int64 buffers, to run, and to read the
// hypotheses from CPU copies of `beams` and of the records that were used.
struct CudaSearchTensors {
  Tensor lm, words;  // the automata's bytes, or absent
  Tensor summaries, records, beams;
};

std::vector<std::vector<Index>> beam_search_cuda_shapes(const Tensor& log_probs,
                                                        const SearchOptions& options);
void beam_search_cuda(const Tensor& log_probs, const Tensor& lengths, const SearchOptions& options,
                      const CudaSearchTensors& tensors);
std::vector<NBest> read_beams(const Tensor& beams, const Tensor& records,
                              const SearchOptions& options, Index tokens);

// A search that takes its frames in chunks, and commits every `commit_every` frames.
class Stream {
 public:
  Stream(const SearchOptions& options, Index tokens, Index commit_every);

  // Returns the pieces committed on the way. A refused chunk leaves the stream as it was.
  std::vector<Hypothesis> feed(const Tensor& log_probs);
  NBest partial() const;
  NBest finish();

 private:
  const SearchOptions options_;  // keeps the automata alive
  const SearchSettings settings_;
  const Index commit_every_;
  Search search_;
  mutable std::mutex lock_;
};

}  // namespace slr::ctc

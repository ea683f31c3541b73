// What the GPU's beam search is given, and what it leaves for the CPU to read hypotheses from.
#pragma once

#include "common/lengths.h"
#include "common/tensor.h"
#include "ctc/beam.h"

namespace slr::ctc {

// Ranking is quadratic in the beam's width, and the beam must fit in shared memory.
constexpr int kMaxCudaBeam = 128;

struct FrameSummary {
  double largest;
  double runner_up;  // the largest log-probability after the blank's and likeliest's
  int likeliest;     // other than the blank; kNoToken if there is none
  Fault fault;
};

// Followed in memory by beam_size Prefixes.
struct FinalBeam {
  Index records;  // how many were used; Python reads this, so it comes first
  Index size;
  double log_scale;
  Index fault_time;
  Fault fault;
};

SLR_INLINE constexpr Index final_beam_bytes(Index beam_size) {
  return sizeof(FinalBeam) + beam_size * sizeof(Prefix);
}

template <class T>
struct CudaSearch {
  SearchSettings settings;  // with the automata's copies on the GPU
  Index batch;
  Lengths lengths;
  const T* log_probs;  // (B, T, V), each frame contiguous
  Index item_stride, frame_stride;
  FrameSummary* summaries;  // (B, T)
  Record* records;          // (B, T · beam_size)
  char* final_beams;        // (B, final_beam_bytes)
};

template <class T>
void search_cuda(const CudaSearch<T>& search, const Device& device);

}  // namespace slr::ctc

// The entry point of the Viterbi search: it checks tensors and starts a kernel.
#pragma once

#include "common/backend.h"

namespace slr::hmm {

// Shapes are in viterbi.h.
struct ViterbiTensors {
  Tensor emissions, spans, chosen, starts, transitions, scores, best, path;
};

// Refuses spans and models, in CPU memory, that would lead a kernel outside its tensors.
void check_sequences(const Tensor& spans, const Tensor& chosen, Index frames, Index models);

void run(const ViterbiTensors& tensors, Backend backend);

}  // namespace slr::hmm

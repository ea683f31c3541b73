// The entry points of the CTC loss and of alignment: they check tensors and start the kernels.
#pragma once

#include "common/backend.h"

namespace slr::ctc {

// lattice.h gives the shapes. `cells` and `path` may be absent.
struct LatticeTensors {
  Tensor logits, targets, lengths, target_lengths;
  Index blank;
  Tensor losses, normalisers, cells, path;
};

// Refuses lengths and labels out of range. All three are in CPU memory.
void check_targets(const Tensor& targets, const Tensor& target_lengths, Index tokens, Index blank);

// Only the CUDA kernels take `scratch` and `links`.
void run_lattice(const LatticeTensors& tensors, const Tensor& scratch, Backend backend);
void run_loss_gradient(const LatticeTensors& tensors, const Tensor& gradient, bool mean,
                       bool zero_infinity, const Tensor& dlogits, const Tensor& links,
                       Backend backend);

}  // namespace slr::ctc

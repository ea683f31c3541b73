// The entry points of the temporal unit's kernels: they check tensors and start them.
#pragma once

#include "common/backend.h"
#include "temporal_conv/conv.h"
#include "temporal_conv/norm.h"

namespace slr::temporal {

struct AlgorithmTensors {
  Tensor from_inputs, from_taps, from_products;
};

// The convolution's output is the channels of y from `first_channel` on.
struct ConvTensors {
  Tensor x, lengths, weights, y;
  Index first_channel;
};

void run_conv_cpu(ConvPass pass, const ConvTensors& tensors, const AlgorithmTensors& algorithm,
                  int threads);
void run_unfold_cuda(const Tensor& frames, const Tensor& lengths, const Tensor& windows,
                     bool adjoint);

struct NormTensors {
  Tensor x, lengths, coefficients, dy, out;
};

void run_norm(NormPass pass, const NormTensors& tensors, Backend backend);

}  // namespace slr::temporal

// The entry points for one layer: they check tensors and start the kernels.
#pragma once

#include <string>
#include <vector>

#include "common/tensor.h"

namespace slr::lstm {

// What both passes take. layer.h gives the shapes.
struct LayerTensors {
  std::string variant, activation;
  double forget;
  bool batch_first, save;
  Index directions;
  Tensor x;  // (T, B, I), (B, T, I), or (N, I) with step_offsets
  Tensor h0, c0, lengths, step_offsets;
  std::vector<Tensor> weights;  // for each direction, those it has of input, dense, diagonal, bias
};

struct Outputs {
  Tensor y, hn, cn, saved;
};

struct OutputGradients {
  Tensor y, saved, dy, dh, dc;
};

void run_forward_cpu(const LayerTensors& layer, const Outputs& outputs, int threads);
void run_backward_cpu(const LayerTensors& layer, const OutputGradients& from, const Tensor& dx,
                      const std::vector<Tensor>& weight_gradients, int threads);

void run_forward_cuda(const LayerTensors& layer, const Outputs& outputs, const Tensor& projection);
void run_backward_cuda(const LayerTensors& layer, const OutputGradients& from,
                       const Tensor& dense_transposed, const Tensor& dz, const Tensor& previous_h,
                       const Tensor& unit_gradients);

}  // namespace slr::lstm

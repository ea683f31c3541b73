// The entry point of Lp-pooling: it checks tensors and starts a kernel.
#pragma once

#include <array>

#include "common/backend.h"

namespace slr::lp_pool {

// x, y, dy and dx are (N, C, H, W), all in one layout. With dy and dx it is the backward pass.
struct PoolingTensors {
  Tensor x, y, dy, dx, weights;
  double p;
  std::array<Index, 2> window, stride;
  bool tanh, channels_last;
};

void run(const PoolingTensors& tensors, Backend backend);

}  // namespace slr::lp_pool

// The entry point of the depthwise convolution: it checks tensors and starts a kernel.
#pragma once

#include "common/backend.h"
#include "depthwise_conv/taps.h"

namespace slr::depthwise {

// x and y are (clips, frames, height, width, channels), and weights (parts, 27, channels).
// The pass writes y, x or the weights, and reads the other two.
struct ConvolutionTensors {
  Tensor x, y, weights;
  Index stride;
};

void run(const ConvolutionTensors& tensors, Pass pass, Backend backend);

}  // namespace slr::depthwise

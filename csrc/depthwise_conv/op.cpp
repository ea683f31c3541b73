#include "depthwise_conv/op.h"

namespace slr::depthwise {
namespace {

template <class T>
Convolution<T> read_convolution(const ConvolutionTensors& tensors, Pass pass) {
  const auto& [x, y, weights, stride] = tensors;
  x.require_rank("the input", 5);
  weights.require_rank("the weight", 3);
  require(stride == 1 || stride == 2, "the stride must be 1 or 2, not ", stride);
  Convolution<T> c{};
  c.clips = x.sizes[0];
  c.frames = x.sizes[1];
  c.channels = x.sizes[4];
  c.parts = pass == Pass::kWeightGradient ? weights.sizes[0] : 1;
  c.stride = static_cast<int>(stride);
  c.pass = pass;
  const auto video = [&, &x = x](const char* name, const Tensor& tensor, Index step) {
    const Index height = ceil_div(x.sizes[2], step), width = ceil_div(x.sizes[3], step);
    T* data = tensor.dense<T>(name, x.device, {c.clips, c.frames, height, width, c.channels});
    return Video<T>{data, height, width};
  };
  c.x = video("the input", x, 1);
  c.y = video("y", y, stride);
  c.weights = weights.dense<T>("the weight", x.device, {c.parts, kTaps, c.channels});
  return c;
}

}  // namespace

void run(const ConvolutionTensors& tensors, Pass pass, Backend backend) {
  const Device& device = tensors.x.device;
  with_real_type("the input", tensors.x, [&](auto real) {
    const auto c = read_convolution<decltype(real)>(tensors, pass);
    if (c.channels == 0 || c.x.width == 0 || c.rows(c.x) == 0) return;
    backend.run(
        device, [&](auto isa) { convolve_cpu<isa()>(c, backend.threads); },
        [&](auto) { convolve_cuda(c, device); });
  });
}

}  // namespace slr::depthwise

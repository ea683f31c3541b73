#include "lp_pool/op.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include "lp_pool/window.h"

namespace slr::lp_pool {
namespace {

Norm norm_of(double p) {
  require(p > 0, "p must be positive, not ", p);
  if (p > 1e30) return Norm::kLargest;
  if (p == 3 || p == 4) return Norm::kWhole;
  return p == 1 ? Norm::kOne : p == 2 ? Norm::kTwo : Norm::kGeneral;
}

// As (images, height, width, channels). A contiguous tensor has an image for each channel.
Tensor as_images(const Tensor& tensor, bool channels_last) {
  if (!tensor.present) return tensor;
  tensor.require_rank("an image tensor", 4);
  Tensor view = tensor;
  for (int axis = 1; axis < 4; ++axis) {
    view.sizes[axis] = tensor.sizes[axis % 3 + 1];
    view.strides[axis] = tensor.strides[axis % 3 + 1];
  }
  if (channels_last) return view;
  const Index plane = view.sizes[1] * view.sizes[2];
  require(plane * view.sizes[0] * view.sizes[3] == 0 ||
              ((view.sizes[0] == 1 || view.strides[0] == plane * view.sizes[3]) &&
               (view.sizes[3] == 1 || view.strides[3] == plane)),
          "an image tensor must be contiguous");
  view.sizes[0] *= view.sizes[3];
  view.strides[0] = plane;
  view.sizes[3] = view.strides[3] = 1;
  return view;
}

template <class T>
Pooling<T> read_pooling(const PoolingTensors& tensors) {
  const Tensor& x = tensors.x;
  x.require_rank("the input", 4);
  Pooling<T> p{};
  const auto read_axis = [&](int axis, int& size, int& window, int& stride, int& out_size) {
    const Index given = x.sizes[axis + 1];
    require(given <= INT_MAX / 4, "an image side of ", given, " is too long");
    require(0 < tensors.window[axis] && tensors.window[axis] <= given && tensors.stride[axis] > 0,
            "the window must fit the image, and the stride be positive");
    size = static_cast<int>(given);
    window = static_cast<int>(tensors.window[axis]);
    stride = static_cast<int>(std::min(tensors.stride[axis], given));
    out_size = (size - window) / stride + 1;
  };
  read_axis(0, p.height, p.window_height, p.stride_y, p.out_height);
  read_axis(1, p.width, p.window_width, p.stride_x, p.out_width);
  require(Index{p.window_height} * p.window_width <= INT_MAX, "the window is too large");
  p.images = x.sizes[0];
  p.channels = x.sizes[3];
  p.norm = norm_of(tensors.p);
  p.p = static_cast<T>(tensors.p);
  p.tanh = tensors.tanh;

  const Shape in = {p.images, p.height, p.width, p.channels};
  const Shape out = {p.images, p.out_height, p.out_width, p.channels};
  p.weights =
      tensors.weights.dense_or_null<T>("weights", x.device, {p.window_height, p.window_width});
  p.x = x.dense<T>("the input", x.device, in);
  p.y = tensors.y.dense<T>("y", x.device, out);
  if (tensors.dx.present) {
    p.dy = tensors.dy.dense<T>("the gradient of y", x.device, out);
    p.dx = tensors.dx.dense<T>("dx", x.device, in);
  }
  return p;
}

}  // namespace

void run(const PoolingTensors& given, Backend backend) {
  PoolingTensors tensors = given;
  for (Tensor* each : {&tensors.x, &tensors.y, &tensors.dy, &tensors.dx}) {
    *each = as_images(*each, tensors.channels_last);
  }
  const Device& device = tensors.x.device;
  with_real_type("the input", tensors.x, [&](auto real) {
    const auto pooling = read_pooling<decltype(real)>(tensors);
    if (pooling.images == 0 || pooling.channels == 0) return;
    backend.run(
        device, [&](auto isa) { pool_cpu<isa()>(pooling, backend.threads); },
        [&](auto) { pool_cuda(pooling, device); });
  });
}

}  // namespace slr::lp_pool

#include "temporal_conv/op.h"

namespace slr::temporal {
namespace {

template <class T>
T* read_frames(const Tensor& x, const Tensor& lengths, Index& batch, Lengths& read_lengths) {
  x.require_rank("the input (batch, time, channels)", 3);
  batch = x.sizes[0];
  read_lengths = {lengths.dense_or_null<Index>("lengths", x.device, {batch}), x.sizes[1]};
  return x.dense<T>("the input", x.device, {batch, x.sizes[1], x.sizes[2]});
}

template <class T>
Algorithm<T> read_algorithm(const AlgorithmTensors& tensors, Index taps) {
  const Index outputs = tensors.from_products.sizes[0], products = tensors.from_products.sizes[1];
  require(taps % 2 == 1 && outputs > 0 && products > 0, "a kernel's size must be odd");
  require(taps > 1 || (products == 1 && outputs == 1), "a single tap takes the plain sum");
  return {taps,
          outputs,
          products,
          tensors.from_inputs.dense<T>("from_inputs", Device{}, {products, outputs + taps - 1}),
          tensors.from_taps.dense<T>("from_taps", Device{}, {products, taps}),
          tensors.from_products.dense<T>("from_products", Device{}, {outputs, products})};
}

}  // namespace

void run_conv_cpu(ConvPass pass, const ConvTensors& tensors, const AlgorithmTensors& algorithm,
                  int threads) {
  const Device& device = tensors.x.device;
  with_real_type("the input", tensors.x, [&](auto real) {
    using T = decltype(real);
    Conv<T> conv{};
    conv.pass = pass;
    T* const x = read_frames<T>(tensors.x, tensors.lengths, conv.batch, conv.lengths);
    const Index inputs = tensors.x.sizes[2], outputs = tensors.weights.sizes[0];
    const Index taps = tensors.weights.sizes[1], pitch = tensors.y.sizes[2];
    conv.weights = tensors.weights.dense<T>("a weight", device, {outputs, taps, inputs});
    conv.algorithm = read_algorithm<T>(algorithm, taps);
    T* const y = tensors.y.dense<T>("the output", device, {conv.batch, conv.lengths.limit, pitch});
    require(inputs > 0 && outputs > 0 && tensors.first_channel >= 0 &&
                tensors.first_channel <= pitch - outputs,
            "the weights do not fit the channels");
    conv.x = {x, inputs, inputs};
    conv.y = {y ? y + tensors.first_channel : y, outputs, pitch};
    on_cpu(device, [&](auto isa) { conv_cpu<isa()>(conv, threads); });
  });
}

void run_unfold_cuda(const Tensor& frames, const Tensor& lengths, const Tensor& windows,
                     bool adjoint) {
  with_real_type("the input", frames, [&](auto real) {
    using T = decltype(real);
    Windows<T> w{};
    w.frames = read_frames<T>(frames, lengths, w.batch, w.lengths);
    w.channels = frames.sizes[2];
    w.taps = windows.sizes[2];
    w.windows =
        windows.dense<T>("windows", frames.device, {w.batch, w.lengths.limit, w.taps, w.channels});
    on_gpu(frames.device, [&](auto) { unfold_cuda(w, adjoint, frames.device); });
  });
}

void run_norm(NormPass pass, const NormTensors& tensors, Backend backend) {
  const Device& device = tensors.x.device;
  with_real_type("the input", tensors.x, [&](auto real) {
    using T = decltype(real);
    Norm<T> norm{};
    norm.pass = pass;
    norm.x = read_frames<T>(tensors.x, tensors.lengths, norm.batch, norm.lengths);
    const Index batch = norm.batch, channels = norm.channels = tensors.x.sizes[2];
    norm.coefficients =
        tensors.coefficients.dense<T>("coefficients", device, {kCoefficients, channels});
    if (pass != NormPass::kMoments) {
      norm.y_steps = (pass == NormPass::kApply ? tensors.out : tensors.dy).sizes[1];
      require(norm.y_steps >= norm.lengths.limit, "the output is shorter than the input");
    }
    if (pass == NormPass::kGradientSums || pass == NormPass::kGradient) {
      norm.dy = tensors.dy.dense<T>("the gradient of y", device, {batch, norm.y_steps, channels});
    }
    norm.out = sums(pass)
                   ? tensors.out.dense<T>("sums", device, {batch, norm.runs(), 2, channels})
                   : tensors.out.dense<T>("out", device, {batch, norm.out_steps(), channels});
    backend.run(
        device, [&](auto isa) { norm_cpu<isa()>(norm, backend.threads); },
        [&](auto) { norm_cuda(norm, device); });
  });
}

}  // namespace slr::temporal

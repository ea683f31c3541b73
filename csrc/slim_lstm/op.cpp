#include "slim_lstm/op.h"

#include <algorithm>

#include "common/backend.h"
#include "slim_lstm/layer.h"

namespace slr::lstm {
namespace {

int find_variant(const std::string& name) {
  for (int variant = 0; variant < kVariantCount; ++variant) {
    if (name == kVariants[variant].name) return variant;
  }
  refuse("unknown variant '", name, "'");
}

Activation find_activation(const std::string& name) {
  const auto found = std::find(std::begin(kActivationNames), std::end(kActivationNames), name);
  require(found != std::end(kActivationNames), "unknown activation '", name, "'");
  return static_cast<Activation>(found - kActivationNames);
}

// An array with x's rows and the given width.
template <class T>
T* sequence(const char* name, const Tensor& tensor, const Tensor& x, Index width) {
  if (x.rank == 2) return tensor.dense<T>(name, x.device, {x.sizes[0], width});
  return tensor.dense<T>(name, x.device, {x.sizes[0], x.sizes[1], width});
}

template <class T>
T* state(const char* name, const Tensor& tensor, const Layer<T>& layer, const Device& device) {
  return tensor.dense<T>(name, device, {layer.directions, layer.layout.batch, layer.hidden});
}

template <class T>
T* blocks(const char* name, const Tensor& tensor, const Layer<T>& layer, const Device& device,
          int count) {
  return tensor.dense<T>(name, device, {layer.directions, layer.layout.rows, count * layer.hidden});
}

Layout read_layout(const LayerTensors& tensors, Index batch) {
  const Tensor& x = tensors.x;
  Layout layout{};
  layout.batch = batch;
  layout.item_stride = 1;
  if (tensors.step_offsets.present) {
    x.require_rank("a packed input", 2);
    layout.rows = x.sizes[0];
    layout.steps = tensors.step_offsets.sizes[0];
    layout.step_offsets = tensors.step_offsets.dense<Index>("offsets", x.device, {layout.steps});
  } else {
    x.require_rank("the input", 3);
    require(x.sizes[!tensors.batch_first] == batch, "the input and the state differ in batch size");
    layout.steps = x.sizes[tensors.batch_first];
    layout.rows = layout.steps * batch;
    layout.step_stride = tensors.batch_first ? 1 : batch;
    if (tensors.batch_first) layout.item_stride = layout.steps;
  }
  layout.lengths = tensors.lengths.dense_or_null<Index>("lengths", x.device, {batch});
  return layout;
}

template <class T>
void read_weights(const std::vector<Tensor>& tensors, const Layer<T>& layer, const Device& device,
                  Weights<T>* weights) {
  const Cell& cell = layer.cell;
  const Index hidden = layer.hidden, given = tensors.size();
  const int unbiased = 1 + (cell.dense.count() > 0) + (cell.diagonal.count() > 0);
  const bool biased = given == layer.directions * (unbiased + 1);
  require(biased || given == layer.directions * unbiased, given, " weights do not fit variant '",
          kVariants[layer.variant].name, "'");

  auto next = tensors.begin();
  const auto matrix = [&](const char* name, GateSet gates, Index width) {
    return gates.count() ? next++->dense<T>(name, device, {gates.count() * hidden, width})
                         : nullptr;
  };
  const auto vector = [&](const char* name, GateSet gates) {
    return gates.count() ? next++->dense<T>(name, device, {gates.count() * hidden}) : nullptr;
  };
  for (int direction = 0; direction < layer.directions; ++direction) {
    weights[direction] = {
        matrix("weight_ih", cell.input, layer.inputs), matrix("weight_hh", cell.dense, hidden),
        vector("weight_diag", cell.diagonal), vector("bias", biased ? cell.bias : kNone)};
  }
}

// `sized_state` is any tensor of shape (D, B, H).
template <class T>
void read_layer(const LayerTensors& tensors, const Tensor& sized_state, const Tensor& y,
                Layer<T>& layer) {
  const Device& device = tensors.x.device;
  sized_state.require_rank("the state", 3);
  require(tensors.directions == 1 || tensors.directions == 2, "a layer has 1 or 2 directions");
  layer.variant = find_variant(tensors.variant);
  layer.cell = kVariants[layer.variant].cell;
  layer.activation = find_activation(tensors.activation);
  layer.forget = static_cast<T>(tensors.forget);
  layer.directions = static_cast<int>(tensors.directions);
  layer.layout = read_layout(tensors, sized_state.sizes[1]);
  layer.hidden = sized_state.sizes[2];
  layer.inputs = tensors.x.sizes[tensors.x.rank - 1];
  require(layer.inputs > 0 && layer.hidden > 0, "the input and hidden sizes must be positive");
  read_weights(tensors.weights, layer, device, layer.weights);
  if (tensors.h0.present) layer.h0 = state("h0", tensors.h0, layer, device);
  if (tensors.c0.present) layer.c0 = state("c0", tensors.c0, layer, device);
  layer.y = sequence<T>("y", y, tensors.x, layer.directions * layer.hidden);
}

template <class T>
Forward<T> read_forward(const LayerTensors& tensors, const Outputs& outputs) {
  const Device& device = tensors.x.device;
  Forward<T> layer{};
  read_layer(tensors, outputs.hn, outputs.y, layer);
  layer.hn = state("hn", outputs.hn, layer, device);
  layer.cn = state("cn", outputs.cn, layer, device);
  if (tensors.save) {
    layer.saved = blocks("saved", outputs.saved, layer, device, layer.cell.saved_blocks());
  }
  return layer;
}

template <class T>
void read_backward(const LayerTensors& tensors, const OutputGradients& from, Backward<T>& layer) {
  const Device& device = tensors.x.device;
  read_layer(tensors, from.dh, from.y, layer);
  layer.saved = blocks("saved", from.saved, layer, device, layer.cell.saved_blocks());
  layer.dy = sequence<T>("the gradient of y", from.dy, tensors.x, layer.directions * layer.hidden);
  layer.dh = state("the gradient of hn", from.dh, layer, device);
  layer.dc = state("the gradient of cn", from.dc, layer, device);
}

}  // namespace

void run_forward_cpu(const LayerTensors& tensors, const Outputs& outputs, int threads) {
  with_real_type("the input", tensors.x, [&](auto real) {
    using T = decltype(real);
    Forward<T> layer = read_forward<T>(tensors, outputs);
    layer.x = sequence<T>("the input", tensors.x, tensors.x, layer.inputs);
    on_cpu(tensors.x.device, [&](auto isa) { forward_cpu<isa()>(layer, threads); });
  });
}

void run_backward_cpu(const LayerTensors& tensors, const OutputGradients& from, const Tensor& dx,
                      const std::vector<Tensor>& weight_gradients, int threads) {
  with_real_type("the input", tensors.x, [&](auto real) {
    using T = decltype(real);
    CpuBackward<T> layer{};
    read_backward(tensors, from, layer);
    layer.x = sequence<T>("the input", tensors.x, tensors.x, layer.inputs);
    if (dx.present) layer.dx = sequence<T>("dx", dx, tensors.x, layer.inputs);
    require(weight_gradients.size() == tensors.weights.size(), "each weight needs a gradient");
    read_weights(weight_gradients, layer, tensors.x.device, layer.gradients);
    on_cpu(tensors.x.device, [&](auto isa) { backward_cpu<isa()>(layer, threads); });
  });
}

void run_forward_cuda(const LayerTensors& tensors, const Outputs& outputs,
                      const Tensor& projection) {
  const Device& device = tensors.x.device;
  with_real_type("the weights", outputs.y, [&](auto real) {
    auto layer = read_forward<decltype(real)>(tensors, outputs);
    layer.x = blocks("the projection", projection, layer, device, layer.cell.input.count());
    on_gpu(device, [&](auto) { forward_cuda(layer, device); });
  });
}

void run_backward_cuda(const LayerTensors& tensors, const OutputGradients& from,
                       const Tensor& dense_transposed, const Tensor& dz, const Tensor& previous_h,
                       const Tensor& unit_gradients) {
  const Device& device = tensors.x.device;
  with_real_type("y", from.y, [&](auto real) {
    using T = decltype(real);
    CudaBackward<T> layer{};
    read_backward(tensors, from, layer);
    const Cell& cell = layer.cell;
    const Index hidden = layer.hidden;
    layer.dz = blocks("dz", dz, layer, device, cell.products().count());
    if (cell.dense.count()) {
      layer.dense_transposed = dense_transposed.dense<T>(
          "weight_hh transposed", device, {layer.directions, hidden, cell.dense.count() * hidden});
      layer.previous_h = blocks("previous h", previous_h, layer, device, 1);
    }
    layer.unit_gradients =
        unit_gradients.dense<T>("unit gradients", device,
                                {layer.directions, layer.layout.batch,
                                 (cell.diagonal.count() + cell.bias.count()) * hidden});
    on_gpu(device, [&](auto) { backward_cuda(layer, device); });
  });
}

}  // namespace slr::lstm

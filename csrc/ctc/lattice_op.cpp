#include "ctc/lattice_op.h"

#include "ctc/lattice.h"

namespace slr::ctc {
namespace {

template <class T>
void read_lattice(const LatticeTensors& tensors, Lattice<T>& lattice) {
  const Tensor& logits = tensors.logits;
  const Device& device = logits.device;
  logits.require_rank("logits (batch, time, tokens)", 3);
  tensors.targets.require_rank("targets", 2);
  const Index batch = logits.sizes[0], steps = logits.sizes[1], width = tensors.targets.sizes[1];
  lattice.batch = batch;
  lattice.tokens = logits.sizes[2];
  lattice.blank = tensors.blank;
  require(0 <= lattice.blank && lattice.blank < lattice.tokens, "blank must be one of the ",
          lattice.tokens, " tokens, not ", lattice.blank);
  lattice.lengths = {tensors.lengths.dense<Index>("lengths", device, {batch}), steps};
  lattice.target_lengths = {tensors.target_lengths.dense<Index>("target_lengths", device, {batch}),
                            width};
  lattice.logits = logits.rows<T>("logits", device);
  lattice.item_stride = logits.strides[0];
  lattice.frame_stride = logits.strides[1];
  lattice.targets = tensors.targets.dense<Index>("targets", device, {batch, width});
  lattice.normalisers = tensors.normalisers.dense<T>("normalisers", device, {batch, steps, 2});
  lattice.losses = tensors.losses.dense<T>("losses", device, {batch});
  lattice.cells = tensors.cells.dense_or_null<T>("cells", device, {batch, steps, width + 1});
  lattice.path = tensors.path.dense_or_null<Index>("path", device, {batch, steps});
}

}  // namespace

void check_targets(const Tensor& targets, const Tensor& target_lengths, Index tokens, Index blank) {
  targets.require_rank("targets", 2);
  const Index batch = targets.sizes[0], width = targets.sizes[1];
  const Index* const labels = targets.dense<Index>("targets", Device{}, {batch, width});
  const Index* const lengths = target_lengths.dense<Index>("target_lengths", Device{}, {batch});
  check_lengths(lengths, batch, width, "target_lengths");
  for (Index item = 0; item < batch; ++item) {
    for (Index position = 0; position < lengths[item]; ++position) {
      const Index label = labels[item * width + position];
      require(0 <= label && label < tokens && label != blank, "targets must be among the ", tokens,
              " tokens and not the blank (", blank, "), but item ", item, " has ", label);
    }
  }
}

void run_lattice(const LatticeTensors& tensors, const Tensor& scratch, Backend backend) {
  const Device& device = tensors.logits.device;
  require(tensors.cells.present || !tensors.path.present, "alignment needs cells");
  with_real_type("logits", tensors.logits, [&](auto real) {
    using T = decltype(real);
    Lattice<T> lattice{};
    read_lattice(tensors, lattice);
    backend.run(
        device, [&](auto isa) { lattice_cpu<isa()>(lattice, backend.threads); },
        [&](auto) {
          const Index size = gpu_scratch_size(lattice.lengths.limit, lattice.target_lengths.limit,
                                              tensors.cells.present && !tensors.path.present);
          lattice_cuda(lattice, scratch.dense<T>("scratch", device, {lattice.batch, size}), device);
        });
  });
}

void run_loss_gradient(const LatticeTensors& tensors, const Tensor& gradient, bool mean,
                       bool zero_infinity, const Tensor& dlogits, const Tensor& links,
                       Backend backend) {
  const Device& device = tensors.logits.device;
  require(tensors.cells.present, "the gradient needs the posteriors");
  with_real_type("logits", tensors.logits, [&](auto real) {
    using T = decltype(real);
    LossGradient<T> lattice{};
    read_lattice(tensors, lattice);
    const char* const name = "the gradient of the loss";
    lattice.gradient = gradient.rank ? gradient.dense<T>(name, device, {lattice.batch})
                                     : gradient.dense<T>(name, device, Shape{});
    lattice.gradient_stride = gradient.rank;
    lattice.mean = mean;
    lattice.zero_infinity = zero_infinity;
    lattice.dlogits =
        dlogits.dense<T>("dlogits", device, {lattice.batch, lattice.lengths.limit, lattice.tokens});
    backend.run(
        device, [&](auto isa) { loss_gradient_cpu<isa()>(lattice, backend.threads); },
        [&](auto) {
          const Index width = lattice.target_lengths.limit;
          loss_gradient_cuda(lattice, links.dense<Index>("links", device, {lattice.batch, width}),
                             device);
        });
  });
}

}  // namespace slr::ctc

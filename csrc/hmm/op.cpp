#include "hmm/op.h"

#include "hmm/viterbi.h"

namespace slr::hmm {
namespace {

template <class T>
Viterbi<T> read_viterbi(const ViterbiTensors& tensors) {
  tensors.emissions.require_rank("emissions", 3);
  tensors.starts.require_rank("starts", 2);
  tensors.spans.require_rank("spans", 2);
  const Device& on = tensors.emissions.device;
  const Index frames = tensors.emissions.sizes[0];
  const Index models = tensors.starts.sizes[0], states = tensors.starts.sizes[1];
  require(0 < states && states <= kMaxStates, "a model has 1 to ", kMaxStates, " states, not ",
          states);
  Viterbi<T> v{};
  v.sequences = tensors.spans.sizes[0];
  v.columns = tensors.chosen.present ? 1 : models;
  v.states = static_cast<int>(states);
  v.emissions = tensors.emissions.dense<T>("emissions", on, {frames, v.columns, states});
  v.spans = tensors.spans.dense<Index>("spans", on, {v.sequences, 2});
  v.starts = tensors.starts.dense<T>("starts", on, {models, states});
  v.transitions = tensors.transitions.dense<T>("transitions", on, {models, states, states});
  v.scores = tensors.scores.dense<T>("scores", on, {v.sequences, v.columns});
  if (tensors.chosen.present) {
    v.chosen = tensors.chosen.dense<Index>("chosen", on, {v.sequences});
    v.best = tensors.best.dense<T>("best", on, {frames, states});
    v.path = tensors.path.dense<Index>("path", on, {frames});
  }
  return v;
}

}  // namespace

void check_sequences(const Tensor& spans, const Tensor& chosen, Index frames, Index models) {
  spans.require_rank("spans", 2);
  const Index count = spans.sizes[0];
  const Index* span = spans.dense<Index>("spans", Device{}, {count, 2});
  for (Index end = 0, sequence = 0; sequence < count; ++sequence, span += 2) {
    require(end <= span[0] && span[0] <= frames && 0 <= span[1] && span[1] <= frames - span[0],
            "spans must lie within the frames, in order and apart");
    end = span[0] + span[1];
  }
  check_lengths(chosen.dense_or_null<Index>("chosen", Device{}, {count}), count, models - 1,
                "chosen");
}

void run(const ViterbiTensors& tensors, Backend backend) {
  const Device& device = tensors.emissions.device;
  with_real_type("emissions", tensors.emissions, [&](auto real) {
    const auto viterbi = read_viterbi<decltype(real)>(tensors);
    backend.run(
        device, [&](auto isa) { viterbi_cpu<isa()>(viterbi, backend.threads); },
        [&](auto) { viterbi_cuda(viterbi, device); });
  });
}

}  // namespace slr::hmm

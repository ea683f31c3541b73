#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "common/backend.h"
#include "common/isa.h"
#include "common/python_tensor.h"
#include "ctc/lattice.h"
#include "ctc/lattice_op.h"
#include "ctc/search_cuda.h"
#include "ctc/search_op.h"
#include "depthwise_conv/op.h"
#include "hmm/op.h"
#include "lp_pool/op.h"
#include "slim_lstm/cell.h"
#include "slim_lstm/op.h"
#include "temporal_conv/op.h"

namespace py = pybind11;
using namespace slr;

namespace {

using WithoutGil = py::call_guard<py::gil_scoped_release>;

// Fills the fields from the leading items of a Python tuple.
template <class... Fields>
bool unpack(py::handle source, bool convert, Fields&... fields) {
  if (!PyTuple_Check(source.ptr()) || py::len(source) < sizeof...(fields)) return false;
  Py_ssize_t next = 0;
  const auto take = [&](auto& field) {
    using Field = std::remove_reference_t<decltype(field)>;
    py::detail::make_caster<Field> caster;
    if (!caster.load(PyTuple_GET_ITEM(source.ptr(), next++), convert)) return false;
    field = py::detail::cast_op<Field>(std::move(caster));
    return true;
  };
  return (take(fields) && ...);
}

}  // namespace

// Lets Python pass a (named) tuple for a struct.
#define SLR_FROM_TUPLE(Type, ...)                                                           \
  template <>                                                                               \
  struct py::detail::type_caster<Type> {                                                    \
    PYBIND11_TYPE_CASTER(Type, const_name(#Type));                                          \
    bool load(handle source, bool convert) { return unpack(source, convert, __VA_ARGS__); } \
  }

SLR_FROM_TUPLE(Backend, value.cuda, value.threads);
SLR_FROM_TUPLE(lstm::LayerTensors, value.x, value.h0, value.c0, value.lengths, value.step_offsets,
               value.variant, value.activation, value.forget, value.batch_first, value.directions,
               value.save, value.weights);
SLR_FROM_TUPLE(lstm::Outputs, value.y, value.hn, value.cn, value.saved);
SLR_FROM_TUPLE(lstm::OutputGradients, value.y, value.saved, value.dy, value.dh, value.dc);
SLR_FROM_TUPLE(lp_pool::PoolingTensors, value.x, value.y, value.dy, value.dx, value.weights,
               value.p, value.window, value.stride, value.tanh, value.channels_last);
SLR_FROM_TUPLE(depthwise::ConvolutionTensors, value.x, value.y, value.weights, value.stride);
SLR_FROM_TUPLE(hmm::ViterbiTensors, value.emissions, value.spans, value.chosen, value.starts,
               value.transitions, value.scores, value.best, value.path);
SLR_FROM_TUPLE(temporal::AlgorithmTensors, value.from_inputs, value.from_taps, value.from_products);
SLR_FROM_TUPLE(temporal::ConvTensors, value.x, value.lengths, value.weights, value.y,
               value.first_channel);
SLR_FROM_TUPLE(temporal::NormTensors, value.x, value.lengths, value.coefficients, value.dy,
               value.out);
SLR_FROM_TUPLE(ctc::LatticeTensors, value.logits, value.targets, value.lengths,
               value.target_lengths, value.blank, value.losses, value.normalisers, value.cells,
               value.path);
SLR_FROM_TUPLE(ctc::CudaSearchTensors, value.lm, value.words, value.summaries, value.records,
               value.beams);
SLR_FROM_TUPLE(ctc::State, value.first_arc, value.end_arc, value.backoff_state, value.backoff_score,
               value.final_score);
SLR_FROM_TUPLE(ctc::Arc, value.symbol, value.next_state, value.score);
SLR_FROM_TUPLE(ctc::SearchOptions, value.blank, value.beam_size, value.nbest, value.beam_threshold,
               value.lm_weight, value.insertion_bonus, value.lm, value.words);

template <>
struct py::detail::type_caster<ctc::Hypothesis> {
  PYBIND11_TYPE_CASTER(ctc::Hypothesis, const_name("tuple"));
  static handle cast(const ctc::Hypothesis& from, return_value_policy, handle) {
    return py::make_tuple(from.tokens, from.score, from.frames, from.ctc_score, from.lm_score)
        .release();
  }
};

namespace {

void bind_build(py::module_& module) {
  module.def("supported_isas", supported_isas);
  module.def("current_isa", current_isa_name);
  module.def("select_isa", select_isa);
  module.def("check_lengths", [](const Tensor& lengths, Index limit) {
    lengths.require_rank("lengths", 1);
    check_lengths(lengths.rows<Index>("lengths", Device{}), lengths.sizes[0], limit);
  });
  module.attr("cuda_built") = kCudaBuilt;
  module.attr("cuda_on_host") = kCudaOnHost;
#ifdef SLR_WITH_CUDA
  module.def("probe_cuda", probe_cuda);
#endif
}

void bind_slim_lstm(py::module_& module) {
  py::dict cells;
  for (const auto& [name, cell] : lstm::kVariants) {
    cells[name] =
        py::make_tuple(cell.input.bits, cell.dense.bits, cell.diagonal.bits, cell.bias.bits);
  }
  module.attr("lstm_cells") = cells;
  module.def("lstm_forward_cpu", lstm::run_forward_cpu, WithoutGil());
  module.def("lstm_backward_cpu", lstm::run_backward_cpu, WithoutGil());
  module.def("lstm_forward_cuda", lstm::run_forward_cuda, WithoutGil());
  module.def("lstm_backward_cuda", lstm::run_backward_cuda, WithoutGil());
}

void bind_beam_search(py::module_& module) {
  py::class_<ctc::Automaton, std::shared_ptr<ctc::Automaton>>(module, "Automaton")
      .def(py::init<std::vector<int>, std::vector<ctc::State>, std::vector<ctc::Arc>, int>())
      .def("scores", &ctc::Automaton::scores)
      .def("bytes", [](const ctc::Automaton& automaton) {
        return py::bytearray(automaton.bytes().data(), automaton.bytes().size());
      });
  py::class_<ctc::Stream>(module, "Stream")
      .def(py::init<ctc::SearchOptions, Index, Index>())
      .def("feed", &ctc::Stream::feed, WithoutGil())
      .def("partial", &ctc::Stream::partial, WithoutGil())
      .def("finish", &ctc::Stream::finish, WithoutGil());
  module.def("beam_search_cpu", ctc::beam_search_cpu, WithoutGil());
  module.attr("max_cuda_beam") = ctc::kMaxCudaBeam;
  module.def("beam_search_cuda_shapes", ctc::beam_search_cuda_shapes);
  module.def("beam_search_cuda", ctc::beam_search_cuda, WithoutGil());
  module.def("read_beams", ctc::read_beams, WithoutGil());
}

void bind_lattice(py::module_& module) {
  module.def("check_targets", ctc::check_targets);
  module.def("ctc_scratch_size", ctc::gpu_scratch_size);
  module.def("ctc_lattice", ctc::run_lattice, WithoutGil());
  module.def("ctc_loss_gradient", ctc::run_loss_gradient, WithoutGil());
}

void bind_temporal_conv(py::module_& module) {
  using temporal::ConvPass, temporal::NormPass;
  py::enum_<ConvPass>(module, "ConvPass")
      .value("forward", ConvPass::kForward)
      .value("input_gradient", ConvPass::kInputGradient)
      .value("add_to_input", ConvPass::kAddToInput)
      .value("weight_gradient", ConvPass::kWeightGradient);
  py::enum_<NormPass>(module, "NormPass")
      .value("moments", NormPass::kMoments)
      .value("apply", NormPass::kApply)
      .value("gradient_sums", NormPass::kGradientSums)
      .value("gradient", NormPass::kGradient);
  module.attr("norm_run_frames") = temporal::kRunFrames;
  module.def("temporal_conv_cpu", temporal::run_conv_cpu, WithoutGil());
  module.def("unfold_cuda", temporal::run_unfold_cuda, WithoutGil());
  module.def("temporal_norm", temporal::run_norm, WithoutGil());
}

void bind_depthwise_conv(py::module_& module) {
  py::enum_<depthwise::Pass>(module, "DepthwisePass")
      .value("forward", depthwise::Pass::kForward)
      .value("input_gradient", depthwise::Pass::kInputGradient)
      .value("weight_gradient", depthwise::Pass::kWeightGradient);
  module.def("depthwise_conv", depthwise::run, WithoutGil());
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  dlpack::connect_to_torch();
  bind_build(module);
  bind_slim_lstm(module);
  bind_beam_search(module);
  bind_lattice(module);
  bind_temporal_conv(module);
  bind_depthwise_conv(module);
  module.def("check_hmm_sequences", hmm::check_sequences);
  module.def("viterbi", hmm::run, WithoutGil());
  module.def("lp_pool", lp_pool::run, WithoutGil());
}

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "common/backend.h"
#include "common/isa.h"
#include "common/python_tensor.h"
#include "ctc/search_op.h"
#include "slim_lstm/cell.h"
#include "slim_lstm/op.h"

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

SLR_FROM_TUPLE(lstm::LayerTensors, value.x, value.h0, value.c0, value.lengths, value.step_offsets,
               value.weights, value.variant, value.activation, value.forget, value.batch_first);
SLR_FROM_TUPLE(lstm::Outputs, value.y, value.hn, value.cn, value.saved);
SLR_FROM_TUPLE(lstm::OutputGradients, value.y, value.saved, value.dy, value.dh, value.dc);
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
  module.def("check_lengths", [](const Tensor& lengths, Index limit, const std::string& name) {
    lengths.require_rank(name.c_str(), 1);
    check_lengths(lengths.rows<Index>(name.c_str(), Device{}), lengths.sizes[0], limit,
                  name.c_str());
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
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  dlpack::connect_to_torch();
  bind_build(module);
  bind_slim_lstm(module);
  bind_beam_search(module);
}

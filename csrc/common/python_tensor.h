// Turns a torch tensor into a Tensor view through DLPack's C exchange table, which torch publishes
// on its Tensor class. That takes no Python call and needs no torch header.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>

#include "common/tensor.h"

namespace slr::dlpack {

// The parts of the DLPack 1.x binary interface that are read here.
enum DeviceType : std::int32_t { kCpu = 1, kCuda = 2, kPinned = 3 };
enum TypeCode : std::uint8_t { kInt = 0, kFloat = 2 };

struct Array {
  char* data;
  DeviceType device_type;
  std::int32_t device_index;
  std::int32_t rank;
  TypeCode code;
  std::uint8_t bits;
  std::uint16_t lanes;
  const Index* sizes;
  const Index* strides;
  std::uint64_t byte_offset;
};

struct Exchange {
  std::uint32_t major_version, minor_version;
  const Exchange* older;
  void* owning_functions[3];
  int (*borrow)(void* object, Array* array);
  int (*current_stream)(DeviceType type, std::int32_t index, void** stream);
};

inline PyTypeObject* tensor_class = nullptr;
inline const Exchange* exchange = nullptr;

// Call once, when the module is imported.
inline void connect_to_torch() {
  pybind11::object tensor = pybind11::module_::import("torch").attr("Tensor");
  if (!pybind11::hasattr(tensor, "__dlpack_c_exchange_api__")) {
    throw pybind11::import_error("slr_ext needs torch 2.11 or later");
  }
  exchange = pybind11::capsule(tensor.attr("__dlpack_c_exchange_api__")).get_pointer<Exchange>();
  while (exchange && exchange->major_version != 1) exchange = exchange->older;
  if (!exchange) throw pybind11::import_error("this torch no longer offers DLPack 1");
  tensor_class = reinterpret_cast<PyTypeObject*>(tensor.release().ptr());
}

inline DType dtype_of(const Array& array) {
  if (array.code == kFloat && array.bits == 32) return DType::kFloat32;
  if (array.code == kFloat && array.bits == 64) return DType::kFloat64;
  if (array.code == kInt && array.bits == 32) return DType::kInt32;
  if (array.code == kInt && array.bits == 64) return DType::kInt64;
  return DType::kOther;
}

inline Tensor view(PyObject* object) {
  Array array;
  if (exchange->borrow(object, &array) != 0) throw pybind11::error_already_set();
  require(array.rank <= Tensor::kMaxRank, "a tensor has too many dimensions: ", array.rank);

  Tensor tensor;
  tensor.present = true;
  tensor.data = array.data ? array.data + array.byte_offset : nullptr;
  tensor.rank = array.rank;
  std::copy_n(array.sizes, array.rank, tensor.sizes);
  std::copy_n(array.strides, array.rank, tensor.strides);
  tensor.dtype = dtype_of(array);
  if (array.device_type == kCuda) {
    tensor.device.cuda_index = array.device_index;
    if (exchange->current_stream(kCuda, array.device_index, &tensor.device.stream) != 0) {
      throw pybind11::error_already_set();
    }
  } else {
    require(array.device_type == kCpu || array.device_type == kPinned,
            "slr_ext runs on CPU and CUDA tensors only");
  }
  return tensor;
}

}  // namespace slr::dlpack

template <>
struct pybind11::detail::type_caster<slr::Tensor> {
  PYBIND11_TYPE_CASTER(slr::Tensor, const_name("torch.Tensor | None"));

  bool load(handle source, bool /*convert*/) {
    if (source.is_none()) return true;
    if (!PyObject_TypeCheck(source.ptr(), slr::dlpack::tensor_class)) return false;
    value = slr::dlpack::view(source.ptr());
    return true;
  }
};

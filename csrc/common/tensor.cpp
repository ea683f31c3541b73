#include "common/tensor.h"

#include <algorithm>

namespace slr {
namespace {

const char* describe(DType dtype) {
  constexpr const char* kNames[] = {"float32", "float64", "int32", "int64", "another type"};
  return kNames[static_cast<int>(dtype)];
}

std::string describe(const Device& device) {
  return device.is_cuda() ? "cuda:" + std::to_string(device.cuda_index) : "cpu";
}

std::string describe(const Index* begin, const Index* end) {
  std::string text = "(";
  for (auto size = begin; size != end; ++size) {
    text += (size == begin ? "" : ", ") + std::to_string(*size);
  }
  return text + ")";
}

}  // namespace

void Tensor::check_dense(const char* name, DType expected, const Device& on, const Index* shape,
                         std::size_t axes) const {
  check_strides(name, expected, on, rank);
  if (!std::equal(shape, shape + axes, sizes, sizes + rank)) {
    refuse(name, " must have shape ", describe(shape, shape + axes), ", not ",
           describe(sizes, sizes + rank));
  }
}

void Tensor::check_strides(const char* name, DType expected, const Device& on,
                           int dense_axes) const {
  require(present, name, " is missing");
  require(dtype == expected, name, " must be ", describe(expected), ", not ", describe(dtype));
  if (device.cuda_index != on.cuda_index) {
    refuse(name, " must be on ", describe(on), ", not ", describe(device));
  }
  if (std::count(sizes, sizes + rank, 0) > 0) return;
  require(data != nullptr, name, " has no storage");
  Index stride = 1;
  for (int axis = rank - 1; axis >= std::max(0, rank - dense_axes); stride *= sizes[axis--]) {
    require(sizes[axis] == 1 || strides[axis] == stride, name, " must be contiguous");
  }
}

void check_lengths(const Index* lengths, Index count, Index limit, const char* name) {
  for (Index item = 0; lengths && item < count; ++item) {
    require(0 <= lengths[item] && lengths[item] <= limit, name, " must be from 0 to ", limit,
            ", but item ", item, " has ", lengths[item]);
  }
}

}  // namespace slr

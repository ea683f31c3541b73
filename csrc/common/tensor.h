// The view through which tensors reach the kernels, and the only place where one becomes a pointer.
#pragma once

#include <initializer_list>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "common/portable.h"

namespace slr {

// Raises ValueError in Python, with the parts joined as its message.
template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void refuse(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) refuse(parts...);
}

enum class DType { kFloat32, kFloat64, kInt32, kInt64, kOther };

template <class T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, float>) return DType::kFloat32;
  if (std::is_same_v<T, double>) return DType::kFloat64;
  if (std::is_same_v<T, std::int32_t>) return DType::kInt32;
  if (std::is_same_v<T, std::int64_t>) return DType::kInt64;
  return DType::kOther;
}

struct Device {
  int cuda_index = -1;     // -1 is the CPU
  void* stream = nullptr;  // torch's current stream on that GPU

  bool is_cuda() const { return cuda_index >= 0; }
};

using Shape = std::initializer_list<Index>;

// Borrowed from a torch tensor for the length of one call. Python's None gives an absent one.
struct Tensor {
  static constexpr int kMaxRank = 5;

  bool present = false;
  void* data = nullptr;
  int rank = 0;
  Index sizes[kMaxRank] = {};
  Index strides[kMaxRank] = {};
  DType dtype = DType::kOther;
  Device device;

  // The data, after checking that it is a contiguous array of T of this shape on this device.
  template <class T>
  T* dense(const char* name, const Device& on, Shape shape) const {
    check_dense(name, dtype_of<T>(), on, shape.begin(), shape.size());
    return static_cast<T*>(data);
  }

  template <class T>
  T* dense(const char* name, const Device& on, const std::vector<Index>& shape) const {
    check_dense(name, dtype_of<T>(), on, shape.data(), shape.size());
    return static_cast<T*>(data);
  }

  template <class T>
  T* dense_or_null(const char* name, const Device& on, Shape shape) const {
    return present ? dense<T>(name, on, shape) : nullptr;
  }

  // The data, after checking that it holds T on this device and that its last axis is contiguous.
  template <class T>
  T* rows(const char* name, const Device& on) const {
    check_strides(name, dtype_of<T>(), on, 1);
    return static_cast<T*>(data);
  }

  void require_rank(const char* name, int expected) const {
    require(present && rank == expected, name, " must have ", expected, " dimensions, not ", rank);
  }

 private:
  void check_dense(const char* name, DType expected, const Device& on, const Index* shape,
                   std::size_t axes) const;
  void check_strides(const char* name, DType expected, const Device& on, int dense_axes) const;
};

// Refuses lengths, in CPU memory, that lie outside [0, limit]. Null passes.
void check_lengths(const Index* lengths, Index count, Index limit, const char* name = "lengths");

// Calls body(float{}) or body(double{}), whichever the tensor holds.
template <class Body>
auto with_real_type(const char* name, const Tensor& tensor, Body&& body) {
  if (tensor.dtype == DType::kFloat64) return body(double{});
  require(tensor.dtype == DType::kFloat32, name, " must be a floating-point tensor");
  return body(float{});
}

}  // namespace slr

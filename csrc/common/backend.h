// Which kernels serve a device, given how the module was built.
#pragma once

#include "common/tensor.h"

namespace slr {

#ifdef SLR_WITH_CUDA
constexpr bool kCudaBuilt = true;
#else
constexpr bool kCudaBuilt = false;
#endif

// The test build that runs the CUDA sources on CPU tensors.
#ifdef SLR_CUDA_ON_HOST
constexpr bool kCudaOnHost = true;
#else
constexpr bool kCudaOnHost = false;
#endif

// Returns an empty string if this module's kernels can run on the current GPU, else the reason.
std::string probe_cuda();

// with_real_type for CUDA kernels. In a build without them the body is never instantiated.
template <class Body>
void with_cuda([[maybe_unused]] const Device& device, [[maybe_unused]] const char* name,
               [[maybe_unused]] const Tensor& typed, [[maybe_unused]] Body&& body) {
#ifdef SLR_WITH_CUDA
  require(device.is_cuda() || kCudaOnHost, "a CUDA kernel was given CPU tensors");
  with_real_type(name, typed, body);
#else
  throw std::runtime_error("slr_ext was built without CUDA: put nvcc on PATH and reinstall it");
#endif
}

}  // namespace slr

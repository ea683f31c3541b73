// Which kernels serve a call, given how the module was built.
#pragma once

#include "common/isa.h"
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

template <class Body>
void on_cpu(const Device& device, Body&& body) {
  require(!device.is_cuda(), "a CPU kernel was given CUDA tensors");
  with_isa(body);
}

// The body takes an `auto` that it ignores: that way a build without CUDA never instantiates it.
template <class Body>
void on_gpu(const Device& device, [[maybe_unused]] Body&& body) {
  require(device.is_cuda() || kCudaOnHost, "a CUDA kernel was given CPU tensors");
  if constexpr (kCudaBuilt) {
    body(0);
  } else {
    throw std::runtime_error("slr_ext was built without CUDA: put nvcc on PATH and reinstall it");
  }
}

struct Backend {
  bool cuda;
  int threads;  // for the CPU kernels

  template <class Cpu, class Cuda>
  void run(const Device& device, Cpu&& cpu_body, Cuda&& cuda_body) const {
    cuda ? on_gpu(device, cuda_body) : on_cpu(device, cpu_body);
  }
};

}  // namespace slr

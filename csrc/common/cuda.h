// What every CUDA source needs: the right device, checked launches and shared memory.
#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <stdexcept>
#include <string>

#include "common/tensor.h"

namespace slr {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

inline void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
}

// Makes a tensor's GPU current while it lives, and launches on torch's stream there.
class Gpu {
 public:
  explicit Gpu(const Device& device) : device_(device) {
    check_cuda(cudaGetDevice(&before_));
    check_cuda(cudaSetDevice(device.cuda_index));
  }
  Gpu(const Gpu&) = delete;
  ~Gpu() {
    if (before_ != device_.cuda_index) cudaSetDevice(before_);
  }

  Index max_shared_bytes() const {
    int bytes;
    check_cuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                      device_.cuda_index));
    return bytes;
  }

  template <class T>
  void clear(T* data, Index size) const {
    check_cuda(
        cudaMemsetAsync(data, 0, size * sizeof(T), static_cast<cudaStream_t>(device_.stream)));
  }

  struct Grid {
    Index blocks;
    int threads;
    Index shared_bytes = 0;
  };

  template <class Params>
  void launch(void (*kernel)(Params), Grid grid, Params params) const {
    if (grid.blocks == 0) return;
    require(grid.blocks <= INT_MAX, "the input is too large for one CUDA launch");
    if (grid.shared_bytes > 48 << 10) {
      // Always the most there is: another thread may be about to launch this kernel with more.
      check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      static_cast<int>(max_shared_bytes())));
    }
    void* arguments[] = {&params};
    check_cuda(cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(grid.blocks)),
                                dim3(grid.threads), arguments, grid.shared_bytes,
                                static_cast<cudaStream_t>(device_.stream)));
  }

 private:
  Device device_;
  int before_ = 0;
};

__device__ __forceinline__ Index global_thread() {
  return Index{blockIdx.x} * blockDim.x + threadIdx.x;
}

// Every lane gets the result.
template <class T, class Combine>
__device__ __forceinline__ T warp_fold(T value, Combine combine) {
  SLR_UNROLL
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

template <class T>
__device__ __forceinline__ T warp_sum(T value) {
  return warp_fold(value, [](T a, T b) { return a + b; });
}

// The block's Grid::shared_bytes. Kernels declare no other shared memory.
template <class T>
__device__ __forceinline__ T* shared_memory() {
#ifdef __CUDACC__
  extern __shared__ __align__(32) char block_memory[];
#endif
  return reinterpret_cast<T*>(block_memory);
}

}  // namespace slr

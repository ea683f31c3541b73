// Stands in for the CUDA runtime, so that g++ compiles the .cu files and they run under sanitizers.
//
// Blocks run one at a time, in shuffled order. A block's threads are fibers. Each warp runs as far
// ahead as barriers allow, its lanes in shuffled order, so a missing barrier gives wrong values;
// threads that wait at different barriers abort. Shared memory starts as NaN and is exactly as
// large as the launch asked for. Races between blocks, streams and speed are not modelled.
#pragma once

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <numeric>
#include <random>
#include <set>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;
inline char* block_memory;

namespace on_host {

constexpr int kWarp = 32;
constexpr int kMaxShared = 227 << 10;  // an H100's

enum class Status { kRunning, kAtWarpBarrier, kAtBlockBarrier, kDone };

struct Fiber {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(48 << 10);
  Status status;
  int barrier_line;
  unsigned exchanges;
  std::uint64_t offered[2];  // two, as a lane may offer its next value before this one is read
};

inline std::mutex one_launch_at_a_time;
inline std::mt19937 random_order;
inline std::set<const void*> kernels_with_large_shared;
inline std::deque<Fiber> fibers;
inline std::function<void()> kernel;
inline ucontext_t scheduler;
inline const void* scheduler_stack;
inline std::size_t scheduler_stack_size;

[[noreturn]] inline void fail(const char* problem, int line) {
  std::fprintf(stderr, "CUDA on host: %s at line %d, block %u\n", problem, line, blockIdx.x);
  std::abort();
}

inline void wait(Status status, int line) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.status = status;
  fiber.barrier_line = line;
  void* frames = nullptr;
  __sanitizer_start_switch_fiber(status == Status::kDone ? nullptr : &frames, scheduler_stack,
                                 scheduler_stack_size);
  swapcontext(&fiber.context, &scheduler);
  __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
}

inline void start() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_size);
  kernel();
  wait(Status::kDone, 0);
}

inline void resume(unsigned thread) {
  Fiber& fiber = fibers[thread];
  threadIdx = thread;
  void* frames = nullptr;
  __sanitizer_start_switch_fiber(&frames, fiber.stack.data(), fiber.stack.size());
  swapcontext(&scheduler, &fiber.context);
  __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
}

inline std::vector<unsigned> shuffled(unsigned begin, unsigned end) {
  std::vector<unsigned> order(end - begin);
  std::iota(order.begin(), order.end(), begin);
  std::shuffle(order.begin(), order.end(), random_order);
  return order;
}

// Where threads [begin, end) have all stopped.
inline Status common_status(unsigned begin, unsigned end) {
  for (unsigned thread = begin; thread < end; ++thread) {
    if (fibers[thread].status != fibers[begin].status ||
        fibers[thread].barrier_line != fibers[begin].barrier_line) {
      fail("divergent barrier", std::max(fibers[thread].barrier_line, fibers[begin].barrier_line));
    }
  }
  return fibers[begin].status;
}

inline void run_block() {
  const unsigned threads = blockDim.x;
  if (fibers.size() < threads) fibers.resize(threads);
  for (unsigned thread = 0; thread < threads; ++thread) {
    Fiber& fiber = fibers[thread];
    fiber.exchanges = 0;
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
    makecontext(&fiber.context, start, 0);
  }
  do {
    for (const unsigned warp : shuffled(0, (threads + kWarp - 1) / kWarp)) {
      const unsigned begin = warp * kWarp, end = std::min(begin + kWarp, threads);
      do {
        for (const unsigned thread : shuffled(begin, end)) resume(thread);
      } while (common_status(begin, end) == Status::kAtWarpBarrier);
    }
  } while (common_status(0, threads) == Status::kAtBlockBarrier);
}

template <class T>
T exchange(unsigned mask, T value, unsigned from_lane, int line) {
  const unsigned source = threadIdx.x / kWarp * kWarp + from_lane;
  if (mask != ~0u || source >= blockDim.x) fail("a shuffle needs a whole warp", line);
  const unsigned parity = fibers[threadIdx.x].exchanges++ % 2;
  std::memcpy(&fibers[threadIdx.x].offered[parity], &value, sizeof value);
  wait(Status::kAtWarpBarrier, line);
  std::memcpy(&value, &fibers[source].offered[parity], sizeof value);
  return value;
}

}  // namespace on_host

#define __syncthreads() on_host::wait(on_host::Status::kAtBlockBarrier, __LINE__)
#define __syncwarp() on_host::wait(on_host::Status::kAtWarpBarrier, __LINE__)
#define __shfl_xor_sync(mask, value, distance) \
  on_host::exchange(mask, value, (threadIdx.x % on_host::kWarp) ^ (distance), __LINE__)

inline int atomicAdd(int* counter, int amount) {
  return std::exchange(*counter, *counter + amount);
}

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
enum { cudaDevAttrMaxSharedMemoryPerBlockOptin, cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = void*;

inline const char* cudaGetErrorString(cudaError_t) { return "invalid launch configuration"; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaMemsetAsync(void* data, int byte, std::size_t size, cudaStream_t) {
  return std::memset(data, byte, size), cudaSuccess;
}
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) { return *device = -1, cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* value, int, int) {
  return *value = on_host::kMaxShared, cudaSuccess;
}

template <class Params>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Params), int, int) {
  const std::lock_guard<std::mutex> guard(on_host::one_launch_at_a_time);
  on_host::kernels_with_large_shared.insert(reinterpret_cast<const void*>(kernel));
  return cudaSuccess;
}

template <class Params>
cudaError_t cudaLaunchKernel(void (*kernel)(Params), dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t) {
  const std::lock_guard<std::mutex> guard(on_host::one_launch_at_a_time);
  const bool large = on_host::kernels_with_large_shared.count(reinterpret_cast<void*>(kernel));
  if (grid.x == 0 || block.x == 0 || block.x > 1024 || sizeof(Params) > 4096 ||
      shared_bytes > std::size_t(large ? on_host::kMaxShared : 48 << 10)) {
    return cudaErrorInvalidConfiguration;
  }
  gridDim = grid;
  blockDim = block;
  on_host::kernel = [&] { kernel(*static_cast<Params*>(arguments[0])); };
  for (const unsigned index : on_host::shuffled(0, grid.x)) {
    std::vector<char> shared(shared_bytes, '\xff');
    block_memory = shared.data();
    blockIdx = index;
    on_host::run_block();
  }
  return cudaSuccess;
}

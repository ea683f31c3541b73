// Running CPU kernels on torch's OpenMP threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "common/buffer.h"

namespace slr {

// Part `part` of [0, size) cut into `parts` nearly equal runs of whole `grain`s.
struct Range {
  Index begin, end;

  Index size() const { return end - begin; }

  static Range share(Index size, Index part, Index parts, Index grain = 1) {
    const Index grains = ceil_div(size, grain);
    return {std::min(size, grains * part / parts * grain),
            std::min(size, grains * (part + 1) / parts * grain)};
  }
};

// Vanishing gradients pass through the subnormal range, where x86 arithmetic can be 100x slower.
class FlushSubnormals {
#ifdef __x86_64__
 public:
  FlushSubnormals() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(before_); }

 private:
  const unsigned before_ = _mm_getcsr();
#endif
};

// For waits of well under a microsecond; yields when there turn out to be more threads than cores.
class alignas(kCacheLine) SpinBarrier {
 public:
  void wait(int parties) {
    if (parties == 1) return;
    const Index ticket = arrivals_.fetch_add(1, std::memory_order_acq_rel);
    const Index complete = round_up(ticket + 1, parties);
    for (Index spins = 0; arrivals_.load(std::memory_order_acquire) < complete; ++spins) {
      if (spins > 2000) std::this_thread::yield();
#ifdef __x86_64__
      _mm_pause();
#endif
    }
  }

 private:
  std::atomic<Index> arrivals_{0};
};

// Runs body(0) ... body(count - 1) at the same time, so that they may wait for each other. Returns
// false, having run none, if OpenMP grants fewer threads. The body must not throw.
template <class Body>
[[nodiscard]] bool run_together(int count, Body&& body) {
  if (count == 1) return body(0), true;
  bool granted = false;
#ifdef _OPENMP
#pragma omp parallel num_threads(count)
  if (omp_get_num_threads() == count) {
    if (omp_get_thread_num() == 0) granted = true;
    body(omp_get_thread_num());
  }
#endif
  return granted;
}

// Runs independent body(0) ... body(count - 1). Rethrows the exception of the lowest that failed.
template <class Body>
void parallel_for(Index count, int threads, Body&& body) {
  if (threads <= 1 || count <= 1) {
    for (Index task = 0; task < count; ++task) body(task);
    return;
  }
  std::exception_ptr failure;
  Index failed_task = count;
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (Index task = 0; task < count; ++task) {
    try {
      body(task);
    } catch (...) {
#pragma omp critical(slr_failure)
      if (task < failed_task) {
        failed_task = task;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

// How many of `threads` are worth waking for this many multiply-adds.
inline int threads_for(double work, int threads) {
  constexpr double kWorkPerThread = 2e5;
  return static_cast<int>(std::clamp<double>(work / kWorkPerThread, 1, std::max(threads, 1)));
}

}  // namespace slr

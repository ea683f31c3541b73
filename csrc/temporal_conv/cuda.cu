// What surrounds the temporal unit's matrix products on the GPU. Neighbouring threads take
// neighbouring channels, and sums go to partial results that torch adds, so there are no atomics.
#include "common/cuda.h"
#include "temporal_conv/conv.h"
#include "temporal_conv/norm.h"

namespace slr::temporal {
namespace {

constexpr int kThreads = 128;

// A thread per frame and channel. Tap j of a frame's window is the frame j - taps / 2 after it.
template <class T, bool kAdjoint>
__global__ void __launch_bounds__(kThreads) unfold(const Windows<T> w) {
  const Index element = global_thread(), row = element / w.channels, steps = w.lengths.limit;
  if (row >= w.batch * steps) return;
  const Index channel = element % w.channels, time = row % steps, length = w.lengths[row / steps];
  T sum = 0;
  for (Index tap = 0; tap < w.taps; ++tap) {
    const Index shift = kAdjoint ? w.taps / 2 - tap : tap - w.taps / 2;
    const bool inside = time < length && time + shift >= 0 && time + shift < length;
    if constexpr (kAdjoint) {
      if (inside) sum += w.windows[((row + shift) * w.taps + tap) * w.channels + channel];
    } else {
      w.windows[(row * w.taps + tap) * w.channels + channel] =
          inside ? w.frames[element + shift * w.channels] : 0;
    }
  }
  if constexpr (kAdjoint) w.frames[element] = sum;
}

// A thread per run of frames and channel.
template <NormPass kPass, class T>
__global__ void __launch_bounds__(kThreads) normalise(const Norm<T> norm) {
  const Index channels = norm.channels, run = global_thread() / channels;
  if (run >= norm.batch * norm.runs()) return;
  const Index channel = global_thread() % channels, item = run / norm.runs();
  const Index first = run % norm.runs() * kRunFrames, length = norm.lengths[item];
  T coefficients[kCoefficients];
  SLR_UNROLL
  for (int i = 0; i < kCoefficients; ++i)
    coefficients[i] = norm.coefficients[i * channels + channel];

  constexpr int kTogether = 8;  // frames whose loads are in flight at once
  Terms<T> totals = {};
  for (Index start = first; start < first + kRunFrames; start += kTogether) {
    T x[kTogether] = {}, dy[kTogether] = {};
    SLR_UNROLL
    for (int i = 0; i < kTogether; ++i) {
      if (start + i >= length) break;
      x[i] = norm.x[(item * norm.lengths.limit + start + i) * channels + channel];
      if (norm.dy) dy[i] = norm.dy[(item * norm.y_steps + start + i) * channels + channel];
    }
    SLR_UNROLL
    for (int i = 0; i < kTogether; ++i) {
      const Terms<T> terms =
          start + i < length ? norm_terms<kPass>(coefficients, x[i], dy[i]) : Terms<T>{};
      totals = {totals.first + terms.first, totals.second + terms.second};
      if (!sums(kPass) && start + i < norm.out_steps()) {
        norm.out[(item * norm.out_steps() + start + i) * channels + channel] = terms.first;
      }
    }
  }
  if (sums(kPass)) {
    norm.out[2 * run * channels + channel] = totals.first;
    norm.out[(2 * run + 1) * channels + channel] = totals.second;
  }
}

}  // namespace

template <class T>
void unfold_cuda(const Windows<T>& windows, bool adjoint, const Device& device) {
  const Index threads = windows.batch * windows.lengths.limit * windows.channels;
  Gpu(device).launch(adjoint ? unfold<T, true> : unfold<T, false>,
                     {ceil_div(threads, kThreads), kThreads}, windows);
}

template <class T>
void norm_cuda(const Norm<T>& norm, const Device& device) {
  const Gpu::Grid grid{ceil_div(norm.batch * norm.runs() * norm.channels, kThreads), kThreads};
  with_pass(norm.pass, [&](auto pass) {
    Gpu(device).launch(normalise<decltype(pass)::value, T>, grid, norm);
  });
}

template void unfold_cuda(const Windows<float>&, bool, const Device&);
template void unfold_cuda(const Windows<double>&, bool, const Device&);
template void norm_cuda(const Norm<float>&, const Device&);
template void norm_cuda(const Norm<double>&, const Device&);

}  // namespace slr::temporal

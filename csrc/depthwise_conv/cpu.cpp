// The depthwise convolution on the CPU: threads share rows, and vectors run across channels.
#include "common/simd.h"
#include "common/threads.h"
#include "depthwise_conv/taps.h"

namespace slr::SLR_ISA {
namespace {

using namespace depthwise;

template <class T, class Count>
struct Lanes {
  using Value = Vec<T>;
  Index channel;
  Count count;

  SLR_INLINE Value read(const T* pixel) const { return load(pixel + channel, count); }
  SLR_INLINE void write(T* pixel, Value value) const { store(pixel + channel, value, count); }
};

template <class T, class Body>
SLR_INLINE void for_each_lanes(Index channels, Body&& body) {
  for_each_vector<T>(channels, [&](Index channel, auto count) SLR_INLINE_LAMBDA {
    body(Lanes<T, decltype(count)>{channel, count});
  });
}

// Tasks go through time before height, so that six of a row's nine sources are still in cache.
Index row_of(Index task, Index frames, Index height) {
  const Index clip = task / (frames * height);
  return (clip * frames + task % frames) * height + task / frames % height;
}

// Asks for as many values of the rows that the `next` task reads first as a tile goes through.
// The hardware does not foresee a tile's strides.
template <int kWide, class T, int kStride>
SLR_INLINE void prefetch(const Sources<T, kStride, false>& next, Index offset) {
  for (int tap = 9 - kStride; tap < 9; ++tap) {
    if (!next.rows[tap]) continue;
    for (Index at = 0; at < kWide * kLanes<T> * kStride; at += kCacheLine / sizeof(T)) {
      __builtin_prefetch(next.rows[tap] + offset * kStride + at, 0, 2);
    }
  }
}

// Covers the row from `first` with as many whole tiles as fit, and returns where they end.
template <int kWide, class T, int kStride, bool kBack>
Index tiles(const Convolution<T> c, const Sources<T, kStride, kBack> sources,
            const Sources<T, kStride, kBack>& next, T* out, Index first) {
  for (; first + kWide <= (kBack ? c.x : c.y).width; first += kWide) {
    for_each_lanes<T>(c.channels, [&](auto lanes) SLR_INLINE_LAMBDA {
      convolve<kWide, false>(c, sources, out, first, lanes);
      if constexpr (!kBack) prefetch<kWide>(next, first * c.channels + lanes.channel * kWide);
    });
  }
  return first;
}

template <int kStride, bool kBack, class T>
void convolve_rows(const Convolution<T>& c, int threads) {
  const Video<T>& to = kBack ? c.x : c.y;
  const auto row = [&](Index task) { return row_of(task, c.frames, to.height); };
  prefer_huge_pages(to.data, c.rows(to) * to.width * c.channels);
  parallel_for(threads, threads, [&](Index thread) {
    const FlushSubnormals flush;
    const Range own = Range::share(c.rows(to), thread, threads);
    for (Index task = own.begin; task < own.end; ++task) {
      const Sources<T, kStride, kBack> sources(c, row(task)),
          next(c, row(std::min(task + 1, own.end - 1)));
      T* out = c.row(to, row(task));
      Index done = tiles<6>(c, sources, next, out, 0);
      done = tiles<(kBack && kStride == 2 ? 2 : 3)>(c, sources, next, out, done);
      tiles<1>(c, sources, next, out, done);
    }
  });
}

template <int kStride, class T>
void correlate_part(const Convolution<T> c, Index part) {
  const FlushSubnormals flush;
  T* totals = c.weights + part * kTaps * c.channels;
  std::fill_n(totals, kTaps * c.channels, T{});
  const Range own = Range::share(c.rows(c.y), part, c.parts);
  for (Index task = own.begin; task < own.end; ++task) {
    const Index row = row_of(task, c.frames, c.y.height);
    const Sources<T, kStride, false> sources(c, row);
    for (int time = 0; time < 3; ++time) {
      if (!sources.rows[3 * time + 1]) continue;
      for_each_lanes<T>(c.channels, [&](auto lanes) SLR_INLINE_LAMBDA {
        Vec<T> sums[9] = {};
        correlate(c, sources, time, c.row(c.y, row), sums, lanes);
        SLR_UNROLL
        for (int tap = 0; tap < 9; ++tap) {
          T* total = totals + (9 * time + tap) * c.channels;
          lanes.write(total, lanes.read(total) + sums[tap]);
        }
      });
    }
  }
}

template <int kStride, class T>
void run_pass(const Convolution<T>& c, int threads) {
  if (c.pass == Pass::kForward) return convolve_rows<kStride, false>(c, threads);
  if (c.pass == Pass::kInputGradient) return convolve_rows<kStride, true>(c, threads);
  parallel_for(c.parts, threads, [&](Index part) { correlate_part<kStride>(c, part); });
}

}  // namespace
}  // namespace slr::SLR_ISA

namespace slr::depthwise {

template <Isa, class T>
void convolve_cpu(const Convolution<T>& c, int threads) {
  threads = threads_for(double(c.rows(c.y)) * c.y.width * c.channels * kTaps, threads);
  c.stride == 1 ? SLR_ISA::run_pass<1>(c, threads) : SLR_ISA::run_pass<2>(c, threads);
}

template void convolve_cpu<Isa::SLR_ISA>(const Convolution<float>&, int);
template void convolve_cpu<Isa::SLR_ISA>(const Convolution<double>&, int);

}  // namespace slr::depthwise

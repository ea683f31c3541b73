// Vectors of the instruction set this file is being compiled for. The build defines SLR_ISA, and
// all code that depends on it lives in a namespace of that name so that the copies stay apart.
#pragma once

#include <cstring>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "common/isa.h"
#include "common/portable.h"

namespace slr::SLR_ISA {

constexpr Isa kIsa = Isa::SLR_ISA;
constexpr int kVectorBytes = kIsa == Isa::avx512 ? 64 : kIsa == Isa::avx2 ? 32 : 16;
#ifdef __aarch64__
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = kIsa == Isa::avx512 ? 32 : 16;
#endif

template <class T>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kVectorBytes)));
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
};

template <class T>
using Vec = typename VectorOf<T>::Type;

// Integers as wide as T: what comparing two Vec<T> gives.
template <class T>
using Bits = decltype(Vec<T>{} < Vec<T>{});

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T>
SLR_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};  // unlike adding zero, this is exact for -0 and so compiles to nothing
}

// Loads and stores take either Whole or a smaller number of leading lanes to touch.
struct Whole {};

template <class T>
SLR_INLINE Vec<T> load(const T* from, Whole = {}) {
  return *reinterpret_cast<const typename VectorOf<T>::Unaligned*>(from);
}

template <class T>
SLR_INLINE void store(T* to, Vec<T> value, Whole = {}) {
  *reinterpret_cast<typename VectorOf<T>::Unaligned*>(to) = value;
}

// Copies less than one vector in fixed-size pieces, which avoids a call to memcpy.
template <class T>
SLR_INLINE void copy_lanes(T* to, const T* from, int count) {
  SLR_UNROLL
  for (int piece = kLanes<T> / 2; piece > 0; piece /= 2) {
    if (count & piece) {
      std::memcpy(to, from, piece * sizeof(T));
      to += piece;
      from += piece;
    }
  }
}

// The lanes from `count` on are zero.
template <class T>
SLR_INLINE Vec<T> load(const T* from, int count) {
  [[maybe_unused]] const int words = count * (sizeof(T) / 4);
#if defined(__AVX512F__)
  return (Vec<T>)_mm512_maskz_loadu_ps((1u << words) - 1, from);
#elif defined(__AVX2__)
  const auto wanted = Vec<std::int32_t>{0, 1, 2, 3, 4, 5, 6, 7} < words;
  return (Vec<T>)_mm256_maskload_ps(reinterpret_cast<const float*>(from), (__m256i)wanted);
#else
  T lanes[kLanes<T>] = {};
  copy_lanes(lanes, from, count);
  return load(lanes);
#endif
}

template <class T>
SLR_INLINE void store(T* to, Vec<T> value, int count) {
#ifdef __AVX512F__
  _mm512_mask_storeu_ps(to, (1u << count * (sizeof(T) / 4)) - 1, (__m512)value);
#else  // AVX2 has a masked store, but it is slow on AMD
  T lanes[kLanes<T>];
  store(lanes, value);
  copy_lanes(to, lanes, count);
#endif
}

// Zeroes the lanes that a load of as many lanes would not touch.
template <class V>
SLR_INLINE V keep(V value, Whole) {
  return value;
}

template <class V>
SLR_INLINE V keep(V value, int count) {
  V lane_numbers = {};
  for (unsigned lane = 0; lane < sizeof value / sizeof value[0]; ++lane) lane_numbers[lane] = lane;
  return lane_numbers < static_cast<std::remove_reference_t<decltype(value[0])>>(count) ? value
                                                                                        : V{};
}

// Calls body(offset, Whole{}) for each whole vector in [0, size), then body(offset, count).
template <class T, class Body>
SLR_INLINE void for_each_vector(Index size, Body&& body) {
  Index at = 0;
  for (; at + kLanes<T> <= size; at += kLanes<T>) body(at, Whole{});
  if (at < size) body(at, static_cast<int>(size - at));
}

template <class T>
void add_to(T* total, const T* part, Index size) {
  for_each_vector<T>(size, [=](Index at, auto lanes) SLR_INLINE_LAMBDA {
    store(total + at, load(total + at, lanes) + load(part + at, lanes), lanes);
  });
}

// Both return `value` where it is NaN.
template <class V>
SLR_INLINE V at_most(V value, V limit) {
  return limit < value ? limit : value;
}

template <class V>
SLR_INLINE V at_least(V value, V limit) {
  return limit > value ? limit : value;
}

// Lane i of the result is lane Source{}(i, lanes) of a followed by b.
template <class Source, class V, int... kLane>
SLR_INLINE V shuffle_lanes(V a, V b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Source{}(kLane, sizeof...(kLane))...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Source{}(kLane, sizeof...(kLane))...});
#endif
}

template <class V, class Source>
SLR_INLINE V shuffle(V a, V b, Source) {
  return shuffle_lanes<Source>(a, b, std::make_integer_sequence<int, sizeof a / sizeof a[0]>{});
}

// Takes the even (or odd) blocks of kBlock lanes from a and b in turn.
template <int kBlock, bool kOdd, class V>
SLR_INLINE V interleave(V a, V b) {
  return shuffle(a, b, [](int i, int lanes) {
    return (i & kBlock ? lanes + i - kBlock : i) + (kOdd ? kBlock : 0);
  });
}

// Separates 2·kLanes values into those at even and at odd places. Shuffles within 16 bytes are the
// cheap ones, so the pairs come out in an order of their own.
template <class T>
struct Pairs {
  static constexpr int kHalf = 8 / sizeof(T), kCount = kLanes<T>;

  static constexpr int pair_in(int lane) {
    return lane / kHalf % 2 * (kCount / 2) + lane / (2 * kHalf) * kHalf + lane % kHalf;
  }
  static constexpr int lane_of(int pair) {
    return pair % (kCount / 2) / kHalf * (2 * kHalf) + pair / (kCount / 2) * kHalf + pair % kHalf;
  }

  static SLR_INLINE void read(const T* from, Vec<T> (&pairs)[2]) {
    const Vec<T> a = load(from), b = load(from + kCount);
    pairs[0] = shuffle(a, b, [](int i, int) { return 2 * pair_in(i); });
    pairs[1] = shuffle(a, b, [](int i, int) { return 2 * pair_in(i) + 1; });
  }
  static SLR_INLINE void write(T* to, const Vec<T> (&pairs)[2]) {
    store(to,
          shuffle(pairs[0], pairs[1], [](int i, int) { return lane_of(i / 2) + i % 2 * kCount; }));
    store(to + kCount, shuffle(pairs[0], pairs[1], [](int i, int) {
            return lane_of((i + kCount) / 2) + i % 2 * kCount;
          }));
  }

  // For arrays with one value per pair.
  static SLR_INLINE Vec<T> read_each(const T* from) {
    return shuffle(load(from), load(from), [](int i, int) { return pair_in(i); });
  }
  static SLR_INLINE void write_each(T* to, Vec<T> values) {
    store(to, shuffle(values, values, [](int i, int) { return lane_of(i); }));
  }
};

// Transposes a square of kLanes vectors in place.
template <class T, int kBlock = kLanes<T> / 2>
SLR_INLINE void transpose(Vec<T>* rows) {
  SLR_UNROLL
  for (int row = 0; row < kLanes<T>; ++row) {
    if (row & kBlock) continue;
    const Vec<T> a = rows[row], b = rows[row + kBlock];
    rows[row] = interleave<kBlock, false>(a, b);
    rows[row + kBlock] = interleave<kBlock, true>(a, b);
  }
  if constexpr (kBlock > 1) transpose<T, kBlock / 2>(rows);
}

// Lane i of the result is the sum of all lanes of rows[i]. Overwrites the rows.
template <class T, int kBlock = kLanes<T> / 2>
SLR_INLINE Vec<T> sum_each(Vec<T>* rows) {
  SLR_UNROLL
  for (int row = 0; row < kBlock; ++row) {
    const Vec<T> a = rows[row], b = rows[row + kBlock];
    rows[row] = interleave<kBlock, false>(a, b) + interleave<kBlock, true>(a, b);
  }
  if constexpr (kBlock > 1) return sum_each<T, kBlock / 2>(rows);
  return rows[0];
}

// Folds the lanes of a vector with `combine`, which takes and returns vectors.
template <class T, int kBlock = kLanes<T> / 2, class Combine>
SLR_INLINE T fold(Vec<T> value, Combine combine) {
  value = combine(value, interleave<kBlock, true>(value, value));
  if constexpr (kBlock > 1) return fold<T, kBlock / 2>(value, combine);
  return value[0];
}

// Bit i is set where lane i of a comparison of float vectors is true.
SLR_INLINE unsigned lanes_set(Bits<float> mask) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask((__m512i)mask);
#elif defined(__AVX2__)
  return _mm256_movemask_ps((__m256)mask);
#else
  Bits<float> weights = {};
  for (int lane = 0; lane < kLanes<float>; ++lane) weights[lane] = 1 << lane;
  return fold<std::int32_t>(mask & weights, [](auto a, auto b) { return a | b; });
#endif
}

}  // namespace slr::SLR_ISA

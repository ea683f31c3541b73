// The maths of Lp-pooling, for one window. Both devices compile it.
//
//   y = (Σ w·|x|^p)^(1/p) = m·(Σ w·(|x|/m)^p)^(1/p),  where m is the largest |x|
//   dx = dy · w · sign(x) · (|x|/y)^(p-1),  and 0 where x is
//
// Dividing by m first is what keeps the powers from overflowing or vanishing.
#pragma once

#include <limits>

#include "common/isa.h"
#include "common/tensor.h"

namespace slr::lp_pool {

// kWhole is p = 3 or 4, which multiplies where kGeneral takes logarithms.
enum class Norm { kOne, kTwo, kWhole, kGeneral, kLargest };

// Images are (height, width, channels); a contiguous NCHW tensor is N·C images of one channel.
template <class T>
struct Pooling {
  Index images, channels;
  int height, width, out_height, out_width;
  int window_height, window_width, stride_y, stride_x;
  Norm norm;
  T p;
  bool tanh;         // of x, before all else
  const T* weights;  // (window_height, window_width), or null for ones
  const T* x;
  T* y;         // the forward pass writes it and the backward pass reads it
  const T* dy;  // null in the forward pass
  T* dx;

  SLR_INLINE bool two_by_two() const { return window_height == 2 && window_width == 2; }
  SLR_INLINE bool overlaps() const { return window_height > stride_y || window_width > stride_x; }
  // Whether every input lies in exactly one window.
  SLR_INLINE bool tiles_exactly() const {
    return window_height == stride_y && window_width == stride_x &&
           out_height * stride_y == height && out_width * stride_x == width;
  }
};

// kSide is the window's side if it is a square known at compile time, and otherwise 0.
template <class Math, int kSide>
struct Window {
  using T = typename Math::Real;
  using V = typename Math::V;
  static constexpr T kTiny = std::numeric_limits<T>::min();
  static constexpr T kHuge = std::numeric_limits<T>::max();

  Norm norm;
  T p;
  int height, width;
  const T* weights;

  SLR_INLINE Window(const Pooling<T>& pooling, Norm norm)
      : norm(norm),
        p(pooling.p),
        height(kSide ? kSide : pooling.window_height),
        width(kSide ? kSide : pooling.window_width),
        weights(pooling.weights) {}

  // read(row, column) gives an input.
  template <class Read>
  SLR_INLINE V pool(Read read) const {
    if (norm == Norm::kOne)
      return weighted_sum(read, [](V x) SLR_INLINE_LAMBDA { return Math::abs(x); });
    const V largest = largest_of(read);
    if (norm == Norm::kLargest) return largest;
    if (norm != Norm::kGeneral) {
      const auto norm_of = [&](auto scaled) SLR_INLINE_LAMBDA {
        const V sum = weighted_sum(
            read, [&](V x) SLR_INLINE_LAMBDA { return whole_power(scaled(Math::abs(x)), 0); });
        return norm == Norm::kTwo ? Math::sqrt(sum)
               : p == 3           ? Math::cbrt(sum)
                                  : Math::sqrt(Math::sqrt(sum));
      };
      // Ordinary magnitudes need no scaling, and so need not wait for the division.
      if (Math::all((largest < T(1e6)) & ((largest > T(1e-6)) | (largest == 0)))) {
        return norm_of([](V x) SLR_INLINE_LAMBDA { return x; });
      }
      const V scale = Math::clamp(largest, kTiny, 1 / kTiny), inverse = 1 / scale;
      const V scaled = norm_of([&](V x) SLR_INLINE_LAMBDA { return x * inverse; });
      return largest <= kHuge ? scale * scaled : largest;
    }
    const auto power = [&](V x) SLR_INLINE_LAMBDA { return Math::pow(Math::abs(x) / largest, p); };
    // In two halves, because for a small p the whole factor can overflow where y does not.
    const V half = Math::pow(weighted_sum(read, power), T(0.5) / p);
    return largest <= kHuge ? largest * half * half : largest;
  }

  // Calls write(row, column, gradient) for each input.
  template <class Read, class Write>
  SLR_INLINE void differentiate(Read read, V y, V dy, Write write) const {
    dy = y == y ? dy : y;
    if (norm == Norm::kLargest) {  // equal inputs share the gradient
      const V largest = largest_of(read);
      V ties = {};
      for_each_input([&](int row, int column) SLR_INLINE_LAMBDA {
        ties += Math::abs(read(row, column)) < largest ? V{} : V{} + 1;
      });
      y = largest;
      dy /= ties;
    }
    for_each_input([&](int row, int column) SLR_INLINE_LAMBDA {
      const V x = read(row, column), magnitude = Math::abs(x);
      V slope = V{} + 1;
      if (norm == Norm::kLargest) slope = magnitude < y ? V{} : slope;
      if (norm == Norm::kTwo || norm == Norm::kWhole)
        slope = y > 0 ? whole_power(magnitude / y, 1) : V{};
      if (norm == Norm::kGeneral) slope = Math::pow(magnitude / y, p - 1);
      if (norm != Norm::kLargest && weights) slope *= weights[row * width + column];
      write(row, column, x == 0 ? V{} : Math::copysign(slope, x) * dy);
    });
  }

  template <class Body>
  SLR_INLINE void for_each_input(Body body) const {
    if constexpr (kSide > 0) {
      SLR_UNROLL
      for (int at = 0; at < kSide * kSide; ++at) body(at / kSide, at % kSide);
    } else {
      for (int row = 0; row < height; ++row) {
        for (int column = 0; column < width; ++column) body(row, column);
      }
    }
  }

 private:
  // x^(p - less), for kTwo and kWhole.
  SLR_INLINE V whole_power(V x, int less) const {
    V power = less ? x : x * x;
    if (norm == Norm::kTwo) return power;
    return p == 3 ? power * x : power * (x * x);
  }

  template <class Read>
  SLR_INLINE V largest_of(Read read) const {
    V largest = {};
    for_each_input([&](int row, int column) SLR_INLINE_LAMBDA {
      largest = Math::larger_magnitude(Math::abs(read(row, column)), largest);
    });
    return largest;
  }

  template <class Read, class Term>
  SLR_INLINE V weighted_sum(Read read, Term term) const {
    V sum = {};
    for_each_input([&](int row, int column) SLR_INLINE_LAMBDA {
      sum += term(read(row, column)) * (weights ? weights[row * width + column] : T{1});
    });
    return sum;
  }
};

// Each runs the backward pass if `dy` is set, and the forward pass otherwise.
template <Isa, class T>
void pool_cpu(const Pooling<T>& pooling, int threads);
template <class T>
void pool_cuda(const Pooling<T>& pooling, const Device& device);

}  // namespace slr::lp_pool

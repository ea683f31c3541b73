// Scratch memory for CPU kernels.
#pragma once

#include <memory>
#include <new>

#include "common/portable.h"

namespace slr {

constexpr Index kCacheLine = 64;

// An uninitialised array that starts on a cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index size = 0) : memory_(size ? new char[bytes_for(size)] : nullptr) {}

  T* data() const {
    return reinterpret_cast<T*>(round_up(reinterpret_cast<Index>(memory_.get()), kCacheLine));
  }

 private:
  // Aligned by hand: glibc's aligned allocation fragments the heap and so faults in fresh pages.
  static std::size_t bytes_for(Index size) {
    Index bytes;
    if (__builtin_mul_overflow(size, sizeof(T), &bytes) || bytes < 0) throw std::bad_alloc();
    return static_cast<std::size_t>(bytes) + kCacheLine - 1;
  }

  std::unique_ptr<char[]> memory_;
};

// A row pitch of an odd number of cache lines, so that a column does not crowd one cache set.
template <class T>
constexpr Index spread_pitch(Index width) {
  constexpr Index kLine = kCacheLine / sizeof(T);
  return (ceil_div(width, kLine) | 1) * kLine;
}

}  // namespace slr

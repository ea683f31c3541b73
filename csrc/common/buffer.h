// Scratch memory for CPU kernels.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>

#include "common/portable.h"

namespace slr {

constexpr Index kCacheLine = 64;

// Call before filling fresh memory: small pages can cost more in faults than the kernel's work.
template <class T>
void prefer_huge_pages([[maybe_unused]] T* data, [[maybe_unused]] Index size) {
#ifdef MADV_HUGEPAGE
  constexpr Index kHugePage = 2 << 20;
  const Index first = round_up(reinterpret_cast<Index>(data), kHugePage);
  const Index bytes =
      (reinterpret_cast<Index>(data) + size * Index{sizeof(T)} - first) / kHugePage * kHugePage;
  if (data && bytes > 0) madvise(reinterpret_cast<void*>(first), bytes, MADV_HUGEPAGE);
#endif
}

struct Scratch {
  std::unique_ptr<char[]> memory;
  std::size_t bytes = 0;
};

// Each thread keeps up to 4 MiB of returned blocks, which malloc would hand back to the system.
Scratch take_scratch(std::size_t bytes);
void return_scratch(Scratch block) noexcept;

// An uninitialised array that starts on a cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index size = 0) : block_(size ? take_scratch(bytes_for(size)) : Scratch{}) {}
  Buffer(Buffer&&) = default;
  ~Buffer() {
    if (block_.memory) return_scratch(std::move(block_));
  }

  T* data() const {
    return reinterpret_cast<T*>(round_up(reinterpret_cast<Index>(block_.memory.get()), kCacheLine));
  }

 private:
  // Aligned by hand: glibc's aligned allocation fragments the heap and so faults in fresh pages.
  static std::size_t bytes_for(Index size) {
    Index bytes;
    if (__builtin_mul_overflow(size, sizeof(T), &bytes) || bytes < 0) throw std::bad_alloc();
    return static_cast<std::size_t>(bytes) + kCacheLine - 1;
  }

  Scratch block_;
};

// A row pitch of an odd number of cache lines, so that a column does not crowd one cache set.
template <class T>
constexpr Index spread_pitch(Index width) {
  constexpr Index kLine = kCacheLine / sizeof(T);
  return (ceil_div(width, kLine) | 1) * kLine;
}

}  // namespace slr

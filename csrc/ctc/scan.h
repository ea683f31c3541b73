// The two passes over a frame's scores that the CPU search vectorises.
#pragma once

#include "common/isa.h"
#include "common/portable.h"

namespace slr::ctc {

template <class T>
struct Largest {
  T value;  // -inf for no values
  bool has_nan;
};

template <class T>
struct Scans {
  Largest<T> (*largest)(const T* values, Index size);
  // The first index from `begin` on whose value is at least `cutoff`, or `size`.
  Index (*find)(const T* values, Index begin, Index size, T cutoff);
};

template <Isa, class T>
Scans<T> scans_for();

}  // namespace slr::ctc

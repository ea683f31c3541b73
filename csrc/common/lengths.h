// The lengths of a padded batch.
#pragma once

#include "common/portable.h"

namespace slr {

struct Lengths {
  const Index* values;  // (B), or null if all are `limit`
  Index limit;

  // Clamped, because lengths on a GPU cannot be checked while a graph is being captured.
  SLR_INLINE Index operator[](Index item) const {
    if (!values) return limit;
    return values[item] < 0 ? 0 : values[item] > limit ? limit : values[item];
  }
};

}  // namespace slr

// Numbers with an exponent of their own, for products that would leave a float's range.
#pragma once

namespace slr {

// mantissa · 2^exponent. The exponent is a whole number, kept as a V so that it cannot overflow.
template <class V>
struct Scaled {
  V mantissa, exponent;
};

}  // namespace slr

// CPU kernels are compiled once per instruction set. This picks among the copies at run time.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

namespace slr {

enum class Isa { baseline, avx2, avx512 };

// The names of the sets this processor runs, narrowest first.
std::vector<std::string> supported_isas();

Isa current_isa();
std::string current_isa_name();
void select_isa(const std::string& name);

// Calls body with the current instruction set as a compile-time constant.
template <class Body>
auto with_isa(Body&& body) {
#ifdef __x86_64__
  if (current_isa() == Isa::avx512) return body(std::integral_constant<Isa, Isa::avx512>{});
  if (current_isa() == Isa::avx2) return body(std::integral_constant<Isa, Isa::avx2>{});
#endif
  return body(std::integral_constant<Isa, Isa::baseline>{});
}

}  // namespace slr

#include "common/isa.h"

#include <algorithm>
#include <atomic>

#include "common/tensor.h"

namespace slr {

std::vector<std::string> supported_isas() {
#if defined(__x86_64__) && defined(SLR_CUDA_ON_HOST)
  return {"sse2", "avx2", "avx512"};  // the test build makes every width out of plain SSE2
#elif defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return {"sse2"};
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512bw")) {
    return {"sse2", "avx2"};
  }
  return {"sse2", "avx2", "avx512"};
#elif defined(__aarch64__)
  return {"neon"};
#else
  return {"generic"};
#endif
}

namespace {
std::atomic<Isa> selected{static_cast<Isa>(supported_isas().size() - 1)};
}

Isa current_isa() { return selected.load(std::memory_order_relaxed); }

std::string current_isa_name() { return supported_isas()[static_cast<int>(current_isa())]; }

void select_isa(const std::string& name) {
  const auto names = supported_isas();
  const auto found = std::find(names.begin(), names.end(), name);
  require(found != names.end(), "this processor has no instruction set '", name,
          "'; its widest is '", names.back(), "'");
  selected = static_cast<Isa>(found - names.begin());
}

}  // namespace slr

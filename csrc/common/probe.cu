#include "common/backend.h"
#include "common/cuda.h"

namespace slr {
namespace {
__global__ void do_nothing(int) {}
}  // namespace

// A launch fails if the driver is too old or the build holds no code for this card.
std::string probe_cuda() {
  try {
    Device device;
    check_cuda(cudaGetDevice(&device.cuda_index));
    Gpu(device).launch(do_nothing, {1, 1}, 0);
    return "";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace slr

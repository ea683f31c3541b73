#include "common/buffer.h"

#include <array>
#include <utility>

#include "common/backend.h"

namespace slr {
namespace {

// A block that was used before would hide an overrun from the sanitizers.
constexpr std::size_t kLeastKept = 32 << 10, kMostKept = kCudaOnHost ? 0 : 4 << 20;

struct Kept {
  std::array<Scratch, 32> blocks;
  std::size_t bytes = 0, next = 0;

  Scratch take(Scratch& block) {
    bytes -= block.bytes;
    return std::exchange(block, {});
  }
};

thread_local Kept kept;

}  // namespace

Scratch take_scratch(std::size_t bytes) {
  if (bytes >= kLeastKept) {
    for (Scratch& block : kept.blocks) {
      if (bytes <= block.bytes && block.bytes - bytes <= bytes / 2) return kept.take(block);
    }
  }
  Scratch block{std::unique_ptr<char[]>(new char[bytes]), bytes};
  prefer_huge_pages(block.memory.get(), bytes);
  return block;
}

void return_scratch(Scratch block) noexcept {
  if (block.bytes < kLeastKept || block.bytes > kMostKept) return;
  // The slots form a ring, so the oldest blocks make room.
  Scratch& slot = kept.blocks[kept.next++ % kept.blocks.size()];
  kept.take(slot);
  for (std::size_t oldest = kept.next; kept.bytes + block.bytes > kMostKept; ++oldest) {
    kept.take(kept.blocks[oldest % kept.blocks.size()]);
  }
  kept.bytes += block.bytes;
  slot = std::move(block);
}

}  // namespace slr

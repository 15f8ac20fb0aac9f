#include "runtime/host/HugePages.h"

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

namespace despina::runtime {
namespace {

/// A smaller tensor need not hold a whole huge page.
constexpr uint64_t LeastBytes = 4 << 20;

uint64_t sizeOf(MemoryRange range) { return range.end - range.begin; }

/// The pages that lie wholly inside `storage`.
MemoryRange pagesOf(MemoryRange storage) {
  const uint64_t within = getpagesize() - 1;
  return {(storage.begin + within) & ~within, storage.end & ~within};
}

// NOLINTNEXTLINE(performance-no-int-to-ptr)
void *startOf(MemoryRange range) { return reinterpret_cast<void *>(range.begin); }

bool isResident(MemoryRange pages) {
  std::vector<unsigned char> states(sizeOf(pages) / getpagesize());
  return mincore(startOf(pages), sizeOf(pages), states.data()) == 0 &&
         std::ranges::all_of(states, [](unsigned char state) { return state & 1; });
}

/// An allocator may have written to either end.
bool isNew(MemoryRange storage) {
  const uint64_t middle = pagesOf({storage.begin + sizeOf(storage) / 2, storage.end}).begin;
  return !isResident({middle, middle + getpagesize()});
}

} // namespace

HugePages::HugePages(const tile::ParameterEffects &effects) {
  for (unsigned parameter : effects.written)
    if (outputs.size() < 64 && !std::ranges::binary_search(effects.read, parameter))
      outputs.emplace_back(parameter);
}

uint64_t HugePages::advise(const Launch &launch) {
  uint64_t watched = 0, bit = 1;
  for (Output &output : outputs) {
    const uint64_t own = std::exchange(bit, bit << 1);
    const MemoryRange storage = launch.storage[output.parameter];
    if (sizeOf(storage) < LeastBytes || storage.end == anyMemory.end || output.isSparse ||
        !isNew(storage)) [[likely]]
      continue;
    if (sizeOf(storage) > output.filledBytes)
      watched |= own;
    else
      madvise(startOf(pagesOf(storage)), sizeOf(pagesOf(storage)), MADV_HUGEPAGE);
  }
  return watched;
}

void HugePages::learn(const Launch &launch, uint64_t watched) {
  for (size_t index = 0; watched; ++index, watched >>= 1) {
    if (!(watched & 1))
      continue;
    const MemoryRange storage = launch.storage[outputs[index].parameter];
    if (isResident(pagesOf(storage)))
      outputs[index].filledBytes = sizeOf(storage);
    else
      outputs[index].isSparse = true;
  }
}

} // namespace despina::runtime

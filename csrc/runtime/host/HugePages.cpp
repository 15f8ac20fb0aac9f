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
  std::array<unsigned char, 1024> states{};
  while (pages.begin < pages.end) {
    const uint64_t count = std::min<uint64_t>(sizeOf(pages) / getpagesize(), states.size());
    if (mincore(startOf(pages), count * getpagesize(), states.data()) != 0 ||
        !std::ranges::all_of(std::span(states).first(count), [](int state) { return state & 1; }))
      return false;
    pages.begin += count * getpagesize();
  }
  return true;
}

/// All that may say how much a launch does: its number of programs, and its scalars.
std::vector<uint64_t> countsOf(const Launch &launch) {
  std::vector<uint64_t> counts{launch.programs()};
  for (size_t number = 0; number < launch.parameters.size(); ++number)
    counts.push_back(sizeOf(launch.storage[number]) == 0 ? launch.parameters[number] : 0);
  return counts;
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

bool HugePages::Output::isFilledBy(std::span<const uint64_t> counts, uint64_t bytes) const {
  auto keepsUp = [&](uint64_t now, uint64_t then) {
    return __uint128_t{now} * filledBytes >= __uint128_t{then} * bytes;
  };
  return bytes <= filledBytes && std::ranges::equal(counts, filledBy, keepsUp);
}

uint64_t HugePages::advise(const Launch &launch) {
  uint64_t watched = 0, bit = 1;
  for (Output &output : outputs) {
    const uint64_t own = std::exchange(bit, bit << 1);
    const MemoryRange storage = launch.storage[output.parameter];
    if (sizeOf(storage) < LeastBytes || storage.end == anyMemory.end || output.isSparse ||
        !isNew(storage)) [[likely]]
      continue;
    if (const std::unique_lock lock(mutex, std::try_to_lock);
        !lock || !output.isFilledBy(countsOf(launch), sizeOf(storage)))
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
    Output &output = outputs[index];
    const MemoryRange storage = launch.storage[output.parameter];
    if (!isResident(pagesOf(storage))) {
      output.isSparse = true;
    } else if (const std::unique_lock lock(mutex, std::try_to_lock); lock) {
      output.filledBytes = sizeOf(storage);
      output.filledBy = countsOf(launch);
    }
  }
}

} // namespace despina::runtime

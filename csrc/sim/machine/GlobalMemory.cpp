#include "sim/machine/GlobalMemory.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>

namespace despina::sim {

GlobalMemory::Mapping *GlobalMemory::mappingAt(uint64_t address) {
  if (mappings.empty()) {
    const std::unique_ptr<FILE, int (*)(FILE *)> table(std::fopen("/proc/self/maps", "re"),
                                                       std::fclose);
    uint64_t start, end;
    char rights[5];
    while (table && std::fscanf(table.get(), "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &start, &end,
                                rights) == 3) {
      const bool writable = rights[1] == 'w';
      if (rights[0] != 'r')
        continue;
      // The system may list one allocation in pieces.
      if (!mappings.empty() && mappings.back().end == start && mappings.back().writable == writable)
        mappings.back().end = end;
      else
        mappings.push_back({start, end, writable});
    }
  }
  const auto after = std::ranges::upper_bound(mappings, address, {}, &Mapping::end);
  return after != mappings.end() && after->start <= address ? &*after : nullptr;
}

void GlobalMemory::notice(const std::byte *data, size_t bytes) {
  constexpr uint64_t leastPointer = 1 << 20, pointerLimit = uint64_t{1} << 48;
  for (size_t at = 0; at + sizeof(uint64_t) <= bytes; at += sizeof(uint64_t)) {
    uint64_t word;
    std::memcpy(&word, data + at, sizeof word);
    if (word < leastPointer || word >= pointerLimit ||
        std::ranges::any_of(
            allocations,
            [&](const Allocation &known) { return word - known.address <= known.bytes; }))
      continue;
    if (Mapping *mapping = mappingAt(word))
      mapping->allowed = true;
  }
}

std::string GlobalMemory::describePlace(uint64_t address) const {
  const auto distance = [&](const Allocation &tensor) {
    const uint64_t end = tensor.address + tensor.bytes;
    return address < tensor.address ? tensor.address - address : std::max(address, end) - end;
  };
  const auto nearest = std::ranges::min_element(allocations, {}, distance);
  if (nearest == allocations.end() || distance(*nearest) > address / 2)
    return concat("address ", Hex{address}, " is outside every tensor");
  return concat("byte ", int64_t(address - nearest->address), " of '", nearest->name,
                "' is outside its storage of ", nearest->bytes, " bytes");
}

void GlobalMemory::search(uint64_t address, unsigned bytes, bool writes) {
  for (const Allocation &tensor : allocations) {
    const uint64_t offset = address - tensor.address;
    if (offset <= tensor.bytes && bytes <= tensor.bytes - offset) {
      recent = {tensor.address, tensor.bytes};
      return;
    }
  }
  const Mapping *mapping = mappingAt(address);
  if (!mapping || !mapping->allowed || bytes > mapping->end - address ||
      (writes && !mapping->writable))
    violate(Check::OutOfBounds, writes ? "a store of " : "a load of ", bytes, " bytes at ",
            describePlace(address));
}

void GlobalMemory::store(Store store, const void *value, const void *operand) {
  if (journal) {
    std::memcpy(store.before.data(), store.place, store.bytes);
    std::memcpy(store.operand.data(), operand, store.bytes);
    journal->push_back(store);
  }
  changes += std::memcmp(store.place, value, store.bytes) != 0;
  std::memcpy(store.place, value, store.bytes);
}

} // namespace despina::sim

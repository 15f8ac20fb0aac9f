#include "sim/machine/GlobalMemory.h"

#include <algorithm>
#include <cstring>
#include <fstream>

namespace despina::sim {

GlobalMemory::GlobalMemory(const Launch &launch)
    : allocations(launch.allocations), anyMappedMemory(launch.anyMappedMemory) {}

std::vector<GlobalMemory::Mapping> GlobalMemory::readMappings() {
  std::vector<Mapping> all;
  std::ifstream table("/proc/self/maps");
  uint64_t start = 0, end = 0;
  char dash = 0;
  for (std::string rest; table >> std::hex >> start >> dash >> end && std::getline(table, rest);) {
    if (!rest.starts_with(" r"))
      continue;
    const bool writable = rest.starts_with(" rw");
    // The system may list one allocation in pieces.
    if (!all.empty() && all.back().end == start && all.back().writable == writable)
      all.back().end = end;
    else
      all.push_back({start, end, writable});
  }
  return all;
}

bool GlobalMemory::isMapped(uint64_t address, unsigned bytes, bool writes) {
  if (mappings.empty())
    mappings = readMappings();
  const auto mapping = std::ranges::upper_bound(mappings, address, {}, &Mapping::end);
  return mapping != mappings.end() && mapping->start <= address &&
         bytes <= mapping->end - address && (mapping->writable || !writes);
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
  if (!anyMappedMemory || !isMapped(address, bytes, writes))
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

/// On failure, `expected` receives what was there.
template <typename Word>
static bool exchange(std::byte *place, std::byte *expected, std::byte *wanted) {
  return __atomic_compare_exchange(
      reinterpret_cast<Word *>(place), reinterpret_cast<Word *>(expected),
      reinterpret_cast<Word *>(wanted), /*weak=*/false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

void GlobalMemory::update(Store store, const std::function<void(std::byte *)> &modify,
                          const void *operand) {
  const auto replace = store.bytes == 2   ? exchange<uint16_t>
                       : store.bytes == 4 ? exchange<uint32_t>
                                          : exchange<uint64_t>;
  alignas(uint64_t) decltype(store.before) old{}, value{};
  std::memcpy(old.data(), store.place, store.bytes);
  // A vector is atomic only element by element.
  for (unsigned at = 0; at < store.bytes;) {
    value = old;
    modify(value.data());
    if (replace(store.place + at, &old[at], &value[at]))
      at += sizeof(uint64_t);
  }
  changes += old != value;
  if (journal) {
    store.before = old;
    std::memcpy(store.operand.data(), operand, store.bytes);
    journal->push_back(store);
  }
}

} // namespace despina::sim

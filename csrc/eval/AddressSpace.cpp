#include "eval/AddressSpace.h"

#include <fstream>
#include <sstream>

namespace despina::eval {

MemoryRange AddressSpace::findTensor(uint64_t address, unsigned bytes) const {
  for (MemoryRange range : storage)
    if (contains(range, address, bytes))
      return range;
  return {};
}

MemoryRange AddressSpace::findMapping(uint64_t address, unsigned bytes, bool forWriting) {
  if (mappings.empty())
    readMappings();
  for (const Mapping &mapping : mappings)
    if (contains(mapping.range, address, bytes) && (mapping.writable || !forWriting))
      return mapping.range;
  return {};
}

void AddressSpace::readMappings() {
  std::ifstream file("/proc/self/maps");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    MemoryRange range;
    char dash = 0;
    std::string rights;
    fields >> std::hex >> range.begin >> dash >> range.end >> rights;
    if (rights.starts_with("r"))
      mappings.push_back({range, rights.starts_with("rw")});
  }
}

} // namespace despina::eval

// AddressSpace: the memory that a launch may touch.
#pragma once

#include "eval/Evaluator.h"

namespace despina::eval {

inline bool contains(MemoryRange range, uint64_t address, unsigned bytes) {
  return address >= range.begin && address < range.end && range.end - address >= bytes;
}

class AddressSpace {
public:
  explicit AddressSpace(std::span<const MemoryRange> storage) : storage(storage) {}

  /// The argument's storage that holds these bytes; empty if none does.
  MemoryRange findTensor(uint64_t address, unsigned bytes) const;
  /// The stretch of this process's memory that holds these bytes; empty if none does.
  MemoryRange findMapping(uint64_t address, unsigned bytes, bool forWriting);

private:
  struct Mapping {
    MemoryRange range;
    bool writable;
  };

  void readMappings();

  std::span<const MemoryRange> storage;
  std::vector<Mapping> mappings;
};

} // namespace despina::eval

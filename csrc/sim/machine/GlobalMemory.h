// Global memory: the host's own, fenced in by the tensors that the launch names.
#pragma once

#include "sim/Module.h"
#include "sim/machine/Reports.h"

namespace despina::sim {

class GlobalMemory {
public:
  /// One store of at most 16 bytes, kept so that a program can be undone and run again.
  struct Store {
    Deed deed;
    uint32_t bytes;
    std::byte *place;
    std::array<std::byte, 16> before{};
    std::array<std::byte, 16> operand{}; ///< what was stored, or given to an atomic
  };

  explicit GlobalMemory(const Launch &launch);

  void add(Allocation allocation) { allocations.push_back(std::move(allocation)); }

  std::byte *locate(uint64_t address, unsigned bytes, bool writes) {
    const uint64_t offset = address - recent.address;
    if (offset > recent.bytes || bytes > recent.bytes - offset)
      search(address, bytes, writes);
    return reinterpret_cast<std::byte *>(address);
  }

  /// Writes `value`, which an instruction derived from `operand`, to a located place.
  void store(Store store, const void *value, const void *operand);

  /// The same for an atomic, whose `modify` turns the old bytes into the new. It is atomic for the
  /// host too, since other threads and processes may be running kernels on the same memory.
  void update(Store store, const std::function<void(std::byte *)> &modify, const void *operand);

  /// Counts the stores that changed something.
  uint64_t changes = 0;
  /// Receives every store while it is set.
  std::vector<Store> *journal = nullptr;

private:
  struct Mapping {
    uint64_t start, end;
    bool writable;
  };

  static std::vector<Mapping> readMappings();
  void search(uint64_t address, unsigned bytes, bool writes);
  bool isMapped(uint64_t address, unsigned bytes, bool writes);
  std::string describePlace(uint64_t address) const;

  std::vector<Allocation> allocations;
  struct {
    uint64_t address = 0, bytes = 0;
  } recent;
  bool anyMappedMemory;
  std::vector<Mapping> mappings; ///< read from the system when first needed
};

} // namespace despina::sim

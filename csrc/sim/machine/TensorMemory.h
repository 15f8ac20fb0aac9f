// One block's tensor memory (ISA 9.7.16.1), with the history that finds races in it.
//
// As with wgmma, an operation takes effect at once, and any conflicting access that is not ordered
// after its completion is a fault. That covers every moment at which a card could complete it.
#pragma once

#include "sim/Module.h"
#include "sim/machine/Clock.h"
#include "sim/machine/Reports.h"

namespace despina::sim {

class Block;

struct TensorAddress {
  explicit TensorAddress(uint32_t bits) : lane(bits >> 16), column(bits & 0xffff) {}

  unsigned lane, column;
};

/// How an instruction uses tensor memory.
struct TensorUse {
  /// The `pipeline` of a tcgen05.cp.
  static constexpr uint64_t copy = 1;

  Stream stream;
  bool writes;
  /// It depends on the old contents, as a load or an accumulating product does.
  bool reads;
  /// For a product's result: its accumulator and shape. Products that agree in it stay in order.
  uint64_t pipeline = 0;
};

class TensorMemory {
public:
  static constexpr unsigned lanes = 128, columns = 512, quarters = lanes / warpSize;

  explicit TensorMemory(Block &block) : block(block) {}

  /// Starts a block. What it allocates holds `fill`.
  void reset(std::byte fill);
  /// Throws Fault if the block, which is ending, still has columns.
  void requireFreed() const;

  /// Returns the first column, or nothing if there is no room yet. The blocks of a pair get the
  /// same columns, so `peer` is the other's memory, or null.
  std::optional<unsigned> allocate(Warp &warp, uint64_t count, const TensorMemory *peer);
  void deallocate(Warp &warp, uint32_t address, uint64_t count, const TensorMemory *peer);
  void relinquish(const Warp &warp);
  std::string describeAllocations() const;

  /// Checks and records the use of `count` columns, in some lanes of one quarter.
  void access(Warp &warp, unsigned quarter, LaneMask mask, unsigned first, unsigned count,
              TensorUse use);
  uint32_t *lane(unsigned index) { return &words[size_t{index} * columns]; }

private:
  struct Allocation {
    unsigned first, count;
    Deed deed;
    Deed deallocation;
  };

  struct Access {
    const Instruction *instruction;
    TensorUse use;
    unsigned warp;
    Time time;
    LaneMask lanes;
  };

  /// One column of one quarter.
  struct Cell {
    LaneMask written = 0;
    std::vector<Access> history;
  };

  bool isFree(unsigned first, unsigned count) const;
  void requireAllocated(unsigned first, unsigned count) const;
  void requireIdle(const Warp &warp, unsigned first, unsigned count) const;
  void requireOrder(const Warp &warp, const Access &earlier, const Access &later,
                    unsigned column) const;
  [[noreturn]] void report(const char *missing, const Warp &warp, const Access &earlier,
                           unsigned column) const;

  Block &block;
  std::vector<uint32_t> words;
  std::vector<Cell> cells;
  std::vector<Allocation> allocations; ///< in their order, freed ones included
  Deed relinquishment;
  uint32_t fillWord = 0;
};

} // namespace despina::sim

// Grid: one launch. Clusters run one after another, unless one waits for another to act.
#pragma once

#include "sim/machine/Cluster.h"
#include "sim/machine/GlobalMemory.h"
#include "sim/machine/GlobalRaces.h"

#include <chrono>

namespace despina::sim {

/// The limits of a typical card of one architecture.
struct Chip {
  unsigned arch;
  unsigned processors;
  unsigned threadsPerProcessor;
  unsigned programsPerProcessor;
  unsigned sharedBytesPerProgram;
};

/// The place of item `number` in a box whose first axis runs fastest.
inline std::array<uint32_t, 3> coordinatesOf(uint64_t number, std::array<uint32_t, 3> box) {
  return {uint32_t(number % box[0]), uint32_t(number / box[0] % box[1]),
          uint32_t(number / box[0] / box[1])};
}

class Grid {
public:
  /// Throws Fault if a card would refuse the launch.
  Grid(const Module &module, const Launch &launch);

  void run();
  /// Gives the host a chance to interrupt, now and then.
  void pollHost();
  void print(std::string_view text) const;

  const Module &module;
  const Launch &launch;
  const Kernel &kernel;
  const Chip &chip;
  std::array<uint32_t, 3> clusters{}; ///< along each axis
  GlobalMemory memory;
  GlobalRaces races;
  std::vector<std::byte> parameters;
  uint64_t globalVariables = 0;
  uint64_t clockReadings = 0;

  /// The latest change that the kernel made to a tensor map in global memory.
  struct MapChange {
    uint64_t version = 0;
    const Instruction *instruction = nullptr;
    uint64_t block = 0;
    bool isReleased = false;
  };
  std::map<uint64_t, MapChange> changedMaps; ///< by address

private:
  void checkLimits() const;
  uint64_t capacity() const;
  /// Runs a cluster from its start. Returns whether it ended.
  bool runFresh(Cluster &cluster, uint64_t number);
  void checkIndependenceOfFill(Cluster &cluster, std::vector<GlobalMemory::Store> &stores);

  std::vector<std::byte> variableStorage;
  bool replaying = false;
  std::chrono::steady_clock::time_point lastPoll = std::chrono::steady_clock::now();
};

} // namespace despina::sim

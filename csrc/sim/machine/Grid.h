// Grid: one launch. Programs run one after another, unless one waits for another to act.
#pragma once

#include "sim/machine/Block.h"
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
  GlobalMemory memory;
  GlobalRaces races;
  std::vector<std::byte> parameters;
  uint64_t globalVariables = 0;
  uint64_t clockReadings = 0;

private:
  void checkLimits() const;
  uint64_t capacity() const;
  /// Runs a program from its start. Returns whether it ended.
  bool runFresh(Block &block, uint64_t number);
  void checkIndependenceOfFill(Block &block, std::vector<GlobalMemory::Store> &stores);

  std::vector<std::byte> variableStorage;
  bool replaying = false;
  std::chrono::steady_clock::time_point lastPoll = std::chrono::steady_clock::now();
};

} // namespace despina::sim

// GlobalRaces: tells the race detector what warps do to global memory.
//
// A cluster counts as one program, so what any of its threads acquires holds for all of them.
// Between its threads, only stores of one line with no barrier between them are compared.
#pragma once

#include "sim/Module.h"
#include "support/races/Site.h"

#include <memory>
#include <unordered_map>

namespace despina::sim {

class Cluster;

class GlobalRaces {
public:
  GlobalRaces(const Module &module, const Launch &launch);

  /// Starts the warp's current instruction.
  void enter(const Warp &warp, races::Kind kind, races::Order order = {}) {
    if (detector)
      enterSite(warp, kind, order);
  }
  /// The warp's current lane turns `before` into `after`. Each may be null for a load.
  void touch(const Warp &warp, uint64_t address, unsigned bytes, const void *before = nullptr,
             const void *after = nullptr) {
    if (detector)
      touchWords(warp, address, bytes, before, after);
  }
  void fence(const Warp &warp);
  void finish(const Cluster &cluster);

  /// Null while nothing is checked.
  races::Detector *detector;

private:
  void enterSite(const Warp &warp, races::Kind kind, races::Order order);
  void touchWords(const Warp &warp, uint64_t address, unsigned bytes, const void *before,
                  const void *after);

  const Module &module;
  const Launch &launch;
  std::vector<bool> isSlotRead;
  std::unordered_map<const Instruction *, races::Site> sites;
  const races::Site *current = nullptr;
};

} // namespace despina::sim

// The words in which faults name warps, roles and lines.
#pragma once

#include "sim/Violation.h"

namespace despina::sim {

class Cluster;
class Warp;

/// One thread's execution of one instruction.
struct Deed {
  const Instruction *instruction = nullptr;
  const Warp *warp = nullptr;
  unsigned thread = 0;

  explicit operator bool() const { return instruction; }
};

/// What follows "warp 4" or "thread 128" to place it: its role and its block, where there are any.
std::string affiliationOf(const Warp &warp);
std::string nameOf(const Warp &warp);
/// A line of a report, such as "last arrival by warp 4 at ...". Empty if nothing was done.
std::string noteOn(std::string_view what, const Deed &deed);

Fault faultAt(const Violation &violation, const Deed &deed);
/// Says what each warp of the cluster waits for.
Fault deadlockIn(const Cluster &cluster);

} // namespace despina::sim

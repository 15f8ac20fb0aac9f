// Reach: the bytes that a kernel may access through each pointer parameter, as a launch program.
//
// This header names no MLIR header, so the runtime can hold the result.
#pragma once

#include "support/LaunchProgram.h"
#include "tile/Module.h"

#include <map>
#include <optional>

namespace despina::tile {

struct Reach {
  /// Steps that hold the distance from a parameter's address to every byte that is read through
  /// it, and written. Nothing if there is no such access. What has no bound spans all 64 bits.
  struct Distances {
    std::optional<uint32_t> read;
    std::optional<uint32_t> written;
  };

  LaunchProgram program;
  /// One for each of the kernel's parameters.
  std::vector<Distances> parameters;
  /// Where it gets the addresses that it writes to, if not from its tensors: integer parameters,
  /// and tables, each with the step that bounds the loads of those addresses.
  std::vector<unsigned> addressParameters;
  std::map<unsigned, std::optional<uint32_t>> tables;
  /// A bound on how many more tables lie between those and what is written.
  unsigned innerTables = 0;
  /// Whether it gets none from anywhere else.
  bool areAddressesTraced = true;
  /// Whether a loop may be waiting for somebody else to write.
  bool mayWait = false;
};

/// Simplifies the module first. An access through a pointer that was loaded counts for nothing.
Reach reachOf(Module &module);

} // namespace despina::tile

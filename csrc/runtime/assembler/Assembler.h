// Assembler: turns PTX into a cubin, with whichever of NVIDIA's assemblers is installed.
//
// nvJitLink comes with PyTorch and needs no process, so it goes first. But it always assembles
// relocatable code, in which `setmaxnreg` is ignored (C7504), so long PTX, and any with warpgroup
// instructions, goes to `ptxas` first. The last resort is the driver, which assembles as it loads.
#pragma once

#include "runtime/Settings.h"

#include <vector>

namespace despina::runtime {

struct Assembly {
  /// Empty when assembling is left to the driver.
  std::string cubin;
  /// What `ptxas -v` says: registers, spills and C75xx notes.
  std::string log;
  /// "nvjitlink", "ptxas" or "driver".
  std::string assembler;
  /// A better assembler failed, perhaps by accident, so this result should not be kept.
  bool isFallback = false;
};

/// The assemblers on this machine.
struct Toolchain {
  /// Paths, or empty.
  std::string nvJitLink;
  std::string ptxas;
  /// The driver's library, or empty if it may not be used.
  std::string driver;
  /// Changes when another assembler is installed.
  std::string identity;

  /// Looks in the Python packages under `packageRoots`, then in CUDA toolkits. It only looks at
  /// files' names and sizes. It reads the environment, so callers must exclude `setenv`.
  static Toolchain find(const std::vector<std::string> &packageRoots, const Settings &settings);

  /// `arch` is such as "sm_90a". Never initialises CUDA. Throws AssemblerError.
  Assembly assemble(const std::string &ptx, const std::string &arch) const;
};

/// Each throws AssemblerError.
Assembly assembleWithNvJitLink(const std::string &library, const std::string &ptx,
                               const std::string &arch);
Assembly assembleWithPtxas(const std::string &program, const std::string &ptx,
                           const std::string &arch);

} // namespace despina::runtime

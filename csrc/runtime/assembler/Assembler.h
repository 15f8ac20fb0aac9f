// Assembler: turns PTX into a cubin, with the best `ptxas` that is installed.
//
// A machine often has several: PyTorch's, Triton's two, the package that Despina depends on, and a
// toolkit's. Each release mends miscompilations of the last, so the newest goes first, unless the
// driver is too old to load what it makes. The last resort is the driver, which assembles as it
// loads, and whose result cannot be cached or exported.
#pragma once

#include "runtime/Settings.h"
#include "runtime/assembler/Ptxas.h"

#include <vector>

namespace despina::runtime {

struct Assembly {
  /// Empty when assembling is left to the driver.
  std::string cubin;
  /// What `ptxas -v` says: registers, spills and C75xx notes.
  std::string log;
  /// "ptxas" or "driver".
  std::string assembler;
  /// A better assembler failed, perhaps by accident, so this result should not be kept.
  bool isFallback = false;
};

/// The assemblers on this machine.
struct Toolchain {
  std::vector<Ptxas> programs;
  /// Whether the user named the first of them.
  bool isFirstNamed = false;
  /// The newest CUDA that the driver supports, if there is a driver and it says.
  CudaRelease driverRelease;
  bool mayUseDriver = false;
  /// Changes when another assembler or driver is installed.
  std::string identity;

  /// Looks in the Python packages under `packageRoots`, then in CUDA toolkits. It runs no program.
  /// It reads the environment, so callers must exclude `setenv`.
  static Toolchain find(const std::vector<std::string> &packageRoots, const Settings &settings);

  /// The programs that can make code for a chip of this compute capability, the best first.
  std::vector<Ptxas> rankedFor(unsigned chip) const;

  /// Rewrites the header of `ptx` if its inline PTX needs a later version, or if the assembler
  /// knows only the chip's family. Never initialises CUDA. Throws AssemblerError.
  Assembly assemble(std::string &ptx, unsigned chip) const;
};

} // namespace despina::runtime

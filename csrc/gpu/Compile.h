// The GPU back end's entry point: tile IR in, PTX and a launch recipe out.
#pragma once

#include "support/LaunchRecipe.h"
#include "support/Remark.h"
#include "tile/Module.h"

#include <map>
#include <set>

namespace despina::gpu {

struct Options {
  /// Compute capability times ten, from 80 up.
  unsigned arch = 90;
  unsigned numWarps = 4;
  unsigned numStages = 3;
  /// Registers per thread; 0 leaves the choice to the assembler.
  unsigned maxRegisters = 0;
  /// Whether a multiply and an add may become one instruction.
  bool fuseMultiplyAdd = true;
  /// Whether `exp2`, `sqrt`, `rsqrt` and libdevice may treat `f32` denormals as zero.
  bool flushDenormals = true;
  /// Compile the general variant, which has no launch guards and no tensor maps.
  bool general = false;
  /// Verify the IR after every pass.
  bool verifyEach = false;
  /// Fill `Kernel::listings`.
  bool keepListings = false;
  /// The fast paths named in DESPINA_DISABLE.
  std::set<std::string, std::less<>> disabled;
};

struct Kernel {
  std::string ptx;
  /// The target that `ptx` names, such as "sm_90a".
  std::string target;
  LaunchRecipe recipe;
  std::vector<Remark> remarks;
  /// The text of each stage: "tile", "staged", "gpu" (the explicit level) and "llvm".
  std::map<std::string, std::string> listings;
};

/// Compiles the kernel in `module`, rewriting the module as it goes. Different modules may be
/// compiled on different threads. Throws KernelError, OutOfResources or CompilerBug.
Kernel compile(tile::Module &module, const Options &options);

} // namespace despina::gpu

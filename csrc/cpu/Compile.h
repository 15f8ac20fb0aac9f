// The host back end's entry point: tile IR in, an object file and its manifest out.
#pragma once

#include "cpu/Abi.h"
#include "cpu/Target.h"
#include "support/Remark.h"
#include "tile/Module.h"

#include <map>
#include <set>

namespace despina::cpu {

/// The names by which DESPINA_DISABLE switches fast paths off.
namespace fastpath {
inline constexpr std::string_view Fusion = "fusion";
inline constexpr std::string_view FullVectors = "full-vectors";
inline constexpr std::string_view DirectOperands = "direct-operands";
inline constexpr std::string_view Guards = "guards";
inline constexpr std::string_view Streams = "streams";
inline constexpr std::string_view PageLocks = "page-locks";
inline constexpr std::string_view Trimming = "trimming";
inline constexpr std::string_view Jamming = "jamming";
inline constexpr std::string_view HugePages = "huge-pages";
inline constexpr std::string_view All[] = {
    Fusion, FullVectors, DirectOperands, Guards, Streams, PageLocks, Trimming, Jamming, HugePages};
} // namespace fastpath

struct Options {
  Target target;
  std::string entry = "despina_kernel";
  /// Whether a multiply and an add may become one instruction.
  bool fuseMultiplyAdd = true;
  /// Compile the general variant, whose arguments may overlap in any way.
  bool general = true;
  /// Verify the IR after every pass.
  bool verifyEach = false;
  /// Fill `Kernel::listings`.
  bool keepListings = false;
  /// The fast paths named in DESPINA_DISABLE. Those of other back ends are ignored.
  std::set<std::string, std::less<>> disabled;

  bool allows(std::string_view fastPath) const { return !disabled.contains(fastPath); }
};

struct Kernel {
  std::string object;
  Manifest manifest;
  /// Pairs of pointer parameters whose tensors must not overlap. If two do, the launcher must use
  /// the general variant.
  std::vector<std::pair<uint32_t, uint32_t>> disjoint;
  std::vector<Remark> remarks;
  /// The text of each stage: "tile", "llvm" and "asm".
  std::map<std::string, std::string> listings;
};

/// Compiles the kernel in `module`, rewriting the module as it goes. Different modules may be
/// compiled on different threads. Throws KernelError or CompilerBug.
Kernel compile(tile::Module &module, const Options &options);

} // namespace despina::cpu

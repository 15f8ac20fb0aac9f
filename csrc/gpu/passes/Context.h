// Context: what the passes of one compilation share.
#pragma once

#include "gpu/Compile.h"
#include "gpu/Target.h"
#include "gpu/ir/Gpu.h"
#include "tile/analysis/Guards.h"

namespace despina::gpu {

/// The fast paths, by their names in DESPINA_DISABLE and in remarks.
namespace fastpath {
inline constexpr std::string_view Wgmma = "wgmma";
inline constexpr std::string_view Mma = "mma";
inline constexpr std::string_view Pipeline = "pipeline";
inline constexpr std::string_view Prefetch = "prefetch";
inline constexpr std::string_view PinLoads = "pin-loads";
inline constexpr std::string_view AsyncWgmma = "async-wgmma";
inline constexpr std::string_view Tma = "tma";
inline constexpr std::string_view ProducerCopies = "producer-copies";
inline constexpr std::string_view Raise = "raise";
inline constexpr std::string_view Persist = "persist";
inline constexpr std::string_view Hoist = "hoist-wgmma";
inline constexpr std::string_view PingPong = "ping-pong";
inline constexpr std::string_view PartialVectors = "partial-vectors";
inline constexpr std::string_view Scout = "scout-exits";
inline constexpr std::string_view Unroll = "unroll";
inline constexpr std::string_view Guards = "guards";
inline constexpr std::string_view SingleTrip = "single-trip";
inline constexpr std::string_view Ownership = "ownership";

inline constexpr std::array All{Wgmma,      Mma,        Pipeline,       Prefetch, PinLoads,
                                AsyncWgmma, Tma,        ProducerCopies, Raise,    Persist,
                                Hoist,      PingPong,   PartialVectors, Scout,    Unroll,
                                Guards,     SingleTrip, Ownership};
} // namespace fastpath

/// What a kernel has had to give up to fit in shared memory.
struct Frugality {
  unsigned stageLimit = ~0U;
  bool mayPersist = true;
};

struct Context {
  explicit Context(const Options &options, Frugality frugality = {})
      : options(options), frugality(frugality), target{options.arch},
        guards(!options.general && allows(fastpath::Guards)) {}

  bool allows(std::string_view path) const { return !options.disabled.contains(path); }

  void remark(mlir::Operation *op, std::string_view path, const llvm::Twine &message) {
    std::vector<SourcePosition> stack = tile::sourceStack(op->getLoc());
    remarks.push_back(
        {stack.empty() ? SourcePosition() : stack.front(), std::string(path), message.str()});
  }

  /// The pipeline depth for `loop`: the user's wish, unless shared memory has proved too small.
  unsigned stagesFor(mlir::Operation *loop) {
    auto wish = loop->getAttrOfType<mlir::IntegerAttr>(tile::NumStagesAttr);
    auto stages = wish ? unsigned(std::max<int64_t>(wish.getInt(), 1)) : options.numStages;
    return std::min(stages, frugality.stageLimit);
  }

  const Options &options;
  Frugality frugality;
  Target target;
  tile::GuardBuilder guards;
  LaunchRecipe recipe;
  std::vector<Remark> remarks;
  /// The registers that each thread starts with; 0 leaves that to the assembler.
  unsigned maxRegisters = options.maxRegisters;
};

} // namespace despina::gpu

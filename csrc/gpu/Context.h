// Context: what the passes of one compilation share.
#pragma once

#include "gpu/Compile.h"
#include "gpu/ir/Attributes.h"
#include "gpu/target/Target.h"
#include "support/Reasons.h"
#include "tile/analysis/Guards.h"

namespace despina::gpu {

/// The fast paths, by their names in DESPINA_DISABLE and in remarks.
namespace fastpath {
inline constexpr std::string_view Wgmma = "wgmma";
inline constexpr std::string_view Tcgen05 = "tcgen05";
inline constexpr std::string_view ResidentAccumulators = "resident-accumulators";
inline constexpr std::string_view IssuingWarp = "issuing-warp";
inline constexpr std::string_view ScaledDots = "scaled-dots";
inline constexpr std::string_view Mma = "mma";
inline constexpr std::string_view Pipeline = "pipeline";
inline constexpr std::string_view StagedScalars = "staged-scalars";
inline constexpr std::string_view Prefetch = "prefetch";
inline constexpr std::string_view PinLoads = "pin-loads";
inline constexpr std::string_view AsyncWgmma = "async-wgmma";
inline constexpr std::string_view Tma = "tma";
inline constexpr std::string_view TmaStores = "tma-stores";
inline constexpr std::string_view EpilogueVectors = "epilogue-vectors";
inline constexpr std::string_view BulkReductions = "bulk-reductions";
inline constexpr std::string_view Producer = "producer";
inline constexpr std::string_view ConsumerTma = "consumer-tma";
inline constexpr std::string_view ProducerCopies = "producer-copies";
inline constexpr std::string_view Raise = "raise";
inline constexpr std::string_view Persist = "persist";
inline constexpr std::string_view EvenRounds = "even-rounds";
inline constexpr std::string_view LongestFirst = "longest-first";
inline constexpr std::string_view EarlyStart = "early-start";
inline constexpr std::string_view Hoist = "hoist-wgmma";
inline constexpr std::string_view PingPong = "ping-pong";
inline constexpr std::string_view Stagger = "stagger";
inline constexpr std::string_view RowSums = "row-sums";
inline constexpr std::string_view ZeroSteps = "zero-steps";
inline constexpr std::string_view MaskedEdges = "masked-edges";
inline constexpr std::string_view Windows = "windows";
inline constexpr std::string_view Pressure = "pressure";
inline constexpr std::string_view LateCopies = "late-copies";
inline constexpr std::string_view PartialVectors = "partial-vectors";
inline constexpr std::string_view Scout = "scout-exits";
inline constexpr std::string_view Unroll = "unroll";
inline constexpr std::string_view Guards = "guards";
inline constexpr std::string_view SingleTrip = "single-trip";
inline constexpr std::string_view Ownership = "ownership";
inline constexpr std::string_view Repeats = "repeats";
inline constexpr std::string_view NarrowFloats = "narrow-floats";
inline constexpr std::string_view TransposeDots = "transpose-dots";
inline constexpr std::string_view PredicateLoads = "predicate-loads";
inline constexpr std::string_view Warps = "warps";
inline constexpr std::string_view Stages = "stages";
inline constexpr std::string_view EarlyLoads = "early-loads";
inline constexpr std::string_view Shuffles = "shuffles";
inline constexpr std::string_view CombinedAxes = "combined-axes";
inline constexpr std::string_view SplitDots = "split-dots";
inline constexpr std::string_view Comparisons = "comparisons";
inline constexpr std::string_view WholeLines = "whole-lines";
inline constexpr std::string_view LineCopies = "line-copies";
inline constexpr std::string_view Fences = "fences";

inline constexpr std::array All{Wgmma,
                                Mma,
                                Pipeline,
                                Prefetch,
                                PinLoads,
                                AsyncWgmma,
                                Tma,
                                ProducerCopies,
                                Raise,
                                Persist,
                                Hoist,
                                PingPong,
                                PartialVectors,
                                Scout,
                                Unroll,
                                Guards,
                                SingleTrip,
                                Ownership,
                                Repeats,
                                NarrowFloats,
                                TransposeDots,
                                PredicateLoads,
                                Warps,
                                Stages,
                                EarlyLoads,
                                Shuffles,
                                CombinedAxes,
                                SplitDots,
                                Comparisons,
                                Producer,
                                ConsumerTma,
                                WholeLines,
                                LineCopies,
                                Fences,
                                StagedScalars,
                                EvenRounds,
                                LongestFirst,
                                EarlyStart,
                                TmaStores,
                                BulkReductions,
                                EpilogueVectors,
                                Tcgen05,
                                ResidentAccumulators,
                                IssuingWarp,
                                ScaledDots,
                                Stagger,
                                RowSums,
                                LateCopies,
                                ZeroSteps,
                                MaskedEdges,
                                Windows,
                                Pressure};
} // namespace fastpath

struct Context {
  explicit Context(const Options &options)
      : options(options), target{options.arch},
        guards(!options.general && allows(fastpath::Guards)) {}

  bool allows(std::string_view path) const { return !options.disabled.contains(path); }

  void remark(mlir::Operation *op, std::string_view path, std::string_view id,
              const llvm::Twine &message) {
    remarks.push_back(Remark::doing(tile::sourceStack(op->getLoc()), path, id, message.str()));
  }

  void decline(mlir::Operation *op, std::string_view path, const llvm::Twine &outcome,
               const Reason &why) {
    remarks.push_back(Remark::declining(tile::sourceStack(op->getLoc()), path, outcome.str(), why));
  }

  /// The stages that `loop` has been given, or else those that the user asked for.
  unsigned stagesFor(mlir::Operation *loop) const {
    if (unsigned given = attribute::Stages.of(loop))
      return given;
    auto asked = loop->getAttrOfType<mlir::IntegerAttr>(tile::NumStagesAttr);
    return asked ? unsigned(std::max<int64_t>(asked.getInt(), 1)) : options.numStages;
  }

  /// The user's, but for `numWarps`, which `chooseWarps` may change.
  Options options;
  Target target;
  /// What the passes have assumed so far. `recordGuards` writes it into the IR.
  tile::GuardBuilder guards;
  std::vector<Remark> remarks;
  /// Why no dot of this kernel may use tensor memory, though the chip has it.
  const Reason *withoutTensorMemory = nullptr;
};

} // namespace despina::gpu

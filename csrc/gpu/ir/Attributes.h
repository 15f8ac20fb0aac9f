// The attributes that the gpu dialect puts on ops, those of other dialects too.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// One attribute's name, with its type.
template <typename Attr>
struct Named {
  llvm::StringLiteral name;

  void remove(mlir::Operation *op) const { op->removeDiscardableAttr(name); }
  Attr find(mlir::Operation *op) const {
    return mlir::cast_if_present<Attr>(op->getDiscardableAttr(name));
  }
};

template <typename Attr>
struct Annotation : Named<Attr> {
  /// Null if `op` has none.
  Attr of(mlir::Operation *op) const { return this->find(op); }
  void set(mlir::Operation *op, Attr value) const { op->setDiscardableAttr(this->name, value); }
};

struct Flag : Named<mlir::UnitAttr> {
  bool of(mlir::Operation *op) const { return find(op) != nullptr; }
  void set(mlir::Operation *op) const {
    op->setDiscardableAttr(name, mlir::UnitAttr::get(op->getContext()));
  }
};

struct Count : Named<mlir::IntegerAttr> {
  /// 0 if `op` has none.
  unsigned of(mlir::Operation *op) const { return find(op) ? find(op).getInt() : 0; }
  void set(mlir::Operation *op, unsigned count) const {
    op->setDiscardableAttr(name, mlir::Builder(op->getContext()).getI32IntegerAttr(int32_t(count)));
  }
};

namespace attribute {

// On the kernel.
inline constexpr Annotation<KernelAttr> Kernel{{"gpu.kernel"}};
/// Its programs are in such an order that blocks which take every nth get equal work.
inline constexpr Flag Balanced{{"gpu.balanced"}};
inline constexpr Annotation<GuardsAttr> Guards{{"gpu.guards"}};
/// Of `TensorMapAttr`. Ops name a map by its place here, which is also that of its parameter.
inline constexpr Annotation<mlir::ArrayAttr> TensorMaps{{"gpu.tensor_maps"}};
/// See LaunchRecipe::residentPrograms.
inline constexpr Count ResidentPrograms{{"gpu.resident_programs"}};
/// See LaunchRecipe::clusterBlocks. Without it a block is on its own.
inline constexpr Count ClusterBlocks{{"gpu.cluster_blocks"}};
/// Its author chose its layouts, buffers and waits, in Gluon.
inline constexpr Flag ByHand{{"gpu.by_hand"}};
/// The warps that wait for a `gpu.fork`, with any that only fill a warpgroup.
inline constexpr Count WorkerWarps{{"gpu.worker_warps"}};

// In a kernel that was written by hand.
/// Until layouts are assigned: those that the author gave an op's first tile and its results.
inline constexpr Annotation<LayoutAttr> OperandLayout{{"gpu.operand_layout"}};
inline constexpr Annotation<LayoutAttr> ResultLayout{{"gpu.result_layout"}};
/// On a shared store of a load: the two are to become one `cp.async`.
inline constexpr Flag Copied{{"gpu.copied"}};
/// On a wait for an mbarrier: after so many milliseconds, it fails as an assertion does.
inline constexpr Count TimeLimit{{"gpu.time_limit"}};

// On a loop.
/// The stages that it has been given, in place of those that the user asked for.
inline constexpr Count Stages{{"gpu.stages"}};
/// With this loop a persistent kernel runs one program after another.
inline constexpr Flag Programs{{"gpu.programs"}};

// At the staged level.
/// On a load that runs ahead.
inline constexpr Annotation<ChannelAttr> Channel{{"gpu.channel"}};
/// On a load by TMA, at the explicit level too: an axis of its tile, and a tensor map that cuts
/// that axis into several boxes. Nothing observes a box that lies past the extent, so it may be
/// left out.
inline constexpr Annotation<mlir::DenseI32ArrayAttr> Edge{{"gpu.edge"}};
/// On every dot.
inline constexpr Annotation<InstructionAttr> Instruction{{"gpu.instruction"}};
/// On an atomic that releases: a single fence may do so for all of a thread's elements.
inline constexpr Flag OneFence{{"gpu.one_fence"}};

// At the explicit level.
/// On an op that owns shared memory.
inline constexpr Annotation<AreaAttr> Area{{"gpu.area"}};
/// On a load: it is issued before any instruction that follows it.
inline constexpr Flag Pinned{{"gpu.pinned"}};
/// On a conversion, gather or slice: it moves elements by shuffles, and has no scratch.
inline constexpr Flag Shuffled{{"gpu.shuffled"}};

} // namespace attribute

/// Whether `op` is a load that a producer is to issue.
inline bool isProduced(mlir::Operation *op) {
  ChannelAttr channel = attribute::Channel.of(op);
  return channel && channel.getIssuer() == Issuer::Producer;
}

/// Whether there is one anywhere in `scope`.
bool hasProducedLoad(mlir::Operation *scope);

inline bool isShuffled(mlir::Operation *op) { return attribute::Shuffled.of(op); }

/// At least 1.
inline unsigned clusterBlocksOf(mlir::func::FuncOp kernel) {
  return std::max(attribute::ClusterBlocks.of(kernel), 1U);
}

std::vector<TensorMapRecipe> tensorMapsOf(mlir::func::FuncOp kernel);
void setTensorMaps(mlir::func::FuncOp kernel, llvm::ArrayRef<TensorMapRecipe> maps);
/// One of the maps of the kernel that `op` is in.
const TensorMapRecipe &tensorMapAt(mlir::Operation *op, unsigned number);

} // namespace despina::gpu

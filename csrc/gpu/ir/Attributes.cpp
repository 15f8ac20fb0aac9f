#include "gpu/ir/Attributes.h"

#include "gpu/gluon/Attributes.h"

using namespace mlir;

namespace despina::gpu {

bool hasProducedLoad(Operation *scope) {
  return scope->walk([](Operation *op) { return WalkResult(failure(isProduced(op))); })
      .wasInterrupted();
}

std::vector<TensorMapRecipe> tensorMapsOf(func::FuncOp kernel) {
  std::vector<TensorMapRecipe> maps;
  if (ArrayAttr all = attribute::TensorMaps.of(kernel))
    llvm::append_range(maps, llvm::map_range(all.getAsRange<TensorMapAttr>(),
                                             [](TensorMapAttr map) { return map.getValue(); }));
  return maps;
}

void setTensorMaps(func::FuncOp kernel, ArrayRef<TensorMapRecipe> maps) {
  auto asAttribute = [&](const TensorMapRecipe &map) -> Attribute {
    return TensorMapAttr::get(kernel.getContext(), map);
  };
  if (!maps.empty())
    attribute::TensorMaps.set(
        kernel, ArrayAttr::get(kernel.getContext(), llvm::map_to_vector(maps, asAttribute)));
}

const TensorMapRecipe &tensorMapAt(Operation *op, unsigned number) {
  ArrayAttr maps = attribute::TensorMaps.of(op->getParentOfType<func::FuncOp>());
  return cast<TensorMapAttr>(maps[number]).getValue();
}

template <typename... Ops, typename Attr>
static bool fits(const Named<Attr> &annotation, Operation *op, NamedAttribute given) {
  return given.getName() == annotation.name && isa<Attr>(given.getValue()) && isa<Ops...>(op);
}

static LogicalResult verifyChannel(Operation *load, ChannelAttr channel) {
  bool isTma = channel.getTransport() == Transport::Tma;
  if (isTma != isa<MappedReadOp>(load) || !isTile(load->getResult(0)))
    return load->emitOpError("needs a tensor map for TMA, and a tile of pointers for a copy");
  if (isTma || channel.getIssuer() == Issuer::Producer)
    return success();
  if (!isa<scf::ForOp>(load->getParentOp()) || channel.getDepth() < 2)
    return load->emitOpError("needs a loop and two stages, for its own warps to copy it ahead");
  return success();
}

LogicalResult GpuDialect::verifyOperationAttribute(Operation *op, NamedAttribute given) {
  using namespace attribute;
  if (fits<tile::LoadOp, MappedReadOp>(Channel, op, given))
    return verifyChannel(op, Channel.of(op));
  if (fits<MappedReadOp, TmaLoadOp>(Edge, op, given) && Edge.of(op).size() == 2)
    return success();
  if (fits<func::FuncOp>(Balanced, op, given))
    return success();
  if (fits<func::FuncOp>(TensorMaps, op, given) &&
      llvm::all_of(TensorMaps.of(op), llvm::IsaPred<TensorMapAttr>))
    return success();
  if (fits<func::FuncOp>(Kernel, op, given) || fits<func::FuncOp>(Guards, op, given) ||
      fits<func::FuncOp>(ResidentPrograms, op, given) || fits<scf::ForOp>(Stages, op, given) ||
      fits<scf::ForOp>(Programs, op, given) || fits<tile::DotOp>(Instruction, op, given) ||
      fits<tile::LoadOp>(Pinned, op, given) || fits<tile::AtomicOp>(OneFence, op, given) ||
      fits<ConvertLayoutOp, tile::GatherOp, tile::SliceOp>(Shuffled, op, given) ||
      (given.getName() == Area.name && isa<AreaAttr>(given.getValue())))
    return success();
  if (fits<func::FuncOp>(ClusterBlocks, op, given) || fits<func::FuncOp>(ByHand, op, given) ||
      fits<func::FuncOp>(WorkerWarps, op, given) || fits<SharedStoreOp>(Copied, op, given) ||
      fits<MbarrierWaitOp>(TimeLimit, op, given) || fits<func::FuncOp>(KeepsFaults, op, given) ||
      fits<MbarrierWaitOp>(OrdersCluster, op, given) ||
      fits<MbarrierSignalOp>(OrdersCluster, op, given) ||
      (llvm::is_contained({OperandLayout.name, ResultLayout.name}, given.getName()) &&
       isa<LayoutAttr>(given.getValue())))
    return success();
  return op->emitOpError("cannot have ") << given.getName().strref() << " = " << given.getValue();
}

} // namespace despina::gpu

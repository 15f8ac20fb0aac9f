#include "gpu/report/NarrowAccesses.h"

#include "gpu/layout/Layout.h"
#include "tile/analysis/Accesses.h"
#include "tile/analysis/FactAnalysis.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {

static SmallVector<unsigned> unalignedParameters(func::FuncOp kernel, Value pointers) {
  SmallVector<unsigned> unaligned;
  SetVector<Value> sources;
  sources.insert(pointers);
  for (size_t next = 0; next < sources.size(); ++next) {
    Value source = sources[next];
    if (std::optional<unsigned> number = tile::parameterNumber(source)) {
      auto divisor = kernel.getArgAttrOfType<IntegerAttr>(*number, tile::DivisibilityAttr);
      if (!divisor || divisor.getInt() < VectorBytes)
        unaligned.push_back(*number);
    } else if (Operation *op = source.getDefiningOp()) {
      if (!isa<tile::LoadOp>(op))
        sources.insert_range(op->getOperands());
    } else if (auto loop = dyn_cast<scf::ForOp>(source.getParentBlock()->getParentOp());
               loop && source != loop.getInductionVar()) {
      sources.insert(loop.getTiedLoopInit(cast<BlockArgument>(source))->get());
      sources.insert(loop.getTiedLoopYieldedValue(cast<BlockArgument>(source))->get());
    }
  }
  llvm::sort(unaligned);
  return unaligned;
}

/// Whether each element has an index of its own that is data, and not arithmetic on positions.
static bool isLookup(Value pointers) {
  auto count = [](Value value) { return llvm::product_of(tile::shapeOf(value.getType())); };
  SetVector<Value> sources;
  sources.insert(pointers);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op)
      continue;
    if (isa<tile::LoadOp, tile::AtomicOp, tile::GatherOp, tile::ReduceOp, tile::ScanOp>(op) &&
        count(sources[next]) == count(pointers))
      return true;
    sources.insert_range(op->getOperands());
  }
  return false;
}

static const char *whatForbids(int64_t length, unsigned axis, Value pointers,
                               const tile::Facts &facts) {
  tile::Shape shape = tile::shapeOf(pointers.getType());
  int64_t bytes = tile::pointeeBytes(pointers);
  if (shape[axis] % length != 0)
    return "extent";
  if (facts.contiguity(shape, axis, bytes) < length)
    return isLookup(pointers) ? "lookup" : "contiguity";
  return facts.divisibility(shape, axis, length) < length * bytes ? "alignment" : "mask";
}

std::vector<NarrowAccess> findNarrowAccesses(func::FuncOp kernel, tile::GuardBuilder guards) {
  tile::FactAnalysis facts(kernel, [&](Value value) { return guards.bound(value).has_value(); });
  std::vector<NarrowAccess> narrow;
  kernel.walk([&](Operation *op) {
    if (!isa<tile::LoadOp, tile::StoreOp>(op))
      return;
    Value pointers = op->getOperand(0);
    size_t rank = tile::shapeOf(pointers.getType()).size();
    if (rank == 0)
      return;
    tile::AccessShape shape = tile::accessShapeOf(op, rank);
    int32_t axis = shape.order.front();
    int64_t vector = shape.vector[axis];
    if (vector * tile::pointeeBytes(pointers) < VectorBytes)
      narrow.push_back({op->getLoc(), vector,
                        whatForbids(2 * vector, axis, pointers, facts.of(pointers)),
                        unalignedParameters(kernel, pointers)});
  });
  return narrow;
}

} // namespace despina::gpu

#include "gpu/rewrite/Rewriting.h"

#include "gpu/analysis/DependenceSlice.h"
#include "gpu/layout/Swizzle.h"
#include "tile/analysis/Accesses.h"

#include <numeric>

using namespace mlir;

namespace despina::gpu {

Value constantIndex(OpBuilder &builder, Location loc, int64_t value) {
  return arith::ConstantIntOp::create(builder, loc, value, 32);
}

Value constantFlag(OpBuilder &builder, Location loc, bool value) {
  return arith::ConstantOp::create(builder, loc, builder.getBoolAttr(value));
}

BufferType bufferTypeFor(Type tile, ArrayRef<int32_t> order) {
  auto type = cast<RankedTensorType>(tile).dropEncoding();
  return BufferType::get(type,
                         swizzledOffsets(Axes(type.getShape()), order, tile::elementBytes(type)));
}

SmallVector<int32_t, 4> lastAxisFirst(unsigned rank) {
  return SmallVector<int32_t, 4>(llvm::reverse(llvm::seq<int32_t>(int32_t(rank))));
}

/// Not tuned: two sectors, which is what DRAM delivers at a time.
static constexpr unsigned ShortestRunBytes = 64;

MemoryPattern memoryPatternOf(Operation *access) {
  Value pointers = access->getOperand(0);
  Axes axes = axesOf(pointers);
  tile::AccessShape shape = tile::accessShapeOf(access, axes.rank());
  unsigned bytes =
      tile::elementBytes(cast<tile::PointerType>(getElementTypeOrSelf(pointers)).getPointee());
  unsigned inner = shape.order.front();
  auto vector = uint32_t(std::min<int64_t>(shape.vector[inner], VectorBytes / bytes));
  // Threads that took all 128 columns of 96 would be a quarter idle. They take 32 and then go down
  // the rows, which leaves the padding to whole registers.
  uint32_t run = std::gcd(axes.length(inner), axes.extent(inner));
  if (run * bytes < ShortestRunBytes || axes.bits(inner) == axes.bits())
    run = axes.extent(inner);
  LinearMap::Basis order(axes.inOrder(shape.order).images());
  std::rotate(order.begin() + llvm::Log2_32(run), order.begin() + axes.bits(inner), order.end());
  return {LinearMap(order), run, vector, bytes};
}

bool isCopyable(tile::LoadOp load) {
  MemoryPattern pattern = memoryPatternOf(load);
  return pattern.vector * pattern.elementBytes >= 4;
}

unsigned vectorsPerThread(Operation *access, unsigned numWarps) {
  MemoryPattern pattern = memoryPatternOf(access);
  return llvm::divideCeil(pattern.order.size(), pattern.vector * WarpSize * numWarps);
}

bool hasInnerLoop(scf::ForOp loop) {
  auto stop = [](LoopLikeOpInterface) { return WalkResult::interrupt(); };
  return loop.getRegion().walk(stop).wasInterrupted();
}

bool isPipelined(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  return loop && llvm::any_of(loop.getOps(), llvm::IsaPred<AsyncCopyOp, OneThreadOp>) &&
         !hasInnerLoop(loop);
}

scf::ForOp carryAlso(scf::ForOp loop, ValueRange initial) {
  IRRewriter rewriter(loop);
  DictionaryAttr attributes = loop->getDiscardableAttrDictionary();
  auto unchanged = [](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
    return SmallVector<Value>(carried);
  };
  FailureOr<LoopLikeOpInterface> widened =
      loop.replaceWithAdditionalYields(rewriter, initial, false, unchanged);
  require(succeeded(widened), "an scf.for can carry more values");
  auto result = cast<scf::ForOp>(widened.value_or(nullptr).getOperation());
  result->setDiscardableAttrs(attributes);
  return result;
}

void yieldFor(Value carried, Value next) {
  auto argument = cast<BlockArgument>(carried);
  cast<scf::ForOp>(argument.getOwner()->getParentOp()).getTiedLoopYieldedValue(argument)->set(next);
}

static bool hasLastingEffect(Operation *op) {
  return !isa<RegionBranchOpInterface>(op) && !op->hasTrait<OpTrait::IsTerminator>() &&
         !wouldOpBeTriviallyDead(op);
}

void eraseDeadCode(func::FuncOp kernel) {
  DependenceSlice live(kernel.getBody());
  kernel.getBody().walk([&](Operation *op) {
    // A while loop may be waiting for something, which is an effect.
    if (hasLastingEffect(op) || isa<scf::WhileOp>(op))
      live.add(op);
  });
  live.eraseRest();
}

} // namespace despina::gpu

// SkipZeroSteps: do not multiply the zeros with which TMA fills a matmul's last tiles.
//
//   producer: tma_load a at(k); tma_load b at(k)
//   consumer: wgmma(a, b, acc)                      ==>   wgmma(a, b, acc, depth = K - k)
//
// Legal when both operands are whole stages that one TMA load each fills, since past the extent
// along K both are zero. The producer's loop is a copy of the consumer's, so the consumer can work
// out the coordinate, if that follows from the loop's index and the kernel's parameters.
//
// Requires: dots lowered.
#include "gpu/Passes.h"
#include "gpu/ir/Partition.h"
#include "gpu/layout/Fragments.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// Each depth has its own copy of the instructions, so their number grows as its square.
constexpr unsigned MostSteps = 8;

/// Where along K an operand's tile starts, in the producer's terms, and where its tensor ends.
struct End {
  Value start;
  scf::ForOp loop;
  LaunchStep extent;
};

/// The axis of `stage` that `operand`, a view of it, sees as `axis`.
std::optional<unsigned> axisBehind(Value operand, unsigned axis, Value stage) {
  auto placesAlong = [](Value buffer, unsigned along) {
    SmallVector<uint32_t> places;
    for (uint32_t index = 1; index < axesOf(buffer).extent(along); index *= 2)
      places.push_back(
          cast<BufferType>(buffer.getType()).getOffsets()(axesOf(buffer).at(along, index)));
    return places;
  };
  for (unsigned along : llvm::seq(axesOf(stage).rank()))
    if (placesAlong(stage, along) == placesAlong(operand, axis))
      return along;
  return std::nullopt;
}

bool followsIndex(Value value, scf::ForOp loop) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return value == loop.getInductionVar() || tile::parameterNumber(value);
  return isa<arith::ArithDialect>(op->getDialect()) &&
         llvm::all_of(op->getOperands(), [&](Value from) { return followsIndex(from, loop); });
}

std::optional<End> endOf(WgmmaOp product, Side side, const Context &context) {
  Value operand = product->getOperand(unsigned(side)), stage = operand;
  if (auto view = stage.getDefiningOp<ViewOp>())
    stage = view.getSource();
  auto wait = stage.getDefiningOp<MbarrierWaitOp>();
  if (!wait || wait->getBlock() != product->getBlock() || axesOf(operand).isPadded())
    return std::nullopt;
  // A ring that several loops share has a load for each.
  auto fills = llvm::filter_to_vector(accessorsOf(allocationOf(stage)), llvm::IsaPred<TmaLoadOp>);
  auto load = fills.size() == 1 ? cast<TmaLoadOp>(fills.front()) : nullptr;
  const std::optional<unsigned> axis = axisBehind(operand, 1 - unsigned(side), stage);
  if (!load || !axis || !load->getParentOfType<PartitionsOp>())
    return std::nullopt;

  const unsigned mapAxis = load.getAxes()[*axis];
  const uint32_t extent = tensorMapAt(load, load.getMap()).extents[mapAxis];
  // Staged text that `despina-opt` reads comes without the launch program.
  if (extent >= context.guards.program().size())
    return std::nullopt;
  const End end{load.getCoordinates()[mapAxis], dyn_cast<scf::ForOp>(load->getParentOp()),
                context.guards.program()[extent]};
  const bool mayBeRagged = end.extent.op == LaunchStep::Op::Parameter ||
                           (end.extent.op == LaunchStep::Op::Constant &&
                            end.extent.immediate % axesOf(stage).extent(*axis) != 0);
  return end.loop && mayBeRagged && followsIndex(end.start, end.loop) ? std::optional(end)
                                                                      : std::nullopt;
}

Value repeat(ImplicitLocOpBuilder &builder, Value value, IRMapping &copies) {
  if (Operation *op = value.getDefiningOp(); op && !copies.contains(value)) {
    for (Value operand : op->getOperands())
      repeat(builder, operand, copies);
    builder.clone(*op, copies);
  }
  return copies.lookupOrDefault(value);
}

/// An extent is from 1 to 2^31, so the difference is exact as an unsigned number if it is positive.
/// If it is not, it only looks large, and nothing is skipped.
Value depthOf(const End &end, WgmmaOp product) {
  ImplicitLocOpBuilder builder(product.getLoc(), product);
  IRMapping copies;
  copies.map(scf::ForOp(end.loop).getInductionVar(),
             cast<scf::ForOp>(product->getParentOp()).getInductionVar());
  Value extent = end.extent.op == LaunchStep::Op::Constant
                     ? constantIndex(builder, product.getLoc(), end.extent.immediate)
                     : product->getParentOfType<func::FuncOp>().getArgument(end.extent.immediate);
  return arith::SubIOp::create(builder, tile::resize(builder, extent, 32),
                               repeat(builder, end.start, copies));
}

} // namespace

void skipZeroSteps(func::FuncOp kernel, Context &context) {
  if (!partitionsOf(kernel) || !context.allows(fastpath::ZeroSteps))
    return;
  kernel.walk([&](WgmmaOp product) {
    auto loop = dyn_cast<scf::ForOp>(product->getParentOp());
    const unsigned steps = axesOf(product.getB()).length(0) *
                           tile::elementBytes(tileTypeOf(product.getB())) / FragmentBytes;
    // A branch would keep ptxas from overlapping a product with the arithmetic around it.
    if (!loop || !llvm::hasSingleElement(loop.getOps<WgmmaOp>()) || steps < 2 ||
        steps > MostSteps || !llvm::is_contained(loop.getRegionIterArgs(), product.getAcc()))
      return;
    const std::optional<End> left = endOf(product, Side::Left, context),
                             right = endOf(product, Side::Right, context);
    if (!left || !right)
      return;
    Value leftDepth = depthOf(*left, product), rightDepth = depthOf(*right, product);
    OpBuilder builder(product);
    product.getControlMutable().assign(
        arith::MaxUIOp::create(builder, product.getLoc(), leftDepth, rightDepth));
    context.remark(product, fastpath::ZeroSteps, "zeros-skipped",
                   "a last tile along K is multiplied only as far as it has data");
  });
}

} // namespace despina::gpu

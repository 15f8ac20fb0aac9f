// PlaceTensorMaps: have the launcher make each tensor map that it can, and the kernel the rest.
//
// The launcher can make a map whose base, extents and strides follow from the arguments alone.
// Any other needs 128 bytes of global memory for as long as its block runs. Those come from a table
// that is loaded with the kernel, so that no launch, graph or export has to allocate anything:
//
//   row = first free one, from the block's own number on      by an atomic on the row's flag
//   ... build_tensor_map(table[row]) ...
//   free row
//
// Ensures: no `gpu.describe` is left.
#include "gpu/Passes.h"
#include "gpu/ir/SharedUse.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// More than any chip has.
constexpr unsigned MostProcessors = 256;

bool giveToLauncher(DescribeOp describe, tile::GuardBuilder &guards,
                    std::vector<TensorMapRecipe> &maps) {
  SmallVector<uint32_t> steps;
  for (Value operand : describe->getOperands()) {
    std::optional<uint32_t> step = guards.bound(operand);
    if (!step || !guards.isLaunchInvariant(*step))
      return false;
    steps.push_back(*step);
  }
  TensorMapRecipe map = describe.getForm().getValue();
  const size_t rank = map.box.size();
  map.base = steps.front();
  map.extents = ArrayRef(steps).slice(1, rank);
  map.byteStrides = ArrayRef(steps).drop_front(1 + rank);
  size_t number = llvm::find(maps, map) - maps.begin();
  if (number == maps.size())
    maps.push_back(map);
  OpBuilder builder(describe);
  describe.replaceAllUsesWith(
      TensorMapAddressOp::create(builder, describe.getLoc(), describe.getBase(), number)
          .getResult());
  describe.erase();
  return true;
}

class MapTable {
public:
  MapTable(func::FuncOp kernel, unsigned maps, unsigned warps)
      : builder(ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front())),
        blocks(clusterBlocksOf(kernel)), rowBytes(maps * blocks * TensorMapBytes),
        rows(MostProcessors * std::min(64 / warps, 32U) / std::min(blocks, 16U)) {
    flags = table(builder.getI32Type(), rows * sizeof(int32_t));
    row = claimRow();
    Value offset = arith::AddIOp::create(
        builder, arith::MulIOp::create(builder, row, integer(rowBytes)),
        arith::MulIOp::create(builder, blocks > 1 ? BlockRankOp::create(builder) : integer(0),
                              integer(maps * TensorMapBytes)));
    slots = tile::OffsetOp::create(builder, table(builder.getI8Type(), rows * rowBytes), offset);

    builder.setInsertionPoint(kernel.front().getTerminator());
    if (blocks > 1)
      ClusterBarrierOp::create(builder);
    exchangeFlag(row, 0, tile::Ordering::Release);
  }

  void build(DescribeOp describe, unsigned number) {
    builder.setInsertionPoint(describe);
    builder.setLoc(describe.getLoc());
    Value slot = tile::OffsetOp::create(builder, slots, integer(number * TensorMapBytes));
    describe.replaceAllUsesWith(BuildTensorMapOp::create(builder, describe.getBase(), slot,
                                                         describe.getSizes(), describe.getForm())
                                    .getResult());
    describe.erase();
  }

private:
  Value integer(unsigned value) { return tile::integerConstant(builder, value, 32); }

  Value table(Type element, unsigned bytes) {
    return GlobalTableOp::create(builder, tile::pointersTo(element), bytes);
  }

  Value exchangeFlag(Value number, unsigned value, tile::Ordering ordering) {
    return tile::AtomicOp::create(builder, builder.getI32Type(),
                                  tile::OffsetOp::create(builder, flags, number), integer(value),
                                  nullptr, tile::AtomicKind::Exchange, ordering, tile::Scope::GPU);
  }

  Value claimRow() {
    Value own = integer(0);
    for (unsigned axis : {2, 1, 0})
      own = arith::AddIOp::create(
          builder,
          arith::MulIOp::create(builder, own,
                                tile::NumProgramsOp::create(builder, own.getType(), axis)),
          tile::ProgramIdOp::create(builder, own.getType(), axis));
    auto search = scf::WhileOp::create(builder, own.getType(), own);
    OpBuilder::InsertionGuard guard(builder);
    Location loc = builder.getLoc();
    Value next = builder.createBlock(&search.getBefore(), {}, own.getType(), loc)->getArgument(0);
    Value tried = arith::AndIOp::create(builder, next, integer(rows - 1));
    Value isTaken =
        arith::CmpIOp::create(builder, arith::CmpIPredicate::ne,
                              exchangeFlag(tried, 1, tile::Ordering::Acquire), integer(0));
    scf::ConditionOp::create(builder, isTaken, tried);
    tried = builder.createBlock(&search.getAfter(), {}, own.getType(), loc)->getArgument(0);
    scf::YieldOp::create(builder, arith::AddIOp::create(builder, tried, integer(1)).getResult());
    return search.getResult(0);
  }

  ImplicitLocOpBuilder builder;
  unsigned blocks, rowBytes;
  /// A power of two, and at least as many as the programs that can run at once.
  unsigned rows;
  Value flags, row, slots;
};

} // namespace

void placeTensorMaps(func::FuncOp kernel, Context &context) {
  std::vector<TensorMapRecipe> maps = tensorMapsOf(kernel);
  SmallVector<DescribeOp> built;
  kernel.walk([&](DescribeOp describe) {
    if (!giveToLauncher(describe, context.guards, maps))
      built.push_back(describe);
  });
  setTensorMaps(kernel, maps);
  if (built.empty())
    return;
  MapTable table(kernel, built.size(), context.options.numWarps);
  for (auto [number, describe] : llvm::enumerate(built))
    table.build(describe, number);
}

} // namespace despina::gpu

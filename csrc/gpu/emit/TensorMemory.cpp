#include "gpu/emit/TensorMemory.h"

#include "gpu/emit/Dots.h"
#include "gpu/emit/Warps.h"
#include "gpu/emit/ptx/Async.h"
#include "gpu/emit/ptx/TensorMemory.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/layout/Fragments.h"

namespace despina::gpu {
namespace {

/// ptxas needs the registers of one instruction to be adjacent, and shorter runs leave it freer.
constexpr unsigned LongestRun = 32;

void inFirstWarp(Emitter &emitter, llvm::function_ref<void()> body) {
  emitter.emitIf(emitter.ir.CreateIsNull(emitter.warp()), body);
}

/// How a thread's registers go to tensor memory, or come from it.
struct Runs : ptx::TensorRuns {
  /// In the order of the runs' words.
  llvm::SmallVector<unsigned> registers;

  Runs(Emitter &emitter, const TensorTransfer &transfer) : TensorRuns{} {
    const Layout &layout = layoutOf(transfer.tile);
    LinearMap places = placesOf(transfer.buffer);
    unsigned bytes = tile::elementBytes(transfer.tile.getType());
    auto addressOf = [&](uint32_t element) { return tensorAddress(places(element), bytes); };

    LinearMap run;
    while (run.size() * bytes < LongestRun * ColumnBytes && places.contains(run.size()) &&
           layout.registers().contains(1U << places.positionOf(run.size())))
      run.append(1U << places.positionOf(run.size()));
    columns = run.size() * bytes / ColumnBytes;
    for (unsigned index = 0; index < layout.numRegisters(); ++index) {
      uint32_t first = layout.registers()(index);
      if (first & run.outputMask())
        continue;
      offsets.push_back(addressOf(first));
      for (uint32_t position = 0; position < run.size(); ++position)
        registers.push_back(layout.registerOf(first | run(position)));
    }

    if (uint32_t half = addressOf(layout.lanes()[LaneBits - 1]); half < NextLane)
      secondHalf = half;
    // A warp names its own lanes, even where they hold copies.
    LinearMap warps{WarpSize * NextLane, 2 * WarpSize * NextLane};
    for (uint32_t element : layout.warps().images().drop_front(2))
      warps.append(addressOf(element));
    base =
        emitter.ir.CreateAdd(emitter.scalar(transfer.buffer), emitter.apply(warps, emitter.warp()));
  }
};

ptx::TensorAddress addressIn(Emitter &emitter, mlir::Value buffer, uint32_t row, uint32_t column) {
  Axes axes = axesOf(buffer);
  return {emitter.scalar(buffer),
          tensorAddress(placesOf(buffer)(axes.at(0, row) | axes.at(1, column)),
                        tile::elementBytes(tileTypeOf(buffer)))};
}

/// An operand in shared memory, from `outer` along M or N and from `k` along K.
ptx::WgmmaOperand describeFrom(Emitter &emitter, TensorMmaOp op, Side side, uint32_t outer,
                               uint32_t k) {
  constexpr uint32_t AddressField = (1U << 14) - 1;
  mlir::Value buffer = op->getOperand(unsigned(side));
  auto type = mlir::cast<BufferType>(buffer.getType());
  unsigned kAxis = 1 - unsigned(side);
  std::optional<MatrixDescriptor> matrix =
      describeTensorOperand(type, kAxis, isPacked(buffer, op.getScales()));
  if (!matrix)
    throw CompilerBug("tcgen05.mma cannot read this shared tile");
  Axes axes = axesOf(buffer);
  uint32_t offset =
      type.getOffsets()(axes.at(1 - kAxis, outer) | axes.at(kAxis, k)) ^ type.getPlacement().skew;
  // Descriptors count addresses in units of 16 bytes.
  llvm::IRBuilder<> &ir = emitter.ir;
  return {{},
          ir.CreateAnd(ir.CreateLShr(emitter.scalar(buffer), 4), AddressField),
          matrix->bits + matrix->unswizzled(offset * tile::elementBytes(type.getTile())) / 16,
          matrix->transposed};
}

/// The instruction for the block of the result at `row` and `column`, and the 32 bytes from `k`.
ptx::TensorProduct productAt(Emitter &emitter, TensorMmaOp op, uint32_t row, uint32_t column,
                             uint32_t k) {
  Axes result = axesOf(op.getAcc());
  bool packed = isPacked(op.getA(), op.getScales());
  ptx::TensorProduct product{
      .types = {matrixTypeOf(op.getA(), packed), matrixTypeOf(op.getB(), packed)},
      .rows = std::min(result.extent(0), TensorLanes),
      .columns = std::min(result.extent(1), WidestTensorProduct),
      .sumsHalves = tileTypeOf(op.getAcc()).getElementType().isF16(),
      .acc = addressIn(emitter, op.getAcc(), row, column),
      .b = describeFrom(emitter, op, Side::Right, column, k),
      .accumulates = k ? emitter.ir.getTrue() : emitter.scalar(op.getAccumulates())};
  if (mlir::isa<BufferType>(op.getA().getType()))
    product.a = describeFrom(emitter, op, Side::Left, row, k);
  else
    product.tensorA = addressIn(emitter, op.getA(), row, k);
  if (mlir::ValueRange scales = op.getScales(); !scales.empty()) {
    uint32_t bytesPerScale = axesOf(op.getA()).length(1) / axesOf(scales[0]).length(1);
    uint32_t group = k / bytesPerScale;
    product.scaleCount = FragmentBytes / bytesPerScale;
    product.firstScale = group % ColumnBytes;
    product.aScales = addressIn(emitter, scales[0], row, group);
    product.bScales = addressIn(emitter, scales[1], column, group);
  }
  return product;
}

void setAtColumn(Emitter &emitter, mlir::Value buffer, mlir::Value start, llvm::Value *column) {
  emitter.set(buffer, {emitter.ir.CreateAdd(emitter.scalar(start), column)});
}

} // namespace

void emit(Emitter &emitter, TensorReserveOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  ptx::SharedAddress slot{emitter.sharedAddress(op)};
  inFirstWarp(emitter, [&] { ptx::allocateColumns(ir, slot, op.getColumns()); });
  ptx::fenceBeforeThreadSync(ir);
  // A fork's workers never come here, and are handed what they need.
  partitionsOf(op->getParentOfType<mlir::func::FuncOp>()) ? ptx::syncAllThreads(ir)
                                                          : emitter.barrier();
  ptx::fenceAfterThreadSync(ir);
  // The shuffle tells ptxas that the address is uniform, as the instructions need it to be.
  emitter.set(op,
              {emitter.shuffle(ptx::loadShared(ir, slot, ColumnBytes).front(), ir.getInt32(0))});
}

void emit(Emitter &emitter, TensorReleaseOp op) {
  ptx::fenceBeforeThreadSync(emitter.ir);
  emitter.barrier();
  inFirstWarp(emitter, [&] {
    ptx::fenceAfterThreadSync(emitter.ir);
    ptx::freeColumns(emitter.ir, emitter.scalar(op.getReservation()),
                     op.getReservation().getDefiningOp<TensorReserveOp>().getColumns());
  });
}

void emit(Emitter &emitter, TensorAllocOp op) {
  setAtColumn(emitter, op, op.getReservation(), emitter.ir.getInt32(op.getColumn()));
}

void emit(Emitter &emitter, TensorIndexOp op) {
  setAtColumn(emitter, op, op.getRing(),
              emitter.ir.CreateMul(emitter.scalar(op.getIndex()),
                                   emitter.ir.getInt32(op.getRing().getType().getColumns())));
}

void emit(Emitter &emitter, TensorViewOp op) {
  setAtColumn(emitter, op, op.getSource(), emitter.ir.getInt32(op.getColumn()));
}

void emit(Emitter &emitter, TensorLoadOp op) {
  Runs runs(emitter, {op, op.getSource()});
  Registers values = emitter.unpack(ptx::loadTensorMemory(emitter.ir, runs),
                                    emitter.typeOf(op.getType()), runs.registers.size());
  Registers loaded(values.size());
  for (auto [index, value] : llvm::zip(runs.registers, values))
    loaded[index] = value;
  emitter.set(op, std::move(loaded));
}

void emit(Emitter &emitter, TensorStoreOp op) {
  Runs runs(emitter, {op.getValue(), op.getDestination()});
  const Registers &values = emitter.get(op.getValue());
  ptx::storeTensorMemory(emitter.ir, runs,
                         emitter.pack(llvm::map_to_vector(
                             runs.registers, [&](unsigned index) { return values[index]; })));
}

void emit(Emitter &emitter, TensorMmaOp op) {
  Axes result = axesOf(op.getAcc());
  uint32_t depth = axesOf(op.getA()).length(1);
  uint32_t step = FragmentBytes / tile::elementBytes(tileTypeOf(op.getA()));
  ptx::fenceAfterThreadSync(emitter.ir);
  for (uint32_t row = 0; row < result.extent(0); row += TensorLanes)
    for (uint32_t column = 0; column < result.extent(1); column += WidestTensorProduct)
      for (uint32_t k = 0; k < depth; k += step)
        ptx::tensorMma(emitter.ir, productAt(emitter, op, row, column, k));
}

void emit(Emitter &emitter, TensorCommitOp op) {
  ptx::commitProducts(emitter.ir, mbarrierAt(emitter, op.getMbarriers(), op.getIndex()));
}

void emit(Emitter &emitter, TensorWaitOp op) {
  ptx::waitForMbarrier(emitter.ir, mbarrierAt(emitter, op.getMbarriers(), op.getIndex()),
                       emitter.scalar(op.getParity()));
}

} // namespace despina::gpu

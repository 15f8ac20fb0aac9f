#include "gpu/emit/WarpStore.h"

#include "gpu/emit/SharedTile.h"
#include "gpu/emit/ptx/Async.h"
#include "gpu/emit/ptx/WarpStores.h"

namespace despina::gpu {

void emitWarpStore(Emitter &emitter, WarpStoreOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  const BufferType ring = op.getRing().getType();
  const Layout &layout = layoutOf(op.getValue());
  const Axes axes = axesOf(op.getValue());
  const LinearMap box = WarpStoreOp::boxIn(op.getValue().getType(), ring.getTile());
  const uint32_t outside = ~box.outputMask();
  const Layout inBox(box.bits(), layout.lanes().then(axes.dropping(outside)), {});
  const unsigned stages = ring.getStages() / layout.numWarps();

  llvm::Value *warp = ir.CreateAnd(emitter.warp(), layout.numWarps() - 1);
  llvm::Value *own = ir.CreateAdd(emitter.scalar(op.getRing()),
                                  ir.CreateMul(warp, ir.getInt32(stages * ring.getBytes())));
  Registers start;
  for (mlir::Value coordinate : op.getCoordinates())
    start.push_back(emitter.scalar(coordinate));
  for (unsigned axis : {0, 1})
    start[1 - axis] = ir.CreateAdd(
        start[1 - axis], emitter.apply(layout.warps().then(axes.dropping(~axes.mask(axis))), warp));

  unsigned count = 0;
  for (unsigned index = 0; index < layout.numRegisters(); ++index) {
    const uint32_t corner = layout.registers()(index);
    if (corner & ~outside)
      continue;
    Registers values, coordinates = start;
    for (unsigned each = 0; each < inBox.numRegisters(); ++each)
      values.push_back(
          emitter.get(op.getValue())[layout.registerOf(corner | box(inBox.registers()(each)))]);
    for (unsigned axis : {0, 1})
      coordinates[1 - axis] =
          ir.CreateAdd(start[1 - axis], ir.getInt32(axes.coordinate(corner, axis)));
    llvm::Value *stage = ir.CreateAdd(own, ir.getInt32(count++ % stages * ring.getBytes()));

    ptx::waitForWarpStores(ir, stages - 1, /*written=*/false);
    SharedTile(emitter, stage, ring.getOffsets(), ring.getTile().getElementType())
        .store(inBox, values);
    ptx::fenceAsyncProxy(ir);
    ptx::storeFromWarp(ir, stage, emitter.tensorMap(op.getMap()), coordinates, op.getAdds());
  }
}

} // namespace despina::gpu

#include "gpu/emit/ptx/WarpStores.h"

#include "gpu/emit/ptx/Async.h"
#include "gpu/emit/ptx/Inline.h"

using namespace llvm;

namespace despina::gpu::ptx {

void storeFromWarp(IRBuilder<> &ir, Value *source, Value *tensorMap, ArrayRef<Value *> coordinates,
                   bool adds) {
  syncWarp(ir);
  Value *issues = electLane(ir);
  Inline ptx(ir);
  std::string text = ptx.guard(issues) + (adds ? "cp.reduce" : "cp") + ".async.bulk.tensor." +
                     std::to_string(coordinates.size()) + "d.global.shared::cta" +
                     (adds ? ".add" : "") + ".bulk_group [";
  text += ptx.input(tensorMap) + ", ";
  text += braced(ptx.inputs(coordinates)) + "], ";
  ptx.emit(text + ptx.address(source) + ";\ncp.async.bulk.commit_group;");
}

void waitForWarpStores(IRBuilder<> &ir, unsigned pending, bool written) {
  Inline(ir).emit((written ? "cp.async.bulk.wait_group " : "cp.async.bulk.wait_group.read ") +
                  std::to_string(pending) + ";");
  syncWarp(ir);
}

} // namespace despina::gpu::ptx

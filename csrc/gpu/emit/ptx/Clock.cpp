#include "gpu/emit/ptx/Clock.h"

#include "gpu/emit/ptx/Inline.h"

using namespace llvm;

namespace despina::gpu::ptx {

// Arithmetic does not move across `pmevent`, which only ticks a profiler's counter.
Value *readClock(IRBuilder<> &ir) {
  Inline ptx(ir);
  const std::string result = ptx.output(ir.getInt32Ty());
  return ptx.emit("pmevent 0; mov.u32 " + result + ", %clock;")[0];
}

// A warp issues in order, and cannot issue this until it has the predicate. Any constant would do.
void stallFor(IRBuilder<> &ir, Value *word) {
  Inline ptx(ir);
  ptx.emit(ptx.guard(ir.CreateICmpEQ(word, ir.getInt32(1))) + "pmevent 0;");
}

} // namespace despina::gpu::ptx

#include "gpu/analysis/SmallPrograms.h"

#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

/// An H100 starts a block every 0.6 ns, and moves 1.8 KB of memory in that time.
static constexpr int64_t SmallProgramBytes = 1536;
/// A program that computes larger tiles is busy, however little it reads. This is an estimate.
static constexpr int64_t SmallProgramElements = 512;

bool isSmallProgram(func::FuncOp kernel) {
  if (holds<LoopLikeOpInterface, tile::DotOp>(kernel.getBody()))
    return false;
  auto elementsOf = [](Value value) {
    return isTile(value) ? tileTypeOf(value).getNumElements() : 1;
  };
  int64_t bytes = 0, largest = 0;
  kernel.walk([&](Operation *op) {
    for (Value result : op->getResults())
      largest = std::max(largest, elementsOf(result));
    Value moved = TypeSwitch<Operation *, Value>(op)
                      .Case<tile::LoadOp, tile::ReadOp>([](auto read) { return read.getResult(); })
                      .Case<tile::StoreOp, tile::WriteOp, tile::AtomicOp>(
                          [](auto write) { return write.getValue(); })
                      .Default(Value());
    if (moved)
      bytes += elementsOf(moved) * tile::elementBytes(moved.getType());
  });
  return bytes <= SmallProgramBytes && largest <= SmallProgramElements;
}

} // namespace despina::gpu

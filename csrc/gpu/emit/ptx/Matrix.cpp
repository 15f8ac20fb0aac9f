#include "gpu/emit/ptx/Matrix.h"

#include "gpu/emit/ptx/Inline.h"

using namespace llvm;

namespace despina::gpu::ptx {

static std::string nameOf(MatrixType type) {
  return std::array{".f16", ".bf16", ".tf32", ".e4m3", ".e5m2", ".s8"}[unsigned(type)];
}

static std::string depthOf(MatrixType type) {
  return std::array{"k16", "k16", "k8", "k32", "k32", "k32"}[unsigned(type)];
}

static std::string accumulatorOf(MatrixType type) {
  return type == MatrixType::S8 ? ".s32" : ".f32";
}

Words mma(IRBuilder<> &ir, MatrixTypes types, ArrayRef<Value *> a, ArrayRef<Value *> b,
          ArrayRef<Value *> acc) {
  Inline ptx(ir, Inline::Kind::Collective);
  std::string result = braced(ptx.output(acc.front()->getType(), acc.size()));
  return ptx.emit("mma.sync.aligned.m16n8" + depthOf(types.a) + ".row.col" +
                  accumulatorOf(types.a) + nameOf(types.a) + nameOf(types.b) +
                  accumulatorOf(types.a) + " " + result + ", " + braced(ptx.inputs(a)) + ", " +
                  braced(ptx.inputs(b)) + ", " + braced(ptx.inputs(acc)) + ";");
}

Words wgmma(IRBuilder<> &ir, MatrixTypes types, const WgmmaOperand &a, const WgmmaOperand &b,
            ArrayRef<Value *> acc, bool accumulates) {
  Inline ptx(ir, Inline::Kind::Collective);
  bool leftInRegisters = a.values.size() > 1;
  std::string text = "wgmma.mma_async.sync.aligned.m64n" + std::to_string(2 * acc.size()) +
                     depthOf(types.a) + accumulatorOf(types.a) + nameOf(types.a) + nameOf(types.b);
  text +=
      " " + braced(accumulates ? ptx.updated(acc) : ptx.output(acc.front()->getType(), acc.size()));
  text += ", " + (leftInRegisters ? braced(ptx.inputs(a.values)) : ptx.inputs(a.values));
  text += ", " + ptx.inputs(b.values) + (accumulates ? ", 1" : ", 0");
  if (types.a != MatrixType::S8)
    text += ", 1, 1";
  if (types.a == MatrixType::F16 || types.a == MatrixType::BF16) {
    if (!leftInRegisters)
      text += a.transposed ? ", 1" : ", 0";
    text += b.transposed ? ", 1" : ", 0";
  }
  return ptx.emit(text + ";");
}

static Words passingThrough(IRBuilder<> &ir, ArrayRef<Value *> registers, const std::string &text) {
  Inline ptx(ir, Inline::Kind::Collective);
  ptx.updated(registers);
  return ptx.emit(text);
}

Words wgmmaFence(IRBuilder<> &ir, ArrayRef<Value *> registers) {
  return passingThrough(ir, registers, "wgmma.fence.sync.aligned;");
}

Words wgmmaWait(IRBuilder<> &ir, ArrayRef<Value *> registers, unsigned pending) {
  return passingThrough(ir, registers,
                        "wgmma.wait_group.sync.aligned " + std::to_string(pending) + ";");
}

void wgmmaCommit(IRBuilder<> &ir) { passingThrough(ir, {}, "wgmma.commit_group.sync.aligned;"); }

} // namespace despina::gpu::ptx

#include "gpu/emit/ptx/Shared.h"

#include "gpu/emit/ptx/Inline.h"

using namespace llvm;

namespace despina::gpu::ptx {

static std::string vectorType(unsigned bytes) {
  return bytes > 4 ? ".v" + std::to_string(bytes / 4) + ".b32 "
                   : ".u" + std::to_string(8 * bytes) + " ";
}

static std::string vectorOf(const std::string &operands, unsigned bytes) {
  return bytes > 4 ? braced(operands) : operands;
}

Words loadShared(IRBuilder<> &ir, SharedAddress address, unsigned bytes) {
  Inline ptx(ir);
  std::string words = vectorOf(ptx.output(ir.getInt32Ty(), divideCeil(bytes, 4)), bytes);
  return ptx.emit("ld.shared" + vectorType(bytes) + words + ", " +
                  ptx.address(address.base, address.offset) + ";");
}

void storeShared(IRBuilder<> &ir, SharedAddress address, ArrayRef<Value *> words, unsigned bytes,
                 Value *condition) {
  Inline ptx(ir);
  ptx.emit(ptx.guard(condition) + "st.shared" + vectorType(bytes) +
           ptx.address(address.base, address.offset) + ", " + vectorOf(ptx.inputs(words), bytes) +
           ";");
}

static std::string matrixForm(size_t count, bool transposed) {
  return ".sync.aligned.m8n8.x" + std::to_string(count) + (transposed ? ".trans" : "") +
         ".shared.b16 ";
}

Words loadMatrices(IRBuilder<> &ir, SharedAddress address, unsigned count, bool transposed) {
  Inline ptx(ir, Inline::Kind::Collective);
  std::string words = braced(ptx.output(ir.getInt32Ty(), count));
  return ptx.emit("ldmatrix" + matrixForm(count, transposed) + words + ", " +
                  ptx.address(address.base, address.offset) + ";");
}

void storeMatrices(IRBuilder<> &ir, SharedAddress address, ArrayRef<Value *> words,
                   bool transposed) {
  Inline ptx(ir, Inline::Kind::Collective);
  ptx.emit("stmatrix" + matrixForm(words.size(), transposed) +
           ptx.address(address.base, address.offset) + ", " + braced(ptx.inputs(words)) + ";");
}

void syncWarp(IRBuilder<> &ir) { Inline(ir, Inline::Kind::Collective).emit("bar.warp.sync -1;"); }

} // namespace despina::gpu::ptx

#include "gpu/emit/ptx/Integers.h"

#include "gpu/emit/ptx/Inline.h"

using namespace llvm;

namespace despina::gpu::ptx {

Value *wrapped16(IRBuilder<> &ir, Value *value) {
  if (isa<Constant>(value))
    return value;
  Inline ptx(ir, Inline::Kind::Pure);
  std::string result = ptx.output(value->getType());
  std::string widen = "cvt.u32.u16 wide, " + ptx.input(value) + ";\n";
  return ptx.emit("{\n.reg .b32 wide;\n" + widen + "cvt.u16.u32 " + result + ", wide;\n}").front();
}

Value *maskAndFlip(IRBuilder<> &ir, Value *word, uint32_t mask, uint32_t flips) {
  constexpr unsigned Table = (0xf0 & 0xcc) ^ 0xaa;
  Inline ptx(ir, Inline::Kind::Pure);
  std::string text = "lop3.b32 " + ptx.output(ir.getInt32Ty());
  text += ", " + ptx.input(word);
  for (uint32_t constant : {mask, flips, Table})
    text += ", " + std::to_string(constant);
  return ptx.emit(text + ";").front();
}

} // namespace despina::gpu::ptx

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

} // namespace despina::gpu::ptx

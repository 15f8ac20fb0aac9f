#include "gpu/emit/ptx/Matrix.h"

#include "gpu/emit/ptx/Inline.h"
#include "gpu/emit/ptx/Version.h"

#include <llvm/Support/FormatVariadic.h>

using namespace llvm;

namespace despina::gpu::ptx {

static std::string nameOf(MatrixType type) {
  return std::array{".f16", ".bf16", ".tf32", ".e4m3", ".e5m2", ".s8", ".e2m1"}[unsigned(type)];
}

static unsigned elementsInStep(MatrixType type) {
  return std::array{16, 16, 8, 32, 32, 32, 64}[unsigned(type)];
}

static std::string depthOf(MatrixType type) { return "k" + std::to_string(elementsInStep(type)); }

static std::string accumulatorOf(MatrixType type) {
  return type == MatrixType::S8 ? ".s32" : ".f32";
}

Words mma(IRBuilder<> &ir, MatrixTypes types, ArrayRef<Value *> a, ArrayRef<Value *> b,
          ArrayRef<Value *> acc, MmaScales scales) {
  if (types.a == MatrixType::E4M3 || types.a == MatrixType::E5M2)
    needVersion(ir, 84);
  Inline ptx(ir, Inline::Kind::Collective);
  std::string result = braced(ptx.output(acc.front()->getType(), acc.size()));
  std::string opcode = "mma.sync.aligned.m16n8" + depthOf(types.a) + ".row.col";
  std::string suffix =
      accumulatorOf(types.a) + nameOf(types.a) + nameOf(types.b) + accumulatorOf(types.a);
  std::string operands = " " + result + ", " + braced(ptx.inputs(a)) + ", " +
                         braced(ptx.inputs(b)) + ", " + braced(ptx.inputs(acc));
  if (!scales.count)
    return ptx.emit(opcode + suffix + operands + ";");
  for (Value *word : {scales.a, scales.b})
    operands += ", " + ptx.input(word) + ", {0, 0}";
  return ptx.emit(formatv("{0}.kind::{1}.block_scale.scale_vec::{2}X{3}{4}{5};", opcode,
                          types.a == MatrixType::E2M1 ? "mxf4nvf4" : "mxf8f6f4", scales.count,
                          suffix, scales.count == 4 ? ".ue4m3" : ".ue8m0", operands));
}

/// A word in a register that nothing else will write. LLVM would otherwise reuse that register as
/// soon as the product has started, for a masked load that begins with the same value. The copy
/// stands where the word is made, so it is not set again while an earlier product runs.
static Value *inOwnRegister(IRBuilder<> &ir, Value *word) {
  IRBuilder<>::InsertPointGuard guard(ir);
  if (auto *maker = dyn_cast<Instruction>(word))
    ir.SetInsertPoint(maker->getParent(), isa<PHINode>(maker)
                                              ? maker->getParent()->getFirstNonPHIIt()
                                              : std::next(maker->getIterator()));
  else
    ir.SetInsertPoint(ir.GetInsertBlock()->getParent()->getEntryBlock().getTerminator());
  Inline ptx(ir, Inline::Kind::Pure);
  std::string copy = ptx.output(word->getType());
  return ptx.emit("mov.b32 " + copy + ", " + ptx.input(word) + ";").front();
}

/// Names an operand. For a descriptor, appends the code that builds it in the register `name`.
static std::string prepare(Inline &ptx, const WgmmaOperand &operand, const std::string &name,
                           std::string &text) {
  if (!operand.start)
    return braced(ptx.inputs(operand.fragment));
  text += "add.u32 low, " + ptx.input(operand.start) + ", " +
          std::to_string(uint32_t(operand.descriptor)) + ";\nmov.b64 " + name + ", {low, " +
          std::to_string(operand.descriptor >> 32) + "};\n";
  return name;
}

static std::string wgmmaOptions(MatrixType type, const WgmmaOperand &a, const WgmmaOperand &b) {
  std::string scales = type == MatrixType::S8 ? "" : ", 1, 1";
  if (type != MatrixType::F16 && type != MatrixType::BF16)
    return scales;
  auto flag = [](bool set) { return set ? ", 1" : ", 0"; };
  return scales + (a.start ? flag(a.transposed) : "") + flag(b.transposed);
}

void wgmma(IRBuilder<> &ir, MatrixTypes types, MutableArrayRef<WgmmaBlock> blocks,
           Value *accumulates, bool stepwise, Value *depth) {
  Inline ptx(ir, Inline::Kind::Collective);
  for (WgmmaBlock &block : blocks)
    for (auto &[a, b] : block.steps)
      for (Value *&word : a.fragment)
        word = inOwnRegister(ir, word);
  SmallVector<std::string> accumulators;
  for (const WgmmaBlock &block : blocks)
    accumulators.push_back(braced(accumulates
                                      ? ptx.updated(block.acc)
                                      : ptx.output(block.acc[0]->getType(), block.acc.size())));
  const bool addsHalves = types.a != MatrixType::S8 && blocks[0].acc[0]->getType()->isIntegerTy();
  std::string suffix = depthOf(types.a) + (addsHalves ? ".f16" : accumulatorOf(types.a)) +
                       nameOf(types.a) + nameOf(types.b);
  const std::string keeps = !accumulates                  ? "0"
                            : accumulates == ir.getTrue() ? "1"
                                                          : ptx.input(accumulates);

  auto groupOf = [&](size_t steps) {
    std::string text;
    for (size_t step = 0; step < steps; ++step) {
      if (stepwise || step == 0)
        text += "wgmma.fence.sync.aligned;\n";
      for (auto [block, accumulator] : zip(blocks, accumulators)) {
        const auto &[a, b] = block.steps[step];
        std::string left = prepare(ptx, a, "left", text), right = prepare(ptx, b, "right", text);
        std::string opcode = "wgmma.mma_async.sync.aligned.m64n" +
                             std::to_string((addsHalves ? 4 : 2) * block.acc.size()) + suffix;
        text += formatv("{0} {1}, {2}, {3}, {4}{5};\n", opcode, accumulator, left, right,
                        step > 0 ? "1" : keeps, wgmmaOptions(types.a, a, b));
      }
    }
    return text + "wgmma.commit_group.sync.aligned;\n";
  };
  // ptxas breaks up a group that has a branch inside it, so each length has a whole one.
  std::string text = "{\n.reg .b32 low;\n.reg .b64 left, right;\n";
  size_t steps = blocks.front().steps.size();
  const std::string elements = depth ? ptx.input(depth) : "";
  if (depth)
    text += ".reg .pred less;\n";
  for (; depth && steps > 1; --steps)
    text += formatv("setp.le.u32 less, {0}, {1};\n@less bra.uni __despina_below{2};\n{3}bra.uni "
                    "__despina_done;\n__despina_below{2}:\n",
                    elements, (steps - 1) * elementsInStep(types.a), steps, groupOf(steps));
  Words results = ptx.emit(text + groupOf(steps) + (depth ? "__despina_done:\n}" : "}"));
  Value **next = results.begin();
  for (WgmmaBlock &block : blocks)
    for (Value *&value : block.acc)
      value = *next++;
}

Words wgmmaWait(IRBuilder<> &ir, ArrayRef<Value *> registers, unsigned pending) {
  Inline ptx(ir, Inline::Kind::Collective);
  ptx.updated(registers);
  return ptx.emit("wgmma.wait_group.sync.aligned " + std::to_string(pending) + ";");
}

} // namespace despina::gpu::ptx

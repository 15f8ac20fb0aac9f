#include "gpu/emit/ptx/Matrix.h"

#include "gpu/emit/ptx/Inline.h"
#include "gpu/emit/ptx/Version.h"

#include <llvm/ADT/StringExtras.h>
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

/// Likewise for a descriptor of the step whose number is in the register `step`.
static std::string prepareAnyStep(Inline &ptx, ArrayRef<WgmmaOperand> steps,
                                  const std::string &name, std::string &text) {
  text += formatv("mov.b32 low, {0};\n", uint32_t(steps.front().descriptor));
  for (size_t step = 1; step < steps.size(); ++step)
    text += formatv("setp.eq.u32 holds, step, {0};\nselp.b32 low, {1}, low, holds;\n", step,
                    uint32_t(steps[step].descriptor));
  text += formatv("add.u32 low, low, {0};\nmov.b64 {1}, {{low, {2}};\n",
                  ptx.input(steps.front().start), name, steps.front().descriptor >> 32);
  return name;
}

/// Runs `whole`, or else a loop of as few and as narrow steps as cover `bounds`. ptxas splits a
/// group that has a branch inside it, and takes long over each instruction. So each step of the
/// loop is a group of its own, which only makes a later wait retire more.
static std::string boundedBy(const WgmmaBounds &bounds, IRBuilder<> &ir, Inline &ptx,
                             size_t columns, size_t steps, size_t stepElements,
                             const std::string &whole,
                             function_ref<std::string(size_t columns)> anyStep) {
  // The width of a slab in shared memory.
  constexpr size_t ColumnStep = 64;
  const size_t narrowest = bounds.columns ? std::min(ColumnStep, columns) : columns;
  Value *depth = ir.getInt32(steps * stepElements), *isWhole = ir.getTrue();
  auto needsAbove = [&](Value *bound, size_t most) {
    isWhole = ir.CreateAnd(ir.CreateICmpUGT(bound, ir.getInt32(most)), isWhole);
  };
  if (bounds.depth) {
    needsAbove(bounds.depth, (steps - 1) * stepElements);
    depth = ir.CreateBinaryIntrinsic(Intrinsic::umin, bounds.depth, depth);
  }
  if (narrowest < columns)
    needsAbove(bounds.columns, alignDown(columns - 1, ColumnStep));

  std::string tests, loops;
  if (bounds.isIdle) {
    isWhole = ir.CreateAnd(ir.CreateNot(bounds.isIdle), isWhole);
    tests = formatv("@{0} bra.uni __despina_idle;\n", ptx.input(bounds.isIdle));
    loops = "__despina_idle:\nwgmma.fence.sync.aligned;\nwgmma.commit_group.sync.aligned;\n"
            "bra.uni __despina_done;\n";
  }
  if (isWhole == ir.getTrue())
    return whole;
  for (size_t width = narrowest; width < columns || (width == columns && bounds.depth);
       width += ColumnStep) {
    tests += width < columns
                 ? formatv("setp.le.u32 holds, {0}, {1};\n@holds bra.uni __despina_n{1};\n",
                           ptx.input(bounds.columns), width)
                       .str()
                 : formatv("bra.uni __despina_n{0};\n", width).str();
    loops += formatv("__despina_n{0}:\n.pragma \"nounroll\";\n{1}add.u32 step, step, 1;\n"
                     "mul.lo.u32 low, step, {2};\nsetp.lt.u32 holds, low, {3};\n"
                     "@holds bra.uni __despina_n{0};\nbra.uni __despina_done;\n",
                     width, anyStep(width), stepElements, ptx.input(depth));
  }
  return formatv(
      ".reg .pred holds;\n.reg .b32 step;\n@{0} bra.uni __despina_whole;\nmov.b32 step, 0;\n{1}{2}"
      "__despina_whole:\n{3}__despina_done:\n",
      ptx.input(isWhole), tests, loops, whole);
}

void wgmma(IRBuilder<> &ir, MatrixTypes types, MutableArrayRef<WgmmaBlock> blocks,
           Value *accumulates, bool stepwise, const WgmmaBounds &bounds) {
  Inline ptx(ir, Inline::Kind::Collective);
  for (WgmmaBlock &block : blocks)
    for (auto &[a, b] : block.steps)
      for (Value *&word : a.fragment)
        word = inOwnRegister(ir, word);
  SmallVector<std::string> accumulators;
  for (const WgmmaBlock &block : blocks)
    accumulators.push_back(accumulates ? ptx.updated(block.acc)
                                       : ptx.output(block.acc[0]->getType(), block.acc.size()));
  const bool addsHalves = types.a != MatrixType::S8 && blocks[0].acc[0]->getType()->isIntegerTy();
  std::string suffix = depthOf(types.a) + (addsHalves ? ".f16" : accumulatorOf(types.a)) +
                       nameOf(types.a) + nameOf(types.b);
  const std::string keeps = !accumulates                  ? "0"
                            : accumulates == ir.getTrue() ? "1"
                                                          : ptx.input(accumulates);

  const size_t columnsInWord = addsHalves ? 4 : 2;
  const size_t steps = blocks.front().steps.size();
  const std::string fence = "wgmma.fence.sync.aligned;\n",
                    commit = "wgmma.commit_group.sync.aligned;\n";
  auto multiply = [&](size_t block, size_t columns, StringRef left, StringRef right,
                      StringRef adds) {
    SmallVector<StringRef> words(split(accumulators[block], ", "));
    words.truncate(std::min(words.size(), columns / columnsInWord));
    const auto &[a, b] = blocks[block].steps.front();
    return formatv("wgmma.mma_async.sync.aligned.m64n{0}{1} {2}, {3}, {4}, {5}{6};\n",
                   columnsInWord * words.size(), suffix, braced(join(words, ", ")), left, right,
                   adds, wgmmaOptions(types.a, a, b))
        .str();
  };

  const size_t columns = columnsInWord * blocks.front().acc.size();
  std::string text;
  for (size_t step = 0; step < steps; ++step) {
    text += stepwise || step == 0 ? fence : "";
    for (auto [number, block] : enumerate(blocks)) {
      const auto &[a, b] = block.steps[step];
      std::string left = prepare(ptx, a, "left", text), right = prepare(ptx, b, "right", text);
      text += multiply(number, columns, left, right, step > 0 ? "1" : keeps);
    }
  }
  text += commit;
  auto anyStep = [&](size_t width) {
    std::string group = fence;
    for (auto [number, block] : enumerate(blocks)) {
      std::string left =
          prepareAnyStep(ptx, to_vector(make_first_range(block.steps)), "left", group);
      std::string right =
          prepareAnyStep(ptx, to_vector(make_second_range(block.steps)), "right", group);
      group += multiply(number, width, left, right, keeps);
    }
    return group + commit;
  };
  if (keeps == "1" && blocks.front().steps.front().first.start)
    text = boundedBy(bounds, ir, ptx, columns, steps, elementsInStep(types.a), text, anyStep);
  Words results = ptx.emit("{\n.reg .b32 low;\n.reg .b64 left, right;\n" + text + "}");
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

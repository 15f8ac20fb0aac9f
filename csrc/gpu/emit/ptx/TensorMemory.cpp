#include "gpu/emit/ptx/TensorMemory.h"

#include "gpu/emit/ptx/Inline.h"

#include <llvm/Support/FormatVariadic.h>

using namespace llvm;

namespace despina::gpu::ptx {

static constexpr StringLiteral FenceAfter = "tcgen05.fence::after_thread_sync;",
                               FenceBefore = "tcgen05.fence::before_thread_sync;";

void allocateColumns(IRBuilder<> &ir, SharedAddress slot, unsigned columns) {
  Inline ptx(ir, Inline::Kind::Collective);
  ptx.emit(formatv("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 {0}, {1};\n"
                   "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;",
                   ptx.address(slot.base, slot.offset), columns));
}

void freeColumns(IRBuilder<> &ir, Value *address, unsigned columns) {
  Inline ptx(ir, Inline::Kind::Collective);
  ptx.emit(formatv("tcgen05.dealloc.cta_group::1.sync.aligned.b32 {0}, {1};", ptx.input(address),
                   columns));
}

void fenceAfterThreadSync(IRBuilder<> &ir) { Inline(ir).emit(FenceAfter.str()); }
void fenceBeforeThreadSync(IRBuilder<> &ir) { Inline(ir).emit(FenceBefore.str()); }

/// The loads or stores of `runs`, whose words are in `registers`, between their fences. It is one
/// statement, since nothing else would keep a use of a loaded register below the wait.
static std::string transfer(Inline &ptx, StringRef verb, const TensorRuns &runs,
                            ArrayRef<std::string> registers) {
  std::string text = FenceAfter.str(), base = ptx.input(runs.base);
  for (auto [offset, words] : zip(runs.offsets, registers)) {
    std::string place = formatv("[{0}+{1}]", base, offset);
    if (runs.secondHalf)
      place += ", " + std::to_string(*runs.secondHalf);
    text += formatv("\ntcgen05.{0}.sync.aligned.{1}.x{2}.b32 {3}, {4};", verb,
                    runs.secondHalf ? "16x32bx2" : "32x32b", runs.columns,
                    verb == "ld" ? words : place, verb == "ld" ? place : words);
  }
  return text + formatv("\ntcgen05.wait::{0}.sync.aligned;\n{1}", verb, FenceBefore).str();
}

Words loadTensorMemory(IRBuilder<> &ir, const TensorRuns &runs) {
  Inline ptx(ir, Inline::Kind::Collective);
  SmallVector<std::string> registers;
  while (registers.size() < runs.offsets.size())
    registers.push_back(braced(ptx.output(ir.getInt32Ty(), runs.columns)));
  return ptx.emit(transfer(ptx, "ld", runs, registers));
}

void storeTensorMemory(IRBuilder<> &ir, const TensorRuns &runs, ArrayRef<Value *> words) {
  Inline ptx(ir, Inline::Kind::Collective);
  SmallVector<std::string> registers;
  for (; !words.empty(); words = words.drop_front(runs.columns))
    registers.push_back(braced(ptx.inputs(words.take_front(runs.columns))));
  ptx.emit(transfer(ptx, "st", runs, registers));
}

static std::string kindOf(const TensorProduct &product) {
  if (unsigned count = product.scaleCount)
    return formatv("{0}.block_scale.scale_vec::{1}X",
                   count == 1   ? "mxf8f6f4"
                   : count == 2 ? "mxf4"
                                : "mxf4nvf4",
                   count);
  return std::array{"f16", "f16", "tf32", "f8f6f4", "f8f6f4", "i8"}[unsigned(product.types.a)];
}

// PTX ISA, "Instruction descriptor".
static uint32_t instructionDescriptor(const TensorProduct &product) {
  // Each kind numbers its own types.
  auto number = [](MatrixType type) {
    return std::array{0U, 1U, 2U, 0U, 1U, 1U, 1U}[unsigned(type)];
  };
  uint32_t bits = number(product.types.a) << 7 | number(product.types.b) << 10 |
                  uint32_t{product.a.transposed} << 15 | uint32_t{product.b.transposed} << 16 |
                  product.columns / 8 << 17 | product.rows / 16 << 24;
  if (!product.scaleCount)
    return bits | (product.types.a == MatrixType::S8 ? 2U : product.sumsHalves ? 0U : 1U) << 4;
  bool areExponents = product.scaleCount < 4;
  return bits | product.firstScale << 4 | uint32_t{areExponents} << 23 | product.firstScale << 29;
}

void tensorMma(IRBuilder<> &ir, const TensorProduct &product) {
  Inline ptx(ir);
  auto address = [&](TensorAddress at) { return ptx.address(at.base, at.offset); };
  auto descriptor = [&](const WgmmaOperand &operand) {
    Value *low = ir.CreateAdd(operand.start, ir.getInt32(uint32_t(operand.descriptor)));
    return ptx.input(
        ir.CreateOr(ir.CreateZExt(low, ir.getInt64Ty()), operand.descriptor >> 32 << 32));
  };
  std::string text =
      "tcgen05.mma.cta_group::1.kind::" + kindOf(product) + " " + address(product.acc);
  text += ", " + (product.tensorA.base ? address(product.tensorA) : descriptor(product.a));
  text += ", " + descriptor(product.b);
  text += ", " + ptx.input(ir.getInt32(instructionDescriptor(product)));
  if (product.scaleCount)
    for (TensorAddress scales : {product.aScales, product.bScales})
      text += ", " + address(scales);
  ptx.emit(text + ", " + ptx.input(product.accumulates) + ";");
}

void commitProducts(IRBuilder<> &ir, SharedAddress mbarrier) {
  Inline ptx(ir);
  ptx.emit("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 " +
           ptx.address(mbarrier.base, mbarrier.offset) + ";");
}

} // namespace despina::gpu::ptx

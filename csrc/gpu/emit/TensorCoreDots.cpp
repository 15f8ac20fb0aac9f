// Dots by `mma.sync` and `wgmma`. Both step through K in 32 bytes, and find each operand's
// registers by the elements that the instruction expects there.
#include "gpu/emit/Dots.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/TileOps.h"
#include "gpu/emit/ptx/Matrix.h"
#include "gpu/ir/TensorBuffers.h"
#include "gpu/layout/Fragments.h"
#include "gpu/layout/Swizzle.h"

#include <mlir/IR/Matchers.h>

namespace despina::gpu {

ptx::MatrixType matrixTypeOf(mlir::Value operand, bool isPacked) {
  mlir::Type type = tileTypeOf(operand).getElementType();
  if (type.isInteger())
    return isPacked ? ptx::MatrixType::E2M1 : ptx::MatrixType::S8;
  if (type.isFloat(8))
    return mlir::isa<mlir::Float8E5M2Type>(type) ? ptx::MatrixType::E5M2 : ptx::MatrixType::E4M3;
  if (type.isF32())
    return ptx::MatrixType::TF32;
  return type.isF16() ? ptx::MatrixType::F16 : ptx::MatrixType::BF16;
}

namespace {

/// One operand of a dot, addressed by the result element and the step along K that need it.
class Operand {
public:
  Operand(Emitter &emitter, mlir::Operation *dot, Side side)
      : emitter(emitter), value(dot->getOperand(unsigned(side))), side(side), axes(axesOf(value)),
        start(operandStart(side, axesOf(dot->getResult(0)), axes)),
        kAxis(axes.rank() - (side == Side::Left ? 1 : 2)),
        elementBytes(tile::elementBytes(tileTypeOf(value))) {}

  unsigned steps() const { return axes.length(kAxis) * elementBytes / FragmentBytes; }

  /// Four words of a left operand, or two of a right.
  const Registers &fragment(uint32_t resultElement, unsigned step) {
    uint32_t first = elementFor(resultElement, step);
    Registers &words = fragments[first];
    if (!words.empty())
      return words;
    LinearMap elements;
    for (unsigned k = 1; k * elementBytes < 4; k *= 2)
      elements.append(axes.at(kAxis, k));
    if (side == Side::Left)
      elements.append(axes.at(kAxis - 1, 8));
    elements.append(axes.at(kAxis, VectorBytes / elementBytes));
    Registers values;
    for (uint32_t position = 0; position < elements.size(); ++position)
      values.push_back(emitter.get(value)[layoutOf(value).registerOf(first | elements(position))]);
    return words = emitter.pack(values);
  }

  /// The operand as this thread's warpgroup passes it to `wgmma`.
  ptx::WgmmaOperand forWgmma(const Layout &accumulator, uint32_t resultElement, unsigned step) {
    if (isTile(value))
      return {fragment(resultElement, step)};
    auto buffer = mlir::cast<BufferType>(value.getType());
    const LinearMap &offsets = buffer.getOffsets();
    const MatrixDescriptor matrix = describe();

    // Descriptors count addresses in units of 16 bytes. Shared memory is too small for the sum to
    // carry out of the field.
    llvm::IRBuilder<> &ir = emitter.ir;
    auto units = [&](uint32_t offset) { return matrix.unswizzled(offset * elementBytes) / 16; };
    if (!groupStart) {
      LinearMap groups{0, 0};
      for (uint32_t element : accumulator.warps().images().drop_front(2))
        groups.append(units(offsets(start(element))));
      // In a cluster, an address has its block's rank in bits that belong to other fields.
      llvm::Value *address = emitter.scalar(value);
      if (emitter.recipe.clusterBlocks > 1)
        address = ir.CreateAnd(address, (1U << 18) - 1);
      groupStart = ir.CreateAdd(ir.CreateLShr(address, 4), emitter.apply(groups, emitter.warp()));
    }
    uint32_t corner = offsets(elementFor(resultElement, step)) ^ buffer.getPlacement().skew;
    return {{}, groupStart, matrix.bits + units(corner), matrix.transposed};
  }

  /// Requires an operand in shared memory.
  MatrixDescriptor describe() const {
    const LinearMap &offsets = mlir::cast<BufferType>(value.getType()).getOffsets();
    std::optional<MatrixDescriptor> matrix = findMatrix(axes, offsets, kAxis, elementBytes);
    if (!matrix)
      throw CompilerBug("wgmma cannot read this shared tile");
    return *matrix;
  }

private:
  uint32_t elementFor(uint32_t resultElement, unsigned step) const {
    return start(resultElement) | axes.at(kAxis, step * FragmentBytes / elementBytes);
  }

  Emitter &emitter;
  mlir::Value value;
  Side side;
  Axes axes;
  LinearMap start;
  unsigned kAxis;
  unsigned elementBytes;
  std::map<uint32_t, Registers> fragments;
  llvm::Value *groupStart = nullptr;
};

/// The registers of one instruction's accumulator, in the instruction's order.
struct Block {
  uint32_t firstElement;
  llvm::SmallVector<unsigned> registers;
};

/// Cuts a thread's accumulator into blocks of at most `columns` adjacent columns. Idle rows and
/// columns are left out, so the last block of a row may be narrower.
llvm::SmallVector<Block> accumulatorBlocks(mlir::Value result, uint32_t columns) {
  const Layout &layout = layoutOf(result);
  Axes axes = axesOf(result);
  unsigned m = axes.rank() - 2, n = axes.rank() - 1;
  LinearMap elements{axes.at(n, 1), axes.at(m, 8)};
  for (uint32_t column = FragmentColumns;
       column < columns && layout.registers().contains(axes.at(n, column)); column *= 2)
    elements.append(axes.at(n, column));

  llvm::SmallVector<Block> blocks;
  for (unsigned index = 0; index < layout.numRegisters(); ++index) {
    uint32_t first = layout.registers()(index);
    if (first & elements.outputMask() || isIdle(axes, first))
      continue;
    Block &block = blocks.emplace_back(Block{first, {}});
    for (uint32_t position = 0; position < elements.size(); ++position)
      if (uint32_t element = first | elements(position); !isIdle(axes, element))
        block.registers.push_back(layout.registerOf(element));
  }
  return blocks;
}

/// ptxas can spill between two `wgmma`s, but each must fit a thread's registers on its own.
uint32_t widestInstruction(const Emitter &emitter) {
  unsigned registers = RegistersPerProcessor / emitter.recipe.threads;
  if (emitter.options.maxRegisters)
    registers = std::min(registers, emitter.options.maxRegisters);
  uint32_t columns = WarpgroupColumns;
  while (columns > FragmentColumns && registersForWgmma(columns) > registers)
    columns /= 2;
  return columns;
}

ptx::Words gather(const Registers &acc, const Block &block) {
  return llvm::map_to_vector<8>(block.registers, [&](unsigned index) { return acc[index]; });
}

void scatter(Registers &acc, const Block &block, const ptx::Words &values) {
  for (auto [index, value] : llvm::zip(block.registers, values))
    acc[index] = value;
}

/// A word with the scales that one step along K needs, for the rows or columns of `resultElement`.
llvm::Value *scalesFor(Emitter &emitter, MmaOp op, Side side, uint32_t resultElement, unsigned step,
                       unsigned steps) {
  mlir::Value scales = op.getScales()[unsigned(side)];
  Axes axes = axesOf(scales);
  uint32_t row = axes.at(0, axesOf(op).coordinate(resultElement, unsigned(side)));
  uint32_t count = axes.extent(1) / steps;
  Registers bytes;
  for (uint32_t group = step * count; bytes.size() < count; ++group)
    bytes.push_back(emitter.get(scales)[layoutOf(scales).registerOf(row | axes.at(1, group))]);
  bytes.resize(4, emitter.ir.getInt8(0));
  return emitter.pack(bytes).front();
}

/// Elements narrower than a register stay together while a product holds them.
Registers inWords(Emitter &emitter, const Registers &values) {
  return values.front()->getType()->getScalarSizeInBits() < 32 ? emitter.pack(values) : values;
}

Registers outOfWords(Emitter &emitter, llvm::ArrayRef<llvm::Value *> words, llvm::Type *element,
                     size_t count) {
  return words.front()->getType() == element ? Registers(words)
                                             : emitter.unpack(words, element, count);
}

} // namespace

void emitMma(Emitter &emitter, MmaOp op) {
  Operand a(emitter, op, Side::Left), b(emitter, op, Side::Right);
  bool packed = isPacked(op.getA(), op.getScales());
  ptx::MatrixTypes types{matrixTypeOf(op.getA(), packed), matrixTypeOf(op.getB(), packed)};
  auto scalesAt = [&](uint32_t element, unsigned step) -> ptx::MmaScales {
    if (op.getScales().empty())
      return {};
    return {scalesFor(emitter, op, Side::Left, element, step, a.steps()),
            scalesFor(emitter, op, Side::Right, element, step, a.steps()),
            axesOf(op.getScales()[0]).extent(1) / a.steps()};
  };
  Registers acc = emitter.get(op.getAcc());
  llvm::SmallVector<Block> blocks = accumulatorBlocks(op, FragmentColumns);
  for (unsigned step = 0; step < a.steps(); ++step)
    for (const Block &block : blocks)
      scatter(acc, block,
              ptx::mma(emitter.ir, types, a.fragment(block.firstElement, step),
                       b.fragment(block.firstElement, step), gather(acc, block),
                       scalesAt(block.firstElement, step)));
  emitter.set(op, acc);
}

void emitWgmma(Emitter &emitter, WgmmaOp op) {
  Operand a(emitter, op, Side::Left), b(emitter, op, Side::Right);
  Registers acc = emitter.get(op.getAcc());
  llvm::SmallVector<Block> blocks =
      accumulatorBlocks(op, std::min(widestInstruction(emitter), b.describe().widest));
  llvm::SmallVector<ptx::WgmmaBlock, 2> products;
  for (const Block &block : blocks) {
    ptx::WgmmaBlock &product =
        products.emplace_back(ptx::WgmmaBlock{inWords(emitter, gather(acc, block)), {}});
    for (unsigned step = 0; step < a.steps(); ++step)
      product.steps.emplace_back(a.forWgmma(layoutOf(op), block.firstElement, step),
                                 b.forWgmma(layoutOf(op), block.firstElement, step));
  }
  bool fromZero = mlir::matchPattern(op.getAcc(), mlir::m_PosZeroFloat()) ||
                  mlir::matchPattern(op.getAcc(), mlir::m_Zero());
  ptx::wgmma(emitter.ir, {matrixTypeOf(op.getA()), matrixTypeOf(op.getB())}, products,
             fromZero              ? nullptr
             : op.getAccumulates() ? emitter.scalar(op.getAccumulates())
                                   : emitter.ir.getTrue(),
             op.getStepwise(), op.getDepth() ? emitter.scalar(op.getDepth()) : nullptr);
  llvm::Type *element = emitter.typeOf(op.getType());
  for (auto [block, product] : llvm::zip(blocks, products))
    scatter(acc, block, outOfWords(emitter, product.acc, element, block.registers.size()));
  emitter.set(op, acc);
}

void emitWgmmaWait(Emitter &emitter, WgmmaWaitOp op) {
  Registers all;
  llvm::SmallVector<size_t> ends{0};
  for (mlir::Value value : op.getValues()) {
    all.append(inWords(emitter, pick(emitter.get(value), busyRegisters(value))));
    ends.push_back(all.size());
  }
  all = ptx::wgmmaWait(emitter.ir, all, op.getPending());
  for (auto [number, result] : llvm::enumerate(op.getResults())) {
    Registers released(layoutOf(result).numRegisters());
    llvm::SmallVector<unsigned> busy = busyRegisters(result);
    auto words = llvm::ArrayRef(all).take_front(ends[number + 1]).drop_front(ends[number]);
    place(released, busy,
          outOfWords(emitter, words, emitter.typeOf(result.getType()), busy.size()));
    emitter.set(result, std::move(released));
  }
}

} // namespace despina::gpu

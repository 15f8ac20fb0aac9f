#include "cpu/dot/Multiplier.h"

#include "cpu/dot/Packing.h"
#include "cpu/dot/Subnormals.h"
#include "cpu/emit/Loops.h"
#include "cpu/math/Conversions.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace despina::cpu {

namespace {

constexpr int64_t CacheLineBytes = 64;
/// How many words one iteration of the inner loop multiplies. The number is an estimate.
constexpr int64_t WordsPerTrip = 4;
/// An estimate of how many prefetches one iteration can bear.
constexpr int64_t MostFetchesPerTrip = 64;
/// An operand with a known stride that spans no more than this is as good as packed. The size is
/// an estimate: half of a 32 KB first cache.
constexpr int64_t CompactBytes = 16 << 10;

/// An operand of the next product, which is fetched a little on each trip of the inner loop.
struct Upcoming {
  Lines bytes;
  int64_t lines;
  int64_t fetchesPerLine;
};

/// Each trip fetches `width` cache lines from each of `height` lines, and the next trip goes on
/// below them. That takes one addition, where scalar instructions compete with the multiply-adds.
struct Walk {
  Lines bytes;
  int64_t width, height;
  /// The number of trips that reach the operand's last line, or zero if there are no more than
  /// that.
  int64_t stopsAfter;
};

/// Emits the product of one pair of matrices.
class Multiplier {
public:
  Multiplier(IRBuilder<> &builder, const Target &target, const DotPlan &plan,
             const DotOperands &operands, Value *batch)
      : builder(builder), target(target), plan(plan), scratch(operands.scratch),
        neededRows(operands.rows), neededColumns(operands.columns),
        sums(FixedVectorType::get(storageType(builder.getContext(), plan.sum), plan.lanes)),
        a(select(operands.a, plan.a, batch)), b(select(operands.b, plan.b, batch)),
        result(select(operands.result, plan.result, batch)) {
    if (operands.addend.base)
      addend = select(operands.addend, plan.result, batch);
    expect(operands.a, plan.a, batch, plan.aIsTransposed, plan.m, plan.k);
    expect(operands.b, plan.b, batch, plan.bIsTransposed, plan.k, plan.n);
  }

  /// Going along the rows of the result reads it in order, and keeps a few rows of `a` close by.
  void emit() {
    pack();
    forEachBlock(builder, plan.m, plan.blockRows, [&](Value *row, int64_t rows) {
      ifBelow(row, neededRows, [&] {
        forEachBlock(builder, plan.n, plan.panelColumns(), [&](Value *column, int64_t columns) {
          ifBelow(column, neededColumns,
                  [&] { multiplyBlock(index(row), rows, index(column), columns); });
        });
      });
    });
  }

private:
  void ifBelow(Value *start, Value *limit, function_ref<void()> body) const {
    if (!limit)
      return body();
    Function *function = builder.GetInsertBlock()->getParent();
    BasicBlock *needed = BasicBlock::Create(builder.getContext(), "needed", function);
    BasicBlock *done = BasicBlock::Create(builder.getContext(), "done", function);
    builder.CreateCondBr(builder.CreateICmpULT(start, limit), needed, done);
    builder.SetInsertPoint(needed);
    body();
    builder.CreateBr(done);
    builder.SetInsertPoint(done);
  }

  Lanes index(Value *value) const { return {builder, value}; }
  Lanes index(int64_t number) const { return {builder, builder.getInt64(number)}; }
  Lanes quotient(Lanes dividend, int64_t divisor) const {
    return index(builder.CreateUDiv(dividend.value, builder.getInt64(divisor)));
  }

  Lines select(const Matrix &matrix, mlir::Type type, Value *batch) const {
    Type *element = storageType(builder.getContext(), type);
    return {builder.CreateGEP(element, matrix.base, builder.CreateMul(batch, matrix.batchStride)),
            matrix.lineStride, element};
  }

  void expect(Matrix matrix, mlir::Type type, Value *batch, bool isTransposed, int64_t rows,
              int64_t columns) {
    if (!matrix.next)
      return;
    matrix.base = matrix.next;
    const Lines next = select(matrix, type, batch);
    const int64_t size = type.getIntOrFloatBitWidth() / 8;
    upcoming.push_back({{next.base, (index(next.stride) * size).value, builder.getInt8Ty()},
                        isTransposed ? columns : rows,
                        divideCeilSigned((isTransposed ? rows : columns) * size, CacheLineBytes)});
  }

  /// Whether lines that run across K can be walked without crowding a few sets of the cache.
  bool isCompact(const Lines &lines) const {
    const auto *stride = dyn_cast<ConstantInt>(lines.stride);
    return stride && std::abs(stride->getSExtValue()) * plan.k * plan.wordBytes <= CompactBytes;
  }

  void pack() {
    auto part = [&](uint64_t offset) {
      return builder.CreateConstGEP1_64(builder.getInt8Ty(), scratch, offset);
    };
    const bool aIsWords = plan.a == plan.factor && plan.k % plan.factorsPerWord == 0 &&
                          plan.instruction != Instruction::ByteQuads;
    const bool aIsUsable =
        aIsWords && (!plan.aIsTransposed || (plan.factorsPerWord == 1 && isCompact(a)));
    aIsPacked = !aIsUsable;
    if (aIsPacked)
      a = packA(builder, target, plan, a, part(plan.packedAOffset()));

    const bool bIsUsable = plan.b == plan.sum && !plan.bIsTransposed && plan.n % plan.lanes == 0;
    bIsPacked = !bIsUsable || !(isCompact(b) || plan.m <= plan.blockRows);
    if (bIsPacked)
      b = packB(builder, target, plan, b, scratch);
    if (plan.instruction == Instruction::ByteQuads)
      sumBiases(part(plan.biasesOffset()));
  }

  void sumBiases(Value *destination) {
    biases = {destination, builder.getInt64(0), sums->getElementType()};
    forEachBlock(builder, plan.n, plan.panelColumns(), [&](Value *start, int64_t columns) {
      Values totals(divideCeilSigned(columns, plan.lanes), Constant::getNullValue(sums));
      auto addWord = [&](Value *word, int64_t) {
        for (auto [vector, total] : enumerate(totals))
          total = multiplyAdd(ConstantInt::get(sums, 0x80808080),
                              loadB(index(word), index(start), vector), total);
      };
      forEachBlock(builder, plan.words, 1, addWord, totals);
      for (auto [vector, total] : enumerate(totals))
        biases->store(index(int64_t{0}), index(start) + vector * plan.lanes, total, plan.lanes);
    });
  }

  Value *broadcastA(Lanes row, Lanes word) const {
    const Lanes position = aIsPacked ? word : word * plan.factorsPerWord;
    Value *address = plan.aIsTransposed ? a.at(position, row) : a.at(row, position);
    return builder.CreateVectorSplat(
        plan.lanes, builder.CreateAlignedLoad(sums->getElementType(), address, Align(1)));
  }

  Value *loadB(Lanes word, Lanes panelStart, int64_t vector) const {
    if (!bIsPacked)
      return b.load(word, panelStart + vector * plan.lanes, plan.lanes, plan.lanes);
    return b.load(word, panelStart * plan.words + vector * plan.lanes, plan.lanes, plan.lanes);
  }

  /// Passes registers to an intrinsic as whatever types it declares.
  Value *instruction(Intrinsic::ID id, ArrayRef<Value *> registers,
                     ArrayRef<Type *> overloads = {}) const {
    Function *callee =
        Intrinsic::getOrInsertDeclaration(builder.GetInsertBlock()->getModule(), id, overloads);
    Values arguments;
    for (auto [value, type] : zip_equal(registers, callee->getFunctionType()->params()))
      arguments.push_back(builder.CreateBitCast(value, type));
    return builder.CreateCall(callee, arguments);
  }

  Value *multiplyAdd(Value *left, Value *right, Value *total) const {
    const bool isWide = target.vectorBytes == 64;
    switch (plan.instruction) {
    case Instruction::SignedByteQuads:
      return instruction(Intrinsic::aarch64_neon_sdot, {total, right, left},
                         {sums, FixedVectorType::get(builder.getInt8Ty(), 16)});
    case Instruction::Bf16Pairs:
      if (target.isArm())
        return instruction(Intrinsic::aarch64_neon_bfdot, {total, right, left},
                           {sums, FixedVectorType::get(builder.getBFloatTy(), 8)});
      return instruction(Intrinsic::x86_avx512bf16_dpbf16ps_512, {total, right, left});
    case Instruction::ByteQuads:
      return instruction(isWide ? Intrinsic::x86_avx512_vpdpbusd_512
                                : Intrinsic::x86_avx512_vpdpbusd_256,
                         {total, left, right});
    case Instruction::ShortPairs:
      return builder.CreateAdd(total, instruction(isWide ? Intrinsic::x86_avx512_pmaddw_d_512
                                                         : Intrinsic::x86_avx2_pmadd_wd,
                                                  {left, right}));
    case Instruction::Plain:
      break;
    }
    if (plan.sum.isInteger())
      return builder.CreateAdd(total, builder.CreateMul(left, right));
    return index(left).timesPlus(index(right), index(total)).value;
  }

  /// The part of each upcoming operand that one block of the result fetches.
  SmallVector<Walk, 2> planWalks(Lanes row, Lanes column) const {
    const int64_t trips = divideCeilSigned(plan.words, WordsPerTrip);
    const int64_t panels = divideCeilSigned(plan.n, plan.panelColumns());
    const int64_t blocks = divideCeilSigned(plan.m, plan.blockRows) * panels;
    const Lanes block =
        quotient(row, plan.blockRows) * panels + quotient(column, plan.panelColumns());
    SmallVector<Walk, 2> walks;
    for (const auto &[bytes, lines, fetchesPerLine] : upcoming)
      for (int64_t share = 1; share <= MostFetchesPerTrip; ++share) {
        if (fetchesPerLine % share != 0 && share % fetchesPerLine != 0)
          continue;
        const int64_t width = std::min(share, fetchesPerLine), height = share / width;
        const int64_t strips = fetchesPerLine / width;
        const int64_t steps = std::min(trips, divideCeilSigned(lines, height));
        const int64_t count = strips * divideCeilSigned(lines, steps * height);
        if (count > blocks)
          continue;
        const Lanes walk = quotient(block * count, blocks), band = quotient(walk, strips);
        const Lanes line =
            (band * (steps * height)).atMost(std::max<int64_t>(lines - steps * height, 0));
        Value *start = bytes.at(line, (walk - band * strips) * (width * CacheLineBytes));
        walks.push_back(
            {{start, bytes.stride, bytes.element}, width, height, steps < trips ? steps : 0});
        break;
      }
    return walks;
  }

  /// Fetches one trip's share into the second cache.
  void prefetch(const Walk &walk, Lanes word) const {
    Lanes step = index(builder.CreateExactUDiv(word.value, builder.getInt64(WordsPerTrip)));
    if (walk.stopsAfter)
      step = step.atMost(walk.stopsAfter - 1);
    for (int64_t line = 0; line < walk.height; ++line)
      for (int64_t fetch = 0; fetch < walk.width; ++fetch)
        builder.CreateIntrinsic(
            Intrinsic::prefetch, builder.getPtrTy(),
            {walk.bytes.at(step * walk.height + line, index(fetch * CacheLineBytes)),
             /*write=*/builder.getInt32(0), /*locality=*/builder.getInt32(2),
             /*data=*/builder.getInt32(1)});
  }

  Value *loadAddend(Lanes row, Lanes column, int64_t count) const {
    return emitConvert(builder, target, addend->load(row, column, count, plan.lanes), plan.result,
                       plan.sum);
  }

  /// `vdpbf16ps` and `bfdot` would take a subnormal addend as zero.
  bool addsLast() const { return addend && plan.instruction == Instruction::Bf16Pairs; }

  Value *startingSum(Lanes row, Lanes column, int64_t count) const {
    Value *total =
        addend && !addsLast() ? loadAddend(row, column, count) : Constant::getNullValue(sums);
    if (biases)
      total = builder.CreateSub(total, biases->load(row, column, plan.lanes, plan.lanes));
    return total;
  }

  void multiplyBlock(Lanes row, int64_t rows, Lanes column, int64_t columns) {
    const int64_t vectors = divideCeilSigned(columns, plan.lanes);
    auto forEachSum = [&](function_ref<void(int64_t number, Lanes, Lanes, int64_t count)> visit) {
      for (int64_t number = 0; number < rows * vectors; ++number) {
        const int64_t offset = number % vectors * plan.lanes;
        visit(number, row + number / vectors, column + offset,
              std::min(plan.lanes, columns - offset));
      }
    };
    Values totals(rows * vectors);
    forEachSum([&](int64_t number, Lanes i, Lanes j, int64_t count) {
      totals[number] = startingSum(i, j, count);
    });
    const SmallVector<Walk, 2> walks = planWalks(row, column);
    auto trip = [&](Value *start, int64_t words) {
      for (const Walk &walk : walks)
        prefetch(walk, index(start));
      for (int64_t step = 0; step < words; ++step) {
        const Lanes word = index(start) + step;
        Values right;
        for (int64_t vector = 0; vector < vectors; ++vector)
          right.push_back(loadB(word, column, vector));
        for (int64_t line = 0; line < rows; ++line) {
          Value *left = broadcastA(row + line, word);
          for (int64_t vector = 0; vector < vectors; ++vector) {
            Value *&total = totals[line * vectors + vector];
            total = multiplyAdd(left, right[vector], total);
          }
        }
      }
    };
    forEachBlock(builder, plan.words, WordsPerTrip, trip, totals);
    forEachSum([&](int64_t number, Lanes i, Lanes j, int64_t count) {
      Value *total = totals[number];
      if (addsLast())
        total = builder.CreateFAdd(total, loadAddend(i, j, count));
      result.store(i, j, emitConvert(builder, target, total, plan.sum, plan.result), count);
    });
  }

  IRBuilder<> &builder;
  const Target &target;
  const DotPlan &plan;
  Value *scratch, *neededRows, *neededColumns;
  FixedVectorType *sums;
  Lines a, b, result;
  std::optional<Lines> addend, biases;
  bool aIsPacked = false, bIsPacked = false;
  SmallVector<Upcoming, 2> upcoming;
};

} // namespace

void emitProduct(IRBuilder<> &builder, const Target &target, const DotShape &shape,
                 const DotOperands &operands) {
  const DotPlan plan(target, shape);
  forEachBlock(builder, shape.batch, 1, [&](Value *batch, int64_t) {
    if (!plan.mayFlush())
      return Multiplier(builder, target, plan, operands, batch).emit();
    auto newBlock = [&](const char *name) {
      return BasicBlock::Create(builder.getContext(), name, builder.GetInsertBlock()->getParent());
    };
    BasicBlock *tiny = newBlock("tiny"), *usual = newBlock("usual"), *done = newBlock("done");
    builder.CreateCondBr(emitMayMeetSubnormals(builder, plan, operands, batch), tiny, usual);
    for (const auto &[block, chosen] : {std::pair(usual, plan), {tiny, plan.exact(target)}}) {
      builder.SetInsertPoint(block);
      Multiplier(builder, target, chosen, operands, batch).emit();
      builder.CreateBr(done);
    }
    builder.SetInsertPoint(done);
  });
}

} // namespace despina::cpu

#include "cpu/dot/Packing.h"

#include "cpu/emit/Loops.h"
#include "cpu/math/Conversions.h"
#include "cpu/math/Library.h"

#include <llvm/Analysis/VectorUtils.h>

using namespace llvm;

namespace despina::cpu {

static Constant *firstLanes(IRBuilder<> &builder, int64_t count, int64_t width) {
  SmallVector<Constant *> mask(width, builder.getFalse());
  std::fill_n(mask.begin(), count, builder.getTrue());
  return ConstantVector::get(mask);
}

Value *Lines::at(Lanes line, Lanes position) const {
  IRBuilder<> &builder = *line.builder;
  return builder.CreateGEP(
      element, builder.CreateGEP(element, base, (line * line.with(stride)).value), position.value);
}

Value *Lines::load(Lanes line, Lanes position, int64_t count, int64_t width) const {
  IRBuilder<> &builder = *line.builder;
  Type *type = FixedVectorType::get(element, width);
  if (count == width)
    return builder.CreateAlignedLoad(type, at(line, position), Align(1));
  return builder.CreateMaskedLoad(type, at(line, position), Align(1),
                                  firstLanes(builder, count, width), Constant::getNullValue(type));
}

void Lines::store(Lanes line, Lanes position, Value *vector, int64_t count) const {
  IRBuilder<> &builder = *line.builder;
  const int64_t width = laneCount(vector->getType());
  if (count == width)
    builder.CreateAlignedStore(vector, at(line, position), Align(1));
  else
    builder.CreateMaskedStore(vector, at(line, position), Align(1),
                              firstLanes(builder, count, width));
}

namespace {

/// Transposes a square of registers. Each round swaps one bit of the register's number with one of
/// the lane's, by a shuffle of two sources.
void transpose(IRBuilder<> &builder, MutableArrayRef<Value *> rows, int64_t wordBytes) {
  const int count = int(rows.size());
  // Interleaving within 16 bytes, and moving whole groups of 16, are cheap on every processor.
  const int group = int(16 / wordBytes);
  auto round = [&](int distance, function_ref<int(int lane, int upper)> source) {
    for (int low = 0; low < count; ++low) {
      if (low & distance)
        continue;
      const std::array<Value *, 2> pair = {rows[low], rows[low + distance]};
      for (int upper = 0; upper < 2; ++upper) {
        auto mask = map_to_vector(seq(count), [&](int lane) { return source(lane, upper); });
        rows[low + upper * distance] = builder.CreateShuffleVector(pair[0], pair[1], mask);
      }
    }
  };
  for (int distance = group / 2; distance > 0; distance /= 2)
    round(distance, [&](int lane, int upper) {
      return lane % 2 * count + lane / group * group + upper * group / 2 + lane % group / 2;
    });
  for (int distance = group; distance < count; distance *= 2)
    round(distance, [&](int lane, int upper) {
      const int from = lane / group * 2 + upper; // the even groups of both sources, or the odd
      return from * group + lane % group;
    });
}

/// Reads one operand as registers of words.
class Reader {
public:
  Reader(IRBuilder<> &builder, const Target &target, const DotPlan &plan, Lines lines,
         mlir::Type type)
      : builder(builder), target(target), plan(plan), lines(lines), type(type),
        words(FixedVectorType::get(storageType(builder.getContext(), plan.sum), plan.lanes)) {}

  Lanes index(Value *value) const { return {builder, value}; }
  Value *zeros() const { return Constant::getNullValue(words); }

  /// From a line that runs along K: the words that hold `count` elements from `start`.
  Value *along(Lanes line, Lanes start, int64_t count) const {
    Value *elements = lines.load(line, start, count, plan.lanes * plan.factorsPerWord);
    return builder.CreateBitCast(toFactors(elements), words);
  }

  /// From `depth` lines that run across K: one word for each of `count` positions from `start`.
  Value *across(Lanes firstLine, int64_t depth, Lanes start, int64_t count) const {
    Values rows;
    for (int64_t line = 0; line < depth; ++line)
      rows.push_back(toFactors(lines.load(firstLine + line, start, count, plan.lanes)));
    if (plan.factorsPerWord == 1)
      return rows[0];
    Lanes packed = index(rows[0]).toUnsigned(32);
    for (int64_t line = 1; line < depth; ++line)
      packed = packed | index(rows[line]).toUnsigned(32) << (line * 32 / plan.factorsPerWord);
    return builder.CreateBitCast(packed.value, words);
  }

private:
  Value *toFactors(Value *elements) const {
    if (type.isInteger())
      return index(elements).toSigned(plan.factor.getIntOrFloatBitWidth()).value;
    // Widening is exact, and truncating says so at less cost.
    return emitConvert(builder, target, elements, type, plan.factor, /*towardZero=*/true);
  }

  IRBuilder<> &builder;
  const Target &target;
  const DotPlan &plan;
  Lines lines;
  mlir::Type type;
  Type *words;
};

Lines linesOfWords(IRBuilder<> &builder, const DotPlan &plan, Value *base, int64_t stride) {
  return {base, builder.getInt64(stride), storageType(builder.getContext(), plan.sum)};
}

} // namespace

Lines packA(IRBuilder<> &builder, const Target &target, const DotPlan &plan, Lines a,
            Value *destination) {
  const Reader reader(builder, target, plan, a, plan.a);
  const int64_t length = plan.aIsTransposed ? plan.m : plan.words;
  const Lines packed = linesOfWords(builder, plan, destination, alignTo(length, plan.lanes));
  auto put = [&](Lanes line, Lanes position, Value *words) {
    if (plan.instruction == Instruction::ByteQuads)
      words = (reader.index(words) ^ 0x80808080).value;
    packed.store(line, position, words, plan.lanes);
  };
  if (plan.aIsTransposed) {
    forEachBlock(builder, plan.k, plan.factorsPerWord, [&](Value *depthStart, int64_t depth) {
      const Lanes k = reader.index(depthStart);
      forEachBlock(builder, plan.m, plan.lanes, [&](Value *rowStart, int64_t count) {
        const Lanes row = reader.index(rowStart);
        put(k / plan.factorsPerWord, row, reader.across(k, depth, row, count));
      });
    });
    return packed;
  }
  forEachBlock(builder, plan.m, 1, [&](Value *rowStart, int64_t) {
    const Lanes row = reader.index(rowStart);
    forEachBlock(builder, plan.k, plan.lanes * plan.factorsPerWord,
                 [&](Value *start, int64_t count) {
                   const Lanes k = reader.index(start);
                   put(row, k / plan.factorsPerWord, reader.along(row, k, count));
                 });
  });
  return packed;
}

Lines packB(IRBuilder<> &builder, const Target &target, const DotPlan &plan, Lines b,
            Value *destination) {
  const Reader reader(builder, target, plan, b, plan.b);
  const Lines packed = linesOfWords(builder, plan, destination, plan.panelColumns());
  auto put = [&](Lanes word, Lanes column, Value *words) {
    const Lanes panel = column.with(builder.CreateUDiv(column.value, packed.stride));
    packed.store(panel * plan.words + word, column - panel * plan.panelColumns(), words,
                 plan.lanes);
  };
  if (!plan.bIsTransposed) {
    forEachBlock(builder, plan.k, plan.factorsPerWord, [&](Value *depthStart, int64_t depth) {
      const Lanes k = reader.index(depthStart), word = k / plan.factorsPerWord;
      forEachBlock(builder, plan.n, plan.panelColumns(), [&](Value *start, int64_t columns) {
        const Lanes first = reader.index(start);
        const Lanes panel = first.with(builder.CreateExactUDiv(start, packed.stride));
        for (int64_t done = 0; done < columns; done += plan.lanes)
          packed.store(panel * plan.words + word, first.like(done),
                       reader.across(k, depth, first + done, std::min(plan.lanes, columns - done)),
                       plan.lanes);
      });
    });
    return packed;
  }
  forEachBlock(builder, plan.n, plan.lanes, [&](Value *columnStart, int64_t columns) {
    const Lanes column = reader.index(columnStart);
    forEachBlock(builder, plan.k, plan.lanes * plan.factorsPerWord,
                 [&](Value *start, int64_t count) {
                   const Lanes k = reader.index(start);
                   Values square(plan.lanes, reader.zeros());
                   for (int64_t line = 0; line < columns; ++line)
                     square[line] = reader.along(column + line, k, count);
                   transpose(builder, square, plan.wordBytes);
                   for (int64_t word = 0; word * plan.factorsPerWord < count; ++word)
                     put(k / plan.factorsPerWord + word, column, square[word]);
                 });
  });
  return packed;
}

} // namespace despina::cpu

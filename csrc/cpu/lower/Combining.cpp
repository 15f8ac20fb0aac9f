#include "cpu/lower/Combining.h"

#include "cpu/lower/Arithmetic.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

unsigned combinedAxis(Operation *op) {
  auto reduce = dyn_cast<tile::ReduceOp>(op);
  return reduce ? reduce.getAxis() : cast<tile::ScanOp>(op).getAxis();
}

static unsigned combinedCounter(Operation *op) {
  return spanning(shapeOf(op->getOperand(0)))[combinedAxis(op)].steps.begin()->first;
}

static Values valuesOf(ArrayRef<Variable> variables) {
  return llvm::map_to_vector<4>(variables, [](const Variable &variable) { return variable.get(); });
}

/// Runs a block of a combiner on vectors of `count` lanes, and gives what it yields.
static Values runOnLanes(Emitter &emitter, Block &block, unsigned count) {
  llvm::IRBuilder<> &builder = emitter.builder;
  auto bitsOf = [&](Value value) { return emitter.scalar(value); };
  for (Operation &op : block.without_terminator()) {
    auto branch = dyn_cast<scf::IfOp>(op);
    if (!branch) {
      emitter.bind(op.getResult(0),
                   emitArithmetic(emitter, &op, llvm::map_to_vector(op.getOperands(), bitsOf)));
    } else if (branch.elseBlock()) {
      Values taken = runOnLanes(emitter, *branch.thenBlock(), count);
      Values otherwise = runOnLanes(emitter, *branch.elseBlock(), count);
      for (auto [result, a, b] : llvm::zip_equal(branch.getResults(), taken, otherwise))
        emitter.bind(result, builder.CreateSelect(bitsOf(branch.getCondition()), a, b));
    }
  }
  return llvm::map_to_vector<4>(block.getTerminator()->getOperands(),
                                [&](Value value) { return spread(builder, bitsOf(value), count); });
}

Combining::Combining(Emitter &emitter, Operation *op, unsigned laneCounter, unsigned count)
    : emitter(emitter), builder(emitter.builder), op(op), axis(combinedAxis(op)),
      counter(combinedCounter(op)), isAlongLanes(counter == laneCounter), count(count) {
  if (isAlongLanes)
    carried = makeVariables(isa<tile::ReduceOp>(op) ? count : 0);
}

bool Combining::reducesLanes(Operation *op, unsigned laneCounter) {
  return isa<tile::ReduceOp>(op) && combinedCounter(op) == laneCounter;
}

Combining::Variables Combining::makeVariables(unsigned lanes) {
  Variables variables;
  for (Value source : op->getOperands())
    variables.emplace_back(
        builder,
        spread(builder, llvm::Constant::getNullValue(emitter.registerType(source)), lanes));
  return variables;
}

Values Combining::combine(const Values &left, const Values &right) {
  Block &combiner = op->getRegion(0).front();
  for (auto [argument, bits] :
       llvm::zip_equal(combiner.getArguments(), llvm::concat<llvm::Value *const>(left, right)))
    emitter.bind(argument, bits);
  return runOnLanes(emitter, combiner, laneCount(left[0]));
}

Values Combining::follow(llvm::Value *isFirst, const Values &before, const Values &next) {
  if (isFirst == builder.getTrue())
    return next;
  Values results = combine(before, next);
  for (auto [result, alone] : llvm::zip_equal(results, next))
    result = builder.CreateSelect(isFirst, alone, result);
  return results;
}

/// A row's first vector is always full.
void Combining::accumulate(const Variables &totals, llvm::Value *isFirst, const Values &next,
                           llvm::Value *active) {
  Values before = valuesOf(totals);
  for (auto [total, old, updated] : llvm::zip_equal(totals, before, follow(isFirst, before, next)))
    total.set(active ? builder.CreateSelect(active, updated, old) : updated);
}

Values Combining::fold(Values vectors, unsigned lanes) {
  while (laneCount(vectors[0]) > lanes) {
    unsigned half = laneCount(vectors[0]) / 2;
    auto halves = [&](unsigned start) {
      return llvm::map_to_vector<4>(vectors, [&](llvm::Value *vector) {
        return shuffle(builder, vector, nullptr, half, [&](int lane) { return start + lane; });
      });
    };
    Values low = halves(0);
    vectors = combine(low, halves(half));
  }
  return vectors;
}

Values Combining::scanLanes(Lanes &lanes, Values vectors) {
  int length = static_cast<int>(lanes.count);
  for (int distance = 1; distance < length; distance *= 2) {
    Values earlier = llvm::map_to_vector<4>(vectors, [&](llvm::Value *vector) {
      return shuffle(builder, vector, nullptr, length,
                     [&](int lane) { return std::max(lane - distance, 0); });
    });
    for (auto [vector, longer] : llvm::zip_equal(vectors, combine(earlier, vectors)))
      vector = shuffle(builder, vector, longer, length,
                       [&](int lane) { return lane < distance ? lane : length + lane; });
  }
  Values prefix = valuesOf(carried);
  for (llvm::Value *&bits : prefix)
    bits = lanes.spread(bits);
  vectors = follow(builder.CreateIsNull(lanes.counters[counter]), prefix, vectors);
  for (auto [last, vector] : llvm::zip_equal(carried, vectors))
    last.set(builder.CreateExtractElement(vector, length - 1));
  return vectors;
}

Position Combining::resultPosition() const {
  Position position = spanning(shapeOf(op->getOperand(0)));
  if (isa<tile::ReduceOp>(op))
    position.erase(position.begin() + axis);
  return position;
}

Values Combining::combineRows(Lanes &lanes, const Values &vectors) {
  Lanes above(emitter, lanes.counters, lanes.laneCounter, lanes.count, lanes.active);
  above.counters[counter] = builder.CreateBinaryIntrinsic(
      llvm::Intrinsic::usub_sat, lanes.counters[counter], builder.getInt64(1));
  Values before = llvm::map_to_vector<4>(op->getResults(), [&](Value result) {
    return above.spread(above.read({result, resultPosition()}));
  });
  return follow(builder.CreateIsNull(lanes.counters[counter]), before, vectors);
}

Values Combining::absorb(Lanes &lanes) {
  Values vectors = llvm::map_to_vector<4>(op->getOperands(), [&](Value v) { return lanes.of(v); });
  if (isa<tile::ScanOp>(op))
    return isAlongLanes ? scanLanes(lanes, vectors) : combineRows(lanes, vectors);

  llvm::Value *place = lanes.counters[counter];
  if (!isAlongLanes)
    for (auto [result, bits] : llvm::zip_equal(op->getResults(), combineRows(lanes, vectors)))
      lanes.write({result, resultPosition()}, bits);
  else if (stretchTotals.empty())
    accumulate(carried, builder.CreateIsNull(place), vectors, lanes.active);
  else
    accumulate(stretchTotals, builder.CreateICmpEQ(place, stretchStart), vectors, nullptr);
  return {};
}

void Combining::beginStretch(llvm::Value *start, unsigned longCount) {
  if (!isa<tile::ReduceOp>(op) || !isAlongLanes || longCount == count)
    return;
  stretchStart = start;
  stretchTotals = makeVariables(longCount);
}

void Combining::endStretch() {
  if (stretchTotals.empty())
    return;
  Values totals = fold(valuesOf(stretchTotals), count);
  accumulate(carried, builder.CreateIsNull(stretchStart), totals, nullptr);
  stretchTotals.clear();
}

void Combining::endRow(Lanes &row) {
  if (!isa<tile::ReduceOp>(op) || !isAlongLanes)
    return;
  for (auto [result, vector] : llvm::zip_equal(op->getResults(), fold(valuesOf(carried), 1))) {
    llvm::Value *total = builder.CreateExtractElement(vector, uint64_t{0});
    if (tile::isTile(result))
      row.write({result, resultPosition()}, total);
    else
      emitter.bind(result, total);
  }
}

} // namespace despina::cpu::lower

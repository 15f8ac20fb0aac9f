// Steps are numbered in program order, so a tile's life is a few spans of those times. Tiles that
// should have one buffer are gathered into groups, and groups are then placed first-fit.
#include "cpu/lower/Scratch.h"

#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

SmallVector<std::pair<Value, Value>> movesOf(Operation *op) {
  auto pairs = [](ValueRange from, ValueRange to) {
    SmallVector<std::pair<Value, Value>> moves;
    for (auto [source, target] : llvm::zip_equal(from, to))
      moves.emplace_back(source, target);
    return moves;
  };
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return pairs(loop.getInitArgs(), loop.getRegionIterArgs());
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return pairs(loop.getInits(), loop.getBeforeArguments());
  if (auto condition = dyn_cast<scf::ConditionOp>(op))
    return pairs(condition.getArgs(), condition.getParentOp().getAfterArguments());
  if (!isa<scf::YieldOp>(op))
    return {};
  if (auto loop = dyn_cast<scf::WhileOp>(op->getParentOp()))
    return pairs(op->getOperands(), loop.getBeforeArguments());
  return pairs(op->getOperands(), op->getParentOp()->getResults());
}

namespace {

struct Span {
  int64_t first, last;
};

int64_t bytesOf(Value tile) {
  return llvm::product_of(shapeOf(tile)) * tile::elementBytes(tile.getType());
}

class ScratchPlanner {
public:
  ScratchPlanner(const Schedule &schedule, const Layouts &layouts,
                 function_ref<int64_t(const Step &)> workspaceBytes)
      : schedule(schedule), layouts(layouts), workspaceBytes(workspaceBytes) {}

  Scratch plan(Block &body) {
    number(body);
    for (const Step *step : steps)
      defineResults(*step);
    for (const Step *step : steps)
      for (const Step::Read &read : step->reads)
        extendLife(read.element.first, *step);
    for (auto [first, second] : tied)
      merge(groupOf[first], groupOf[second]);
    // Those that save a copy go before those that only save space.
    for (bool savesCopy : {true, false})
      for (const Handover &handover : handovers)
        if (handover.savesCopy == savesCopy)
          tryToShare(handover.from, handover.to);
    return place();
  }

private:
  struct Life {
    /// The time from which reads see it.
    int64_t birth = 0;
    SmallVector<Span, 2> spans;
  };

  /// Some step may write `to` over `from`.
  struct Handover {
    Value from, to;
    bool savesCopy;
  };

  /// Times are two apart, so that a result outlives its step even if nothing reads it.
  void number(Block &block) {
    int64_t blockStart = now;
    for (const Step &step : schedule.stepsOf(block)) {
      steps.push_back(&step);
      int64_t start = now;
      now += 2;
      for (Region &region : step.ops[0]->getRegions())
        for (Block &nested : region)
          if (schedule.isScheduled(nested))
            number(nested);
      times[&step] = {start, now == start + 2 ? start : now};
      now += 2;
    }
    blockStarts[&block] = blockStart;
  }

  void define(Value value, int64_t time, int64_t until = 0) {
    if (!tile::isTile(value))
      return;
    if (groupOf.try_emplace(value, groups.size()).second)
      groups.push_back({value});
    Life &life = lives[value];
    life.spans.push_back({time, std::max(time + 1, until)});
    // A `while` loop's back edge writes arguments that are read before it.
    if (isa<OpResult>(value) || life.spans.size() == 1)
      life.birth = time;
  }

  /// The held tiles that `step` reads only element for element.
  SetVector<Value> overwritable(const Step &step) const {
    SetVector<Value> tiles;
    DenseSet<Value> readOtherwise;
    for (const Step::Read &read : step.reads)
      if (!read.isElementwise)
        readOtherwise.insert(read.element.first);
      else if (groupOf.contains(read.element.first))
        tiles.insert(read.element.first);
    tiles.set_subtract(readOtherwise);
    return tiles;
  }

  void offer(const Step &step, Value from, Value to, bool savesCopy) {
    handovers.push_back({from, to, savesCopy});
    handoverTimes[{from, to}] = times[&step].first;
  }

  void defineResults(const Step &step) {
    auto [start, end] = times[&step];
    if (step.isNest())
      return defineNestResults(step);
    Operation *op = step.ops[0];
    SetVector<Value> sources = overwritable(step);
    for (auto [from, to] : movesOf(op)) {
      define(to, start);
      if (sources.contains(from))
        offer(step, from, to, true);
    }
    for (const std::unique_ptr<Step> &load : step.operandLoads)
      if (load)
        define(load->ops[0]->getResult(0), start);

    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      tie(loop.getRegionIterArgs(), loop.getResults());
    } else if (auto whileLoop = dyn_cast<scf::WhileOp>(op)) {
      for (Value result : op->getResults())
        define(result, end);
      tie(whileLoop.getAfterArguments(), op->getResults());
    } else if (!isa<scf::IfOp>(op)) {
      for (Value result : op->getResults())
        define(result, start, end);
      if (isa<tile::DotOp, tile::ReshapeOp>(op) && sources.contains(op->getOperands().back()))
        offer(step, op->getOperands().back(), op->getResult(0), true);
    }
  }

  void defineNestResults(const Step &nest) {
    SetVector<Value> sources = overwritable(nest);
    for (Operation *op : nest.ops)
      for (Value result : op->getResults()) {
        // A reduction, and a scan from row to row, look back at what they wrote.
        if (!schedule.escapes(result) && !isa<tile::ReduceOp>(op) && !scansRows(nest, op))
          continue;
        define(result, times[&nest].first);
        if (!isa<tile::ReduceOp>(op))
          for (Value source : sources)
            offer(nest, source, result, false);
      }
  }

  static bool scansRows(const Step &nest, Operation *op) {
    auto scan = dyn_cast<tile::ScanOp>(op);
    return scan && spanning(*nestShapeOf(op))[scan.getAxis()].stepAlong(*nest.laneCounter) == 0;
  }

  void tie(ValueRange first, ValueRange second) {
    for (auto [a, b] : llvm::zip_equal(first, second))
      if (tile::isTile(a))
        tied.emplace_back(a, b);
  }

  /// A tile from outside a loop lives all through it, but in a branch only until it is read.
  void extendLife(Value value, const Step &reader) {
    auto found = lives.find(value);
    if (found == lives.end())
      return;
    Life &life = found->second;
    const Step *step = &reader;
    bool readsThroughout = isa<tile::ReduceOp, tile::ScanOp>(step->ops[0]);
    int64_t time = readsThroughout ? times[step].last : times[step].first;
    for (; step->block != value.getParentBlock(); step = step->parent) {
      life.spans.push_back({blockStarts[step->block], time});
      Span parent = times[step->parent];
      time = isa<scf::IfOp>(step->parent->ops[0]) ? parent.first : parent.last;
    }
    life.spans.push_back({life.birth, time});
  }

  void merge(size_t into, size_t from) {
    if (into == from)
      return;
    for (Value value : groups[from])
      groupOf[value] = into;
    llvm::append_range(groups[into], std::exchange(groups[from], {}));
  }

  bool interfere(Value a, Value b) {
    for (Span first : lives[a].spans)
      for (Span second : lives[b].spans) {
        Span both{std::max(first.first, second.first), std::min(first.last, second.last)};
        auto permits = [&](Value from, Value to) {
          return handoverTimes.lookup_or({from, to}, -1) == both.first;
        };
        if (both.first < both.last || (both.first == both.last && !permits(a, b) && !permits(b, a)))
          return true;
      }
    return false;
  }

  bool haveOneLayout(Value a, Value b) const {
    if (bytesOf(a) != bytesOf(b) ||
        tile::elementBytes(a.getType()) != tile::elementBytes(b.getType()))
      return false;
    return (layouts.isRowMajor(a) && layouts.isRowMajor(b)) ||
           (shapeOf(a) == shapeOf(b) && layouts.stridesOf(a) == layouts.stridesOf(b));
  }

  void tryToShare(Value from, Value to) {
    if (groupOf[from] == groupOf[to] || !haveOneLayout(from, to))
      return;
    for (Value a : groups[groupOf[from]])
      for (Value b : groups[groupOf[to]])
        if (interfere(a, b))
          return;
    merge(groupOf[from], groupOf[to]);
  }

  /// The lowest offset that is free all through `span`.
  int64_t allocate(int64_t bytes, Span span) {
    // The extra line keeps like elements of two buffers out of one cache set.
    bytes = static_cast<int64_t>(llvm::alignTo(bytes, ScratchAlignment) + ScratchAlignment);
    int64_t offset = 0;
    for (const auto &[start, taken] : allocations) {
      if (taken.span.last < span.first || span.last < taken.span.first)
        continue;
      if (offset + bytes <= start)
        break;
      offset = std::max(offset, start + taken.bytes);
    }
    allocations.emplace(offset, Allocation{bytes, span});
    scratch.bytes = std::max(scratch.bytes, offset + bytes + Scratch::Slack);
    return offset;
  }

  Scratch place() {
    for (ArrayRef<Value> group : groups) {
      if (group.empty())
        continue;
      Span whole{now, 0};
      for (Value value : group)
        for (Span span : lives[value].spans)
          whole = {std::min(whole.first, span.first), std::max(whole.last, span.last)};
      int64_t offset = allocate(bytesOf(group[0]), whole);
      for (Value value : group)
        scratch.buffers[value] = {offset, layouts.stridesOf(value)};
    }
    for (const Step *step : steps) {
      if (step->isNest())
        for (auto &[tile, strides] : layouts.transposedFor(*step))
          scratch.transposed[step].emplace_back(
              tile, Buffer{allocate(bytesOf(tile), times[step]), strides});
      else if (isa<tile::DotOp>(step->ops[0]))
        scratch.workspaces[step] = allocate(workspaceBytes(*step), times[step]);
    }
    return std::move(scratch);
  }

  struct Allocation {
    int64_t bytes;
    Span span;
  };

  const Schedule &schedule;
  const Layouts &layouts;
  function_ref<int64_t(const Step &)> workspaceBytes;

  int64_t now = 0;
  std::vector<const Step *> steps;
  DenseMap<const Step *, Span> times;
  DenseMap<Block *, int64_t> blockStarts;
  DenseMap<Value, Life> lives;
  std::vector<Handover> handovers;
  DenseMap<std::pair<Value, Value>, int64_t> handoverTimes;
  std::vector<std::pair<Value, Value>> tied;
  std::vector<SmallVector<Value, 2>> groups;
  DenseMap<Value, size_t> groupOf;
  std::multimap<int64_t, Allocation> allocations;
  Scratch scratch;
};

} // namespace

Scratch planScratch(func::FuncOp kernel, const Schedule &schedule, const Layouts &layouts,
                    function_ref<int64_t(const Step &)> workspaceBytes) {
  return ScratchPlanner(schedule, layouts, workspaceBytes).plan(kernel.front());
}

} // namespace despina::cpu::lower

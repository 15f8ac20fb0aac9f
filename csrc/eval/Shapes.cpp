// Ops that make tiles and rearrange their elements.
#include "eval/Planner.h"

#include <numeric>

using namespace mlir;

namespace despina::eval {

namespace {

/// A view of some cells as a tile: a step along each axis moves by its stride.
struct StridedView {
  SmallVector<int64_t> shape;
  SmallVector<int64_t> strides;

  /// Writes the view's elements in row-major order, and returns the end of what it wrote.
  uint64_t *copy(const uint64_t *from, uint64_t *to, size_t axis = 0) const {
    int64_t extent = shape[axis], stride = strides[axis];
    if (axis + 1 < shape.size()) {
      for (int64_t i = 0; i < extent; ++i)
        to = copy(from + i * stride, to, axis + 1);
      return to;
    }
    if (stride == 0)
      return std::fill_n(to, extent, *from);
    for (int64_t i = 0; i < extent; ++i)
      to[i] = from[i * stride];
    return to + extent;
  }
};

} // namespace

/// Row-major strides, but zero along axes of extent 1, so that they repeat.
static SmallVector<int64_t> stridesOf(Value tile) {
  SmallVector<int64_t> strides;
  for (unsigned axis = 0; axis < tile::shapeOf(tile.getType()).size(); ++axis) {
    AxisView view(tile.getType(), axis);
    strides.push_back(view.along == 1 ? 0 : static_cast<int64_t>(view.inner));
  }
  return strides;
}

static Step planView(Operation *op, Planner &planner, const SmallVector<int64_t> &strides,
                     int64_t first = 0) {
  StridedView view{SmallVector<int64_t>(tile::shapeOf(op->getResult(0).getType())), strides};
  return [=, from = planner[op->getOperand(0)], to = planner[op->getResult(0)]](Frame &frame) {
    view.copy(frame[from].data() + first, frame[to].data());
  };
}

static Step planSlice(tile::SliceOp op, Planner &planner) {
  SmallVector<int64_t> strides = stridesOf(op.getSource());
  int64_t first = 0;
  for (auto [stride, start, step] : llvm::zip_equal(strides, op.getStarts(), op.getSteps())) {
    first += start * stride;
    stride *= step;
  }
  return planView(op, planner, strides, first);
}

static Step planGather(tile::GatherOp op, Planner &planner) {
  AxisView from(op.getSource().getType(), op.getAxis()), to(op.getType(), op.getAxis());
  return [=, in = planner[op->getOperands()], result = planner[op.getResult()]](Frame &frame) {
    std::span<uint64_t> source = frame[in[0]], indices = frame[in[1]], out = frame[result];
    for (size_t i = 0; i < out.size(); ++i)
      out[i] = indices[i] < from.along
                   ? source[from.at(i / (to.along * to.inner), indices[i], i % to.inner)]
                   : 0;
  };
}

Step planShape(Operation *op, Planner &planner) {
  std::vector<Slot> in = planner[op->getOperands()], out = planner[op->getResults()];
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](tile::IotaOp) {
        return [to = out[0]](Frame &frame) { std::iota(frame[to].begin(), frame[to].end(), 0); };
      })
      .Case([&](tile::SplatOp) {
        return [from = in[0], to = out[0]](Frame &frame) { llvm::fill(frame[to], frame[from][0]); };
      })
      .Case<tile::ItemOp, tile::ReshapeOp>([&](auto) {
        return [from = in[0], to = out[0]](Frame &frame) {
          llvm::copy(frame[from], frame[to].begin());
        };
      })
      .Case([&](tile::BroadcastOp broadcast) {
        return planView(op, planner, stridesOf(broadcast.getSource()));
      })
      .Case([&](tile::PermuteOp permute) {
        SmallVector<int64_t> strides = stridesOf(permute.getSource());
        auto strideOf = [&](int32_t axis) { return strides[axis]; };
        return planView(op, planner, llvm::map_to_vector(permute.getOrder(), strideOf));
      })
      .Case([&](tile::SliceOp slice) { return planSlice(slice, planner); })
      .Case([&](tile::JoinOp) {
        return [in, to = out[0]](Frame &frame) {
          for (size_t i = 0; i < to.size; ++i)
            frame[to][i] = frame[in[i % 2]][i / 2];
        };
      })
      .Case([&](tile::SplitOp) {
        return [from = in[0], out](Frame &frame) {
          for (size_t i = 0; i < from.size; ++i)
            frame[out[i % 2]][i / 2] = frame[from][i];
        };
      })
      .Case([&](tile::GatherOp gather) { return planGather(gather, planner); })
      .Default(Step());
}

} // namespace despina::eval

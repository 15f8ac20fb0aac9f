// Matrix products.
//
// Products are summed along K in order, in `f32`, `f64` or `i32`. An `f16` accumulator is rounded
// once, at the end, and 8-bit floats lose nothing: a target may do worse, within its permissions.
#include "eval/Planner.h"

using namespace mlir;

namespace despina::eval {

/// `c += a @ b`, for row-major matrices.
template <typename Number>
static void multiply(const Number *a, const Number *b, Number *c, size_t m, size_t n, size_t k) {
  // As many columns of one row as the host keeps in vector registers.
  constexpr size_t width = 128 / sizeof(Number);
  size_t left = 0;
  for (; left + width <= n; left += width) {
    for (size_t row = 0; row < m; ++row) {
      std::array<Number, width> sums;
      std::copy_n(c + row * n + left, width, sums.begin());
      for (size_t depth = 0; depth < k; ++depth) {
#pragma clang loop unroll(full)
        for (size_t column = 0; column < width; ++column)
          sums[column] += a[row * k + depth] * b[depth * n + left + column];
      }
      llvm::copy(sums, c + row * n + left);
    }
  }
  for (size_t row = 0; row < m && left < n; ++row)
    for (size_t depth = 0; depth < k; ++depth)
      for (size_t column = left; column < n; ++column)
        c[row * n + column] += a[row * k + depth] * b[depth * n + column];
}

/// `decode` takes an operand's number and one of its cells.
template <typename Number, typename Decode, typename Encode>
static Step planProduct(tile::DotOp op, Planner &planner, Decode decode, Encode encode) {
  AxisView a(op.getA().getType(), op.getType().getRank() - 2);
  size_t batches = a.outer, m = a.along, k = a.inner, n = op.getType().getShape().back();
  return [=, in = planner[op->getOperands()], result = planner[op.getResult()]](Frame &frame) {
    std::array<std::vector<Number>, 3> operands;
    for (unsigned which = 0; which < 3; ++which) {
      operands[which].resize(in[which].size);
      llvm::transform(frame[in[which]], operands[which].begin(),
                      [&](uint64_t cell) { return decode(which, cell); });
    }
    for (size_t batch = 0; batch < batches; ++batch)
      multiply(&operands[0][batch * m * k], &operands[1][batch * k * n],
               &operands[2][batch * m * n], m, n, k);
    llvm::transform(operands[2], frame[result].begin(), encode);
  };
}

Step planDot(tile::DotOp op, Planner &planner) {
  Type a = op.getA().getType(), b = op.getB().getType(), c = op.getType();
  if (op.getType().getElementType().isInteger()) {
    std::array<Integer, 3> types = {Integer(a), Integer(b), Integer(c)};
    auto decode = [=](unsigned which, uint64_t cell) { return types[which].asSigned(cell); };
    return planProduct<uint32_t>(op, planner, decode, std::identity());
  }

  std::array<Float, 3> types = {Float(a), Float(b), Float(c)};
  bool truncates = op.getPrecision() == tile::Precision::TF32 && types[0].bits == 32;
  auto decode = [=](unsigned which, uint64_t cell) -> double {
    double value = types[which].decode(cell);
    return truncates && which < 2 ? truncateToTf32(static_cast<float>(value)) : value;
  };
  auto encode = [=](double value) { return types[2].encode(value); };
  return types[2].bits == 64 ? planProduct<double>(op, planner, decode, encode)
                             : planProduct<float>(op, planner, decode, encode);
}

} // namespace despina::eval

#include "frontend/semantics/Widening.h"

#include "tile/passes/WidenAddresses.h"

#include <utility>

namespace despina::frontend {

static bool isWidening() { return Session::current().options.widensAddresses(); }

static Value marked(const Value &value, std::string_view mark) {
  return {builder().hint(value.handle, mark, {}), value.dtype, value.shape};
}

bool mayBeWidened(const Value &value) {
  return isWidening() && value.dtype.isInteger() && value.dtype.bits() >= 32 &&
         tile::mayBeWidened(value.handle);
}

Value sealed(const Value &value) {
  return mayBeWidened(value) ? marked(value, tile::SealedMark) : value;
}

Value markedIfUnsigned(const Value &value) {
  if (!isWidening() || value.dtype != Scalar::UInt32)
    return value;
  bool isSmall = builder().knownInteger(value.handle).value_or(-1) >= 0;
  return isSmall ? value : marked(value, tile::UnsignedMark);
}

Value exact(const Value &value) {
  return builder().knownInteger(value.handle) ? value : marked(value, tile::ExactMark);
}

Value keptFromWrapping(std::string_view op, const Value &left, const Value &right) {
  if (!isWidening() || (left.dtype != Scalar::Int32 && left.dtype != Scalar::UInt32))
    return left;
  std::optional<int64_t> a = builder().knownInteger(left.handle);
  std::optional<int64_t> b = builder().knownInteger(right.handle);
  if (!a || !b)
    return left;
  int64_t result = op == "arith.addi"   ? *a + *b
                   : op == "arith.subi" ? *a - *b
                   : op == "arith.muli" ? *a * *b
                   : op == "arith.shli" ? *a * (int64_t{1} << (*b & 31))
                                        : 0;
  return std::in_range<int32_t>(result) ? left : marked(left, tile::SealedMark);
}

} // namespace despina::frontend

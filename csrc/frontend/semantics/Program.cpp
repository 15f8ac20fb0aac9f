#include "frontend/semantics/Program.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"

#include <algorithm>

namespace despina::frontend {

static unsigned checkGridAxis(std::string_view function, int64_t axis) {
  if (axis < 0 || axis > 2)
    throw Mistake(function, " axis must be 0, 1, or 2 but got ", axis);
  return axis;
}

Value programId(int64_t axis) {
  return {builder().programId(checkGridAxis("program_id", axis)), Scalar::Int32, {}};
}

Value numPrograms(int64_t axis) {
  return {builder().numPrograms(checkGridAxis("num_programs", axis)), Scalar::Int32, {}};
}

Value hint(const Value &value, const std::string &promise, const std::vector<int64_t> &perAxis) {
  if (perAxis.size() != std::max<size_t>(value.shape.size(), 1))
    throw Mistake("a promise of ", promise, " needs one number for each axis of ", value, ", got ",
                  perAxis);
  if (std::ranges::any_of(perAxis, [](int64_t amount) { return amount < 1; }))
    throw Mistake("a promise of ", promise, " needs positive numbers, got ", perAxis);
  if (knownValue(value))
    return value;
  return {builder().hint(value.handle, promise, perAxis), value.dtype, value.shape};
}

void assume(const Value &condition) {
  // The IR has no use for a promise about a tile, and any promise may be ignored.
  if (condition.isScalar() && !knownValue(condition))
    builder().assume(cast(condition, Scalar::Bool).handle);
}

void deviceAssert(const Value &condition, const std::string &message) {
  const Session &session = Session::current();
  if (!session.options.debug)
    return;
  Value holds = cast(condition, Scalar::Bool);
  if (session.activeElements)
    holds = bitwiseOr(holds, logicalNot(*session.activeElements));
  builder().assertThat(holds.handle, message);
}

void devicePrint(const std::string &prefix, const std::vector<Value> &values, bool hex) {
  Builder::Values handles;
  std::vector<bool> isSigned;
  for (const Value &value : values) {
    bool onlyBits = value.dtype == Scalar::Float8E4B15 && !hex;
    handles.push_back((onlyBits ? cast(value, Scalar::Float16) : value).handle);
    isSigned.push_back(value.dtype.isSigned());
  }
  builder().print(prefix, handles, isSigned, hex);
}

} // namespace despina::frontend

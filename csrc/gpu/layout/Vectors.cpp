#include "gpu/layout/Vectors.h"

namespace despina::gpu {

VectorShape longestVector(const Layout &layout, const Axes &axes, llvm::ArrayRef<int64_t> allowed,
                          unsigned elementBytes) {
  VectorShape best;
  for (unsigned axis = 0; axis < axes.rank(); ++axis) {
    uint32_t length = 1;
    while (length < allowed[axis] && length * elementBytes < VectorBytes &&
           layout.registers().contains(axes.at(axis, length)))
      length *= 2;
    if (length > best.length)
      best = {axis, length};
  }
  return best;
}

llvm::SmallVector<llvm::SmallVector<unsigned, 8>>
groupRegisters(const Layout &layout, const Axes &axes, VectorShape vector) {
  llvm::SmallVector<llvm::SmallVector<unsigned, 8>> groups;
  for (unsigned index = 0; index < layout.numRegisters(); ++index) {
    uint32_t first = layout.registers()(index);
    if (first & axes.at(vector.axis, vector.length - 1))
      continue;
    auto &group = groups.emplace_back();
    for (uint32_t step = 0; step < vector.length; ++step)
      group.push_back(layout.registerOf(first | axes.at(vector.axis, step)));
  }
  return groups;
}

} // namespace despina::gpu

#include "support/races/Shadow.h"

#include <algorithm>

namespace despina::races {

Shadow::Page *Shadow::find(uint64_t number, unsigned cellShift) {
  const auto isWrittenHere = [&](const Tensor &tensor) {
    return tensor.isWritten && tensor.begin >> Page::Shift <= number &&
           number << Page::Shift < tensor.end;
  };
  if (!coversAll && std::ranges::none_of(tensors, isWrittenHere))
    return nullptr;
  Page &page = pages[number];
  if (page.cells.empty())
    page = {cellShift, std::vector<Cell>(Page::Bytes >> cellShift)};
  return &page;
}

void Shadow::refine(Page &page, unsigned cellShift) {
  std::vector<Cell> cells(Page::Bytes >> cellShift);
  for (size_t index = 0; index < cells.size(); ++index)
    cells[index] = page.at(index << cellShift);
  page = {cellShift, std::move(cells)};
}

} // namespace despina::races

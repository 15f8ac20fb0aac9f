#include "tile/SignedZeros.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

using namespace llvm;
using namespace llvm::PatternMatch;

namespace despina::tile {

static bool mayChangeSign(SelectInst &select) {
  Value *left = nullptr, *right = nullptr;
  const SelectPatternFlavor flavor = matchSelectPattern(&select, left, right).Flavor;
  if ((flavor != SPF_FMINNUM && flavor != SPF_FMAXNUM) || match(left, m_NonZeroFP()) ||
      match(right, m_NonZeroFP()))
    return false;
  // A maximum prefers +0, and so does `x > 0 ? x : 0`.
  const bool holdsOnTie = cast<FCmpInst>(select.getCondition())->getPredicate() & CmpInst::FCMP_OEQ;
  Value *onTie = holdsOnTie ? select.getTrueValue() : select.getFalseValue();
  return !(flavor == SPF_FMAXNUM ? match(onTie, m_PosZeroFP()) : match(onTie, m_NegZeroFP()));
}

void keepSelectsOfZeros(Module &module) {
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (auto *select = dyn_cast<SelectInst>(&instruction); select && mayChangeSign(*select))
        select->setCondition(IRBuilder<>(select).CreateFreeze(select->getCondition()));
}

} // namespace despina::tile

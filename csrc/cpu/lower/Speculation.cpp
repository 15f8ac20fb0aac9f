#include "cpu/lower/Speculation.h"

#include "cpu/lower/Arithmetic.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

using Affine = Speculation::Affine;
using Reach = Speculation::Reach;
using Predicate = llvm::CmpInst::Predicate;

static unsigned bitsOf(llvm::Value *value) { return value->getType()->getScalarSizeInBits(); }

static llvm::Value *constantLike(llvm::Value *like, const APInt &value) {
  return llvm::ConstantInt::get(like->getType(), value);
}

static llvm::Value *least(llvm::Value *like, bool isSigned) {
  unsigned bits = bitsOf(like);
  return constantLike(like, isSigned ? APInt::getSignedMinValue(bits) : APInt::getZero(bits));
}

static llvm::Value *greatest(llvm::Value *like, bool isSigned) {
  unsigned bits = bitsOf(like);
  return constantLike(like, isSigned ? APInt::getSignedMaxValue(bits) : APInt::getMaxValue(bits));
}

/// The stride, if it is a constant small enough to multiply by any extent.
static std::optional<int64_t> smallConstant(llvm::Value *stride) {
  auto *constant = dyn_cast<llvm::ConstantInt>(stride);
  if (!constant || !llvm::isInt<32>(constant->getSExtValue()))
    return std::nullopt;
  return constant->getSExtValue();
}

static void dropZeroStrides(Affine &form) {
  std::erase_if(form.strides, [](const auto &entry) { return smallConstant(entry.second) == 0; });
}

Speculation::Speculation(Emitter &emitter, const Step &nest, ArrayRef<llvm::Value *> origin,
                         Extents spans)
    : emitter(emitter), builder(emitter.builder), nest(nest), origin(emitter, origin),
      spans(std::move(spans)) {}

Reach Speculation::shorter(Reach a, Reach b) {
  if (!a || !b || a == b)
    return a ? a : b;
  return builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, a, b);
}

Reach Speculation::longer(Reach a, Reach b) {
  return a && b ? builder.CreateBinaryIntrinsic(llvm::Intrinsic::umax, a, b) : nullptr;
}

Reach Speculation::onlyIf(llvm::Value *condition, Reach within) {
  if (condition == builder.getTrue())
    return within;
  return builder.CreateSelect(
      condition, within ? within : builder.getInt64(spans[*nest.laneCounter]), builder.getInt64(0));
}

std::optional<Reach> Speculation::reachWithin(const Affine &form, llvm::Value *low,
                                              llvm::Value *high, bool isSigned) {
  Predicate atMost = isSigned ? Predicate::ICMP_SLE : Predicate::ICMP_ULE;
  llvm::Value *startsWithin = builder.CreateICmp(atMost, low, form.base);
  startsWithin = builder.CreateAnd(startsWithin, builder.CreateICmp(atMost, form.base, high));
  auto room = [&](bool upward) {
    return builder.CreateZExt(upward ? builder.CreateSub(high, form.base)
                                     : builder.CreateSub(form.base, low),
                              builder.getInt64Ty());
  };

  if (form.strides.size() == 1 && form.strides.contains(*nest.laneCounter))
    if (std::optional<int64_t> stride = smallConstant(form.strides.begin()->second)) {
      llvm::Value *steps =
          builder.CreateUDiv(room(*stride > 0), builder.getInt64(std::abs(*stride)));
      steps = shorter(steps, builder.getInt64(spans[*nest.laneCounter] - 1));
      return onlyIf(startsWithin, builder.CreateAdd(steps, builder.getInt64(1)));
    }

  // Otherwise it is all or nothing.
  llvm::Value *zero = builder.getInt64(0), *rise = zero, *fall = zero;
  for (auto [counter, stride] : form.strides) {
    if (bitsOf(stride) > 32 && !smallConstant(stride))
      return std::nullopt;
    llvm::Value *travel = builder.CreateMul(builder.CreateSExt(stride, builder.getInt64Ty()),
                                            builder.getInt64(spans[counter] - 1));
    llvm::Value *up = builder.CreateSelect(builder.CreateIsNeg(travel), zero, travel);
    rise = builder.CreateAdd(rise, up);
    fall = builder.CreateAdd(fall, builder.CreateSub(up, travel));
  }
  llvm::Value *fits = builder.CreateAnd(startsWithin, builder.CreateICmpULE(rise, room(true)));
  return onlyIf(builder.CreateAnd(fits, builder.CreateICmpULE(fall, room(false))));
}

std::optional<Reach> Speculation::reachOfComparison(Predicate predicate, const Affine &moving,
                                                    const Affine &still) {
  if (moving.strides.empty() && !still.strides.empty())
    return reachOfComparison(llvm::CmpInst::getSwappedPredicate(predicate), still, moving);
  if (!still.strides.empty() || llvm::ICmpInst::isEquality(predicate))
    return std::nullopt;
  bool isSigned = llvm::CmpInst::isSigned(predicate);
  llvm::Value *low = least(still.base, isSigned), *high = greatest(still.base, isSigned);
  llvm::Value *gap =
      llvm::ConstantInt::get(low->getType(), llvm::CmpInst::isStrictPredicate(predicate));
  if (llvm::ICmpInst::isLT(predicate) || llvm::ICmpInst::isLE(predicate))
    high = builder.CreateSub(still.base, gap);
  else
    low = builder.CreateAdd(still.base, gap);
  std::optional<Reach> within = reachWithin(moving, low, high, isSigned);
  if (!within)
    return std::nullopt;
  // The bound wraps around only if the comparison can never hold.
  Reach holds = onlyIf(builder.CreateICmp(predicate, moving.base, still.base), *within);
  return shorter(holds, shorter(moving.reach, still.reach));
}

std::optional<Reach> Speculation::reachOfBeing(bool truth, const Element &condition) {
  const auto [value, position] = emitter.plan.recomputation.viewed(condition);
  if (std::optional<Affine> form = describe({value, position}); form && form->strides.empty())
    return onlyIf(truth ? form->base : builder.CreateNot(form->base), form->reach);
  if (!emitter.plan.recomputation.contains(value))
    return std::nullopt;
  if (auto both = value.getDefiningOp<arith::AndIOp>()) {
    std::optional<Reach> a = reachOfBeing(truth, {both.getLhs(), position});
    std::optional<Reach> b = reachOfBeing(truth, {both.getRhs(), position});
    if (!a || !b)
      return truth ? std::nullopt : a ? a : b;
    return truth ? shorter(*a, *b) : longer(*a, *b);
  }
  auto compare = value.getDefiningOp<arith::CmpIOp>();
  if (!compare)
    return std::nullopt;
  std::optional<Affine> a = describe({compare.getLhs(), position});
  std::optional<Affine> b = describe({compare.getRhs(), position});
  Predicate predicate = predicateOf(compare);
  if (!truth)
    predicate = llvm::CmpInst::getInversePredicate(predicate);
  return a && b ? reachOfComparison(predicate, *a, *b) : std::nullopt;
}

bool Speculation::assumeTrue(const Element &viewing) {
  Element element = emitter.plan.recomputation.viewed(viewing);
  if (llvm::is_contained(trueElements, element))
    return true;
  auto both = element.first.getDefiningOp<arith::AndIOp>();
  if (both && tile::isTile(both) && emitter.plan.recomputation.contains(both)) {
    bool first = assumeTrue({both.getLhs(), element.second});
    return assumeTrue({both.getRhs(), element.second}) && first;
  }
  std::optional<Reach> holds = reachOfBeing(true, element);
  if (holds) {
    reach = shorter(reach, *holds);
    trueElements.push_back(element);
  }
  return holds.has_value();
}

std::optional<Affine> Speculation::assumeAffine(Value pointers) {
  std::optional<Affine> form = describe({pointers, spanning(shapeOf(pointers))});
  if (form)
    reach = shorter(reach, form->reach);
  return form;
}

std::optional<Affine> Speculation::describe(const Element &viewing) {
  Element element = emitter.plan.recomputation.viewed(viewing);
  if (auto found = described.find(element); found != described.end())
    return found->second;
  const auto &[value, position] = element;
  auto moves = [&](const Index &index) {
    return llvm::any_of(index.steps, [&](const auto &step) { return spans[step.first] > 1; });
  };
  std::optional<Affine> form;
  if (llvm::none_of(position, moves))
    form = Affine{origin.at(element)};
  else if (emitter.plan.recomputation.contains(value))
    form = describeOp(value.getDefiningOp(), position);
  if (form)
    dropZeroStrides(*form);
  return described[element] = form;
}

std::optional<Affine> Speculation::describeOp(Operation *op, const Position &position) {
  auto operand = [&](unsigned number) {
    Value value = op->getOperand(number);
    return describe({value, operandPosition(op, value, position)});
  };
  if (isa<tile::IotaOp>(op)) {
    Affine form{origin.at({op->getResult(0), position})};
    for (auto [counter, step] : position[0].steps)
      if (spans[counter] > 1)
        form.strides[counter] = llvm::ConstantInt::getSigned(builder.getInt32Ty(), step);
    return form;
  }
  if (isa<tile::SplatOp>(op))
    return operand(0);
  if (isa<tile::JoinOp>(op))
    return position.back().steps.empty() ? operand(position.back().start) : std::nullopt;

  SmallVector<std::optional<Affine>, 3> operands =
      llvm::map_to_vector<3>(llvm::seq(op->getNumOperands()), operand);
  if (llvm::all_of(operands, [](const auto &form) { return form && form->strides.empty(); })) {
    auto bases = llvm::map_to_vector(operands, [](const auto &form) { return form->base; });
    Affine form{emitArithmetic(emitter, op, bases)};
    for (const std::optional<Affine> &part : operands)
      form.reach = shorter(form.reach, part->reach);
    return form;
  }
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    // `where(in_bounds, index, 0)` usually takes its first side.
    Value condition = select.getCondition();
    std::optional<Reach> holds =
        reachOfBeing(true, {condition, operandPosition(op, condition, position)});
    if (!holds || !operands[1])
      return std::nullopt;
    operands[1]->reach = shorter(operands[1]->reach, *holds);
    return operands[1];
  }
  if (!operands.front() || !operands.back() || tile::elementBits(op->getResult(0).getType()) == 1)
    return std::nullopt;
  return describeMoving(op, *operands.front(), *operands.back());
}

std::optional<Affine> Speculation::describeMoving(Operation *op, const Affine &a, const Affine &b) {
  using Result = std::optional<Affine>;
  llvm::Type *type = emitter.registerType(op->getResult(0));
  auto *constant = b.strides.empty() ? dyn_cast<llvm::ConstantInt>(b.base) : nullptr;
  auto powerOfTwo = [&](uint64_t exponent) {
    return Affine{constantLike(b.base, APInt::getOneBitSet(bitsOf(b.base), exponent)), {}, b.reach};
  };
  bool shifts = constant && constant->getValue().ult(bitsOf(constant) - 1);
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](arith::AddIOp) { return add(builder.CreateAdd(a.base, b.base), a, b); })
      .Case([&](arith::SubIOp) {
        return add(builder.CreateSub(a.base, b.base), a,
                   scale(b, {llvm::Constant::getAllOnesValue(type)}));
      })
      .Case([&](tile::OffsetOp offset) -> Result {
        Result distance = extend(b, builder.getInt64Ty(), true);
        if (!distance)
          return std::nullopt;
        return add(builder.CreateGEP(emitter.pointeeType(offset), a.base, distance->base), a,
                   *distance);
      })
      .Case([&](arith::MulIOp) {
        return b.strides.empty() ? scale(a, b) : a.strides.empty() ? scale(b, a) : Result();
      })
      .Case([&](arith::ShLIOp) {
        return shifts ? scale(a, powerOfTwo(constant->getZExtValue())) : Result();
      })
      .Case([&](arith::ExtSIOp) { return extend(a, type, true); })
      .Case([&](arith::ExtUIOp) { return extend(a, type, false); })
      .Case([&](arith::TruncIOp) {
        Affine narrow{builder.CreateTrunc(a.base, type), a.strides, a.reach};
        for (auto &[counter, stride] : narrow.strides)
          stride = builder.CreateTrunc(stride, type);
        return narrow;
      })
      .Case<arith::DivSIOp, arith::DivUIOp>([&](auto) { return divide(a, b, false); })
      .Case<arith::RemSIOp, arith::RemUIOp>([&](auto) { return divide(a, b, true); })
      .Case<arith::ShRSIOp, arith::ShRUIOp>([&](auto) {
        return shifts ? divide(a, powerOfTwo(constant->getZExtValue()), false) : Result();
      })
      .Case([&](arith::AndIOp) {
        bool keepsLowBits = constant && constant->getValue().isMask() && !constant->isNegative();
        return keepsLowBits ? divide(a, powerOfTwo(constant->getValue().countr_one()), true)
                            : Result();
      })
      .Case([&](arith::MinSIOp) { return clamp(Predicate::ICMP_SLE, a, b); })
      .Case([&](arith::MaxSIOp) { return clamp(Predicate::ICMP_SGE, a, b); })
      .Default(Result());
}

Affine Speculation::add(llvm::Value *base, Affine a, const Affine &b) {
  a.base = base;
  for (auto [counter, stride] : b.strides) {
    llvm::Value *&sum = a.strides[counter];
    sum = sum ? builder.CreateAdd(sum, stride) : stride;
  }
  a.reach = shorter(a.reach, b.reach);
  return a;
}

Affine Speculation::scale(Affine form, const Affine &factor) {
  form.base = builder.CreateMul(form.base, factor.base);
  for (auto &[counter, stride] : form.strides)
    stride = builder.CreateMul(stride, factor.base);
  form.reach = shorter(form.reach, factor.reach);
  return form;
}

std::optional<Affine> Speculation::extend(const Affine &form, llvm::Type *type, bool isSigned) {
  if (form.base->getType() == type)
    return form;
  Affine wide{builder.CreateIntCast(form.base, type, isSigned), form.strides, form.reach};
  if (form.strides.empty())
    return wide;
  for (auto &[counter, stride] : wide.strides)
    stride = builder.CreateSExt(stride, type);
  std::optional<Reach> exact =
      reachWithin(form, least(form.base, isSigned), greatest(form.base, isSigned), isSigned);
  if (!exact)
    return std::nullopt;
  wide.reach = shorter(wide.reach, *exact);
  return wide;
}

/// Holds while the quotient stays the same, and both sides are positive whatever their signedness.
std::optional<Affine> Speculation::divide(const Affine &form, const Affine &divisor,
                                          bool wantsRemainder) {
  if (!divisor.strides.empty())
    return std::nullopt;
  // A run that is shorter than a vector would only waste the check.
  std::optional<int64_t> period = smallConstant(divisor.base);
  for (auto [counter, stride] : form.strides) {
    std::optional<int64_t> step = smallConstant(stride);
    if (!step ||
        (period && *period < std::abs(*step) * std::min(emitter.plan.lanes, spans[counter])))
      return std::nullopt;
  }
  llvm::Value *zero = least(form.base, false), *one = llvm::ConstantInt::get(zero->getType(), 1);
  llvm::Value *isPositive = builder.CreateICmpSGT(divisor.base, zero);
  llvm::Value *safe = builder.CreateSelect(isPositive, divisor.base, one);
  Affine remainder{builder.CreateURem(form.base, safe), form.strides};
  std::optional<Reach> positive = reachWithin(form, zero, greatest(zero, true), true);
  std::optional<Reach> unwrapped = reachWithin(remainder, zero, builder.CreateSub(safe, one), true);
  if (!positive || !unwrapped)
    return std::nullopt;
  remainder.reach = shorter(onlyIf(isPositive, shorter(*positive, *unwrapped)),
                            shorter(form.reach, divisor.reach));
  return wantsRemainder ? remainder
                        : Affine{builder.CreateUDiv(form.base, safe), {}, remainder.reach};
}

/// Holds until the clamp bites.
std::optional<Affine> Speculation::clamp(Predicate unclamped, const Affine &a, const Affine &b) {
  if (a.strides.empty())
    return clamp(unclamped, b, a);
  std::optional<Reach> holds = reachOfComparison(unclamped, a, b);
  return holds ? std::optional(Affine{a.base, a.strides, *holds}) : std::nullopt;
}

} // namespace despina::cpu::lower

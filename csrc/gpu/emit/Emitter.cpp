#include "gpu/emit/Emitter.h"

#include "gpu/emit/Libdevice.h"
#include "gpu/emit/LineClock.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/SourceLines.h"
#include "gpu/emit/TileOps.h"
#include "gpu/emit/ptx/Shared.h"
#include "gpu/ir/SharedUse.h"

#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

#include <map>

using namespace llvm;

namespace despina::gpu {

constexpr unsigned GlobalSpace = 1;
constexpr unsigned SharedSpace = 3;
constexpr unsigned TensorMapAlignment = 64;
constexpr unsigned SharedAlignment = 1024;
constexpr uint32_t AllLanes = ~0U;

static Value *withRange(CallInst *call, uint32_t end) {
  call->addRangeRetAttr(ConstantRange(APInt(32, 0), APInt(32, end)));
  return call;
}

/// Points the builder at the entry block, which holds what every other block may need.
static void moveToEntry(IRBuilder<> &ir, Function *function) {
  ir.SetInsertPoint(function->getEntryBlock().getTerminator());
}

static Function *declareKernel(Emitter &emitter, Module &module, mlir::func::FuncOp kernel) {
  IRBuilder<> &ir = emitter.ir;
  SmallVector<Type *> parameters;
  for (mlir::Type type : kernel.getArgumentTypes())
    parameters.push_back(type.isInteger(1) ? ir.getInt8Ty() : emitter.typeOf(type));
  parameters.append(emitter.recipe.tensorMaps.size(), ir.getPtrTy());

  Function *function = Function::Create(FunctionType::get(ir.getVoidTy(), parameters, false),
                                        Function::ExternalLinkage, emitter.recipe.entry, module);
  function->setCallingConv(CallingConv::PTX_Kernel);
  function->setDoesNotThrow();
  function->setConvergent();
  function->addFnAttr("nvvm.reqntid", std::to_string(emitter.recipe.threads));
  if (emitter.options.maxRegisters)
    function->addFnAttr("nvvm.maxnreg", std::to_string(emitter.options.maxRegisters));
  if (emitter.recipe.clusterBlocks > 1)
    function->addFnAttr("nvvm.cluster_dim", std::to_string(emitter.recipe.clusterBlocks) + ",1,1");

  // Without grid_constant a tensor map would be copied to local memory, where it may not live.
  AttrBuilder tensorMap(ir.getContext());
  tensorMap.addByValAttr(ArrayType::get(ir.getInt8Ty(), TensorMapBytes))
      .addAlignmentAttr(TensorMapAlignment)
      .addAttribute("nvvm.grid_constant");
  for (Argument &argument : drop_begin(function->args(), kernel.getNumArguments()))
    argument.addAttrs(tensorMap);
  return function;
}

static EmitOptions optionsFrom(KernelAttr kernel) {
  return {{kernel.getArch()},
          kernel.getRegisters(),
          kernel.getFuseMultiplyAdd(),
          kernel.getFlushDenormals()};
}

Emitter::Emitter(Module &module, mlir::func::FuncOp kernel, const LaunchRecipe &recipe)
    : ir(module.getContext()), options(optionsFrom(attribute::Kernel.of(kernel))), recipe(recipe),
      partition{.warps = attribute::Kernel.of(kernel).getWarps()}, mayFuse(options.fuseMultiplyAdd),
      library(std::make_unique<Libdevice>(module)) {
  function = declareKernel(*this, module, kernel);
  lines = std::make_unique<SourceLines>(*function, kernel.getLoc());

  ir.SetInsertPoint(newBlock("entry"));
  ir.SetCurrentDebugLocation(lines->locate(kernel.getLoc()));
  threadIndex =
      withRange(ir.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {}), recipe.threads);
  laneIndex = ir.CreateAnd(threadIndex, WarpSize - 1);
  for (auto [parameter, argument] : zip(kernel.getArguments(), function->args()))
    set(parameter, {parameter.getType().isInteger(1) ? ir.CreateIsNotNull(&argument) : &argument});
  BasicBlock *body = newBlock("body");
  ir.CreateBr(body);
  ir.SetInsertPoint(body);
  if (std::optional<tile::LineTable> table = tile::LineTable::of(kernel))
    clock = std::make_unique<LineClock>(*this, std::move(*table));
}

Emitter::~Emitter() = default;

void Emitter::finish() {
  ir.CreateRetVoid();
  if (clock)
    clock->finish();
  lines->finish();
  library->inlineInto(*function, options.flushDenormals);
}

void Emitter::emitBlock(mlir::Block &block) {
  DebugLoc outer = ir.getCurrentDebugLocation();
  for (mlir::Operation &op : block) {
    if (op.hasTrait<mlir::OpTrait::IsTerminator>())
      break;
    ir.SetCurrentDebugLocation(lines->locate(op.getLoc()));
    if (clock)
      clock->enter(&op);
    emitOp(&op);
  }
  if (clock)
    clock->leave(block);
  ir.SetCurrentDebugLocation(outer);
}

Value *programId(Emitter &emitter, unsigned axis) {
  constexpr Intrinsic::ID registers[] = {Intrinsic::nvvm_read_ptx_sreg_ctaid_x,
                                         Intrinsic::nvvm_read_ptx_sreg_ctaid_y,
                                         Intrinsic::nvvm_read_ptx_sreg_ctaid_z};
  return emitter.ir.CreateIntrinsic(registers[axis], {});
}

static Value *numPrograms(Emitter &emitter, unsigned axis) {
  constexpr Intrinsic::ID registers[] = {Intrinsic::nvvm_read_ptx_sreg_nctaid_x,
                                         Intrinsic::nvvm_read_ptx_sreg_nctaid_y,
                                         Intrinsic::nvvm_read_ptx_sreg_nctaid_z};
  return emitter.ir.CreateIntrinsic(registers[axis], {});
}

void Emitter::emitOp(mlir::Operation *op) {
  using namespace tile;
  if (isa<GpuDialect>(op->getDialect()))
    return emitGpuOp(*this, op);
  TypeSwitch<mlir::Operation *>(op)
      .Case<mlir::arith::ConstantOp, mlir::scf::ForOp, mlir::scf::IfOp, mlir::scf::WhileOp, IotaOp,
            SplatOp, SliceOp, JoinOp, SplitOp, InlineAsmOp, LoadOp, StoreOp, AtomicOp,
            CompareExchangeOp, ReduceOp, ScanOp, GatherOp, HistogramOp, PrintOp, AssertOp>(
          [&](auto typed) { emit(*this, typed); })
      .Case<BroadcastOp, ReshapeOp, PermuteOp>([&](auto) { emitRearrange(*this, op); })
      .Case<HintOp, ItemOp>([&](auto same) { set(same, get(same.getSource())); })
      .Case([&](ProgramIdOp id) { set(id, {programId(*this, id.getAxis())}); })
      .Case([&](NumProgramsOp count) { set(count, {numPrograms(*this, count.getAxis())}); })
      .Case([&](BarrierOp) { barrier(); })
      // It stands for a buffer on a path that never reads one.
      .Case(
          [&](mlir::UnrealizedConversionCastOp none) { set(none.getResult(0), {ir.getInt32(0)}); })
      .Case([](AssumeOp) {}) // The address analysis has already used it.
      .Default([&](auto) { emitElementwise(*this, op); });
}

const Registers &Emitter::get(mlir::Value value) const {
  auto found = values.find(value.getAsOpaquePointer());
  require(found != values.end(), "a value is emitted before its uses");
  return found->second;
}

void Emitter::set(mlir::Value value, Registers registers) {
  require(registers.size() == (isTile(value) ? layoutOf(value).numRegisters() : 1),
          "a tile has one value for each register of its layout");
  // Whatever was computed for an idle register is then dead code.
  if (hasPadding(value)) {
    Registers kept(registers.size(), Constant::getNullValue(typeOf(value.getType())));
    for (unsigned index : busyRegisters(value))
      kept[index] = registers[index];
    registers = std::move(kept);
  }
  values[value.getAsOpaquePointer()] = std::move(registers);
}

Type *Emitter::typeOf(mlir::Type type) {
  type = mlir::getElementTypeOrSelf(type);
  if (isa<tile::PointerType>(type))
    return ir.getPtrTy(GlobalSpace);
  if (type.isF16())
    return ir.getHalfTy();
  if (type.isBF16())
    return ir.getBFloatTy();
  if (type.isF32())
    return ir.getFloatTy();
  if (type.isF64())
    return ir.getDoubleTy();
  return ir.getIntNTy(type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 32);
}

Value *Emitter::thread() { return threadIndex; }

Value *Emitter::lane() { return laneIndex; }

Value *Emitter::warp() {
  if (!warpIndex) {
    IRBuilder<>::InsertPointGuard guard(ir);
    moveToEntry(ir, function);
    warpIndex =
        withRange(cast<CallInst>(shuffle(ir.CreateLShr(thread(), LaneBits), ir.getInt32(0))),
                  recipe.threads / WarpSize);
  }
  return warpIndex;
}

Value *Emitter::apply(const LinearMap &map, Value *input) {
  // Input bits that move the same distance move together.
  std::map<int, uint32_t> bitsByDistance;
  for (int from = 0; from < int(map.bits()); ++from)
    for (uint32_t image = map[from]; image; image &= image - 1)
      bitsByDistance[std::countr_zero(image) - from] |= 1U << from;

  Value *result = nullptr;
  uint32_t taken = 0;
  for (auto [distance, bits] : bitsByDistance) {
    Value *term = ir.CreateAnd(input, bits);
    if (distance)
      term = distance > 0 ? ir.CreateShl(term, distance) : ir.CreateLShr(term, -distance);
    uint32_t reached = distance > 0 ? bits << distance : bits >> -distance;
    result = !result           ? term
             : taken & reached ? ir.CreateXor(result, term)
                               : ir.CreateOr(result, term, "", /*IsDisjoint=*/true);
    taken |= reached;
  }
  return result ? result : ir.getInt32(0);
}

Value *Emitter::threadLacks(uint32_t bits) {
  return bits ? ir.CreateIsNull(ir.CreateAnd(thread(), bits)) : ir.getTrue();
}

Value *Emitter::isFirstThread() {
  return ir.CreateICmpEQ(thread(), ir.getInt32(partition.firstWarp * WarpSize));
}

Value *Emitter::isOwner(const Layout &layout) {
  return threadLacks(layout.threads().ignoredMask());
}

Value *Emitter::isOwner(mlir::Value value) {
  return isTile(value) ? isOwner(layoutOf(value)) : isFirstThread();
}

Value *Emitter::both(Value *a, Value *b) {
  if (!a || a == ir.getTrue())
    return b ? b : ir.getTrue();
  return !b || b == ir.getTrue() ? a : ir.CreateAnd(a, b);
}

static Value *shuffleWords(Emitter &emitter, Intrinsic::ID mode, Value *value, Value *lane) {
  IRBuilder<> &ir = emitter.ir;
  Registers words = emitter.pack(value);
  for (Value *&word : words)
    word = ir.CreateIntrinsic(mode, {ir.getInt32(AllLanes), word, lane, ir.getInt32(WarpSize - 1)});
  return emitter.unpack(words, value->getType(), 1).front();
}

Value *Emitter::shuffle(Value *value, Value *sourceLane) {
  return shuffleWords(*this, Intrinsic::nvvm_shfl_sync_idx_i32, value, sourceLane);
}

Value *Emitter::shuffleXor(Value *value, uint32_t laneMask) {
  return shuffleWords(*this, Intrinsic::nvvm_shfl_sync_bfly_i32, value, ir.getInt32(laneMask));
}

Value *Emitter::permuteBytes(Value *low, Value *high, uint32_t selector) {
  return ir.CreateIntrinsic(Intrinsic::nvvm_prmt, {low, high, ir.getInt32(selector)});
}

Value *Emitter::sharedAddress(mlir::Operation *op) {
  AreaAttr area = attribute::Area.of(op);
  require(area != nullptr, "an op that uses shared memory has been given some");
  if (!sharedBase) {
    auto *memory =
        new GlobalVariable(*function->getParent(), ArrayType::get(ir.getInt8Ty(), 0),
                           /*isConstant=*/false, GlobalValue::ExternalLinkage, nullptr,
                           "__despina_shared", nullptr, GlobalValue::NotThreadLocal, SharedSpace);
    memory->setAlignment(Align(SharedAlignment));
    sharedBase = ir.CreatePtrToInt(memory, ir.getInt32Ty());
  }
  return ir.CreateAdd(sharedBase, ir.getInt32(area.getOffset()));
}

Value *Emitter::tensorMap(unsigned index) {
  return function->getArg(function->arg_size() - recipe.tensorMaps.size() + index);
}

void Emitter::barrier() {
  unsigned threads = partition.warps * WarpSize;
  auto emit = [&] {
    if (threads == recipe.threads)
      ir.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_all, {ir.getInt32(0)});
    else if (partition.warps == 1)
      ptx::syncWarp(ir);
    else
      ir.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_count,
                         {ir.getInt32(partition.barrier), ir.getInt32(threads)});
  };
  clock ? clock->timeBarrier(emit) : emit();
}

BasicBlock *Emitter::newBlock(const Twine &name) {
  return BasicBlock::Create(ir.getContext(), name, function);
}

void Emitter::emitIf(Value *condition, function_ref<void()> body) {
  if (condition == ir.getTrue())
    return body();
  BasicBlock *then = newBlock("then");
  BasicBlock *after = newBlock("after");
  ir.CreateCondBr(condition, then, after);
  ir.SetInsertPoint(then);
  body();
  if (!ir.GetInsertBlock()->getTerminator())
    ir.CreateBr(after);
  after->moveAfter(&function->back());
  ir.SetInsertPoint(after);
}

Value *Emitter::allocateLocal(Type *type) {
  IRBuilder<>::InsertPointGuard guard(ir);
  moveToEntry(ir, function);
  return ir.CreateAlloca(type);
}

} // namespace despina::gpu

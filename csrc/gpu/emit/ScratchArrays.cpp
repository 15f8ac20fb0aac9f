#include "gpu/emit/ScratchArrays.h"

#include "gpu/emit/Accesses.h"
#include "gpu/emit/Displacement.h"
#include "gpu/ir/Scratch.h"

using namespace llvm;

namespace despina::gpu {

ScratchArrays::ScratchArrays(Emitter &emitter, mlir::Operation *op)
    : emitter(emitter), base(emitter.sharedAddress(op)) {
  uint32_t slots = scratchSlots(op, emitter.partition.warps);
  uint32_t offset = 0;
  for (mlir::Type type : op->getResultTypes()) {
    arrays.push_back({emitter.typeOf(type), tile::elementBytes(type), offset});
    offset += scratchArrayBytes(slots, type);
  }
}

Value *ScratchArrays::addressOf(Value *slot, unsigned array) {
  IRBuilder<> &ir = emitter.ir;
  Value *offset = ir.CreateShl(slot, Log2_32(arrays[array].elementBytes));
  return displace(ir, ir.CreateAdd(base, offset), arrays[array].offset);
}

/// Splits the registers into runs of neighbouring slots.
static SmallVector<RegisterGroup> runsOf(const LinearMap &registers, unsigned elementBytes) {
  LinearMap run;
  while (run.size() * elementBytes < VectorBytes && registers.contains(run.size()))
    run.append(1U << (find(registers.images(), run.size()) - registers.images().begin()));
  SmallVector<RegisterGroup> runs;
  for (unsigned first = 0; first < registers.size(); ++first)
    if (!(first & run.outputMask()))
      runs.push_back(map_to_vector<8>(seq(run.size()), [&](unsigned i) { return first | run(i); }));
  return runs;
}

static ptx::Access accessToRun(Value *start, const RegisterGroup &run, const Slots &slots,
                               unsigned elementBytes, Value *enabled) {
  ptx::Access access = accessAt(start, run.size() * elementBytes, enabled);
  access.offset += int64_t{slots.registers(run[0])} * elementBytes;
  return access;
}

void ScratchArrays::store(const Tuples &tuples, const Slots &slots, Value *enabled) {
  Value *first = emitter.apply(slots.threads, emitter.thread());
  for (auto [index, array] : enumerate(arrays)) {
    Value *start = addressOf(first, index);
    for (const RegisterGroup &run : runsOf(slots.registers, array.elementBytes)) {
      auto values = map_to_vector(run, [&](unsigned tuple) { return tuples[tuple][index]; });
      ptx::store(emitter.ir, accessToRun(start, run, slots, array.elementBytes, enabled),
                 toWords(emitter, values));
    }
  }
}

Tuples ScratchArrays::load(const Slots &slots, Value *enabled) {
  Tuples tuples(slots.registers.size());
  Value *first = emitter.apply(slots.threads, emitter.thread());
  for (auto [index, array] : enumerate(arrays)) {
    Value *start = addressOf(first, index);
    for (const RegisterGroup &run : runsOf(slots.registers, array.elementBytes)) {
      ptx::Words words =
          ptx::load(emitter.ir, accessToRun(start, run, slots, array.elementBytes, enabled),
                    toWords(emitter, Registers(run.size(), Constant::getNullValue(array.type))));
      for (auto [tuple, value] : zip(run, fromWords(emitter, words, array.type, run.size())))
        tuples[tuple].push_back(value);
    }
  }
  return tuples;
}

Tuples getTuples(const Emitter &emitter, mlir::ValueRange values) {
  Tuples tuples(emitter.get(values.front()).size());
  for (mlir::Value value : values)
    for (auto [tuple, element] : zip_equal(tuples, emitter.get(value)))
      tuple.push_back(element);
  return tuples;
}

void setTuples(Emitter &emitter, mlir::ValueRange values, const Tuples &tuples) {
  for (auto [index, value] : enumerate(values))
    emitter.set(value, map_to_vector<8>(tuples, [&](const Tuple &tuple) { return tuple[index]; }));
}

} // namespace despina::gpu

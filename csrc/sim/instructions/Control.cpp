// Branches, calls and the ways in which a thread ends (ISA 9.7.12, 9.7.19).
#include "sim/instructions/Decoder.h"
#include "sim/instructions/SystemCalls.h"
#include "sim/machine/Grid.h"

#include <cstring>

namespace despina::sim {
namespace {

/// The `.param` variables in a list of arguments or results. They live in local memory.
std::vector<Symbol> parameterList(Decoder &decoder, size_t position) {
  std::vector<Symbol> list;
  for (const Operand &name : decoder.operand(position).elements) {
    list.push_back(decoder.symbol(name));
    if (list.back().space != Space::Local)
      decoder.reject("the simulator passes arguments only in .param variables");
  }
  return list;
}

void copyParameters(Warp &warp, const std::vector<Symbol> &from, const std::vector<Symbol> &to) {
  for (size_t index = 0; index < from.size(); ++index) {
    const uint64_t bytes = std::min(from[index].bytes, to[index].bytes);
    std::memmove(warp.local(to[index].address, bytes), warp.local(from[index].address, bytes),
                 bytes);
  }
}

Action systemCall(const SystemCall &call, std::vector<Symbol> arguments,
                  std::vector<Symbol> results) {
  return [=](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned) {
      const auto bytesOf = [](const Symbol &variable) {
        return std::min<uint64_t>(variable.bytes, 8);
      };
      std::vector<uint64_t> values;
      for (const Symbol &argument : arguments)
        std::memcpy(&values.emplace_back(), warp.local(argument.address, argument.bytes),
                    bytesOf(argument));
      const uint64_t value = call.run(warp, values);
      for (const Symbol &result : results)
        std::memcpy(warp.local(result.address, result.bytes), &value, bytesOf(result));
    });
  };
}

/// A function returns to its call, which then collects the results. The link holds the index of
/// the instruction after the call, with this bit set between the two.
constexpr uint64_t hasReturned = uint64_t{1} << 32;

Action call(Decoder &decoder) {
  size_t position = 0;
  const auto results = decoder.operand(0).kind == Operand::List ? parameterList(decoder, position++)
                                                                : std::vector<Symbol>();
  const std::string_view name = decoder.operand(position++).name;
  const auto arguments =
      position < decoder.operandCount() ? parameterList(decoder, position) : std::vector<Symbol>();
  const SystemCall *system = findSystemCall(name);
  if (system && arguments.size() == system->arguments)
    return systemCall(*system, arguments, results);

  Function &callee = decoder.syntax.functions[name];
  if (!callee.start || callee.isEntry || arguments.size() != callee.parameters.size() ||
      results.size() != callee.results.size())
    decoder.reject(concat("the PTX defines no function '", name, "' that fits this call"));
  return [=, link = decoder.linkOf(callee)](Warp &warp, LaneMask active) {
    LaneMask entering = 0;
    warp.forLanes(active, [&](unsigned lane) {
      uint64_t &next = warp.registers[link][lane];
      if (next & hasReturned) {
        copyParameters(warp, callee.results, results);
        next = 0;
      } else if (next) {
        violate(Check::InvalidPtx, "the simulator does not run recursive calls");
      } else {
        copyParameters(warp, arguments, callee.parameters);
        next = warp.nextInstruction();
        entering |= 1u << lane;
      }
    });
    if (entering)
      warp.jump(entering, *callee.start);
  };
}

Action returnFromCall(Slot link) {
  return [link](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned lane) {
      uint64_t &next = warp.registers[link][lane];
      warp.jump(1u << lane, next - 1);
      next |= hasReturned;
    });
  };
}

Action branchIndexed(Decoder &decoder) {
  decoder.expect({"idx"});
  std::vector<uint32_t> targets;
  for (const Operand &name : decoder.symbol(decoder.operand(1)).targets)
    targets.push_back(decoder.label(name));
  return [targets, choice = decoder.source(0, u32)](Warp &warp, LaneMask active) {
    warp.forLanes(active, [&](unsigned lane) {
      const uint64_t index = warp.read(choice, lane);
      if (index >= targets.size())
        violate(Check::IllegalInstruction, "there is no branch target ", index);
      warp.jump(1u << lane, targets[index]);
    });
  };
}

} // namespace

Action decodeControl(Decoder &decoder) {
  if (decoder.is({"bra", "brx", "call", "ret"}))
    decoder.ignore({"uni"});
  if (decoder.is("bra"))
    return [target = decoder.label(decoder.operand(0))](Warp &warp, LaneMask active) {
      warp.jump(active, target);
    };
  if (decoder.is("brx"))
    return branchIndexed(decoder);
  if (decoder.is("call"))
    return call(decoder);
  if (Function &function = *decoder.statement->function; decoder.is("ret") && !function.isEntry)
    return returnFromCall(decoder.linkOf(function));
  if (decoder.is({"ret", "exit"}))
    return [](Warp &warp, LaneMask active) { warp.exit(active); };
  if (decoder.is({"trap", "brkpt"}))
    return [](Warp &, LaneMask) { violate(Check::Trap, "the kernel aborted itself"); };
  if (decoder.is("nanosleep"))
    return [time = decoder.source(0, decoder.type())](Warp &warp, LaneMask) {
      warp.executed += warp.read(time, warp.lane);
    };
  if (decoder.is("pmevent")) { // only a profiler would notice
    decoder.immediate(0);
    return [](Warp &, LaneMask) {};
  }
  // Launches never overlap, so one that depends on another finds it complete.
  if (decoder.is("griddepcontrol") && decoder.find({"launch_dependents", "wait"}))
    return noEffect;
  return {};
}

} // namespace despina::sim

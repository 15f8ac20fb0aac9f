// Instructions in which the lanes of a warp exchange values (ISA 9.7.9.6, 9.7.13.2, 9.7.13.9 to
// 14).
#include "sim/instructions/Lanewise.h"

namespace despina::sim {
namespace {

/// Runs `action` for each group of lanes that the member mask at `position` names.
Action amongMembers(Decoder &decoder, size_t position, Action action) {
  decoder.expect({"sync"});
  return [action = std::move(action), members = decoder.source(position, u32)](Warp &warp,
                                                                               LaneMask active) {
    LaneMask needed = 0;
    warp.forLanes(active, [&](unsigned lane) {
      const LaneMask named = warp.read(members, lane);
      if (!(named >> lane & 1))
        violate(Check::IllegalInstruction, "this thread is not in its member mask ", Hex{named});
      needed |= named;
    });
    if (!warp.converge(active, needed))
      return;
    while (active) {
      const LaneMask group = active & warp.read(members, std::countr_zero(active));
      action(warp, group);
      active &= ~group;
    }
  };
}

Action shuffle(Decoder &decoder) {
  enum Mode { Up, Down, Butterfly, Indexed };
  const auto mode = Mode(decoder.choose({"up", "down", "bfly", "idx"}));
  decoder.expect({"b32"});
  const auto [result, inRange] = decoder.resultPair(0);
  const Source value = decoder.source(1, u32), selector = decoder.source(2, u32);
  const Source limits = decoder.source(3, u32);
  return amongMembers(decoder, 4, [=](Warp &warp, LaneMask group) {
    Lanes values, valid;
    for (int lane = 0; lane < int(warpSize); ++lane) {
      const int b = warp.read(selector, lane) & 31, c = warp.read(limits, lane) & 0xffff;
      const int segment = c >> 8 & 31, first = lane & segment;
      const int bound = first | (c & 31 & ~segment);
      const int from = std::array{lane - b, lane + b, lane ^ b, first | (b & ~segment)}[mode];
      valid[lane] = mode == Up ? from >= bound : from <= bound;
      // What comes from a lane that does not take part is unpredictable.
      const int source = valid[lane] ? from : lane;
      values[lane] = group >> source & 1 ? warp.read(value, source) : ~uint64_t{0};
    }
    warp.write(result, values, group);
    warp.write(inRange, valid, group);
  });
}

Action vote(Decoder &decoder) {
  const unsigned mode = decoder.choose({"all", "any", "uni", "ballot"});
  decoder.type();
  const Slot result = decoder.result(0);
  return amongMembers(
      decoder, 2, [=, opinion = decoder.source(1, pred)](Warp &warp, LaneMask group) {
        const LaneMask ayes = warp.readPredicate(opinion) & group;
        const LaneMask outcomes[] = {ayes == group, ayes != 0, ayes == group || ayes == 0, ayes};
        warp.writeUniform(result, outcomes[mode], group);
      });
}

Action reduceFloats(Decoder &decoder) {
  decoder.needsFamily(100);
  const bool least = decoder.choose({"max", "min"});
  const bool absolute = decoder.has("abs"), keepsNan = decoder.has("NaN");
  const Source value = decoder.source(1, f32);
  return amongMembers(decoder, 2, [=, result = decoder.result(0)](Warp &warp, LaneMask group) {
    std::optional<double> best;
    warp.forLanes(group, [&](unsigned lane) {
      const double given = toDouble(warp.read(value, lane), f32);
      const double seen = absolute ? std::fabs(given) : given;
      best = extreme(best.value_or(seen), seen, least, keepsNan);
    });
    warp.writeUniform(result, fromDouble(best.value_or(0), f32), group);
  });
}

Action reduce(Decoder &decoder) {
  if (decoder.has("f32"))
    return reduceFloats(decoder);
  const unsigned operation = decoder.choose({"add", "min", "max", "and", "or", "xor"});
  const Source value = decoder.source(1, decoder.choose({"s32", "u32", "b32"}) ? u32 : s32);
  return amongMembers(decoder, 2, [=, result = decoder.result(0)](Warp &warp, LaneMask group) {
    int64_t a = warp.read(value, std::countr_zero(group));
    warp.forLanes(group & (group - 1), [&](unsigned lane) {
      const int64_t b = warp.read(value, lane);
      a = std::array{a + b, std::min(a, b), std::max(a, b), a & b, a | b, a ^ b}[operation];
    });
    warp.writeUniform(result, a, group);
  });
}

Action match(Decoder &decoder) {
  const bool all = decoder.choose({"any", "all"});
  const Source value = decoder.source(1, decoder.type());
  const auto [result, unanimous] = decoder.resultPair(0);
  return amongMembers(decoder, 2, [=](Warp &warp, LaneMask group) {
    const Lanes values = warp.read(value);
    warp.forLanes(group, [&](unsigned lane) {
      LaneMask alike = 0;
      for (unsigned other = 0; other < warpSize; ++other)
        alike |= LaneMask(values[other] == values[lane]) << other & group;
      warp.registers[result][lane] = !all || alike == group ? alike : 0;
      warp.registers[unanimous][lane] = alike == group;
    });
  });
}

Action elect(Decoder &decoder) {
  decoder.needsArch(90);
  const auto [leader, isLeader] = decoder.resultPair(0);
  return amongMembers(decoder, 1, [=](Warp &warp, LaneMask group) {
    warp.writeUniform(leader, std::countr_zero(group), group);
    warp.writeUniform(isLeader, 0, group);
    warp.registers[isLeader][std::countr_zero(group)] = 1;
  });
}

} // namespace

Action decodeCollective(Decoder &decoder) {
  if (decoder.is("shfl"))
    return shuffle(decoder);
  if (decoder.is("vote"))
    return vote(decoder);
  if (decoder.is("redux"))
    return reduce(decoder);
  if (decoder.is("match"))
    return match(decoder);
  if (decoder.is("elect"))
    return elect(decoder);
  if (decoder.is("bar") && decoder.has("warp"))
    return amongMembers(decoder, 0,
                        [](Warp &warp, LaneMask) { warp.knowledge.synchronizeLanes(); });
  if (decoder.is("activemask") && decoder.has("b32"))
    return [result = decoder.result(0)](Warp &warp, LaneMask active) {
      warp.writeUniform(result, active, active);
    };
  return {};
}

} // namespace despina::sim

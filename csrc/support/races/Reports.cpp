#include "support/races/Reports.h"

#include <bit>
#include <sstream>

namespace despina::races {

namespace {

std::string nameOf(const Site &site) {
  return site.kind == Kind::Load ? "load" : site.kind == Kind::Store ? "store" : "atomic";
}

std::string lineOf(const Site &site) {
  return site.where.empty() ? "" : " at line " + std::to_string(site.where.front().line);
}

std::string strengthen(const Site &link) {
  if (link.kind == Kind::Store)
    return "the store" + lineOf(link) +
           " orders nothing. If it sets a flag, write that with tl.atomic_xchg";
  if (link.order.isLocal)
    return "the atomic" + lineOf(link) +
           " has scope=\"cta\", which does not reach other programs. Use scope=\"gpu\"";
  return "if the atomic" + lineOf(link) + " is meant to order them, give it sem=\"" +
         (link.kind == Kind::AtomicLoad ? "acquire" : "acq_rel") + "\"";
}

std::string helpFor(const Site &later, const Site &earlier, const Site *weakLink) {
  for (const Site *site : {&later, &earlier})
    if (site->order.isLocal)
      return strengthen(*site);
  if (weakLink)
    return strengthen(*weakLink);
  const auto either = [&](Kind kind) { return later.kind == kind || earlier.kind == kind; };
  const bool isAtomic = either(Kind::Update) || either(Kind::CompareExchange);
  if (isAtomic && either(Kind::Store))
    return "make the store an atomic too, such as tl.atomic_xchg. If it sets a starting value, set "
           "that before the launch";
  if (isAtomic)
    return "use the value that the atomic returns, or read the total in a later launch";
  if (later.accumulates || earlier.accumulates)
    return "to add from several programs, use tl.atomic_add";
  if (either(Kind::Load))
    return "programs run in any order. Write to another tensor, read in a later launch, or hold a "
           "lock around both";
  return "give each program its own elements: look for a missing tl.program_id, a wrong stride or "
         "a missing mask";
}

} // namespace

/// Of several arguments in one storage, the one that starts nearest below the address.
const Tensor *Reports::tensorAt(uint64_t address) const {
  const Tensor *best = nullptr;
  const auto rank = [&](const Tensor &tensor) {
    return std::pair(address - tensor.pointer, !tensor.isWritten);
  };
  for (const Tensor &tensor : tensors)
    if (tensor.begin <= address && address < tensor.end && (!best || rank(tensor) < rank(*best)))
      best = &tensor;
  return best;
}

std::string Reports::namePlace(uint64_t address) const {
  std::ostringstream text;
  if (const Tensor *tensor = tensorAt(address))
    text << tensor->name << '['
         << (int64_t(address - tensor->pointer) >> std::countr_zero(tensor->elementBytes)) << ']';
  else
    text << "address 0x" << std::hex << address;
  return text.str();
}

std::string Reports::nameProgram(uint64_t number) const {
  std::ostringstream text;
  text << agent << " (" << number % grid[0] << ", " << number / grid[0] % grid[1] << ", "
       << number / grid[0] / grid[1] << ')';
  return text.str();
}

void Reports::addConflict(Access later, Access earlier, uint64_t address, const Site *weakLink) {
  if (!reported.insert(tensorAt(address)).second)
    return;
  const std::string other = nameOf(*earlier.site) + " in " + nameProgram(earlier.program);
  races.push_back({"race on " + namePlace(address) + ": nothing orders this " +
                       nameOf(*later.site) + " in " + nameProgram(later.program) + " with the " +
                       other,
                   later.site->where, "the " + other + " is here", earlier.site->where,
                   helpFor(*later.site, *earlier.site, weakLink)});
}

void Reports::addRepeat(Access store, uint64_t address, uint32_t firstPart, uint32_t secondPart) {
  if (!reported.insert(tensorAt(address)).second)
    return;
  const Site &site = *store.site;
  races.push_back(
      {.message = "race on " + namePlace(address) + ": " + site.namePart(site, firstPart) +
                  " and " + site.namePart(site, secondPart) + " of this store in " +
                  nameProgram(store.program) +
                  (site.accumulates ? " both add to it, and one sum is lost"
                                    : " write different values to it"),
       .where = site.where,
       .help = site.accumulates ? "indices that repeat need tl.atomic_add"
                                : "mask all but one of them, or combine them with an atomic"});
}

void Reports::throwIfAny() const {
  if (!races.empty())
    throw RacesFound(races);
}

} // namespace despina::races

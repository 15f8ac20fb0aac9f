#include "eval/RaceSites.h"

#include "eval/Planner.h"
#include "tile/analysis/Sharing.h"
#include "tile/ir/AtomicLoads.h"

using namespace mlir;

namespace despina::eval {

static races::Order orderOf(tile::Ordering ordering, tile::Scope scope) {
  using enum tile::Ordering;
  return {.acquires = ordering == Acquire || ordering == AcqRel,
          .releases = ordering == Release || ordering == AcqRel,
          .isLocal = scope == tile::Scope::CTA};
}

/// Kernels poll flags with volatile loads, and the compiler moves no access across one.
static races::Order orderOfVolatile(tile::LoadOp load) {
  auto ordering = load->getAttrOfType<tile::OrderingAttr>(tile::LoadOrderingAttr);
  auto scope = load->getAttrOfType<tile::ScopeAttr>(tile::LoadScopeAttr);
  return ordering ? orderOf(ordering.getValue(), scope.getValue()) : races::Order{.acquires = true};
}

static std::string nameElement(const races::Site &site, uint32_t element) {
  return atElement(element, site.shape).substr(std::size("at "));
}

std::optional<races::Site> raceSiteOf(Operation *access, Type values) {
  using enum races::Kind;
  races::Site site{.kind = isa<tile::StoreOp, tile::WriteOp>(access) ? Store : Load,
                   .isObserved = !access->use_empty(),
                   .accumulates = tile::accumulates(access),
                   .where = tile::sourceStack(access->getLoc()),
                   .namePart = nameElement,
                   .shape = tile::shapeOf(values)};
  if (auto load = dyn_cast<tile::LoadOp>(access); load && load.getIsVolatile()) {
    site.kind = AtomicLoad;
    site.order = orderOfVolatile(load);
  } else if (auto atomic = dyn_cast<tile::AtomicOp>(access)) {
    site.kind = Update;
    site.order = orderOf(atomic.getOrdering(), atomic.getScope());
  } else if (auto swap = dyn_cast<tile::CompareExchangeOp>(access)) {
    site.kind = CompareExchange;
    site.order = orderOf(swap.getOrdering(), swap.getScope());
  }
  return site.kind == Load && !site.isObserved ? std::nullopt : std::optional(std::move(site));
}

} // namespace despina::eval

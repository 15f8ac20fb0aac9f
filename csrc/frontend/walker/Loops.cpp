// Loops. `tl.static_range` and tuples are unrolled; `range` and `while` become `scf` loops.
//
// A loop carries the variables that are defined before it and that its text assigns. Its body is
// walked before the loop is made, so that only one that really exits early needs `scf.while`.
#include "frontend/walker/Walker.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Reductions.h"
#include "frontend/semantics/Shapes.h"

namespace despina::frontend {

namespace {

/// The tensors in `object`, in order.
std::vector<Value> tensorsIn(py::handle object) {
  std::vector<Value> values;
  mapTensors(object, [&](const Value &leaf) { return values.emplace_back(leaf); });
  return values;
}

py::object asArgumentsOf(Builder::Block block, py::handle object) {
  return mapTensors(object, [&](const Value &leaf) {
    const Builder::Value argument = builder().addArgument(block, builder().typeOf(leaf.handle));
    if (std::optional<Layouts> &layouts = Session::current().layouts)
      layouts->set(argument, layouts->of(leaf.handle));
    return Value{argument, leaf.dtype, leaf.shape};
  });
}

/// `last` in the types of `first`, or null if the next iteration could not start from it.
py::object conform(py::handle first, py::handle last) {
  return zipLeaves(first, last, [](py::handle before, py::handle after) -> py::object {
    if (!isTensor(before))
      return isSameConstant(before, after) ? py::reinterpret_borrow<py::object>(after)
                                           : py::object();
    py::object next = decay(after);
    return isTensor(next) && valueIn(next).hasTypeOf(valueIn(before)) ? next : py::object();
  });
}

/// What `name` passes to the next iteration, given its values at the two ends of the body.
py::object nextValue(py::handle name, py::handle first, py::handle last) {
  if (!isAvailable(last)) {
    auto isRead = [](const Value &argument) { return builder().isUsed(argument.handle); };
    if (std::ranges::any_of(tensorsIn(first), isRead))
      throw Mistake(field<"reason">(last).cast<std::string>());
    return py::reinterpret_borrow<py::object>(first);
  }
  if (py::object next = conform(first, last))
    return next;
  throw Mistake("a variable cannot change type in a loop, but ", describe(name), " starts as ",
                describe(first), " and becomes ", describe(last));
}

bool holdsNumber(py::handle object) {
  return PyTuple_Check(object.ptr()) ? std::any_of(object.begin(), object.end(), holdsNumber)
                                     : isNumber(object);
}

/// Whether any element of the boolean `tile` is true.
Value anyOf(const Value &tile) {
  auto either = [](const std::vector<Value> &pair) {
    return std::vector{bitwiseOr(pair[0], pair[1])};
  };
  return reduce({reshape(tile, {elementCount(tile.shape)})}, 0, either)[0];
}

Builder::LoopHints hintsOf(py::handle range) {
  py::object stages = field<"num_stages">(range);
  return {stages.is_none() ? std::nullopt : std::optional(stages.cast<unsigned>()),
          field<"flatten">(range).cast<bool>(), field<"warp_specialize">(range).cast<bool>(),
          field<"loop_unroll_factor">(range).cast<unsigned>()};
}

void checkNoElse(Node loop) {
  if (py::len(field<"orelse">(loop)) > 0)
    throw Unsupported("a loop in a kernel cannot have an 'else'");
}

} // namespace

/// A loop whose body has been walked.
struct Walker::Loop {
  /// The block's arguments are an index, for `for`, then the tensors of `initial`.
  Builder::Body body;
  /// A tuple of each carried variable's value before the loop, then of the three `Exits` that
  /// outlive an iteration: `stops`, `returned` and `result`.
  py::tuple initial = py::tuple();
  std::vector<py::object> names;
  /// What the variables that are not carried become after the loop.
  py::dict lost;
  bool hasResult = false;

  py::object stopsIn(const py::tuple &values) const { return values[names.size()]; }
  Builder::Values initialHandles() const { return handlesOf(tensorsIn(initial)); }
  void bind(const py::tuple &values, Scope &scope) const {
    for (size_t index = 0; index < names.size(); ++index)
      scope.variables[names[index]] = values[index];
  }
  void carry(py::handle first, py::handle next) {
    initial = initial + py::make_tuple(first);
    for (const Value &leaf : tensorsIn(next))
      body.yields.push_back(leaf.handle);
  }
  void carryExits(const Exits &exits);
  py::object placeholderFor(py::handle result) const;
};

void Walker::Loop::carryExits(const Exits &exits) {
  hasResult = static_cast<bool>(exits.result);
  py::object result = hasResult ? exits.result : py::none();
  bool perElement = isTensor(exits.returned) && !valueIn(exits.returned).isScalar();
  py::object returnedBefore;
  for (const py::object &flag : {exits.stops, exits.returned}) {
    py::object unset = mapTensors(flag, [](const Value &leaf) {
      return broadcastTo(integerConstant(0, Scalar::Bool), leaf.shape);
    });
    unset = isTrue(flag) ? decay(py::bool_(false)) : unset;
    py::object next = isFalse(flag) ? flag : decay(flag);
    returnedBefore = asArgumentsOf(body.block, unset);
    if (perElement && isTensor(flag)) {
      Builder::Inside inside(frontend::builder(), body.block);
      next = makeTensor(bitwiseOr(valueIn(returnedBefore), valueIn(flag)));
    }
    carry(unset, next);
  }

  py::object placeholder = placeholderFor(result), resultBefore = asArgumentsOf(body.block, result);
  if (perElement) { // The loop goes on after an element has returned, and must keep its result.
    Builder::Inside inside(frontend::builder(), body.block);
    result = zipLeaves(resultBefore, result, [&](py::handle before, py::handle now) {
      return isTensor(now)
                 ? makeTensor(where(valueIn(returnedBefore), valueIn(before), valueIn(now)))
                 : py::reinterpret_borrow<py::object>(now);
    });
  }
  carry(placeholder, result);
}

py::object Walker::Loop::placeholderFor(py::handle result) const {
  return mapTensors(result, [&](const Value &leaf) {
    return Value{frontend::builder().placeholderFor(leaf.handle, body.block), leaf.dtype,
                 leaf.shape};
  });
}

Walker::Loop Walker::walkLoopBody(Node node, const py::dict &assigned,
                                  const std::function<void(Builder::Block)> &bindIndex,
                                  const Action &body) {
  Loop loop{{builder.newBlock()}};
  py::object index = py::getattr(node, "target", py::none());
  py::dict indices = assignedNames(index);
  for (auto [name, ignored] : assigned) {
    if (isAvailable(find(scope().variables, name)) && !indices.contains(name))
      loop.names.push_back(py::reinterpret_borrow<py::object>(name));
  }

  Scope first, last;
  {
    Budget::Nesting deeper(budget);
    Builder::Inside inside(builder, loop.body.block);
    Temporarily<Scope> forked(scope(), scope().fork());
    scope().atLoopEntry = scope().fork().variables;
    bindIndex(loop.body.block);
    for (const py::object &name : loop.names)
      scope().variables[name] = asArgumentsOf(loop.body.block, scope().variables[name]);
    first = scope().fork();
    body();
    last = scope();
  }
  locate();
  if (isTrue(last.exits.returned))
    last.variables = first.variables;

  // A compile-time number stays one if it can, since its assignment may be in an untaken branch.
  // If it does change, it has to be a tensor from the start, and only then is a body walked twice.
  bool mustRepeat = false;
  for (const py::object &name : loop.names) {
    py::object before = first.variables[name];
    if (holdsNumber(before) && !conform(before, last.variables[name])) {
      scope().variables[name] = decay(scope().variables[name]);
      mustRepeat = true;
    }
  }
  if (mustRepeat)
    return walkLoopBody(node, assigned, bindIndex, body);

  for (auto [name, value] : last.variables) {
    if (!isAvailable(value))
      loop.lost[name] = value;
    else if (indices.contains(name) || !isAvailable(find(scope().variables, name)))
      loop.lost[name] = unavailable(sentence(
          describe(name), " has no value after the loop on line ", line(), ", which may not run",
          indices.contains(name) ? "" : "\nhelp: give it a value before the loop"));
  }
  for (const py::object &name : loop.names)
    loop.carry(scope().variables[name],
               nextValue(name, first.variables[name], last.variables[name]));
  loop.carryExits(last.exits);
  return loop;
}

void Walker::leaveLoop(const Loop &loop, const Builder::Values &results) {
  auto next = results.begin();
  py::tuple values = mapTensors(
      loop.initial, [&](const Value &leaf) { return Value{*next++, leaf.dtype, leaf.shape}; });
  loop.bind(values, scope());
  scope().variables.attr("update")(loop.lost);
  exits().returned = values[loop.names.size() + 1];
  if (loop.hasResult)
    exits().result = values[loop.names.size() + 2];
  resumeAfterLoop();
}

void Walker::resumeAfterLoop() {
  exits().skips = exits().returned;
  exits().stops = scope().isInLoop() ? exits().returned : py::bool_(false);
}

void Walker::executeFor(Node node) {
  checkNoElse(node);
  py::object items = evaluate(field<"iter">(node));
  if (isInstance<"range">(items))
    return executeRange(node, items);
  unroll(node, items);
}

void Walker::unroll(Node node, py::handle items) {
  py::object outerLoop = scope().atLoopEntry;
  Budget::Unrolling trips(budget, items);
  for (py::object item; !isTrue(exits().stops) && (item = trips.next());) {
    exits().skips = exits().stops;
    scope().atLoopEntry = scope().fork().variables;
    unlessSkipped([&] {
      assign(field<"target">(node), normalize(item));
      executeAll(field<"body">(node));
    });
  }
  scope().atLoopEntry = outerLoop;
  resumeAfterLoop();
}

void Walker::executeRange(Node node, py::handle range) {
  locate();
  auto bound = [](const py::object &object) { return toValue(toOperand(object)); };
  Range bounds = at(field<"iter">(node), [&] {
    return Range{bound(field<"start">(range)), bound(field<"end">(range)),
                 bound(field<"step">(range)), /*perElement=*/!elementShape.empty()};
  });
  if (!elementShape.empty())
    return executeForEachElement(node, &bounds);
  DType counterType = bounds.step.dtype;
  Value counter;
  auto bindIndex = [&](Builder::Block block) {
    counter = {builder.addArgument(block, irType(counterType)), counterType, {}};
    assign(field<"target">(node), makeTensor(bounds.indexAt(counter)));
  };
  py::list body = field<"body">(node);
  Loop loop = walkLoopBody(node, assignedNames(body), bindIndex, [&] { executeAll(body); });

  Builder::Values initial = loop.initialHandles();
  Builder::LoopHints hints = hintsOf(range);
  if (isFalse(loop.stopsIn(loop.initial)))
    return leaveLoop(loop, builder.forLoop(bounds.lower.handle, bounds.upper.handle,
                                           bounds.step.handle, initial, loop.body, hints));

  Builder::Block test = builder.newBlock();
  Value continues;
  {
    Builder::Inside inside(builder, test);
    Value tested{builder.addArgument(test, irType(counterType)), counterType, {}};
    Value stops = valueIn(loop.stopsIn(asArgumentsOf(test, loop.initial)));
    continues = bitwiseAnd(compare(Relation::Less, tested, bounds.upper), logicalNot(stops));
  }
  {
    Builder::Inside inside(builder, loop.body.block);
    loop.body.yields.insert(loop.body.yields.begin(), bounds.after(counter).handle);
  }
  initial.insert(initial.begin(), bounds.lower.handle);
  Builder::Values results = builder.whileLoop(initial, test, continues.handle, loop.body, &hints);
  leaveLoop(loop, {results.begin() + 1, results.end()});
}

void Walker::executeWhile(Node node) {
  checkNoElse(node);
  py::object expression = field<"test">(node);
  if (!assignedNames(expression).empty())
    throw Unsupported("the condition of a 'while' cannot assign with ':='");
  locate();
  if (!elementShape.empty())
    return executeForEachElement(node, nullptr);
  py::list body = field<"body">(node);
  Loop loop =
      walkLoopBody(node, assignedNames(body), [](Builder::Block) {}, [&] { executeAll(body); });

  auto holds = [&] {
    py::object condition = evaluate(expression);
    Truth truth = at(expression, [&] { return truthOf(condition); });
    const bool *known = std::get_if<bool>(&truth);
    return known ? decay(py::bool_(*known)) : makeTensor(std::get<Value>(truth));
  };
  Builder::Block test = builder.newBlock();
  py::object continues;
  {
    Builder::Inside inside(builder, test);
    Temporarily<Scope> forked(scope(), scope().fork());
    py::tuple tested = asArgumentsOf(test, loop.initial);
    loop.bind(tested, scope());
    // After `break` the condition must not be evaluated: it may load from where it should not.
    py::object stops = loop.stopsIn(tested);
    continues =
        isFalse(stops) ? holds() : choose(valueIn(stops), [] { return py::bool_(false); }, holds);
  }
  locate();
  leaveLoop(loop,
            builder.whileLoop(loop.initialHandles(), test, valueIn(continues).handle, loop.body));
}

/// A `for` over `bounds`, or without them a `while`, in which each element makes its own trips:
///
///   running = condition
///   while any(running):
///     if running: body
///     running = running and not stopped and condition
void Walker::executeForEachElement(Node node, const Range *bounds) {
  auto spread = [&](py::handle object) {
    return mapTensors(decay(object), [&](const Value &leaf) {
      return broadcastTo(leaf, commonShape(leaf.shape, elementShape));
    });
  };
  auto makesTrip = [&](const Value &trip) {
    py::object condition = bounds ? makeTensor(compare(Relation::Less, trip, bounds->upper))
                                  : evaluate(field<"test">(node));
    locate();
    return spread(makeTensor(cast(toValue(toOperand(condition)), Scalar::Bool)));
  };
  auto makesNone = [&] { return spread(py::bool_(false)); };

  const py::str running("running elements"); // No variable of the user's has such a name.
  py::list body = field<"body">(node);
  py::dict assigned = assignedNames(body);
  for (auto [name, ignored] : assigned)
    if (py::object value = find(scope().variables, name); isAvailable(value))
      scope().variables[name] = spread(value);
  DType counterType = bounds ? bounds->step.dtype : Scalar::Int32;
  Value first = integerConstant(0, counterType), trip, next;
  py::object starts = makesTrip(first);
  scope().variables[running] =
      activeElements ? makeTensor(bitwiseAnd(valueIn(starts), *activeElements)) : starts;
  assigned[running] = py::none();

  auto bindTrip = [&](Builder::Block block) {
    trip = {builder.addArgument(block, irType(counterType)), counterType, {}};
  };
  auto makeTrip = [&] {
    if (bounds)
      assign(field<"target">(node), makeTensor(bounds->indexAt(trip)));
    executeAll(body);
  };
  Loop loop = walkLoopBody(node, assigned, bindTrip, [&] {
    Value runs = valueIn(scope().variables[running]);
    branch(runs, makeTrip, [] {});
    Exits taken = std::exchange(exits(), {});
    runs = bitwiseAnd(runs, logicalNot(toValue(toOperand(taken.stops))));
    next = add(trip, Literal::ofInteger(1));
    py::object goesOn = choose(runs, [&] { return makesTrip(next); }, makesNone);
    scope().variables[running] = goesOn;
    exits() = {.returned = taken.returned, .result = taken.result};
  });

  Builder::Block test = builder.newBlock();
  Value continues;
  {
    Builder::Inside inside(builder, test);
    builder.addArgument(test, irType(counterType));
    Scope tested;
    loop.bind(asArgumentsOf(test, loop.initial), tested);
    continues = anyOf(valueIn(tested.variables[running]));
  }
  Builder::Values initial = loop.initialHandles();
  initial.insert(initial.begin(), first.handle);
  loop.body.yields.insert(loop.body.yields.begin(), next.handle);
  Builder::Values results = builder.whileLoop(initial, test, continues.handle, loop.body);
  leaveLoop(loop, {results.begin() + 1, results.end()});
}

} // namespace despina::frontend

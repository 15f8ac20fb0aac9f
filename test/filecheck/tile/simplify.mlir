// RUN: despina-opt %s --simplify | FileCheck %s

// What is the same in every element is computed once, as a scalar.
// CHECK-LABEL: @splats(
// CHECK-SAME:    %[[P:[^:]+]]: !tile.ptr<i32>, %[[A:[^:]+]]: i32
// CHECK:         %[[SQUARE:.+]] = arith.muli %[[A]], %[[A]] : i32
// CHECK:         %[[Q:.+]] = tile.offset %[[P]], %[[SQUARE]] : !tile.ptr<i32>, i32
// CHECK:         tile.splat %[[Q]] : tensor<4x8x!tile.ptr<i32>>
// CHECK-NOT:     tile.broadcast
func.func @splats(%p: !tile.ptr<i32>, %a: i32) {
  %line = tile.splat %a : tensor<4x1xi32>
  %wide = tile.broadcast %line : tensor<4x1xi32> -> tensor<4x8xi32>
  %square = arith.muli %wide, %wide : tensor<4x8xi32>
  %ps = tile.splat %p : tensor<4x8x!tile.ptr<i32>>
  %qs = tile.offset %ps, %square : tensor<4x8x!tile.ptr<i32>>, tensor<4x8xi32>
  tile.store %qs, %square : tensor<4x8xi32>
  return
}
// -----

// An op on broadcasts of one shape is done at that shape.
// CHECK-LABEL: @before_broadcast(
// CHECK:         %[[SUM:.+]] = arith.addi {{.*}} : tensor<4x1xi32>
// CHECK:         tile.broadcast %[[SUM]]
func.func @before_broadcast(%a: i32) {
  %iota = tile.iota : tensor<4xi32>
  %line = tile.reshape %iota : tensor<4xi32> -> tensor<4x1xi32>
  %wide = tile.broadcast %line : tensor<4x1xi32> -> tensor<4x8xi32>
  %as = tile.splat %a : tensor<4x8xi32>
  %sum = arith.addi %wide, %as : tensor<4x8xi32>
  tile.print "" {isSigned = array<i1: true>} %sum : tensor<4x8xi32>
  return
}
// -----

// A masked load gives +0 by itself, but not -0.
// CHECK-LABEL: @other(
// CHECK:         tile.load %{{[^ ]+}} mask %{{[^ ]+}} : f32
// CHECK-NEXT:    tile.load %{{[^ ]+}} mask %{{[^ ]+}} other
// CHECK-NEXT:    tile.load %{{[^ ]+}} : f32
func.func @other(%p: !tile.ptr<f32>, %ok: i1) {
  %true = arith.constant true
  %plus = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  %a = tile.load %p mask %ok other %plus : f32
  %b = tile.load %p mask %ok other %minus : f32
  %c = tile.load %p mask %true other %minus : f32
  tile.print "" {isSigned = array<i1: true, true, true>} %a, %b, %c : f32, f32, f32
  return
}
// -----

// Equal loads merge, unless a store lies between them or they are volatile.
// CHECK-LABEL: @loads(
// CHECK:         %[[A:.+]] = tile.load
// CHECK-NEXT:    tile.store %{{.+}}, %[[A]]
// CHECK-NEXT:    %[[C:.+]] = tile.load
// CHECK-COUNT-2: tile.load {{.*}}isVolatile
// CHECK-NEXT:    tile.print {{.*}} %[[A]], %[[C]]
func.func @loads(%p: !tile.ptr<i32>, %q: !tile.ptr<i32>) {
  %a = tile.load %p : i32
  %b = tile.load %p : i32
  tile.store %q, %b : i32
  %c = tile.load %p : i32
  %d = tile.load %p {isVolatile} : i32
  %e = tile.load %p {isVolatile} : i32
  tile.print "" {isSigned = array<i1: true, true>} %a, %c : i32, i32
  return
}
// -----

// A loop loses what it carries for nothing and what it never changes, but not its attributes.
// Arithmetic leaves it; a load, which the loop may never reach, does not.
// CHECK-LABEL: @loop(
// CHECK:         arith.muli
// CHECK:         scf.for {{.*}} -> (i32)
// CHECK-NEXT:      tile.load
// CHECK:         } {tile.num_stages = 4 : i32}
func.func @loop(%p: !tile.ptr<i32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%idle = %c0, %sum = %c0, %same = %n) -> (i32, i32, i32) : i32 {
    %square = arith.muli %same, %same : i32
    %x = tile.load %p : i32
    %y = arith.addi %x, %square : i32
    %nextSum = arith.addi %sum, %y : i32
    %nextIdle = arith.addi %idle, %i : i32
    scf.yield %nextIdle, %nextSum, %same : i32, i32, i32
  } {tile.num_stages = 4 : i32}
  tile.store %p, %r#1 : i32
  return
}
// -----

// CHECK-LABEL: @while_loop(
// CHECK:         scf.while {{.*}} : (i32) -> i32
func.func @while_loop(%p: !tile.ptr<i32>, %n: i32) {
  %c1 = arith.constant 1 : i32
  %r:3 = scf.while (%idle = %c1, %i = %c1, %end = %n) : (i32, i32, i32) -> (i32, i32, i32) {
    %more = arith.cmpi slt, %i, %end : i32
    scf.condition(%more) %idle, %i, %end : i32, i32, i32
  } do {
  ^bb0(%idle: i32, %i: i32, %end: i32):
    %nextIdle = arith.addi %idle, %i : i32
    %next = arith.addi %i, %i : i32
    scf.yield %nextIdle, %next, %end : i32, i32, i32
  }
  tile.store %p, %r#1 : i32
  return
}
// -----

// A combiner keeps its own constants, so that a back end can emit it alone.
// CHECK-LABEL: @combiner(
// CHECK:         tile.reduce
// CHECK:           arith.constant 3 : i32
func.func @combiner(%p: !tile.ptr<i32>) {
  %c3 = arith.constant 3 : i32
  tile.store %p, %c3 : i32
  %iota = tile.iota : tensor<8xi32>
  %r = tile.reduce %iota {axis = 0 : i32} : (tensor<8xi32>) -> i32 {
  ^bb0(%a: i32, %b: i32):
    %three = arith.constant 3 : i32
    %sum = arith.addi %a, %b : i32
    %capped = arith.minsi %sum, %three : i32
    tile.yield %capped : i32
  }
  tile.store %p, %r : i32
  return
}
// -----

// Folding must agree with running: `maximum` ignores a NaN, `%` keeps the dividend's sign, and a
// conversion that would saturate is left to the back end.
// CHECK-LABEL: @folds(
// CHECK-DAG:     arith.constant 3.0{{.*}} : f32
// CHECK-DAG:     arith.maxnumf
// CHECK-DAG:     tile.convert
// CHECK-DAG:     arith.fptosi
func.func @folds(%x: f32) {
  %least = arith.constant 0xFF800000 : f32
  %seven = arith.constant 7.0 : f32
  %four = arith.constant 4.0 : f32
  %large = arith.constant 1.0e20 : f32
  %max = arith.maxnumf %x, %least : f32
  %rest = arith.remf %seven, %four : f32
  %narrow = tile.convert %large : f32 -> f8E5M2
  %integer = arith.fptosi %large : f32 to i32
  tile.print "" {isSigned = array<i1: true, true, true, true>} %max, %rest, %narrow, %integer : f32, f32, f8E5M2, i32
  return
}
// -----

// A persistent kernel may count tiles twice. Its loads and stores must be seen to share a tile.
// CHECK-LABEL: @second_counter(
// CHECK:         scf.for %[[TILE:[^ ]+]] =
// CHECK-NEXT:      tile.store %{{.+}}, %[[TILE]]
func.func @second_counter(%p: !tile.ptr<i32>, %n: i32) {
  %step = arith.constant 132 : i32
  %pid = tile.program_id 0
  %before = arith.subi %pid, %step : i32
  %r = scf.for %tile = %pid to %n step %step iter_args(%previous = %before) -> i32 : i32 {
    %same = arith.addi %previous, %step : i32
    tile.store %p, %same : i32
    scf.yield %same : i32
  }
  return
}

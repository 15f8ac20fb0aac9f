// RUN: despina-opt %s --scout-exits | FileCheck %s

// The scout computes only the exit. A counted loop then does the work, up to the last iteration.
// CHECK-LABEL: @computed_exit(
// CHECK:         %[[END:[0-9]+]]:2 = scf.while
// CHECK-NOT:       tile.store
// CHECK:         scf.for %{{.+}} = %{{.+}} to %[[END]]#0
// CHECK:           tile.store
// CHECK:         scf.if
// CHECK:           tile.store
func.func @computed_exit(%p: !tile.ptr<i32>, %n: i32) {
  %false = arith.constant false
  %true = arith.constant true
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %end:2 = scf.while (%i = %c0, %stops = %false) : (i32, i1) -> (i32, i1) {
    %below = arith.cmpi slt, %i, %n : i32
    %goesOn = arith.xori %stops, %true : i1
    %both = arith.andi %below, %goesOn : i1
    scf.condition(%both) %i, %stops : i32, i1
  } do {
  ^bb0(%i: i32, %stops: i1):
    %size = arith.muli %i, %i : i32
    %done = arith.cmpi sgt, %size, %n : i32
    tile.store %p, %i : i32
    %left = arith.subi %n, %i : i32
    %step = arith.minui %left, %c1 : i32
    %next = arith.addi %i, %step : i32
    scf.yield %next, %done : i32, i1
  } attributes {tile.counted, tile.num_stages = 3 : i32}
  return
}

// -----

// The scout would read values that the earlier iterations have not yet written.
// CHECK:       [exit-needs-memory]
// CHECK-LABEL: @written_exit(
// CHECK-NOT:     scf.for
func.func @written_exit(%p: !tile.ptr<i32>, %n: i32) {
  %false = arith.constant false
  %true = arith.constant true
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %end:2 = scf.while (%i = %c0, %stops = %false) : (i32, i1) -> (i32, i1) {
    %below = arith.cmpi slt, %i, %n : i32
    %goesOn = arith.xori %stops, %true : i1
    %both = arith.andi %below, %goesOn : i1
    scf.condition(%both) %i, %stops : i32, i1
  } do {
  ^bb0(%i: i32, %stops: i1):
    %size = tile.load %p : i32
    %done = arith.cmpi sgt, %size, %n : i32
    tile.store %p, %i : i32
    %left = arith.subi %n, %i : i32
    %step = arith.minui %left, %c1 : i32
    %next = arith.addi %i, %step : i32
    scf.yield %next, %done : i32, i1
  } attributes {tile.counted, tile.num_stages = 3 : i32}
  return
}

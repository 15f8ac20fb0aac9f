// RUN: not despina-opt %s --legalize-combiners 2>/dev/null | FileCheck %s
// RUN: not despina-opt %s --legalize-combiners 2>&1 >/dev/null | FileCheck %s --check-prefix=ERROR

// The inner sum needs all threads, and none of the combiner's arguments, so it moves out. A barrier
// there could hang, so it goes.
// CHECK-LABEL: @invariant_sum(
// CHECK-SAME:    %[[X:[^:]+]]: tensor<64xf32>, %[[Y:[^:]+]]: tensor<64xf32>
// CHECK-NEXT:    tile.reduce %[[Y]]
// CHECK:         tile.reduce %[[X]]
// CHECK-NOT:       tile.barrier
// CHECK:         tile.store
func.func @invariant_sum(%x: tensor<64xf32>, %y: tensor<64xf32>, %out: !tile.ptr<f32>) {
  %total = tile.reduce %x {axis = 0 : i32} : (tensor<64xf32>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    %limit = tile.reduce %y {axis = 0 : i32} : (tensor<64xf32>) -> f32 {
    ^bb0(%c: f32, %d: f32):
      %sum = arith.addf %c, %d : f32
      tile.yield %sum : f32
    }
    tile.barrier
    %sum = arith.addf %a, %b : f32
    %limited = arith.minnumf %sum, %limit : f32
    tile.yield %limited : f32
  }
  tile.store %out, %total : f32
  return
}

// -----

// Each thread would store a value of its own.
// ERROR: a combining function cannot use a store
func.func @stores(%x: tensor<64xf32>, %out: !tile.ptr<f32>) {
  %total = tile.reduce %x {axis = 0 : i32} : (tensor<64xf32>) -> f32 {
  ^bb0(%a: f32, %b: f32):
    tile.store %out, %a : f32
    tile.yield %b : f32
  }
  return
}

// RUN: despina-opt %s --decide-comparisons | FileCheck %s

// Every index is below 64, so the first mask goes. Only some are below 63.
// CHECK-LABEL: @ranges(
// CHECK:         tile.store %arg0, %arg1 : tensor
// CHECK:         tile.store %arg0, %arg1 mask
!I = tensor<64xi32>
func.func @ranges(%p: tensor<64x!tile.ptr<i32>>, %x: !I) {
  %c63 = arith.constant dense<63> : !I
  %c64 = arith.constant dense<64> : !I
  %i = tile.iota : !I
  %always = arith.cmpi slt, %i, %c64 : !I
  %mostly = arith.cmpi slt, %i, %c63 : !I
  tile.store %p, %x mask %always : !I
  tile.store %p, %x mask %mostly : !I
  return
}

// -----

// A label's upper half is compared once, and each element only in 32 bits.
// CHECK-LABEL: @label(
// CHECK-DAG:     arith.cmpi eq, {{.*}} : i64
// CHECK-DAG:     arith.cmpi eq, {{.*}} : tensor<64xi32>
!I = tensor<64xi32>
!L = tensor<64xi64>
func.func @label(%p: tensor<64x!tile.ptr<i32>>, %label: i64) {
  %i = tile.iota : !I
  %wide = arith.extsi %i : !I to !L
  %labels = tile.splat %label : !L
  %matches = arith.cmpi eq, %labels, %wide : !L
  tile.store %p, %i mask %matches : !I
  return
}

// RUN: despina-opt %s --predicate-loads | FileCheck %s

// The condition becomes the load's mask, so it reads nothing new and can run ahead.
// CHECK-LABEL: @conditional(
// CHECK:         %[[WANTED:.+]] = arith.cmpi ne
// CHECK:         %[[MASK:.+]] = tile.splat %[[WANTED]]
// CHECK:         tile.load %arg0 mask %[[MASK]]
// CHECK:         scf.if %[[WANTED]]
!H = tensor<16x16xf16>
!F = tensor<16x16xf32>
func.func @conditional(%p: tensor<16x16x!tile.ptr<f16>>, %out: tensor<16x16x!tile.ptr<f32>>,
    %zero: !F, %n: i32, %skipped: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %k = %c0 to %n step %c1 : i32 {
    %wanted = arith.cmpi ne, %k, %skipped : i32
    scf.if %wanted {
      %x = tile.load %p : !H
      %y = tile.dot %x, %x, %zero : !H, !H -> !F
      tile.store %out, %y : !F
    }
  }
  return
}

// -----

// The store may change what the load reads.
// CHECK-LABEL: @after_store(
// CHECK:         scf.if
// CHECK:           tile.store
// CHECK:           tile.load %arg0 :
!H = tensor<16x16xf16>
!F = tensor<16x16xf32>
func.func @after_store(%p: tensor<16x16x!tile.ptr<f16>>, %out: tensor<16x16x!tile.ptr<f32>>,
    %zero: !F, %n: i32, %skipped: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  scf.for %k = %c0 to %n step %c1 : i32 {
    %wanted = arith.cmpi ne, %k, %skipped : i32
    scf.if %wanted {
      tile.store %out, %zero : !F
      %x = tile.load %p : !H
      %y = tile.dot %x, %x, %zero : !H, !H -> !F
      tile.store %out, %y : !F
    }
  }
  return
}

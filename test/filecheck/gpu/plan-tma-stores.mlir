// RUN: despina-opt %s --plan-producer --plan-tma-stores | FileCheck %s

// The map's box is a warp's 16 rows, and 128 bytes of each.
// CHECK-LABEL: @epilogue(
// CHECK-SAME:    box [32, 16]
// CHECK:         gpu.mapped_write
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @epilogue(%in: !tile.ptr<f16> {tile.divisibility = 16}, %out: !tile.ptr<f32>, %zero: !F,
    %rows: i64, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %width = arith.constant 64 : i64
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.read %in[%k, %c0] extents [%rows, %width] strides [%width, %one]
        {aligned, checked = array<i1: true, true>} : !tile.ptr<f16>, !H
    %next = tile.dot %x, %x, %acc : !H, !H -> !F
    scf.yield %next : !F
  }
  tile.write %sum to %out[%c0, %c0] extents [%rows, %width] strides [%width, %one]
      {aligned, checked = array<i1: true, true>} : !tile.ptr<f32>, !F
  return
}

// -----

// The second store could land first.
// CHECK-LABEL: @overwritten(
// CHECK:         tile.write
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @overwritten(%in: !tile.ptr<f16> {tile.divisibility = 16}, %out: !tile.ptr<f32>, %zero: !F,
    %rows: i64, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %width = arith.constant 64 : i64
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.read %in[%k, %c0] extents [%rows, %width] strides [%width, %one]
        {aligned, checked = array<i1: true, true>} : !tile.ptr<f16>, !H
    %next = tile.dot %x, %x, %acc : !H, !H -> !F
    scf.yield %next : !F
  }
  tile.write %sum to %out[%c0, %c0] extents [%rows, %width] strides [%width, %one]
      {aligned, checked = array<i1: true, true>} : !tile.ptr<f32>, !F
  %mark = arith.constant 1.0 : f32
  tile.store %out, %mark : f32
  return
}

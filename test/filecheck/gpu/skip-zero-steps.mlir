// RUN: despina-opt %s --plan-producer --choose-channels --choose-dots --expand-channels \
// RUN:   --lower-dots --skip-zero-steps | FileCheck %s

// Both operands end at the same row of one tensor, which is K to the transposed one too.
// CHECK-LABEL: @gram(
// CHECK:         arith.subi %{{.+}}, %[[K:.+]] : i32
// CHECK:         arith.subi %{{.+}}, %[[K]] : i32
// CHECK-NEXT:    %[[DEPTH:.+]] = arith.maxui
// CHECK-NEXT:    gpu.wgmma {{.+}}, %[[DEPTH]] :
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @gram(%in: !tile.ptr<f16>, %to: !tile.ptr<f32>, %zero: !F, %rows: i64, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %one = arith.constant 1 : i64
  %width = arith.constant 64 : i64
  %sum = scf.for %k = %c0 to %n step %c64 iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.read %in[%k, %c0] extents [%rows, %width] strides [%width, %one]
        {aligned, checked = array<i1: true, true>} : !tile.ptr<f16>, !H
    %left = tile.permute %x [1, 0] : !H -> !H
    %next = tile.dot %left, %x, %acc : !H, !H -> !F
    scf.yield %next : !F
  }
  %out = tile.splat %to : tensor<64x64x!tile.ptr<f32>>
  tile.store %out, %sum : !F
  return
}

// -----

// Along the left operand's K, every tile is full.
// CHECK-LABEL: @square(
// CHECK-NOT:     arith.maxui
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @square(%in: !tile.ptr<f16>, %to: !tile.ptr<f32>, %zero: !F, %rows: i64, %n: i32) {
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
  %out = tile.splat %to : tensor<64x64x!tile.ptr<f32>>
  tile.store %out, %sum : !F
  return
}

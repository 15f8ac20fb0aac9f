// RUN: despina-opt %s --arch=100 --choose-dots --lower-dots --keep-accumulators --assign-layouts \
// RUN:   --await-products | FileCheck %s

// Nothing in the loop needs the sum, so one commit after it covers every product.
// CHECK-LABEL: @unread(
// CHECK:         scf.for
// CHECK:           tile.barrier
// CHECK-NEXT:      gpu.one_thread elected
// CHECK-NEXT:        gpu.tensor_mma
// CHECK-NEXT:      }
// CHECK-NEXT:    }
// CHECK:         gpu.tensor_commit
// CHECK:         gpu.tensor_wait {{.+}} parity %c0
// CHECK-NEXT:    gpu.tensor_load
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @unread(%in: !tile.ptr<f16>, %to: !tile.ptr<f32>, %n: i32) {
  %from = tile.splat %in : tensor<64x64x!tile.ptr<f16>>
  %out = tile.splat %to : tensor<64x64x!tile.ptr<f32>>
  %zero = arith.constant dense<0.0> : !F
  %x = tile.load %from : !H
  %y = scf.for %i = %n to %n step %n iter_args(%acc = %zero) -> !F : i32 {
    %sum = tile.dot %x, %x, %acc : !H, !H -> !F
    scf.yield %sum : !F
  }
  tile.store %out, %y : !F
  return
}

// -----

// An operand that the next iteration overwrites is awaited, in the phase of the iteration's number.
// CHECK-LABEL: @overwritten(
// CHECK:         scf.for {{.+}} iter_args(%[[RUNS:.+]] = %c0
// CHECK:           gpu.tensor_mma
// CHECK-NEXT:      gpu.tensor_commit
// CHECK:           %[[PARITY:.+]] = arith.andi %[[RUNS]], %c1
// CHECK:           gpu.tensor_wait {{.+}} parity %[[PARITY]]
// CHECK:           scf.yield
// CHECK-NOT:     gpu.tensor_wait
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @overwritten(%in: !tile.ptr<f16>, %to: !tile.ptr<f32>, %n: i32) {
  %from = tile.splat %in : tensor<64x64x!tile.ptr<f16>>
  %out = tile.splat %to : tensor<64x64x!tile.ptr<f32>>
  %zero = arith.constant dense<0.0> : !F
  %y = scf.for %i = %n to %n step %n iter_args(%acc = %zero) -> !F : i32 {
    %x = tile.load %from : !H
    %sum = tile.dot %x, %x, %acc : !H, !H -> !F
    scf.yield %sum : !F
  }
  tile.store %out, %y : !F
  return
}

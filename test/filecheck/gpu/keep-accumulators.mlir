// RUN: despina-opt %s --arch=100 --choose-dots --lower-dots --keep-accumulators | FileCheck %s

// A sum rises out of both loops, and the second product adds to the first's buffer.
// CHECK-LABEL: @nest(
// CHECK:         gpu.tensor_store %arg1, %[[T:[0-9]+]]
// CHECK-NOT:     gpu.tensor_{{load|store}}
// CHECK-COUNT-2: gpu.tensor_mma %{{.+}}, %[[T]], %true
// CHECK-NEXT:    }
// CHECK-NEXT:    }
// CHECK-NEXT:    gpu.tensor_load %[[T]]
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @nest(%in: tensor<64x64x!tile.ptr<f16>>, %first: !F, %out: tensor<64x64x!tile.ptr<f32>>, %n: i32) {
  %x = tile.load %in : !H
  %y = scf.for %i = %n to %n step %n iter_args(%outer = %first) -> !F : i32 {
    %z = scf.for %j = %n to %n step %n iter_args(%acc = %outer) -> !F : i32 {
      %once = tile.dot %x, %x, %acc : !H, !H -> !F
      %twice = tile.dot %x, %x, %once : !H, !H -> !F
      scf.yield %twice : !F
    }
    scf.yield %z : !F
  }
  tile.store %out, %y : !F
  return
}

// -----

// What the loop carries is not the product itself, so it stays in registers.
// CHECK-LABEL: @changed_afterwards(
// CHECK:         scf.for {{.+}} iter_args
// CHECK:           gpu.tensor_store
// CHECK:           gpu.tensor_mma
// CHECK:           gpu.tensor_load
// CHECK:           scf.yield
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @changed_afterwards(%in: tensor<64x64x!tile.ptr<f16>>, %first: !F, %out: tensor<64x64x!tile.ptr<f32>>, %n: i32) {
  %x = tile.load %in : !H
  %y = scf.for %i = %n to %n step %n iter_args(%acc = %first) -> !F : i32 {
    %sum = tile.dot %x, %x, %acc : !H, !H -> !F
    %square = arith.mulf %sum, %sum : !F
    scf.yield %square : !F
  }
  tile.store %out, %y : !F
  return
}

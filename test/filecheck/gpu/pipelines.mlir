// RUN: despina-opt %s --disable=tma --annotate-accesses --choose-channels --choose-dots --expand-channels --lower-dots --assign-layouts --schedule-waits | FileCheck %s --check-prefix=COPY
// RUN: despina-opt %s --plan-producer --choose-channels --choose-dots --expand-channels --lower-dots --assign-layouts --schedule-waits | FileCheck %s --check-prefix=TMA
// RUN: despina-opt %s --plan-producer --persist-programs | FileCheck %s --check-prefix=PERSIST

// Two copies start before the loop. In it, the third starts only once the previous iteration's
// product has retired in every warp, and this iteration's stays in flight.
// COPY:          [[RING:![a-z0-9]+]] = !gpu.buffer<3 x
// COPY:          gpu.alloc {scheduled} : [[RING]]
// COPY-COUNT-2:  gpu.async_commit
// COPY:          scf.for
// COPY-NEXT:       gpu.async_wait {pending = 1
// COPY:            tile.barrier
// COPY:            gpu.wgmma
// COPY-NEXT:       gpu.wgmma_wait{{.*}}pending = 1
// COPY:            tile.barrier
// COPY-NEXT:       gpu.async_copy
// COPY:          gpu.wgmma_wait{{.*}}pending = 0

// The producer holds the loop and nothing of the product. Consumers give a stage back one
// iteration late, and the last one after the loop.
// TMA:           gpu.partitions
// TMA:             scf.for
// TMA:               gpu.mbarrier_wait %[[EMPTY:[0-9]+]]
// TMA:               gpu.tma_load {{.*}} on %[[FULL:[0-9]+]]
// TMA-NOT:           gpu.wgmma
// TMA:           scf.for
// TMA:             gpu.mbarrier_wait %[[FULL]]
// TMA:             gpu.wgmma
// TMA-NEXT:        gpu.wgmma_wait{{.*}}pending = 1
// TMA-NEXT:        gpu.mbarrier_arrive %[[EMPTY]][%arg
// TMA:           gpu.wgmma_wait{{.*}}pending = 0
// TMA-NEXT:      gpu.mbarrier_arrive %[[EMPTY]]

// Every program makes the same number of iterations, so one may do the work of many.
// PERSIST:       scf.for
// PERSIST:         scf.for
// PERSIST:           gpu.mapped_read
// PERSIST:       } {gpu.programs}
!I = tensor<64x64xi32>
!P = tensor<64x64x!tile.ptr<f16>>
!H = tensor<64x64xf16>
!F = tensor<64x64xf32>
func.func @sum_of_squares(%in: !tile.ptr<f16> {tile.divisibility = 16},
                          %out: !tile.ptr<f32> {tile.divisibility = 16},
                          %n: i32 {tile.divisibility = 16}) {
  %c0 = arith.constant 0 : i32
  %c4096 = arith.constant 4096 : i32
  %zero = arith.constant dense<0.0> : !F
  %pitch = arith.constant dense<64> : tensor<64x1xi32>
  %i = tile.iota : tensor<64xi32>
  %down = tile.reshape %i : tensor<64xi32> -> tensor<64x1xi32>
  %across = tile.reshape %i : tensor<64xi32> -> tensor<1x64xi32>
  %starts = arith.muli %down, %pitch : tensor<64x1xi32>
  %rows = tile.broadcast %starts : tensor<64x1xi32> -> !I
  %columns = tile.broadcast %across : tensor<1x64xi32> -> !I
  %index = arith.addi %rows, %columns : !I
  %sum = scf.for %start = %c0 to %n step %c4096 iter_args(%acc = %zero) -> !F : i32 {
    %base = tile.offset %in, %start : !tile.ptr<f16>, i32
    %bases = tile.splat %base : !P
    %pointers = tile.offset %bases, %index : !P, !I
    %x = tile.load %pointers : !H
    %next = tile.dot %x, %x, %acc : !H, !H -> !F
    scf.yield %next : !F
  }
  %outs = tile.splat %out : tensor<64x64x!tile.ptr<f32>>
  %targets = tile.offset %outs, %index : tensor<64x64x!tile.ptr<f32>>, !I
  tile.store %targets, %sum : !F
  return
}

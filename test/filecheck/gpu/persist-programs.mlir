// RUN: despina-opt %s --persist-programs | FileCheck %s

// A block takes longer to start than this program takes to run, so each block runs several. The
// grid arrives as three more parameters, and the program's number comes from the loop.
// CHECK-LABEL: @short(
// CHECK-SAME:    %{{.+}}: i32, %{{.+}}: i32, %{{.+}}: i32) attributes {gpu.resident_programs
// CHECK:         scf.for
// CHECK:           %[[IDS:[0-9]+]]:3 = scf.if
// CHECK:           tile.store %arg0, %[[IDS]]#1
// CHECK:         } {gpu.programs}
func.func @short(%out: !tile.ptr<i32>) {
  %id = tile.program_id 1
  tile.store %out, %id : i32
  return
}

// -----

// A print shows the hardware's block number, which would no longer be the program's.
// CHECK-LABEL: @prints(
// CHECK-NOT:     scf.for
func.func @prints(%out: !tile.ptr<i32>) {
  %id = tile.program_id 1
  tile.print "here" {isSigned = array<i1>}
  tile.store %out, %id : i32
  return
}

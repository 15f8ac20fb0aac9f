# One static library per folder. A folder sees only the headers of the folders that it USES, so a
# wrong dependency fails to build.

# Compiles HEADERS once, for the libraries that name it as their PRECOMPILED set.
function(despina_precompile name)
  cmake_parse_arguments(ARG "" "VERSION" "HEADERS;USES" ${ARGN})
  set(stub ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  file(CONFIGURE OUTPUT ${stub} CONTENT "")
  add_library(${name} STATIC ${stub})
  target_link_libraries(${name} PRIVATE ${ARG_USES})
  target_precompile_headers(${name} PRIVATE ${ARG_HEADERS})
  # The result embeds this checkout's paths, so ccache keys its users on this checksum instead.
  set_target_properties(${name} PROPERTIES CXX_COMPILER_LAUNCHER "")
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.dir/cmake_pch.hxx.pch.sum
       CONTENT "${ARG_HEADERS} ${ARG_VERSION}")
endfunction()

llvm_config(llvm_version --version)
despina_precompile(mlir-headers VERSION ${llvm_version} USES mlir HEADERS
  <llvm/ADT/SetVector.h> <llvm/ADT/MapVector.h> <llvm/ADT/TypeSwitch.h> <llvm/IR/IRBuilder.h>
  <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h> <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/SCF/IR/SCF.h> <mlir/IR/Builders.h> <mlir/IR/DialectImplementation.h>
  <mlir/IR/IRMapping.h> <mlir/IR/Matchers.h> <mlir/IR/PatternMatch.h> <mlir/IR/TypeUtilities.h>)
despina_precompile(python-headers VERSION "${llvm_version} ${Python_VERSION} ${PYBIND11_VERSION}"
  USES pybind11 HEADERS <pybind11/pybind11.h> <pybind11/stl.h>)

function(despina_library folder)
  cmake_parse_arguments(ARG "" "PRECOMPILED" "USES;PRIVATE" ${ARGN})
  set(target despina-${folder})
  set(source_dir ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  set(visible ${CMAKE_CURRENT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${visible})
  file(CREATE_LINK ${source_dir} ${visible}/${folder} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source_dir}/*.cpp)
  list(TRANSFORM ARG_USES PREPEND despina-)
  add_library(${target} STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/mlir-headers.cpp)
  target_include_directories(${target} PUBLIC ${visible})
  target_link_libraries(${target} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
  if(ARG_PRECOMPILED)
    target_precompile_headers(${target} REUSE_FROM ${ARG_PRECOMPILED})
  endif()
endfunction()

# Generates FOLDER/ir/NAME{Dialect,Types,Attrs,Enums,Ops}.{h,cpp}.inc from FOLDER/ir/NAME.td.
function(despina_dialect folder name)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated}/${folder}/ir)
  file(GLOB definitions CONFIGURE_DEPENDS tile/ir/*.td ${folder}/ir/*.td)
  set(parts Dialect Types Attrs Enums Ops)
  set(generators dialect typedef attrdef enum op)
  set(suffixes h cpp)
  set(kinds decls defs)
  foreach(part generator IN ZIP_LISTS parts generators)
    foreach(suffix kind IN ZIP_LISTS suffixes kinds)
      set(output ${generated}/${folder}/ir/${name}${part}.${suffix}.inc)
      add_custom_command(
        OUTPUT ${output} DEPENDS ${definitions}
        COMMAND ${MLIR_TABLEGEN} --gen-${generator}-${kind} --dialect=${folder}
                --typedefs-dialect=${folder} --attrdefs-dialect=${folder} --write-if-changed
                -I${LLVM_INCLUDE_DIR} -I${CMAKE_CURRENT_SOURCE_DIR} -o ${output}
                ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/ir/${name}.td)
      target_sources(despina-${folder} PRIVATE ${output})
    endforeach()
  endforeach()
  target_include_directories(despina-${folder} SYSTEM PUBLIC ${generated})
endfunction()

despina_library(support)
despina_library(tile USES support PRIVATE mlir PRECOMPILED mlir-headers)
despina_dialect(tile Tile)
despina_library(eval USES tile PRIVATE mlir PRECOMPILED mlir-headers)
despina_library(gpu USES tile PRIVATE mlir PRECOMPILED mlir-headers)
despina_dialect(gpu Gpu)
set_source_files_properties(gpu/emit/LibdeviceBitcode.cpp PROPERTIES
  COMPILE_DEFINITIONS LIBDEVICE_BITCODE="${LIBDEVICE_BITCODE}" OBJECT_DEPENDS ${LIBDEVICE_BITCODE}
  SKIP_PRECOMPILE_HEADERS ON)
despina_library(cpu USES tile PRIVATE mlir PRECOMPILED mlir-headers)
# What host code may call beyond the C library is compiled to bitcode, and linked into each kernel.
set(host_library ${CMAKE_CURRENT_BINARY_DIR}/host-library.bc)
set(host_library_sources cpu/math/Library.cc support/SpecialFunctions.cpp)
if(CMAKE_CROSSCOMPILING)
  set(host_library_target --target=${CMAKE_CXX_COMPILER_TARGET} --sysroot=${CMAKE_SYSROOT})
endif()
add_custom_command(
  OUTPUT ${host_library} DEPENDS ${host_library_sources}
  COMMAND ${LLVM_CLANG} -std=c++20 -O1 -fPIC -fno-exceptions -fno-math-errno -fno-stack-protector
          -ffp-contract=off ${host_library_target}
          -I${CMAKE_CURRENT_SOURCE_DIR} -emit-llvm -c -o ${host_library}
          ${CMAKE_CURRENT_SOURCE_DIR}/cpu/math/Library.cc)
# ccache does not look at what is embedded, so the sources' digest goes on the command line.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${host_library_sources})
set(host_library_digest "")
foreach(source ${host_library_sources})
  file(MD5 ${CMAKE_CURRENT_SOURCE_DIR}/${source} digest)
  string(APPEND host_library_digest ${digest})
endforeach()
set_source_files_properties(cpu/math/LibraryBitcode.cpp PROPERTIES
  COMPILE_DEFINITIONS SOURCES_${host_library_digest}
  COMPILE_OPTIONS --embed-dir=${CMAKE_CURRENT_BINARY_DIR} OBJECT_DEPENDS ${host_library}
  SKIP_PRECOMPILE_HEADERS ON)
despina_library(sim USES support)
despina_library(runtime USES cpu eval gpu sim PRIVATE mlir rt)
despina_library(frontend USES tile PRIVATE pybind11 PRECOMPILED python-headers)

file(GLOB bindings CONFIGURE_DEPENDS python/*.cpp)
Python_add_library(_C MODULE WITH_SOABI ${bindings})
target_include_directories(_C PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(_C PRIVATE despina-frontend despina-runtime pybind11)
# The cache tells one build from another by this note.
target_link_options(_C PRIVATE -Wl,--build-id)
# See python/ThreadExit.cpp.
target_link_options(_C PRIVATE -Wl,--wrap=__gxx_personality_v0)
set_target_properties(_C PROPERTIES DEFINE_SYMBOL "")
target_precompile_headers(_C REUSE_FROM python-headers)
if(SKBUILD)
  install(TARGETS _C DESTINATION despina)
else()
  set_target_properties(_C PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${DESPINA_PACKAGE_DIR})
endif()

if(DESPINA_TOOLS)
  add_executable(despina-opt tools/DespinaOpt.cpp tools/Replay.cpp)
  target_include_directories(despina-opt PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(despina-opt PRIVATE despina-cpu despina-eval despina-gpu despina-sim mlir
                        ${LLVM_AARCH64_ARCHIVES})
  set_target_properties(despina-opt PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
endif()

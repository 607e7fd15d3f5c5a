# Clang compiles an unoptimised layer a third faster with the standard headers precompiled, and g++ gains nothing.
# So g++, and the linter that follows its commands, still find a missing #include.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/precompiled.cpp CONTENT "")
  add_library(precompiled OBJECT ${PROJECT_BINARY_DIR}/generated/precompiled.cpp)
  target_link_libraries(precompiled PRIVATE ${PROF_FMT} Threads::Threads)
  target_precompile_headers(precompiled PRIVATE <algorithm> <atomic> <chrono> <cmath> <deque> <filesystem> <functional>
                            <map> <memory> <mutex> <optional> <set> <span> <string> <thread> <unordered_map> <variant>
                            <vector> <fmt/format.h>)
endif()

# Makes a folder of src/ a library: report/store becomes prof_report_store. Its subfolders are not part of it.
# It can include only its own headers and those of the layers below it, which USES names. To enforce that, each
# header is reached through a link in its layer's include folder, and src/ itself is on nobody's include path.
#
# Only a layer that says CALLS_CUDA can include injection/cuda/api.h, the table of the driver's and CUPTI's functions.
function(prof_layer folder)
  cmake_parse_arguments(ARG "CALLS_CUDA" "" "USES;LINKS;EXCEPT" ${ARGN})
  string(REPLACE "/" "_" name ${folder})
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
  list(REMOVE_ITEM sources "" ${ARG_EXCEPT})
  add_library(prof_${name} STATIC ${sources})
  if(TARGET precompiled)
    target_precompile_headers(prof_${name} REUSE_FROM precompiled)
  endif()

  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(REMOVE_RECURSE ${view})
  file(MAKE_DIRECTORY ${view}/${folder})
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.h)
  list(REMOVE_ITEM headers injection/cuda/api.h)
  foreach(header ${headers})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${header} ${view}/${header} SYMBOLIC)
  endforeach()
  target_include_directories(prof_${name} PUBLIC ${view} PRIVATE ${PROJECT_BINARY_DIR}/generated)
  if(ARG_CALLS_CUDA)
    target_link_libraries(prof_${name} PRIVATE prof_cuda_api)
  endif()

  list(TRANSFORM ARG_USES REPLACE "/" "_")
  list(TRANSFORM ARG_USES PREPEND prof_)
  target_link_libraries(prof_${name} PUBLIC ${ARG_USES} ${ARG_LINKS} ${PROF_FMT} Threads::Threads)
endfunction()

# Once installed, the targets find their libraries in that folder, relative to their own.
# An old-style RPATH also finds the libraries' own needs there, and comes before a module's LD_LIBRARY_PATH.
# The build has the same one: CMake would pad another with empty entries, which mean the current folder.
function(prof_use_bundled folder)
  foreach(target ${ARGN})
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${folder}" BUILD_WITH_INSTALL_RPATH ON
                                               INSTALL_RPATH_USE_LINK_PATH ON)
  endforeach()
endfunction()

# Writes the files' text as C++ string literals, separated by commas.
function(prof_embed output)
  set(literals "")
  foreach(file ${ARGN})
    file(READ ${file} text)
    if(literals)
      string(APPEND literals ",\n")
    endif()
    string(APPEND literals "R\"embedded(${text})embedded\"")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${output} CONTENT "@literals@\n" @ONLY)
endfunction()

# A program that uses the CUDA runtime, with its kernels in one .cu file. It is installed with the GPU tests.
# FROM is the first architecture that it runs on.
function(prof_cuda_program name)
  cmake_parse_arguments(ARG "" "KERNELS;FROM" "SOURCES;LINKS" ${ARGN})
  set(architectures -arch=compute_75 -code=compute_75,sm_90)
  if(ARG_FROM)
    set(architectures -arch=sm_${ARG_FROM})
  endif()
  if(ARG_KERNELS)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}_kernels.o)
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${NVCC} -std=c++17 -O2 -lineinfo ${architectures} -I${CUDA_DIR_OF_cupti_range_profiler_h}
              -ccbin ${CMAKE_CXX_COMPILER}
              -Xcompiler=-fPIC,-fno-optimize-sibling-calls
              -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${ARG_KERNELS} -o ${object}
      DEPENDS ${ARG_KERNELS}
      DEPFILE ${object}.d)
  endif()
  add_executable(${name} ${ARG_SOURCES} ${object})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE ${ARG_LINKS} cuda_headers ${CUDART_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} rt)
  install(TARGETS ${name} COMPONENT gpu-tests EXCLUDE_FROM_ALL)
endfunction()

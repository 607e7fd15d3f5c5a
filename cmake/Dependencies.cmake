find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(MSGPACK_INCLUDE_DIR msgpack/unpack.hpp REQUIRED)
# Only their headers are used: the agent must bring no shared library into a rank.
find_path(SPDLOG_INCLUDE_DIR spdlog/logger.h REQUIRED)
find_path(CLI11_INCLUDE_DIR CLI/App.hpp REQUIRED)
find_path(UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
find_path(EIGEN_INCLUDE_DIR Eigen/SparseCholesky PATH_SUFFIXES eigen3 REQUIRED)
find_package(SQLite3 REQUIRED)
if(NOT TARGET SQLite3::SQLite3)  # Its name from CMake 4.3 on.
  add_library(SQLite3::SQLite3 ALIAS SQLite::SQLite3)
endif()
pkg_check_modules(ZeroMQ REQUIRED IMPORTED_TARGET libzmq libsodium)
# libzmq also lists folders that only its own build needs. CMake 3.25 orders them anew when run again, and rebuilds.
set_target_properties(PkgConfig::ZeroMQ PROPERTIES INTERFACE_COMPILE_OPTIONS "" INTERFACE_INCLUDE_DIRECTORIES
                      "${ZeroMQ_libzmq_INCLUDEDIR};${ZeroMQ_libsodium_INCLUDEDIR}")
pkg_check_modules(Elfutils REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(NLopt REQUIRED IMPORTED_TARGET nlopt)
pkg_check_modules(HDF5 IMPORTED_TARGET hdf5)
# These go into HTML reports. They come from Debian's packages, or from npm for a conda build.
set(npm $ENV{PROF_TOOLS}/html/node_modules)
find_file(PROF_CHART_JS NAMES chart.umd.min.js chart.min.js chart.umd.js
          PATHS /usr/share/javascript/chart.js ${npm}/chart.js/dist DOC "Chart.js 3 or 4" REQUIRED)
find_file(PROF_D3_JS d3.min.js PATHS /usr/share/nodejs/d3/dist ${npm}/d3/dist DOC "D3 5 to 7" REQUIRED)
find_file(PROF_JQUERY_JS jquery.min.js PATHS /usr/share/javascript/jquery ${npm}/jquery/dist DOC "jQuery 3" REQUIRED)
find_file(PROF_DATATABLES_JS jquery.dataTables.min.js
          PATHS /usr/share/javascript/jquery-datatables ${npm}/datatables.net/js DOC "DataTables 1" REQUIRED)
# The agent must bring no shared library into a rank. Under a sanitizer it may, and fmt is then not compiled anew.
set(PROF_FMT fmt::fmt-header-only)
if(PROF_SANITIZE)
  set(PROF_FMT fmt::fmt)
endif()
find_library(PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8 REQUIRED)

# prof itself needs only the toolkit's headers. FindCUDAToolkit would insist on a compiler, and does not know the
# layouts of conda and pip installs.
set(PROF_CUDA_ROOTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
set(PROF_CUDA_TARGET targets/${CMAKE_SYSTEM_PROCESSOR}-linux)
set(PROF_CUDA_INCLUDE_SUFFIXES include extras/CUPTI/include ${PROF_CUDA_TARGET}/include)
set(PROF_CUDA_LIBRARY_SUFFIXES lib64 lib extras/CUPTI/lib64 ${PROF_CUDA_TARGET}/lib)
add_library(cuda_headers INTERFACE)
find_path(CUDA_DIR_OF_cuda_h cuda.h HINTS ${PROF_CUDA_ROOTS} PATH_SUFFIXES ${PROF_CUDA_INCLUDE_SUFFIXES} REQUIRED)
file(STRINGS ${CUDA_DIR_OF_cuda_h}/cuda.h version_line REGEX "^#define CUDA_VERSION ")
string(REGEX MATCH "[0-9]+" cuda_version "${version_line}")
math(EXPR PROF_CUDA_MAJOR "${cuda_version} / 1000")
math(EXPR PROF_CUDA_MINOR "${cuda_version} % 1000 / 10")
if(cuda_version LESS 12090 OR PROF_CUDA_MAJOR GREATER 13)
  message(FATAL_ERROR "prof builds with CUDA 12.9 or 13.x, but ${CUDA_DIR_OF_cuda_h} has ${PROF_CUDA_MAJOR}.${PROF_CUDA_MINOR}. "
                      "Remove the build folder and set CUDA_HOME to another toolkit, or build with environment.yml.")
endif()
# CUDA 12.9's NVTX lacks the payloads. Another comes first, by a link that shows nothing else of its folder.
find_path(NVTX_DIR nvtx3/nvToolsExtPayload.h HINTS ${PROF_CUDA_ROOTS} $ENV{PROF_TOOLS}/nvtx
          PATH_SUFFIXES ${PROF_CUDA_INCLUDE_SUFFIXES})
if(NOT NVTX_DIR)
  message(FATAL_ERROR "NVTX 3.2 or later was not found. scripts/build installs it; or set NVTX_DIR to its include folder.")
endif()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/nvtx)
file(CREATE_LINK ${NVTX_DIR}/nvtx3 ${PROJECT_BINARY_DIR}/include/nvtx/nvtx3 SYMBOLIC)
target_include_directories(cuda_headers SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/include/nvtx)
foreach(header cuda.h cupti_range_profiler.h crt/host_defines.h)
  string(MAKE_C_IDENTIFIER "CUDA_DIR_OF_${header}" directory)
  find_path(${directory} ${header} HINTS ${PROF_CUDA_ROOTS} PATH_SUFFIXES ${PROF_CUDA_INCLUDE_SUFFIXES} REQUIRED)
  target_include_directories(cuda_headers SYSTEM INTERFACE ${${directory}})
endforeach()

function(prof_find_cuda_library variable)
  find_library(${variable} NAMES ${ARGN} HINTS ${PROF_CUDA_ROOTS} PATH_SUFFIXES ${PROF_CUDA_LIBRARY_SUFFIXES})
endfunction()
prof_find_cuda_library(CUPTI_LIBRARY libcupti.so.${PROF_CUDA_MAJOR})
prof_find_cuda_library(NVPERF_LIBRARY libnvperf_host.so)
prof_find_cuda_library(NVPERF_TARGET_LIBRARY libnvperf_target.so)
prof_find_cuda_library(CUDART_LIBRARY libcudart_static.a)
prof_find_cuda_library(NCCL_LIBRARY libnccl.so.2)
# Full toolkits have the demangler. scripts/install-deps adds it to those that lack it.
find_library(CUFILT_LIBRARY libcufilt.a HINTS ${PROF_CUDA_ROOTS} $ENV{PROF_TOOLS}/cufilt
             PATH_SUFFIXES ${PROF_CUDA_LIBRARY_SUFFIXES})
find_path(CUFILT_INCLUDE_DIR nv_decode.h HINTS $ENV{PROF_TOOLS}/cufilt ${PROF_CUDA_ROOTS}
          PATH_SUFFIXES ${PROF_CUDA_INCLUDE_SUFFIXES})
add_library(cufilt INTERFACE)
if(CUFILT_LIBRARY AND CUFILT_INCLUDE_DIR)
  target_include_directories(cufilt SYSTEM INTERFACE ${CUFILT_INCLUDE_DIR})
  target_link_libraries(cufilt INTERFACE ${CUFILT_LIBRARY})
  target_compile_definitions(cufilt INTERFACE PROF_HAS_CUFILT=1)
else()
  message(WARNING "CUDA's libcufilt.a was not found, so kernels will be named as c++filt names them, not as ncu does.")
  target_compile_definitions(cufilt INTERFACE PROF_HAS_CUFILT=0)
endif()
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${PROF_CUDA_ROOTS} PATH_SUFFIXES ${PROF_CUDA_INCLUDE_SUFFIXES})
find_program(NVCC nvcc HINTS ${PROF_CUDA_ROOTS} PATH_SUFFIXES bin)
if(NCCL_LIBRARY AND NCCL_INCLUDE_DIR)
  add_library(nccl INTERFACE)
  target_include_directories(nccl SYSTEM INTERFACE ${NCCL_INCLUDE_DIR})
  # conda's NCCL needs the newer libstdc++ that lies beside it, which only the loader picks up.
  target_link_libraries(nccl INTERFACE ${NCCL_LIBRARY})
  target_link_options(nccl INTERFACE LINKER:--allow-shlib-undefined)
endif()

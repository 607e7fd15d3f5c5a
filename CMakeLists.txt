cmake_minimum_required(VERSION 3.22)
project(prof VERSION 0.1.0 LANGUAGES C CXX)

option(PROF_WERROR "Treat warnings as errors" OFF)
option(PROF_TESTS "Build the tests, the simulated driver, the examples and the benchmarks" ON)
set(PROF_SANITIZE "" CACHE STRING "The value of -fsanitize=, if any")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")  # Assertions stay on.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The build tree has the layout of an install, so prof finds its agent the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/prof)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers)
# With relative paths in __FILE__, ccache can reuse an object in another copy of the sources.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(PROF_WERROR)
  add_compile_options(-Werror)
endif()
if(PROF_SANITIZE)
  # Optimising would take longer than it saves in the tests.
  add_compile_options(-O0 -fsanitize=${PROF_SANITIZE} -fno-sanitize-recover=all -g1
                      -fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/tests/sanitizer_ignorelist.txt)
  # The tests start thousands of processes. Each would otherwise relocate the checks' data, and scan it for leaks.
  add_compile_options(-ffunction-sections -fdata-sections)
  add_link_options(-fsanitize=${PROF_SANITIZE} -fuse-ld=lld LINKER:--gc-sections
                   $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-no-pie>)
endif()

if(SKBUILD)
  include(cmake/Wheel.cmake)
endif()
include(cmake/Dependencies.cmake)
include(cmake/Helpers.cmake)
add_subdirectory(src)
include(cmake/Install.cmake)
if(PROF_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(NOT PROF_SANITIZE)
    add_subdirectory(examples)
    add_subdirectory(bench)
  endif()
endif()

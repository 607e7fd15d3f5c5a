# The simulated driver and CUPTI, under the real sonames. They are never installed.
file(GLOB driver_sources CONFIGURE_DEPENDS sim/driver_*.cpp)
file(GLOB cupti_sources CONFIGURE_DEPENDS sim/cupti_*.cpp)
add_library(sim_driver SHARED sim/machine.cpp ${driver_sources})
target_link_libraries(sim_driver PUBLIC cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(sim_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
add_library(sim_cupti SHARED ${cupti_sources})
target_link_libraries(sim_cupti PRIVATE sim_driver prof_communicator)
target_link_options(sim_cupti PRIVATE LINKER:-Bsymbolic-functions)  # As the real one, so that two copies stay apart.
set_target_properties(sim_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION ${PROF_CUDA_MAJOR})
set_target_properties(sim_driver sim_cupti PROPERTIES
                      CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sim)
add_library(newer_cupti SHARED sim/newer_cupti.cpp)
set_target_properties(newer_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION ${PROF_CUDA_MAJOR} CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sim/newer)
add_library(file_faults MODULE sim/file_faults.cpp)
target_link_libraries(file_faults PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(file_faults PRIVATE -fno-sanitize=all)
target_link_options(file_faults PRIVATE -fno-sanitize=all)
set_target_properties(file_faults PROPERTIES
                      CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sim)
add_executable(list-metrics sim/list_metrics.cpp)
target_link_libraries(list-metrics PRIVATE cuda_headers ${NVPERF_LIBRARY})
target_compile_options(list-metrics PRIVATE -fno-sanitize=all)
target_link_options(list-metrics PRIVATE -fno-sanitize=all LINKER:--allow-shlib-undefined)
set_target_properties(list-metrics PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(sim_metrics ${PROJECT_BINARY_DIR}/lib/sim/metrics)
file(MAKE_DIRECTORY ${sim_metrics})
add_custom_command(TARGET list-metrics POST_BUILD
                   COMMAND list-metrics ${sim_metrics})
target_compile_definitions(sim_cupti PRIVATE SIM_METRICS_FOLDER="${sim_metrics}")
if(NVCC)
  set(cubin ${PROJECT_BINARY_DIR}/lib/sim/work.cubin)
  add_custom_command(OUTPUT ${cubin} DEPENDS sim/work.cu
                     COMMAND ${NVCC} -cubin -lineinfo -arch=sm_90 -ccbin g++
                             ${CMAKE_CURRENT_SOURCE_DIR}/sim/work.cu -o ${cubin})
  add_custom_target(sim-cubin ALL DEPENDS ${cubin})
endif()
configure_file(sim/on-sim ${PROJECT_BINARY_DIR}/bin/on-sim COPYONLY)

add_library(scenario_gpu STATIC scenario/driver.cpp scenario/exchange.cpp scenario/gpu.cpp scenario/kernels.cpp)
target_link_libraries(scenario_gpu PUBLIC prof_communicator prof_launcher cuda_headers ${CMAKE_DL_LIBS})
add_executable(scenario scenario/main.cpp scenario/graphs.cpp scenario/mock_nccl.cpp scenario/oddities.cpp
                        scenario/scratch.cpp scenario/script.cpp)
target_link_libraries(scenario PRIVATE scenario_gpu)

if(PROF_SANITIZE MATCHES undefined)
  # NVTX's own headers call their hooks through pointers of stand-in types.
  target_compile_options(scenario PRIVATE -fno-sanitize=function)
endif()

# With debug information and link-time optimisation, for the call-stack filters.
add_executable(call-stacks stacks/call_stacks.cpp stacks/halo.cpp)
target_compile_options(call-stacks PRIVATE -g -fno-optimize-sibling-calls)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_target_properties(call-stacks PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()
target_link_libraries(call-stacks PRIVATE scenario_gpu)

find_package(GTest REQUIRED)
file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit-tests ${unit_sources})
target_link_libraries(unit-tests PRIVATE prof_orchestrator_commands prof_injection prof_cuda_api GTest::gmock GTest::gtest)
target_include_directories(unit-tests PRIVATE unit)
target_compile_definitions(unit-tests PRIVATE PROF_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data"
                                              PROF_TEST_CUBIN="${cubin}"
                                              PROF_DOCS="${PROJECT_SOURCE_DIR}/docs")
target_compile_options(unit-tests PRIVATE -O0)  # What it tests is optimised.
add_test(NAME unit COMMAND unit-tests)

file(GLOB simulation_sources CONFIGURE_DEPENDS simulation/*.cpp)
add_executable(lockstep-simulation ${simulation_sources})
target_link_libraries(lockstep-simulation PRIVATE prof_lifecycle prof_passes)

# Built only where there is a fuzzing engine, but always declared, for the linter.
foreach(reader message head report filter config)
  if(PROF_SANITIZE MATCHES address)
    add_executable(${reader}-fuzzer fuzz/${reader}_fuzzer.cpp)
    target_compile_options(${reader}-fuzzer PRIVATE -fsanitize=fuzzer)
    target_link_options(${reader}-fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${reader}-fuzzer OBJECT EXCLUDE_FROM_ALL fuzz/${reader}_fuzzer.cpp)
  endif()
  target_link_libraries(${reader}-fuzzer PRIVATE prof_lockstep_job prof_passes prof_filter prof_options prof_report_text
                        prof_report_export prof_report_html)
endforeach()
add_executable(message-seeds EXCLUDE_FROM_ALL fuzz/message_seeds.cpp)
target_link_libraries(message-seeds PRIVATE prof_protocol)
if(PROF_SANITIZE MATCHES address)
  add_dependencies(message-fuzzer message-seeds)
  get_directory_property(layers DIRECTORY ${PROJECT_SOURCE_DIR}/src BUILDSYSTEM_TARGETS)
  list(FILTER layers INCLUDE REGEX "^prof_")
  list(FILTER layers EXCLUDE REGEX "^prof_(agent|chips|communicator_network|cuda_api|injection|orchestrator|relay)")
  # -fsanitize=fuzzer-no-link does the same, but Clang would then refuse the precompiled headers.
  foreach(fuzzed ${layers})
    target_compile_options(${fuzzed} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp
                           -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/sanitizer_ignorelist.txt)
  endforeach()
elseif(PROF_SANITIZE MATCHES thread)
  # They share nothing between threads.
  set_target_properties(unit-tests lockstep-simulation PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

if(PROF_SANITIZE)
  # Every prof of every test builds its parser and reads the sections.
  foreach(layer prof_options prof_metrics)
    target_compile_options(${layer} PRIVATE -O1)
    set_target_properties(${layer} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  endforeach()
endif()

if(NVCC AND CUDART_LIBRARY AND NOT PROF_SANITIZE)
  prof_cuda_program(known-kernels SOURCES gpu/known_kernels.cpp KERNELS gpu/kernels.cu)
  target_compile_options(known-kernels PRIVATE -g)
  prof_cuda_program(planted KERNELS gpu/planted.cu FROM 90)
  prof_cuda_program(replay-cases KERNELS gpu/replay_cases.cu FROM 90)
  if(TARGET nccl)
    prof_cuda_program(nccl-cases SOURCES gpu/nccl_cases.cpp KERNELS gpu/kernels.cu LINKS nccl prof_launcher)
  endif()
endif()

# With these, an install can run its own GPU tests: see scripts/gpu-test.
install(TARGETS scenario call-stacks COMPONENT gpu-tests EXCLUDE_FROM_ALL)
install(DIRECTORY e2e gpu stacks DESTINATION share/prof/tests COMPONENT gpu-tests EXCLUDE_FROM_ALL
        FILES_MATCHING PATTERN "*.py" PATTERN "nvshmem_*.cu" PATTERN planted.cu PATTERN __pycache__ EXCLUDE)
install(DIRECTORY data DESTINATION share/prof/tests COMPONENT gpu-tests EXCLUDE_FROM_ALL)
install(FILES conftest.py harness.py DESTINATION share/prof/tests COMPONENT gpu-tests EXCLUDE_FROM_ALL)
install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/gpu-test DESTINATION bin COMPONENT gpu-tests EXCLUDE_FROM_ALL)

# The simulated driver and CUPTI, under the real sonames. They are never installed.
file(GLOB driver_sources CONFIGURE_DEPENDS sim/driver_*.cpp)
file(GLOB cupti_sources CONFIGURE_DEPENDS sim/cupti_*.cpp)
add_library(sim_driver SHARED sim/machine.cpp ${driver_sources})
target_link_libraries(sim_driver PUBLIC cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(sim_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
add_library(sim_cupti SHARED ${cupti_sources})
target_link_libraries(sim_cupti PRIVATE sim_driver prof_communicator)
set_target_properties(sim_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION ${PROF_CUDA_MAJOR})
set_target_properties(sim_driver sim_cupti PROPERTIES
                      CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sim)
configure_file(sim/on-sim ${PROJECT_BINARY_DIR}/bin/on-sim COPYONLY)

file(GLOB scenario_sources CONFIGURE_DEPENDS scenario/*.cpp)
add_executable(scenario ${scenario_sources})
target_link_libraries(scenario PRIVATE prof_communicator cuda_headers ${CMAKE_DL_LIBS})

if(PROF_SANITIZE MATCHES undefined)
  # NVTX's own headers call their hooks through pointers of stand-in types.
  target_compile_options(scenario PRIVATE -fno-sanitize=function)
endif()

find_package(GTest REQUIRED)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit-tests ${unit_sources})
target_link_libraries(unit-tests PRIVATE prof_orchestrator prof_injection GTest::gmock GTest::gtest_main)
target_compile_definitions(unit-tests PRIVATE PROF_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
add_test(NAME unit COMMAND unit-tests)

file(GLOB simulation_sources CONFIGURE_DEPENDS simulation/*.cpp)
add_executable(lockstep-simulation ${simulation_sources})
target_link_libraries(lockstep-simulation PRIVATE prof_lockstep)

# Always compiled, so that they cannot rot; linked only where there is a fuzzing engine.
foreach(reader message report)
  if(PROF_SANITIZE MATCHES fuzzer)
    add_executable(${reader}-fuzzer fuzz/${reader}_fuzzer.cpp)
    target_link_options(${reader}-fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${reader}-fuzzer OBJECT fuzz/${reader}_fuzzer.cpp)
  endif()
  target_link_libraries(${reader}-fuzzer PRIVATE prof_lockstep prof_report)
endforeach()
add_executable(message-seeds fuzz/message_seeds.cpp)
target_link_libraries(message-seeds PRIVATE prof_model)

if(NVCC AND CUDART_LIBRARY AND NOT PROF_SANITIZE)
  prof_cuda_program(known-kernels SOURCES gpu/known_kernels.cpp KERNELS gpu/kernels.cu)
  if(TARGET nccl)
    prof_cuda_program(nccl-cases SOURCES gpu/nccl_cases.cpp KERNELS gpu/kernels.cu LINKS nccl prof_model)
  endif()
endif()

# With these, an install can run its own GPU tests: see scripts/gpu-test.
install(TARGETS scenario COMPONENT gpu-tests EXCLUDE_FROM_ALL)
install(DIRECTORY e2e gpu DESTINATION share/prof/tests COMPONENT gpu-tests EXCLUDE_FROM_ALL
        FILES_MATCHING PATTERN "*.py" PATTERN __pycache__ EXCLUDE)
install(FILES conftest.py harness.py DESTINATION share/prof/tests COMPONENT gpu-tests EXCLUDE_FROM_ALL)
install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/gpu-test DESTINATION bin COMPONENT gpu-tests EXCLUDE_FROM_ALL)

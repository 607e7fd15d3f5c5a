if(NVCC AND CUDART_LIBRARY)
  prof_cuda_program(launch-cost SOURCES launch_cost.cpp KERNELS ../tests/gpu/kernels.cu)
endif()
install(PROGRAMS batching.py snapshot.py unselected_launch.py DESTINATION share/prof/bench COMPONENT gpu-tests EXCLUDE_FROM_ALL)

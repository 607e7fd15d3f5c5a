# All that the build needs, with no root:
#
#   conda env create --file environment.yml && conda activate prof && scripts/build
#
# The install carries the CUPTI of this cuda-version. For a driver older than 580, set it to 12.9: see docs/installing.md.
name: prof
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.1
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - cuda-cudart-static
  - cuda-cupti-dev
  - cuda-cuxxfilt
  - cuda-nvtx-dev
  - cuda-profiler-api
  - nccl
  - gxx=14
  - sysroot_linux-64=2.28 # So that the result also runs on RHEL 8.
  - cmake
  - ninja
  - pkg-config
  - nodejs # Fetches the web page's JavaScript libraries, which conda-forge lacks.
  - zeromq
  - cppzmq
  - libsodium
  - fmt
  - spdlog>=1.12 # Older ones do not compile with the newest fmt.
  - cli11
  - utfcpp
  - eigen
  - nlopt
  - libsqlite
  - pcre2
  - elfutils
  - zlib # These three for the pkg-config file of elfutils.
  - liblzma-devel
  - zstd
  - msgpack-cxx
  - nlohmann_json
  - hdf5
  - gtest
  - gmock
  - openmpi

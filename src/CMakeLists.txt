file(GLOB section_files CONFIGURE_DEPENDS metrics/sections/*.json)
prof_embed(section_files.inc ${section_files})
prof_embed(registry.inc ${CMAKE_CURRENT_SOURCE_DIR}/metrics/registry.json)
prof_embed(completion.inc ${CMAKE_CURRENT_SOURCE_DIR}/options/completion.bash)
prof_embed(formats.inc ${CMAKE_CURRENT_SOURCE_DIR}/report/format1.sql ${CMAKE_CURRENT_SOURCE_DIR}/report/format2.sql)
prof_embed(digest.inc ${CMAKE_CURRENT_SOURCE_DIR}/injection/digest.ptx)
prof_embed(schema.inc ${CMAKE_CURRENT_SOURCE_DIR}/report/schema.sql)

prof_layer(model LINKS nlohmann_json::nlohmann_json)
prof_layer(filter USES model LINKS ${PCRE2_LIBRARY})
prof_layer(chips USES model LINKS cuda_headers ${CMAKE_DL_LIBS})
get_filename_component(cupti_directory "${CUPTI_LIBRARY}" DIRECTORY)
target_compile_definitions(prof_chips PRIVATE PROF_BUILD_CUPTI_DIRECTORY="${cupti_directory}")
prof_layer(options USES model EXCEPT options/write_manuals.cpp)
target_compile_definitions(prof_options PUBLIC PROF_VERSION="${PROJECT_VERSION}")
prof_layer(code USES model)
prof_layer(lockstep USES model)
prof_layer(metrics USES model)
prof_layer(report USES model metrics code LINKS SQLite::SQLite3)

# The agent links the communicator without its network half.
set(network communicator/keys.cpp communicator/rendezvous.cpp communicator/tcp.cpp)
prof_layer(communicator USES model EXCEPT ${network})
add_library(prof_network STATIC ${network})
target_link_libraries(prof_network PUBLIC prof_communicator PkgConfig::ZeroMQ)

set(entry_points injection/entry.cpp injection/nvtx_hooks.cpp)
prof_layer(injection USES model filter lockstep communicator chips code
           EXCEPT ${entry_points} injection/gpu_check.cpp injection/symbols.cpp)
target_compile_definitions(prof_injection PUBLIC NVTX_NO_IMPL)
add_library(prof_agent MODULE ${entry_points})
target_link_libraries(prof_agent PRIVATE prof_injection)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/injection/exports.map)
target_link_options(prof_agent PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
if(NOT PROF_SANITIZE)
  target_link_options(prof_agent PRIVATE -static-libstdc++ LINKER:-z,defs)
endif()
set_target_properties(prof_agent PROPERTIES LINK_DEPENDS ${exports})

add_library(prof_symbols MODULE injection/symbols.cpp)
target_include_directories(prof_symbols PRIVATE ${PROJECT_BINARY_DIR}/include/injection)
target_link_libraries(prof_symbols PRIVATE PkgConfig::Elfutils)
target_link_options(prof_symbols PRIVATE LINKER:--disable-new-dtags LINKER:--exclude-libs,ALL)
if(NOT PROF_SANITIZE)
  target_link_options(prof_symbols PRIVATE -static-libstdc++)
endif()
set_target_properties(prof_symbols PROPERTIES INSTALL_RPATH "$ORIGIN/bundled")

add_executable(gpu-check injection/gpu_check.cpp)
target_link_libraries(gpu-check PRIVATE prof_injection)
set_target_properties(gpu-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

prof_layer(orchestrator USES model filter lockstep metrics chips options report network
           EXCEPT orchestrator/main.cpp)
add_executable(prof orchestrator/main.cpp)
target_link_libraries(prof PRIVATE prof_orchestrator)
add_dependencies(prof prof_agent prof_symbols gpu-check)

# The man page and the completion script are written from the table of options.
add_executable(write-manuals options/write_manuals.cpp)
target_link_libraries(write-manuals PRIVATE prof_options)
set_target_properties(write-manuals PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
if(NOT PROF_SANITIZE)
  set(manuals share/man/man1/prof.1 share/bash-completion/completions/prof)
  foreach(manual ${manuals})
    get_filename_component(folder ${manual} DIRECTORY)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    install(FILES ${PROJECT_BINARY_DIR}/${manual} DESTINATION ${folder})
  endforeach()
  add_custom_command(TARGET write-manuals POST_BUILD COMMAND write-manuals ${manuals}
                     WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

# An install carries the libraries that a compute node may lack. An old-style RPATH also finds their own needs there.
target_link_options(prof PRIVATE LINKER:--disable-new-dtags)
set_target_properties(prof PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/prof/bundled")
install(TARGETS prof_agent gpu-check DESTINATION lib/prof)
install(TARGETS prof RUNTIME_DEPENDENCY_SET prof_libraries)
install(TARGETS prof_symbols RUNTIME_DEPENDENCY_SET prof_libraries DESTINATION lib/prof)
install(RUNTIME_DEPENDENCY_SET prof_libraries
        PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\\+\\+)\\.so"
        LIBRARY DESTINATION lib/prof/bundled)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/scripts/slurm DESTINATION share/prof USE_SOURCE_PERMISSIONS)

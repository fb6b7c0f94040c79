file(GLOB frit_mesa_sources CONFIGURE_DEPENDS *.cpp)
add_executable(frit-mesa ${frit_mesa_sources})
frit_unity(frit-mesa)
target_include_directories(frit-mesa PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(frit-mesa PRIVATE frit fmt::fmt-header-only)
# LLVM brings a newer C++ library than the system's, and must find no other one loaded.
# The archives are named, since a sanitizer's must go on exporting malloc and free.
target_link_options(frit-mesa PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed
                    LINKER:--exclude-libs,libstdc++.a:libgcc.a:libgcc_eh.a)
# See ir3.cpp.
target_link_options(frit-mesa PRIVATE LINKER:--export-dynamic-symbol=ir3_cf)

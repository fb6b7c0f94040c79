foreach(name call_overhead fma_peak)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE frit::frit)
endforeach()

foreach(name call_overhead flood_speed fma_peak memory_peak solver_speed)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE frit::sim)
endforeach()

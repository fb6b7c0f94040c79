file(GLOB frit_sim_sources CONFIGURE_DEPENDS *.cpp)
add_library(frit_sim STATIC ${frit_sim_sources})
add_library(frit::sim ALIAS frit_sim)
target_link_libraries(frit_sim PUBLIC frit PRIVATE fmt::fmt)

# cmake -DNM=... -DARCHIVE=... -DHEADERS=a,b -DOUTPUT=... -P exports.cmake
#
# Writes a linker version script that exports those functions of a static library which the headers
# declare, and the type information of their classes. Choosing at link time lets the static and the
# shared library have one set of objects.
cmake_minimum_required(VERSION 3.25)

# A name's mangled form has the length of each part before it.
function(mangle result name)
  string(REPLACE "::" ";" parts ${name})
  set(mangled "")
  foreach(part ${parts})
    string(LENGTH ${part} length)
    string(APPEND mangled ${length}${part})
  endforeach()
  set(${result} ${mangled} PARENT_SCOPE)
endfunction()

# The headers are formatted, so a namespace's own declarations are the lines with no indent.
string(REPLACE "," ";" headers ${HEADERS})
set(patterns "^frit_")
foreach(header ${headers})
  file(READ ${header} text)
  string(REGEX REPLACE "[][;]" "" text "${text}")
  # A namespace around one forward declaration ends with no comment.
  string(REGEX REPLACE "\nnamespace [a-z]+ {\n[^\n]*\n}[^\n]*" "" text "${text}")
  string(REGEX MATCHALL "\n[a-zA-Z}][^\n]*" lines "${text}")
  set(scopes "")
  foreach(line ${lines})
    list(JOIN scopes "::" scope)
    if(line MATCHES "^\nnamespace ([a-z_:]+) {")
      list(APPEND scopes ${CMAKE_MATCH_1})
    elseif(line MATCHES "^\n} +// namespace")
      list(POP_BACK scopes)
    elseif(scope STREQUAL "")
      continue()
    elseif(line MATCHES "^\n(class|struct) ([A-Za-z]+).*{")
      mangle(name ${scope}::${CMAKE_MATCH_2})
      list(APPEND patterns "^_Z(NK?[RO]?${name}|T[ISV]N${name}E$)")
    elseif(line MATCHES "^\n[^(=]* operator[^(]+\\(")
      mangle(name ${scope})
      list(APPEND patterns "^_ZN${name}[a-z][a-zA-Z]E")
    elseif(line MATCHES "^\n[^(=]* ([a-z0-9_]+)\\(")
      mangle(name ${scope}::${CMAKE_MATCH_1})
      list(APPEND patterns "^_ZN${name}[EB]")
    endif()
  endforeach()
endforeach()
list(REMOVE_DUPLICATES patterns)

execute_process(COMMAND ${NM} --defined-only --extern-only --format=posix ${ARCHIVE}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
# Weak functions are inline ones, of which each program has its own copy.
string(REGEX MATCHALL "\n(_ZNK?[RO]?4frit[^ ]+ T|frit_[^ ]+ T|_ZT[ISV]N4frit[^ ]+ )" symbols "${listing}")
list(TRANSFORM symbols REPLACE "^\n| T?$" "")
list(REMOVE_DUPLICATES symbols)
# Some internal functions overload a public name, or belong to a public class's private state.
list(FILTER symbols EXCLUDE REGEX "5State|(NS_|NS0_|4frit)(2ir|3api|7runtime|6device|4onnx|4plan)")

set(exported "")
foreach(pattern ${patterns})
  set(matching ${symbols})
  list(FILTER matching INCLUDE REGEX "${pattern}")
  list(APPEND exported ${matching})
endforeach()
list(REMOVE_DUPLICATES exported)
list(JOIN exported ";\n    " names)
file(WRITE ${OUTPUT} "{\n  global:\n    ${names};\n  local: *;\n};\n")

# Gathers the public headers in the build folder, and stamps them with their hash. They are those of apps/sdk, those
# listed here, and whatever these include. Only the plugin loader reads the stamp, so a new one rebuilds nothing else.
set(REGRAFT_PUBLIC_INCLUDE_DIR ${PROJECT_BINARY_DIR}/public)

block(PROPAGATE REGRAFT_PUBLIC_HEADERS)
  set(pending plugin.h gtest.h apps/driver/optimize.h apps/driver/stats/print.h core/deferred.h core/infer.h core/schema/schema.h core/text/text.h
              core/verify.h io/formats.h patterns/diff.h)
  list(APPEND pending core/conditional/listing.h core/conditional/schedule.h core/conditional/tags.h)
  set(REGRAFT_PUBLIC_HEADERS stamp.h)
  set(hashes "")
  while(pending)
    list(POP_FRONT pending header)
    if(header IN_LIST REGRAFT_PUBLIC_HEADERS)
      continue()
    endif()
    list(APPEND REGRAFT_PUBLIC_HEADERS ${header})
    set(source ${PROJECT_SOURCE_DIR}/${header})
    if(NOT header MATCHES "/")
      set(source ${PROJECT_SOURCE_DIR}/apps/sdk/${header})
    endif()
    set(link ${REGRAFT_PUBLIC_INCLUDE_DIR}/regraft/${header})
    cmake_path(GET link PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    file(CREATE_LINK ${source} ${link} SYMBOLIC)

    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(SHA256 ${source} hash)
    string(APPEND hashes ${hash})
    file(STRINGS ${source} included REGEX "^#include \"regraft/")
    list(TRANSFORM included REPLACE "^#include \"regraft/([^\"]+)\".*" "\\1")
    list(APPEND pending ${included})
  endwhile()

  string(SHA256 headers_hash ${hashes})
  string(SUBSTRING ${headers_hash} 0 12 headers_hash)
  configure_file(apps/sdk/stamp.h.in ${REGRAFT_PUBLIC_INCLUDE_DIR}/regraft/stamp.h @ONLY)
endblock()

set_property(SOURCE apps/driver/native_plugin.cpp PROPERTY INCLUDE_DIRECTORIES ${REGRAFT_PUBLIC_INCLUDE_DIR})

# Compiles the rule files under `folder` into `target`, as regraft::embedded_rule_files().
function(regraft_embed_rules target folder)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.rules)
  set(entries "")
  foreach(file IN LISTS files)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${file})
    file(READ ${folder}/${file} text)
    string(APPEND entries "      {\"${file}\", R\"rules(${text})rules\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT embedded_rules.cpp @ONLY CONTENT [[
#include "regraft/passes/embedded_rules.h"

std::span<const regraft::RuleFile> regraft::embedded_rule_files() {
  static constexpr RuleFile kFiles[] = {
@entries@  };
  return kFiles;
}
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_rules.cpp)
endfunction()

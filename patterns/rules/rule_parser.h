#pragma once

#include "regraft/core/text/lexer.h"
#include "regraft/patterns/rules.h"

namespace regraft::rules {

// A pattern and its guards, and a replacement if `replace_word` is given and follows.
void parse_parts(Lexer& lexer, Rule& rule, std::string_view replace_word = {});

}  // namespace regraft::rules

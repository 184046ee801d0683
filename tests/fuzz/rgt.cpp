// The text form. What is printed must read back.
#include "harness.h"
#include "regraft/core/text/text.h"

void regraft::fuzz::test(std::string_view input) {
  const std::string printed = print_model(parse_model(input));
  try {
    parse_model(printed);
  } catch (const Error& error) {
    throw std::logic_error(str("the printed model does not read back: {}", error.what()));
  }
}

bool regraft::fuzz::mutate(std::string& input, Random& random) { return mutate_text(input, random); }

// OpenVINO IR. An input is the .xml, a zero byte, and the .bin.
#include <algorithm>

#include "harness.h"
#include "regraft/core/text/text.h"
#include "regraft/io/formats.h"

void regraft::fuzz::test(std::string_view input) {
  const size_t end = std::min(input.find('\0'), input.size());
  scratch_file("model.bin", input.substr(std::min(end + 1, input.size())));
  print_model(read_model(scratch_file("model.xml", input.substr(0, end))), {.max_elements = 64});
}

bool regraft::fuzz::mutate(std::string& input, Random& random) {
  const size_t end = std::min(input.find('\0'), input.size());
  if (const size_t words = (input.size() - end) / sizeof(int64_t); words > 1 && random() % 5 == 0) {
    const int64_t number = awkward_number(random);
    input.replace(end + 1 + random() % (words - 1) * sizeof number, sizeof number,
                  reinterpret_cast<const char*>(&number), sizeof number);
    return true;
  }
  std::string text = input.substr(0, end);
  if (!mutate_text(text, random)) return false;
  input.replace(0, end, text);
  return true;
}

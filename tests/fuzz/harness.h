#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>

#include "regraft/core/error.h"

// What the fuzzers share. Bad input may only throw regraft::Error: any other exception is a finding.
namespace regraft::fuzz {

using Random = std::minstd_rand;

// Each fuzzer defines these two.
void test(std::string_view input);
// False leaves the input to libFuzzer's own mutations, which know no structure.
bool mutate(std::string& input, Random& random);

// Writes a file in a folder of this process's own, and returns its path.
std::string scratch_file(std::string_view name, std::string_view contents);

// A small number, or one at the edge of some type.
int64_t awkward_number(Random& random);
// Changes a number, a word or a line, and leaves the syntax around it.
bool mutate_text(std::string& text, Random& random);

template <class Action>
bool succeeds(const Action& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace regraft::fuzz

#include "harness.h"

#include <cctype>
#include <filesystem>
#include <fstream>
#include <limits>

#include <unistd.h>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size,
                                   size_t capacity);  // NOLINT(readability-identifier-naming)

namespace regraft::fuzz {
namespace {

struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directories(path); }
  ~ScratchFolder() {
    std::error_code error;
    std::filesystem::remove_all(path, error);
  }

  std::filesystem::path path = std::filesystem::temp_directory_path() / str("regraft-fuzz-{}", getpid());
};

// The first run of characters of one kind from a random place on. It may be empty.
template <class Belongs>
std::string_view some_run(std::string_view text, Random& random, const Belongs& belongs) {
  size_t begin = random() % text.size();
  while (begin < text.size() && !belongs(text[begin])) ++begin;
  size_t end = begin;
  while (begin > 0 && belongs(text[begin - 1])) --begin;
  while (end < text.size() && belongs(text[end])) ++end;
  return text.substr(begin, end - begin);
}

}  // namespace

std::string scratch_file(std::string_view name, std::string_view contents) {
  static const ScratchFolder folder;
  const std::filesystem::path path = folder.path / name;
  // Cutting a file short makes some file systems flush it.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

int64_t awkward_number(Random& random) {
  if (random() % 3 != 0) return static_cast<int64_t>(random() % 14) - 4;
  constexpr int kBits[] = {7, 8, 16, 24, 31, 32, 33, 62, 63};
  const uint64_t edge = (uint64_t{1} << kBits[random() % std::size(kBits)]) - random() % 2;
  return static_cast<int64_t>(random() % 3 == 0 ? -edge : edge);
}

bool mutate_text(std::string& text, Random& random) {
  if (text.empty()) return false;
  const auto number = [&] {
    return some_run(text, random, [](unsigned char c) { return std::isdigit(c) || c == '-'; });
  };
  const auto word = [&] { return some_run(text, random, [](unsigned char c) { return std::isalnum(c) || c == '_'; }); };
  const auto item = [&] {
    return some_run(text, random, [](char c) { return !std::string_view(",()[]{}\"\n").contains(c); });
  };
  const auto line = [&] { return some_run(text, random, [](char c) { return c != '\n'; }); };
  const auto replace = [&](std::string_view part, const std::string& other) {
    text.replace(part.data() - text.data(), part.size(), other);
  };
  switch (random() % 10) {
    case 0: replace(word(), std::string(word())); break;
    case 1: replace(item(), std::string(item())); break;
    case 2: replace(item(), ""); break;
    case 3: replace(item().substr(0, 0), str("{},", item())); break;
    case 4: replace(line(), ""); break;
    case 5: replace(line().substr(0, 0), str("{}\n", line())); break;
    default: replace(number(), std::to_string(awkward_number(random)));
  }
  return true;
}

}  // namespace regraft::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  regraft::fuzz::succeeds([&] { regraft::fuzz::test({reinterpret_cast<const char*>(data), size}); });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  regraft::fuzz::Random random(seed);
  std::string input(reinterpret_cast<char*>(data), size);
  if (random() % 4 == 0 || !regraft::fuzz::mutate(input, random)) return LLVMFuzzerMutate(data, size, capacity);
  return input.copy(reinterpret_cast<char*>(data), capacity);
}
// NOLINTEND(readability-identifier-naming)

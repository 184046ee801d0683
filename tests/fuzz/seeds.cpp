// fuzz_seeds CORPUS FOLDER...: fills a folder of CORPUS for each fuzzer, from the small files in and under the FOLDERs.
// The graphs of golden cases are written in every format that holds them.
#include <filesystem>
#include <fstream>
#include <map>
#include <ranges>
#include <span>

#include "regraft/apps/driver/golden_file.h"
#include "regraft/core/error.h"
#include "regraft/core/text/text.h"
#include "regraft/io/input_file.h"
#include "regraft/io/tensors/files.h"

namespace regraft {
namespace {

namespace fs = std::filesystem;

std::string contents(const fs::path& path) { return fs::exists(path) ? read_whole_file(path) : ""; }

class Corpus {
 public:
  explicit Corpus(fs::path folder) : folder_(std::move(folder)) { fs::create_directories(folder_); }

  void add_file(fs::path path) {
    static const std::map<fs::path, std::string> fuzzers = {
        {".onnx", "onnx"}, {".rgt", "rgt"}, {".npy", "tensors"}, {".npz", "tensors"}, {".pb", "tensors"}};
    const std::string text = contents(path);
    if (const auto fuzzer = fuzzers.find(path.extension()); fuzzer != fuzzers.end()) add(fuzzer->second, text);
    if (path.extension() == ".rules") add_rules(text);
    if (path.extension() == ".golden") {
      for (const GoldenCase& test : parse_golden_file(text, path)) add_graph(test.input.text);
    }
    if (path.extension() == ".xml") add("ir", text + '\0' + contents(path.replace_extension(".bin")));
  }

  void add_tensors() {
    std::vector<NamedData> values{{"text", Tensor::from_strings({2, 1}, {"a", "\u00e9t\u00e9"})},
                                  {"list", Sequence{ElementType::Bool, {Tensor::scalar(true)}}, true}};
    for (auto type = ElementType::F32; is_known(type); type = static_cast<ElementType>(static_cast<int>(type) + 1)) {
      if (type == ElementType::String) continue;
      values.push_back({"x", Tensor::from_bytes(type, {2, 4}, std::vector(byte_size_of(type, Ints{8}), std::byte{1}))});
    }
    for (const NamedData& value : values) {
      for (const char* name : {"seed.npy", "seed.npz", "seed.pb"})
        add_written(name, [&](const fs::path& path) { write_tensors(path, {&value, 1}); });
    }
  }

 private:
  template <class Write>
  void add_written(const char* name, const Write& write) {
    try {
      write(folder_ / name);
      add_file(folder_ / name);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the format cannot hold it
    }
  }

  void add(const std::string& fuzzer, std::string_view input) {
    constexpr size_t kLargest = 16 << 10;
    if (input.size() > kLargest) return;
    fs::create_directories(folder_ / fuzzer);
    std::ofstream(folder_ / fuzzer / str("seed-{}", std::hash<std::string_view>()(input)), std::ios::binary) << input;
  }

  void add_rules(std::string_view text) {
    for (const auto paragraph : std::views::split(text, std::string_view("\n\n")))
      add("rules", std::string_view(paragraph));
  }

  void add_graph(std::string_view text) {
    add("rgt", text);
    for (const char* name : {"seed.onnx", "seed.xml"})
      add_written(name, [&](const fs::path& path) { write_model(parse_model(text), path); });
  }

  fs::path folder_;
};

}  // namespace
}  // namespace regraft

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  regraft::Corpus corpus(arguments[1]);
  corpus.add_tensors();
  for (const char* folder : std::span(arguments, count).subspan(2)) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      try {
        if (entry.is_regular_file() && entry.file_size() < (1 << 20)) corpus.add_file(entry.path());
      } catch (const regraft::Error&) {  // NOLINT(bugprone-empty-catch): tests leave bad files on purpose
      }
    }
  }
}

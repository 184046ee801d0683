#include "regraft/apps/driver/golden.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <set>

#include "regraft/apps/driver/agreement.h"
#include "regraft/apps/driver/golden_file.h"
#include "regraft/core/error.h"
#include "regraft/core/mapped_file.h"
#include "regraft/core/text/text.h"
#include "regraft/passes/manager.h"
#include "regraft/patterns/diff.h"

namespace regraft {
namespace {

using Status = GoldenResult::Status;

Format target_of(const GoldenCase& test) {
  if (test.settings.target) return *test.settings.target;
  const std::string& file = test.expected_file.empty() ? test.settings.input_file : test.expected_file;
  return file.empty() ? Format::Text : format_of(file);
}

// What a file called `name` would give back.
Model written_and_read(const Model& model, const std::filesystem::path& name) {
  struct Scratch {
    std::string folder = std::filesystem::temp_directory_path() / "regraft-XXXXXX";
    Scratch() { require(mkdtemp(folder.data()), "cannot make {}", folder); }
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch() {
      std::error_code ignored;
      std::filesystem::remove_all(folder, ignored);
    }
  } const scratch;
  const std::string path = scratch.folder / name.filename();
  write_model(model, path);
  return read_model(path);
}

class CaseRun {
 public:
  // Throws an Error if the case is malformed or its result is wrong. No update gets past that.
  CaseRun(const GoldenCase& test, const std::string& path, const PluginScope& plugins)
      : test_(test),
        path_(path),
        original_(test.settings.input_file.empty() ? parse_model(test.input.text, path, test.input.line)
                                                   : read_model(test.settings.input_file)),
        result_(fitted_to(clone(original_), target_of(test))) {
    const auto target = target_for(result_, target_of(test));
    const auto note = [&](const RewriteEvent& event) {
      if (event.patch_number == 0) reasons_.emplace(event.reason);
    };
    PassManager(test.settings.pipeline, plugins.registry())
        .run(*result_.graph, *target, {.verify_each = true, .on_event = note});
    plugins.declare_ops(result_);
    is_changed_ = !differences(original_, result_).empty();
    if (!test.expected_file.empty()) reread_ = written_and_read(result_, test.expected_file);
    if ((!is_changed_ && !reread_) || !test.settings.evaluate) return;
    const Assuming assuming(*original_.graph, test.settings.pipeline.assumptions);
    if (const auto fault = find_disagreement(*original_.graph, *(reread_ ? *reread_ : result_).graph)) {
      fail("{}\nThe result is:\n{}", *fault, print_model(result_));
    }
  }

  std::optional<std::string> mismatch() const {
    if (test_.expects_no_change) {
      if (is_changed_) return str("it was expected to stay unchanged, but became:\n{}", print_model(result_));
      const auto has_reason = [&](const std::string& reason) { return reason.contains(test_.expected_reason); };
      if (test_.expected_reason.empty() || std::ranges::any_of(reasons_, has_reason)) return std::nullopt;
      return str("no rewrite gave the reason '{}'. They said:\n{}", test_.expected_reason, join(reasons_, "\n"));
    }
    if (!test_.expected_graph && !reread_)
      return str("it has no expectation; --update writes this one:\n{}", expectation());
    Strings found;
    try {
      found = reread_
                  ? differences(read_model(test_.expected_file), *reread_)
                  : differences(parse_model(test_.expected_graph->text, path_, test_.expected_graph->line), result_);
    } catch (const Error& error) {
      return error.what();
    }
    if (found.empty()) return std::nullopt;
    return str("the result differs from what is expected:\n{}\nThe result is:\n{}{}", join(found, "\n"),
               print_model(result_), is_changed_ ? "" : join(reasons_, "\n"));
  }

  void write_expected_file() const { write_model(result_, test_.expected_file, {.source = test_.settings.input_file}); }

  std::string expectation() const {
    if (is_changed_) return "--- expect\n" + print_model(result_);
    return reasons_.size() == 1 ? str("--- expect unchanged: {}\n", *reasons_.begin()) : "--- expect unchanged\n";
  }

 private:
  const GoldenCase& test_;
  const std::string& path_;
  Model original_;
  Model result_;
  // The result as it comes back from the format of the expected file, if there is one.
  std::optional<Model> reread_;
  std::set<std::string> reasons_;
  bool is_changed_ = false;
};

std::vector<GoldenResult> run_cases(std::string_view text, const std::string& path, const GoldenOptions& options) {
  std::vector<GoldenResult> results;
  std::string updated;
  const char* copied_to = text.data();
  const std::string_view line_end = text.contains("\r\n") ? "\r\n" : "\n";
  for (const GoldenCase& test : parse_golden_file(text, path)) {
    GoldenResult& result = results.emplace_back(str("{}:{}: {}", path, test.line, test.title));
    try {
      const PluginScope plugins(load_plugins(test.settings.pipeline.plugins, options.plugins));
      const CaseRun run(test, path, plugins);
      const auto mismatch = run.mismatch();
      if (!mismatch) continue;
      require(options.update, "{}", *mismatch);
      result.status = Status::Updated;
      if (!test.expected_file.empty()) {
        run.write_expected_file();
        continue;
      }
      updated.append(copied_to, test.expectation.data());
      if (!updated.ends_with('\n')) updated += line_end;
      const std::string expectation = run.expectation();
      updated.append_range(std::views::split(expectation, '\n') | std::views::join_with(line_end));
      copied_to = std::to_address(test.expectation.end());
    } catch (const std::exception& error) {
      result.status = Status::Failed;
      result.fault = error.what();
    }
  }
  if (!updated.empty()) write_text_file(path, updated.append(copied_to, std::to_address(text.end())));
  return results;
}

}  // namespace

std::vector<std::string> find_golden_files(const std::vector<std::string>& paths) {
  namespace fs = std::filesystem;
  Strings files;
  for (const std::string& path : paths) {
    require(fs::exists(path), "{}: there is no such file or folder", path);
    std::set<std::string> found;
    if (fs::is_directory(path)) {
      for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
        if (entry.path().extension() == ".golden") found.insert(entry.path().string());
      }
      require(!found.empty(), "{}: there is no .golden file in this folder", path);
    } else {
      found.insert(path);
    }
    files.append_range(found);
  }
  return files;
}

std::vector<GoldenResult> run_golden_file(const std::string& path, const GoldenOptions& options) {
  try {
    return run_cases(MappedFile::open(path)->bytes(), path, options);
  } catch (const Error& error) {
    return {{path, Status::Failed, error.what()}};
  }
}

}  // namespace regraft

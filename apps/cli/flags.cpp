#include "flags.h"

#include <charconv>

#include "regraft/core/error.h"

namespace regraft::cli {
namespace {

int64_t whole_number(const char* flag, const std::string& text) {
  const auto number = leading_count(text);
  if (!number || !number->second.empty())
    throw UsageError(str("{} takes a whole number, 0 or more, and not '{}'", flag, text));
  return number->first;
}

}  // namespace

CLI::App& add_command(CLI::App& app, Action& chosen, const char* name, const char* summary, Action run) {
  return *app.add_subcommand(name, summary)->callback([&chosen, run = std::move(run)] { chosen = run; });
}

void add_list(CLI::App& command, const char* flag, std::vector<std::string>& list, const char* kind,
              const char* summary) {
  command.add_option(flag, list, summary)->delimiter(',')->allow_extra_args(false)->type_name(kind);
}

void add_plugins(CLI::App& command, std::vector<std::string>& files) {
  command.add_option("--plugin", files, "Load a plugin: .rules, .so or .py; may be repeated")
      ->allow_extra_args(false)
      ->type_name("FILE");
}

void add_names(CLI::App& command, const char* flag, const char* kind, const char* summary,
               const std::function<void(const std::string&)>& take) {
  command.add_option_function<std::string>(flag, take, summary)->type_name(kind)->trigger_on_parse();
}

std::optional<std::pair<int64_t, std::string>> leading_count(const std::string& text) {
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  return error == std::errc() && count >= 0 ? std::optional(std::pair(count, std::string(end))) : std::nullopt;
}

void add_count(CLI::App& command, const char* flag, std::optional<int64_t>& count, const char* summary) {
  const auto take = [flag, &count](const std::string& text) { count = whole_number(flag, text); };
  command.add_option_function<std::string>(flag, take, summary)->type_name("N");
}

void add_size_options(CLI::App& command, Settings& input_shapes, Settings& dims) {
  add_names(command, "--input-shape", "NAME:SIZE,...", "Fix or name an input's sizes: x:1,3,224,224 or x:batch,3,?,?",
            [&](const std::string& text) { input_shapes.push_back({.text = text}); });
  add_names(command, "--dim", "NAME=SIZE,...", "Fix or rename a named dimension: batch=1",
            [&](const std::string& text) { dims.push_back({.text = text}); });
}

void add_feed_options(CLI::App& command, FeedOptions& options) {
  add_names(command, "--feed", "INPUT",
            "Inputs: a .npy, .npz or .pb file, a folder of input_N.pb, NAME=FILE or NAME=VALUE",
            [&](const std::string& text) { options.sources.push_back(text); });
  add_names(command, "--seed", "N", "Seed the inputs that are made up (default 0)",
            [&](const std::string& text) { options.seed = whole_number("--seed", text); });
}

void add_feed_arguments(CLI::App& command, FeedOptions& options) {
  command.add_option_function<Strings>(
      "INPUT", [&](const Strings& all) { options.sources.append_range(all); }, "As --feed");
  add_feed_options(command, options);
  add_size_options(command, options.input_shapes, options.dims);
}

}  // namespace regraft::cli

#include "dump.h"

#include <cstdio>
#include <memory>

#include "regraft/apps/driver/dump.h"
#include "regraft/core/error.h"
#include "regraft/io/formats.h"

namespace regraft::cli {
namespace {

struct DumpArguments {
  std::string input;
  std::string output;
  std::optional<std::string> format;
  std::optional<int64_t> depth;
  std::optional<int64_t> breadth;
  DumpOptions options;
};

DumpOptions options_of(const DumpArguments& arguments) {
  DumpOptions options = arguments.options;
  if (arguments.format) options.format = dump_format_named(*arguments.format);
  if (options.around.empty() && (arguments.depth || arguments.breadth))
    throw UsageError("--depth and --breadth need --around");
  options.reach.depth = arguments.depth.value_or(options.reach.depth);
  options.reach.breadth = arguments.breadth.value_or(options.reach.breadth);
  return options;
}

int dump(const DumpArguments& arguments) {
  const DumpOptions options = options_of(arguments);
  const Model model = read_model(arguments.input);
  if (arguments.output.empty()) {
    const std::string text = dump_model(model, options);
    std::fwrite(text.data(), 1, text.size(), stdout);
  } else {
    write_dump(model, arguments.output, options, arguments.input);
  }
  return 0;
}

}  // namespace

void add_dump_command(CLI::App& app, Action& chosen) {
  const auto given = std::make_shared<DumpArguments>();
  DumpOptions& options = given->options;
  CLI::App& command = add_command(app, chosen, "dump", "Print a model's graph as text, JSON, Graphviz or Mermaid",
                                  [given] { return dump(*given); });
  command.add_option("IN", given->input, "The model")->required();
  command.add_option("--format", given->format, "By default text, or what the file's extension names")
      ->type_name("text|json|dot|mermaid");
  command.add_option("-o,--output", given->output, "Write a file: .txt, .json, .dot or .mmd")->type_name("FILE");
  add_names(command, "--around", "NODE", "Show only what is near this node or value; may be repeated",
            [&](const std::string& name) { options.around.push_back(name); });
  add_count(command, "--depth", given->depth, "How many nodes to go up and down from there (default 2)");
  add_count(command, "--breadth", given->breadth, "The most users or operands to follow at each step (default 12)");
  // Its value is optional, so a model that follows the flag must not be taken for one.
  command.validate_optional_arguments();
  command
      .add_option_function<std::string>(
          "--schedule",
          [&](const std::string& name) { options.schedules = schedules_named(name.empty() ? "both" : name); },
          "Print the order in which the nodes run: eager, lazy, or by default both")
      ->expected(0, 1)
      ->check([](const std::string& word) { return word.contains('.') ? "it is a file" : ""; })
      ->type_name("eager|lazy|both");
  command.add_flag("--constants", options.constants, "Print every element of every constant");
  command.add_flag("--metadata", options.metadata, "Print node names and metadata");
  command.add_flag_callback("--no-types", [&] { options.types = false; }, "Leave out the inferred types");
}

}  // namespace regraft::cli

#include "command_line.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "commands.h"
#include "completion.h"
#include "dump.h"
#include "flags.h"
#include "regraft/core/error.h"
#include "running.h"
#include "verify.h"

namespace regraft::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

// The parsed flags, and the command that they chose.
struct Invocation {
  OptimizeArguments optimize;
  DiffArguments diff;
  MatchArguments match;
  TestArguments test;
  bool markdown = false;
  std::string shell;
  std::vector<std::string> plugins;
  Action run;
};

// CLI11's own message would speak of its templates.
std::string size_in_bytes(const std::string& given) {
  std::string text = given;
  std::string fault = "it does not start with a whole number";
  try {
    if (leading_count(text)) fault = CLI::AsSizeValue(false)(text);
  } catch (const CLI::ValidationError& error) {
    fault = error.what();
  }
  if (fault.empty()) return text;
  throw CLI::ValidationError(
      str("'{}' is not a size: write a whole number of bytes, KB, MB or GB, such as 1536KB", given));
}

void add_edit_options(CLI::App& command, OptimizeArguments& arguments) {
  Edits& edits = arguments.edits;
  const auto into_settings = [](Settings& list) {
    return [&list](const std::string& text) { list.push_back({.text = text}); };
  };
  const auto into_names = [](Strings& list) { return [&list](const std::string& text) { list.push_back(text); }; };
  command.option_defaults()->group("EDITS");
  add_size_options(command, edits.input_shapes, edits.dims);
  add_names(command, "--input-value", "NAME=VALUE", "Make an input constant: sr=16000, ids=[1,2] or mask=mask.npy",
            into_settings(edits.input_values));
  command.add_flag("--freeze-defaults", edits.freeze_defaults, "Make each input that has a default that constant");
  add_names(command, "--inputs", "NAME,...", "Cut the graph so that it starts at these values",
            into_names(edits.inputs));
  add_names(command, "--outputs", "NAME,...", "Cut the graph so that it ends at these values",
            into_names(edits.outputs));
  add_names(command, "--keep", "NAME,...", "Keep these inner values, under their names", into_names(edits.kept));
  add_names(command, "--rename", "OLD=NEW,...", "Rename inputs, outputs or inner values", into_settings(edits.renames));
  add_count(command, "--opset", arguments.opset, "Write this ONNX opset, lowering what it lacks");
  add_list(command, "--forbid", arguments.forbidden_ops, "OP,...", "Lower these ops, or fail naming those that remain");
  command.add_flag("--fp16", edits.fp16,
                   "Store and compute in half precision, but for the interface and range-sensitive ops");
  command.add_flag("--strip-metadata", edits.strip_metadata, "Remove doc strings, properties and the producer's name");
}

void add_transfer_options(CLI::App& command, OptimizeArguments& arguments) {
  command.add_option("IN", arguments.input, "The model: .onnx, .onnxtxt, .xml or .rgt")->required();
  command.add_option("OUT", arguments.output, "The result; its extension names the format")->required();
  command.add_option("--pipeline", arguments.pipeline, "Take stages and settings from a JSON file")->type_name("FILE");
  add_plugins(command, arguments.plugins);
  command.add_flag("--inline-functions", arguments.inline_functions,
                   "Replace calls of local functions with their nodes");
  command.add_flag("--trace", arguments.trace, "Tell each rewrite, and why others declined");
  command.add_flag("-q,--quiet", arguments.quiet, "Print nothing but errors");
}

void add_pipeline_options(CLI::App& command, OptimizeArguments& arguments) {
  add_list(command, "--passes", arguments.passes, "NAME,...",
           "Run only these passes or rules; 'default' is the usual set");
  add_list(command, "--skip", arguments.skip, "NAME,...", "Leave out these passes or rules");
  add_list(command, "--assume", arguments.assumptions, "CLAIM,...",
           "Trust that 'batch>=1', 'seq<=512' or 'query==key'");
  command
      .add_option("--fold-limit", arguments.fold_limit,
                  "How much one fold may grow the model: a whole number, such as 64KB")
      ->transform(size_in_bytes)
      ->type_name("SIZE");
  command.add_flag("--keep-functions", arguments.keep_functions, "Leave calls of local functions as they are")
      ->excludes("--inline-functions");
  add_count(command, "--stop-after", arguments.stop_after, "Stop after this many patches, to find a faulty one");
  command.add_option("--report", arguments.report, "Write a web page of what changed")->type_name("FILE");
}

void add_commands(CLI::App& app, Invocation& given) {
  CLI::App& optimizer =
      add_command(app, given.run, "optimize", "Optimize a model", [&] { return optimize(given.optimize); });
  add_transfer_options(optimizer, given.optimize);
  add_pipeline_options(optimizer, given.optimize);
  add_edit_options(optimizer, given.optimize);
  add_verify_option(optimizer, given.optimize.verifies, given.optimize.verify);

  CLI::App& converter =
      add_command(app, given.run, "convert", "Edit a model or write it in another format, with no optimization",
                  [&] { return convert(given.optimize); });
  add_transfer_options(converter, given.optimize);
  add_edit_options(converter, given.optimize);
  add_verify_option(converter, given.optimize.verifies, given.optimize.verify);

  add_dump_command(app, given.run);

  add_run_command(app, given.run);
  add_stats_command(app, given.run);
  add_verify_command(app, given.run);

  CLI::App& differ =
      add_command(app, given.run, "diff", "Compare two models' structure", [&] { return diff(given.diff); });
  differ.add_option("A", given.diff.first, "One model")->required();
  differ.add_option("B", given.diff.second, "The other")->required();
  differ.add_flag("--ignore-constant-placement", given.diff.ignore_constant_placement,
                  "Take a constant in a body for the same as one that reaches it through a port");

  CLI::App& matcher = add_command(app, given.run, "match", "List where a pattern matches, or say why it does not",
                                  [&] { return match(given.match); });
  matcher.add_option("IN", given.match.input, "The model")->required();
  matcher.add_option("PATTERN", given.match.pattern, "Such as 'Add(MatMul(x, w), b) where rank(w) == 2'");
  add_plugins(matcher, given.match.plugins);

  add_plugins(add_command(app, given.run, "passes", "List the passes and their rules, in order",
                          [&] { return list_passes(given.plugins); }),
              given.plugins);

  add_command(app, given.run, "ops", "List what converts between ONNX and OpenVINO IR", [&] {
    return list_ops(given.markdown);
  }).add_flag("--markdown", given.markdown, "Print it as a page of tables");

  CLI::App& tester = add_command(app, given.run, "test", "Run golden tests", [&] { return test(given.test); });
  tester.add_option("PATH", given.test.paths, "Folders or .golden files")->required();
  add_plugins(tester, given.test.plugins);
  tester.add_option("--junit", given.test.junit, "Write the results as JUnit XML too")->type_name("FILE");
  tester.add_flag("--update", given.test.update, "Rewrite expectations, where the result computes what the input does");

  add_command(app, given.run, "completion", "Print a script that makes a shell complete regraft's commands",
              [&] {
                std::fputs(completion_script(app, given.shell).c_str(), stdout);
                return 0;
              })
      .add_option("SHELL", given.shell, "The shell")
      ->required()
      ->check(CLI::IsMember(known_shells()));
}

// CLI11 would report a missing argument first, when the cause is often a misspelt name.
std::string explain(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  const std::string help = str("see `regraft{} --help`", &command == &app ? "" : " " + command.get_name());
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options()) known.push_back(option->get_name());
  for (const CLI::App* other : command.get_subcommands({})) known.push_back(other->get_name());
  for (const std::string& word : app.remaining(true)) {
    if (word == "--" || (!word.starts_with('-') && &command != &app)) continue;
    const std::string name = word.substr(0, word.find('='));
    const std::string nearest = suggestion(name, known);
    return str("unknown {} '{}'{}", word.starts_with('-') ? "flag" : "command", name,
               nearest.empty() ? "; " + help : nearest);
  }
  if (dynamic_cast<const CLI::ExtrasError*>(&error) && app.remaining_size(true) > 0) {
    return str("unexpected '{}'; a flag takes one argument, so repeat the flag or join the items with commas",
               app.remaining(true).front());
  }
  return str("{}; {}", error.what(), help);
}

int run(int argc, char** argv) {
  CLI::App app("Transforms and optimizes neural-network graphs.", "regraft");
  app.set_version_flag("--version", "regraft " REGRAFT_VERSION);
  app.require_subcommand(1);
  Invocation invocation;
  add_commands(app, invocation);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    if (argc > 1) throw UsageError(explain(app, error));
    std::fputs(app.help().c_str(), stderr);
    return kBadUsage;
  }
  const int status = invocation.run();
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("standard output: {}", std::strerror(errno));
  return status;
}

int report(const char* kind, const std::exception& error, int status) {
  std::fprintf(stderr, "regraft: %s%s\n", kind, error.what());
  return status;
}

}  // namespace

void parse_words(CLI::App& app, Strings words) {
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    throw UsageError(explain(app, error));
  }
}

Job parse_job(Strings words) {
  CLI::App app;
  Invocation invocation;
  add_commands(app, invocation);
  const bool optimizes = words.at(0) == "optimize";
  parse_words(app, std::move(words));
  return job_of(invocation.optimize, optimizes);
}

int main(int argc, char** argv) {
  // A write beyond the file size limit is then an error like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return run(argc, argv);
  } catch (const UsageError& error) {
    return report("", error, kBadUsage);
  } catch (const std::runtime_error& error) {
    return report("", error, kFailure);
  } catch (const std::bad_alloc& error) {
    return report("out of memory: ", error, kFailure);
  } catch (const std::exception& error) {
    return report("internal error: ", error, kFailure);
  }
}

}  // namespace regraft::cli

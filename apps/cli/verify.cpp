#include "verify.h"

#include <charconv>
#include <cmath>
#include <cstdio>
#include <memory>

#include "command_line.h"
#include "progress.h"

namespace regraft::cli {
namespace {

void add_tolerance(CLI::App& command, const char* flag, std::optional<double>& tolerance, const char* summary) {
  add_names(command, flag, "NUMBER", summary, [flag, &tolerance](const std::string& text) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || *end != '\0' || !std::isfinite(number) || number < 0)
      throw UsageError(str("{} takes a number, 0 or more, such as 1e-3, and not '{}'", flag, text));
    tolerance = number;
  });
}

void add_checking_options(CLI::App& command, VerifyOptions& options) {
  add_tolerance(command, "--rtol", options.rtol,
                "Allow this error, relative to an element's size plus the typical size");
  add_tolerance(command, "--atol", options.atol, "Allow this much more, whatever the size");
  add_count(command, "--probes", options.probes, "Compare on up to this many inputs, whatever they cost");
  command.add_option("--runtime", options.runtime, "Run the models there, through the Python package")
      ->check(CLI::IsMember(runtime_names()))
      ->type_name("NAME");
  command.add_option("--save-inputs", options.save_inputs, "Write the inputs of the first difference, for `run`")
      ->type_name("FILE");
}

void define_verify(CLI::App& command, VerifyArguments& given) {
  command.add_option("A", given.original, "The original")->required();
  command.add_option("B", given.result, "The model that should compute the same")->required();
  add_feed_arguments(command, given.options.feed);
  add_names(command, "--outputs", "NAME,...", "Compare only these outputs of A",
            [&](const std::string& text) { given.options.outputs.push_back(text); });
  add_checking_options(command, given.options);
  add_plugins(command, given.plugins);
  command.add_flag("--json", given.as_json, "Print the report as JSON");
  command.add_flag("-q,--quiet", given.quiet, "Print nothing if the models agree");
}

int verify_models(const VerifyArguments& given) {
  const Verification verification = [&] {
    Progress progress(!given.quiet);
    progress.set_phase("verifying");
    return verify_files(given.original, given.result, given.options, load_plugins(given.plugins));
  }();
  const std::string text = given.as_json ? verification_json(verification) : verification_table(verification);
  if (!given.quiet || !verification.passed()) std::fwrite(text.data(), 1, text.size(), stdout);
  return verification.passed() ? 0 : 1;
}

}  // namespace

void add_verify_command(CLI::App& app, Action& chosen) {
  const auto given = std::make_shared<VerifyArguments>();
  define_verify(add_command(app, chosen, "verify", "Check that two models compute the same",
                            [given] { return verify_models(*given); }),
                *given);
}

void add_verify_option(CLI::App& command, bool& verifies, VerifyOptions& options) {
  command.option_defaults()->group("CHECKING");
  CLI::Option* flag =
      command.add_flag("--verify", verifies, "Write the result only if it computes what the input does");
  add_feed_options(command, options.feed);
  add_checking_options(command, options);
  for (CLI::Option* other : command.get_options()) {
    if (other != flag && other->get_group() == flag->get_group()) other->needs(flag);
  }
}

VerifyArguments parse_verify(Strings words) {
  CLI::App app;
  VerifyArguments given;
  define_verify(*app.add_subcommand("verify"), given);
  parse_words(app, std::move(words));
  return given;
}

}  // namespace regraft::cli

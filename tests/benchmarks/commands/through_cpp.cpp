// usage: through_cpp COMMAND MODEL OTHER
#include <regraft/apps/driver/dump.h>
#include <regraft/apps/driver/optimize.h>
#include <regraft/apps/driver/stats/print.h>
#include <regraft/apps/driver/verify/verify.h>
#include <regraft/patterns/diff.h>
#include <regraft/patterns/rules.h>

int main(int argc, char** argv) {
  using namespace regraft;
  if (argc != 4) return 2;
  const std::string command = argv[1];
  const std::string model = argv[2];
  const std::string other = argv[3];
  if (command == "optimize") {
    run_job({.input = model, .output = other});
  } else if (command == "convert") {
    run_job({.input = model, .output = other, .pipeline = {.stages = {}}});
  } else if (command == "stats") {
    count_stats(read_model(model));
  } else if (command == "match") {
    report_matches(parse_pattern(other, "pattern"), *read_model(model).graph);
  } else if (command == "diff") {
    differences(read_model(model), read_model(other));
  } else if (command == "run") {
    const Model ready = ready_to_run(read_model(model), {});
    run_graph(*ready.graph, arguments_for(*ready.graph, {}));
  } else if (command == "verify") {
    return verify_files(model, other).passed() ? 0 : 1;
  } else if (command != "start-up") {
    dump_model(read_model(model), {.format = dump_format_named(command)});
  }
}

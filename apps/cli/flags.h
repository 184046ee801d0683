#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "regraft/apps/driver/feed.h"

// What the commands' definitions share.
namespace regraft::cli {

// What a command does once its flags are parsed. It returns the exit status.
using Action = std::function<int()>;

// `chosen` is set to `run` if the command is given.
CLI::App& add_command(CLI::App& app, Action& chosen, const char* name, const char* summary, Action run);

void add_list(CLI::App& command, const char* flag, std::vector<std::string>& list, const char* kind,
              const char* summary);
// Commas are left in, since a name may hold them.
void add_names(CLI::App& command, const char* flag, const char* kind, const char* summary,
               const std::function<void(const std::string&)>& take);
void add_count(CLI::App& command, const char* flag, std::optional<int64_t>& count, const char* summary);
void add_plugins(CLI::App& command, std::vector<std::string>& files);

// --input-shape and --dim.
void add_size_options(CLI::App& command, Settings& input_shapes, Settings& dims);
// --feed and --seed.
void add_feed_options(CLI::App& command, FeedOptions& options);
// The same with the size options, and with the arguments after the models taken as --feed. Add those first.
void add_feed_arguments(CLI::App& command, FeedOptions& options);

// As the program would, but from words that start with the command. Throws a UsageError.
void parse_words(CLI::App& app, Strings words);

// The number, and the text that follows it.
std::optional<std::pair<int64_t, std::string>> leading_count(const std::string& text);

}  // namespace regraft::cli

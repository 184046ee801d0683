#include "completion.h"

#include <algorithm>
#include <map>
#include <ranges>

#include <CLI/CLI.hpp>

#include "regraft/passes/registry.h"

namespace regraft::cli {
namespace {

// What may be typed as the value of a flag, or as a command's own arguments.
struct Choices {
  bool files = false;
  Strings words;
};

struct Flag {
  // With their dashes.
  Strings names;
  std::string summary;
  // Nothing if it takes no value.
  std::optional<Choices> value;
};

struct Command {
  // Empty for the program itself.
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  Choices arguments;
};

Strings pass_names() {
  const Registry registry = builtin_passes();
  Strings names{"default"};
  for (const Pass* pass : registry.ordered()) names.push_back(pass->name);
  return names;
}

// They are read from what the help shows: "FILE", or "{a,b}" or "a|b" for a set.
Choices choices_of(const CLI::Option& option) {
  if (option.check_lname("passes") || option.check_lname("skip")) return {.words = pass_names()};
  const std::string type = option.get_type_name();
  if (const size_t open = type.find('{'); open != std::string::npos) {
    return {.words = CLI::detail::split(type.substr(open + 1, type.find('}') - open - 1), ',')};
  }
  if (type.contains('|') && std::ranges::none_of(type, [](char c) { return c >= 'A' && c <= 'Z'; })) {
    return {.words = CLI::detail::split(type, '|')};
  }
  return {.files = option.get_positional() || type.contains("FILE") || type.contains("DIR")};
}

Command command_of(const CLI::App& app, std::string name) {
  Command command{std::move(name), app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional()) {
      const Choices choices = choices_of(*option);
      command.arguments.files |= choices.files;
      command.arguments.words.append_range(choices.words);
      continue;
    }
    Flag& flag = command.flags.emplace_back(Flag{.summary = option->get_description()});
    for (const std::string& letter : option->get_snames()) flag.names.push_back("-" + letter);
    for (const std::string& word : option->get_lnames()) flag.names.push_back("--" + word);
    if (option->get_items_expected_max() > 0) flag.value = choices_of(*option);
  }
  return command;
}

// The program comes first.
using Commands = std::span<const Command>;

std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) result += special.contains(c) ? std::string{'\\', c} : std::string{c};
  return result;
}

// All three shells read this the same way.
std::string in_quotes(std::string_view text) { return str("\"{}\"", escaped(text, "\\\"$")); }

std::string bash_offer(const Choices& choices) {
  return str("words={}{}", in_quotes(join(choices.words, " ")), choices.files ? " files=1" : "");
}

std::string bash_script(Commands commands) {
  std::string values;
  std::string rest;
  for (const Command& command : commands) {
    Strings names;
    for (const Flag& flag : command.flags) {
      names.append_range(flag.names);
      if (!flag.value) continue;
      const auto pattern = [&](const std::string& name) { return str("{}:{}", command.name, name); };
      values += str("    {}) {} ;;\n", join(flag.names, " | ", pattern), bash_offer(*flag.value));
    }
    rest += str("    {0}:/-) words={1} ;;\n    {0}:*) {2} ;;\n", command.name, in_quotes(join(names, " ")),
                bash_offer(command.arguments));
  }
  return str(R"(_regraft() {{
  local command= current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} words= files=
  ((COMP_CWORD > 1)) && command=${{COMP_WORDS[1]}}
  # Bash splits --flag=value into three words.
  [[ $current == = ]] && current=
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  case $command:$previous in
{}    *) case $command:/${{current:0:1}} in
{}    esac ;;
  esac
  local head=${{current%"${{current##*,}}"}}
  mapfile -t COMPREPLY < <(compgen -P "$head" -W "$words" -- "${{current##*,}}")
  if [[ $files ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t -O ${{#COMPREPLY[@]}} COMPREPLY < <(compgen -f -- "$current")
  fi
}}
complete -F _regraft regraft
)",
             values, rest);
}

std::string zsh_action(const Choices& choices) {
  if (choices.files) return "_files";
  return choices.words.empty() ? " " : str("_sequence compadd - {}", join(choices.words, " "));
}

std::string zsh_flags(const Command& command) {
  std::string specs;
  for (const Flag& flag : command.flags) {
    for (const std::string& name : flag.names) {
      const std::string value = flag.value ? ":value:" + zsh_action(*flag.value) : "";
      const std::string spec = str("*{}{}[{}]{}", name, flag.value ? "=" : "", escaped(flag.summary, "[]"), value);
      specs += " \\\n      " + escaped(in_quotes(spec), "`");
    }
  }
  return specs;
}

std::string zsh_script(Commands commands) {
  std::string cases;
  std::string names;
  for (const Command& command : commands.subspan(1)) {
    const Choices& arguments = command.arguments;
    const std::string action =
        arguments.words.empty() ? zsh_action(arguments) : str("({})", join(arguments.words, " "));
    cases += str("    {}) _arguments{} \\\n      {} ;;\n", command.name, zsh_flags(command),
                 in_quotes("*:argument:" + action));
    names += str("\n    {}", escaped(in_quotes(str("{}:{}", command.name, command.summary)), "`"));
  }
  return str(R"(#compdef regraft
_regraft() {{
  local -a names=({})
  if ((CURRENT == 2)); then
    _arguments{} \
      '1:command:{{_describe command names}}'
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _regraft ]]; then _regraft "$@"; else compdef _regraft regraft; fi
)",
             names, zsh_flags(commands[0]), cases);
}

std::string fish_offer(const Choices& choices) {
  return choices.files ? " -F" : choices.words.empty() ? " -f" : " -f -a " + in_quotes(join(choices.words, " "));
}

std::string fish_script(Commands commands) {
  constexpr std::string_view kAtStart = "complete -c regraft -n __fish_use_subcommand";
  std::string script = "complete -c regraft -f\n";
  for (const Command& command : commands) {
    std::string start(kAtStart);
    if (!command.name.empty()) {
      script += str("{} -a {} -d {}\n", kAtStart, command.name, in_quotes(command.summary));
      start = str("complete -c regraft -n 'contains -- {} (commandline -opc)[2]'", command.name);
      script += start + fish_offer(command.arguments) + "\n";
    }
    for (const Flag& flag : command.flags) {
      script += start;
      for (const std::string& name : flag.names) {
        script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      }
      script += str("{} -d {}\n", flag.value ? " -r" + fish_offer(*flag.value) : "", in_quotes(flag.summary));
    }
  }
  return script;
}

const std::map<std::string, std::string (*)(Commands)>& writers() {
  static const std::map<std::string, std::string (*)(Commands)> by_shell{
      {"bash", bash_script}, {"fish", fish_script}, {"zsh", zsh_script}};
  return by_shell;
}

}  // namespace

Strings known_shells() { return std::ranges::to<Strings>(std::views::keys(writers())); }

std::string completion_script(const CLI::App& app, const std::string& shell) {
  std::vector<Command> commands{command_of(app, "")};
  for (const CLI::App* command : app.get_subcommands({})) {
    commands.push_back(command_of(*command, command->get_name()));
    commands[0].arguments.words.push_back(command->get_name());
  }
  return writers().at(shell)(commands);
}

}  // namespace regraft::cli

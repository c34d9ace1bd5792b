#include "ops/registry.hpp"
#include "usage.hpp"

// Each script finds the command among the words so far, and then offers what that command takes.
namespace distop {
namespace {

Words op_names() {
  Words names;
  std::ranges::transform(all_ops(), std::back_inserter(names), &OpInfo::name);
  return names;
}

// What a flag's value, or a command's operand, may be.
struct Offer {
  bool has_files = false;
  Words words = {};
};

Offer offer_for(const FlagInfo& flag) {
  if (flag.name == "--op") return {.words = op_names()};
  if (flag.name == "--dtype") return {.words = words_of(dtype_names)};
  if (flag.value.find('|') != std::string::npos) return {.words = split(flag.value, '|')};
  const Words paths = {"FILE", "PATH", "DIR", "LIB", "EXE", "REPORT"};
  return {.has_files = std::ranges::count(paths, flag.value) > 0};
}

Offer offer_for(const Command& command) {
  if (command.name == "ops") return {.words = op_names()};
  if (command.name == "completion") return {.words = shells};
  if (command.name == "help") return {.words = command_names()};
  return {.has_files = !command.operands.empty()};
}

std::string bash_for(const Offer& offer) {
  return fmt::format("words='{}' files={}", join(offer.words, " "), offer.has_files ? "yes" : "");
}

std::string bash_script() {
  std::string by_flag;
  for (const FlagInfo& flag : all_flags()) {
    if (!flag.value.empty())
      by_flag += fmt::format("    {}) {} ;;\n", flag.name, bash_for(offer_for(flag)));
  }
  std::string by_command;
  for (const Command& command : all_commands()) {
    Words flags;
    for (const FlagInfo& flag : flags_of(command.name)) flags.push_back(flag.name);
    by_command += fmt::format("    {}) flags='{}' {} ;;\n", command.name, join(flags, " "),
                              bash_for(offer_for(command)));
  }
  return fmt::format(R"sh(_distop() {{
  local now=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD - 1]}}
  local word command='' flags words files
  if [[ $now == = ]]; then now=''; fi
  if [[ $before == = ]]; then before=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case $word in {0}) command=${{command:-$word}} ;; esac
  done
  case ${{command:-run}} in
{1}  esac
  if [[ -z $command ]]; then words='{2}'; fi
  if [[ $now == -* ]]; then words=$flags files=''; fi
  case $before in
{3}  esac
  mapfile -t COMPREPLY < <(
    compgen -W "$words" -- "$now"
    if [[ $files ]]; then compgen -f -- "$now"; fi
  )
}}
complete -o filenames -F _distop distop
)sh",
                     join(command_names(), " | "), by_command, join(command_names(), " "), by_flag);
}

std::string zsh_for(const Offer& offer) {
  if (offer.has_files) return "_files";
  return offer.words.empty() ? " " : "(" + join(offer.words, " ") + ")";
}

std::string zsh_escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("[]:\\").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string zsh_script() {
  std::string by_command;
  Words described;
  for (const Command& command : all_commands()) {
    Words specs;
    for (const FlagInfo& flag : flags_of(command.name)) {
      const bool has_value = !flag.value.empty();
      std::string spec =
          fmt::format("*{}{}[{}]", flag.name, has_value ? "=" : "", zsh_escaped(flag.help));
      if (has_value) spec += fmt::format(":{}:{}", flag.value, zsh_for(offer_for(flag)));
      specs.push_back(shell_quoted(spec));
    }
    by_command += fmt::format("    {}) operand={} flags=(\n      {}) ;;\n", command.name,
                              shell_quoted(zsh_for(offer_for(command))), join(specs, "\n      "));
    described.push_back(shell_quoted(command.name + ":" + command.summary));
  }
  return fmt::format(R"sh(#compdef distop
_distop_commands() {{
  local -a described=(
    {0})
  _describe command described
  _files
}}
_distop() {{
  local command=${{${{words[2,CURRENT-1]}}[(r)({1})]}} operand
  local -a flags
  case ${{command:-run}} in
{2}  esac
  if [[ -z $command ]]; then operand=_distop_commands; fi
  _arguments "${{flags[@]}}" "*:operand:$operand"
}}
if [[ $funcstack[1] == _distop ]]; then _distop "$@"; else compdef _distop distop; fi
)sh",
                     join(described, "\n    "), join(command_names(), "|"), by_command);
}

std::string fish_for(const Offer& offer) {
  if (offer.has_files) return " -F";
  return offer.words.empty() ? " -f" : " -f -a " + shell_quoted(join(offer.words, " "));
}

std::string fish_script() {
  const std::string any = "__fish_seen_subcommand_from " + join(command_names(), " ");
  std::string script;
  for (const Command& command : all_commands()) {
    script += fmt::format("complete -c distop -n 'not {}' -a {} -d {}\n", any, command.name,
                          shell_quoted(command.summary));
    if (const Offer offer = offer_for(command); !offer.has_files) {
      script += fmt::format("complete -c distop -n '__fish_seen_subcommand_from {}'{}\n",
                            command.name, fish_for(offer));
    }
  }
  for (const FlagInfo& flag : all_flags()) {
    Words others = command_names();
    std::erase_if(others, [&](const std::string& command) { return suits(flag.name, command); });
    script += "complete -c distop -l " + flag.name.substr(2);
    if (!others.empty())
      script += fmt::format(" -n 'not __fish_seen_subcommand_from {}'", join(others, " "));
    if (!flag.value.empty()) script += " -r" + fish_for(offer_for(flag));
    script += " -d " + shell_quoted(flag.help) + "\n";
  }
  return script;
}

}  // namespace

std::string completion_script(const std::string& shell) {
  if (shell == "bash") return bash_script();
  if (shell == "zsh") return zsh_script();
  if (shell == "fish") return fish_script();
  fail(Code::bad_value, "", "distop completion takes the name of a shell: {}.", join(shells));
}

}  // namespace distop

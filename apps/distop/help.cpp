#include "core/error.hpp"
#include "usage.hpp"

namespace distop {
namespace {

constexpr const char* purpose = "check a sharded tensor op against its sequential reference";
constexpr const char* description =
    "A scenario is a JSON file of cases. Each names an op or a chain of them, the shapes of its "
    "inputs, and how those are cut across ranks. distop runs each case forward and backward, on "
    "any "
    "number of MPI processes, and checks every element on every rank.";
const std::vector<std::pair<int, const char*>> exit_statuses = {{0, "all passed"},
                                                                {1, "a check failed"},
                                                                {2, "bad usage, or a refused case"},
                                                                {3, "a fault at run time"}};

std::string flag_with_value(const FlagInfo& flag) {
  return (flag.letter.empty() ? "" : flag.letter + ", ") + flag.name +
         (flag.value.empty() ? "" : " " + flag.value);
}

std::string entry_text(const std::string& term, const std::string& meaning) {
  constexpr std::size_t width = 25;
  if (term.size() > width) return fmt::format("  {}\n  {:{}}  {}\n", term, "", width, meaning);
  return fmt::format("  {:<{}}  {}\n", term, width, meaning);
}

std::string example_text(const std::pair<std::string, std::string>& example) {
  return fmt::format("  # {}\n  {}\n", example.first, example.second);
}

std::string flags_text(const std::vector<FlagInfo>& flags) {
  std::string text;
  for (const FlagInfo& flag : flags) {
    if (&flag == flags.data() || flag.group != (&flag - 1)->group)
      text += "\n" + flag.group + ":\n";
    text += entry_text(flag_with_value(flag), flag.help);
  }
  return text;
}

std::string program_help() {
  std::string text = fmt::format(
      "distop: {}\n\nUsage: distop [COMMAND] [FILE]... [FLAG]...\n\nCommands:\n", purpose);
  for (const Command& command : all_commands())
    text += fmt::format("  {:<11} {}\n", command.name, command.summary);
  text += "\nExamples:\n";
  for (const Command& command : all_commands()) {
    if (suits("--json", command.name) && command.name != "check")
      text += example_text(command.examples[0]);
  }
  Words statuses;
  for (const auto& [status, meaning] : exit_statuses)
    statuses.push_back(fmt::format("{} {}", status, meaning));
  return text + flags_text(all_flags()) +
         fmt::format(
             "\n`distop COMMAND --help` has a command's own flags, and more examples.\nExit "
             "status: {}.\n",
             join(statuses, "; "));
}

std::string roff(std::string_view text) {
  return "\\&" + join(split(join(split(text, '\\'), "\\e"), '-'), "\\-") + "\n";
}

}  // namespace

std::string help_text(const std::string& command) {
  if (command.empty()) return program_help();
  const auto found = std::ranges::find(all_commands(), command, &Command::name);
  if (found == all_commands().end())
    fail(Code::bad_value, "", "unknown command \"{}\". {}", command,
         suggestion(command, command_names()));
  std::string text =
      fmt::format("distop {0}: {1}\n\nUsage: distop {0} {2}{3}[FLAG]...\n\nExamples:\n", command,
                  found->summary, found->operands, found->operands.empty() ? "" : " ");
  for (const auto& example : found->examples) text += example_text(example);
  return text + flags_text(flags_of(command));
}

std::string man_page() {
  std::string page = fmt::format(".TH DISTOP 1 \"\" \"distop {}\"\n.SH NAME\ndistop \\- {}\n",
                                 DISTOP_VERSION, purpose);
  page += ".SH SYNOPSIS\n" + roff("[mpirun -np N] distop [COMMAND] [FILE]... [FLAG]...");
  page += ".SH DESCRIPTION\n" + roff(description) + ".SH COMMANDS\n";
  for (const Command& command : all_commands()) {
    page += ".TP\n.B " + roff(command.name + " " + command.operands) + roff(command.summary);
    for (const auto& [what, line] : command.examples)
      page += ".IP\n" + roff(what + ":") + ".br\n.B " + roff(line);
  }
  page += ".SH OPTIONS\n";
  std::string group;
  for (const FlagInfo& flag : all_flags()) {
    if (std::exchange(group, flag.group) != flag.group) page += ".SS " + roff(group);
    page += ".TP\n.B " + roff(flag_with_value(flag)) + roff(flag.help);
  }
  page += ".SH EXIT STATUS\n";
  for (const auto& [status, meaning] : exit_statuses)
    page += fmt::format(".TP\n.B {}\n{}", status, roff(meaning));
  return page +
         ".SH FILES\nUnder the installation's prefix:\n.TP\n.I share/doc/distop\nthe manual\n"
         ".TP\n.I share/distop/scenarios\nsample scenarios\n.SH SEE ALSO\n.BR mpirun (1)\n";
}

}  // namespace distop

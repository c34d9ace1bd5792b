#pragma once

#include "core/text.hpp"

// What the command line offers. The help, the man page and the completions are all made from this.
namespace distop {

struct Command {
  std::string name;
  std::string operands;
  std::string summary;
  // Each a command line, after what it does.
  std::vector<std::pair<std::string, std::string>> examples;
};

struct FlagInfo {
  std::string name;    // with its dashes
  std::string letter;  // its short form, if it has one
  std::string value;   // such as FILE or auto|cpu|cuda; empty if it takes none
  std::string help;
  std::string group;
};

const std::vector<Command>& all_commands();
Words command_names();
std::vector<FlagInfo> all_flags();
// Whether a command has any use for a flag. Each flag is accepted with each, as release 1 did.
bool suits(const std::string& flag, const std::string& command);
std::vector<FlagInfo> flags_of(const std::string& command);

// Of one command, or with none of the whole program.
std::string help_text(const std::string& command);
std::string man_page();

inline const Words shells = {"bash", "zsh", "fish"};
std::string completion_script(const std::string& shell);

}  // namespace distop

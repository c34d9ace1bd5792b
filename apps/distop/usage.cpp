#include "usage.hpp"

#include <algorithm>

namespace distop {

const std::vector<Command>& all_commands() {
  static const std::vector<Command> commands = {
      {"run",
       "[FILE]...",
       "run each case across the processes and check it (the default)",
       {{"Check a file of cases on 4 processes", "mpirun -np 4 distop cases.json"},
        {"Check one op, with no file",
         "distop --op softmax --shape 8,10 --mesh dp=2,tp=2 --placements S0,S1 --dtype bf16"},
        {"In CI, fail only for what did not fail before",
         "distop cases/ --brief --junit out/distop.xml --baseline main.json"},
        {"Run again what failed", "distop --last-failed report.json"}}},
      {"plan",
       "[FILE]...",
       "show shapes, blocks, halos and traffic, with no data and no MPI",
       {{"Show a network, a row for each step", "distop plan unet.json"},
        {"Show one step in full, on one rank", "distop plan unet.json --step 4 --rank 17"},
        {"Find the best partitions over 128 ranks, and draw them",
         "distop plan unet.json --search 128 --memory 16GiB --html unet.html"}}},
      {"check",
       "DIR | FILE... --against DIR",
       "judge the per-rank results that another program wrote into a dump",
       {{"Write the inputs for your program", "distop cases.json --dump dumps"},
        {"Judge what it wrote into each case's results/", "distop check dumps"}}},
      {"fuzz",
       "",
       "run random valid cases, and shrink a failure",
       {{"Try 500 random convolutions", "distop fuzz --op conv --cases 500 --seed 1"},
        {"Save random cases as a scenario", "distop fuzz --cases 20 --list > random.json"}}},
      {"test",
       "PATH[::NAME]...",
       "search the sharded functions of Python files for a failing case",
       {{"Test all functions of a file", "distop test test_layers.py"},
        {"Test one, at fixed sizes", "distop test test_layers.py::mse --sizes b=3,dp=2"}}},
      {"ops", "[NAME]", "list the ops, or explain one", {{"Explain an op", "distop ops conv"}}},
      {"schema",
       "",
       "print a JSON Schema for scenario files",
       {{"Save it for an editor", "distop schema > scenario.schema.json"}}},
      {"completion",
       "bash|zsh|fish",
       "print a script that completes commands, flags and ops in a shell",
       {{"In ~/.bashrc", "source <(distop completion bash)"},
        {"In ~/.zshrc, after compinit", "source <(distop completion zsh)"},
        {"In ~/.config/fish/config.fish", "distop completion fish | source"}}},
      {"man", "", "print the man page", {{"Read it", "distop man | man -l -"}}},
      {"help",
       "[COMMAND]",
       "explain a command",
       {{"The same as plan --help", "distop help plan"}}}};
  return commands;
}

Words command_names() {
  Words names;
  std::ranges::transform(all_commands(), std::back_inserter(names), &Command::name);
  return names;
}

bool suits(const std::string& flag, const std::string& command) {
  static const std::vector<std::pair<Words, Words>> flags_by_commands = {
      {{"run", "plan", "check", "fuzz", "test", "ops", "schema"},
       {"--plugin", "--config", "--verbose"}},
      {{"run", "plan", "check", "fuzz", "test"},
       {"--filter", "--exclude", "--case", "--last-failed", "--shard", "--list", "--fail-fast",
        "--jobs", "--timeout", "--json", "--junit", "--html", "--baseline", "--color", "--brief",
        "--quiet"}},
      {{"run", "plan", "check", "fuzz"}, {"--op", "--set", "--dtype", "--hard", "--rank"}},
      {{"run", "plan", "check"},
       {"--scenario", "--shape", "--partition", "--mesh", "--placements", "--to"}},
      {{"run", "check", "fuzz", "test"},
       {"--backend", "--seed", "--threads", "--tf32", "--strict"}},
      {{"run", "check", "fuzz"}, {"--reference", "--no-cudnn"}},
      {{"run", "fuzz"},
       {"--tile", "--inject", "--device-messages", "--no-fold", "--bench", "--trace", "--dump",
        "--print"}},
      {{"run", "plan"},
       {"--search", "--memory", "--latency", "--bandwidth", "--gflops", "--memory-bandwidth"}},
      {{"fuzz", "test"}, {"--cases"}},
      {{"fuzz"}, {"--out"}},
      {{"check"}, {"--against"}},
      {{"plan"}, {"--step"}},
      {{"test"}, {"--ranks", "--sizes", "--python", "--preload", "--keep-going", "--shrink"}}};
  for (const auto& [commands, flags] : flags_by_commands) {
    if (std::ranges::count(flags, flag) > 0) return std::ranges::count(commands, command) > 0;
  }
  return true;
}

std::vector<FlagInfo> flags_of(const std::string& command) {
  std::vector<FlagInfo> flags = all_flags();
  std::erase_if(flags, [&](const FlagInfo& flag) { return !suits(flag.name, command); });
  return flags;
}

}  // namespace distop

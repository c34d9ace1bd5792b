#include <CLI/CLI.hpp>

#include "core/error.hpp"
#include "runtime/fault.hpp"
#include "search/options.hpp"
#include "settings.hpp"

namespace distop {
namespace {

constexpr const char* exit_statuses =
    "Exit status: 0 passed, 1 a check failed, 2 bad usage or a refused case, 3 a fault at run "
    "time.";

CLI::Validator one_of(const Words& words) { return CLI::IsMember(words, CLI::ignore_case); }

void add_list(CLI::App& app, const std::string& name, Words& values, const std::string& help,
              const std::string& type) {
  app.add_option(name, values, help)
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name(type);
}

void add_case_flags(CLI::App& app, Settings& s, std::string& shard) {
  app.option_defaults()->group("Cases");
  add_list(app, "--scenario", s.scenarios, "a file, a folder, or - for stdin; repeatable", "PATH");
  app.add_option("--op", s.op, "a case without a file; for fuzz, the only op")->type_name("NAME");
  app.add_option("--shape", s.shape, "its first input's shape")->type_name("1,5,10,10");
  app.add_option("--partition", s.partition, "its first input's partition")->type_name("1,1,2,2");
  app.add_option("--to", s.to, "its output's partition")->type_name("1,1,4,1");
  add_list(app, "--set", s.sets, "override a dotted path in every case; repeatable", "PATH=VALUE");
  add_list(app, "--plugin", s.plugins, "load ops from a shared library; repeatable", "LIB");
  app.add_flag("--hard", s.hard, "also run each case on each hard fill that its ops allow");
  app.add_option("--config", s.config, "JSON defaults for these flags")->type_name("FILE");
  app.option_defaults()->group("Choosing");
  add_list(app, "--filter", s.filters, "only names that match; * and ? are special", "GLOB");
  add_list(app, "--exclude", s.excludes, "no names that match", "GLOB");
  add_list(app, "--case", s.names, "only the case with exactly this name", "NAME");
  app.add_option("--shard", shard, "the Ith of N shards, counted from 1")->type_name("I/N");
  app.add_flag("--list", s.list, "print the chosen names and stop");
  app.add_flag("--fail-fast", s.fail_fast, "stop at the first case that does not pass");
}

void add_run_flags(CLI::App& app, Settings& s) {
  app.option_defaults()->group("Running");
  app.add_option("--backend", s.backend, "where kernels run")
      ->transform(one_of({"auto", "cpu", "cuda"}));
  app.add_option("--reference", s.reference, "what results are compared with")
      ->transform(one_of({"auto", "float64", "backend"}));
  app.add_option("--tile", s.tile, "check tensors of N elements or more in tiles of N (1048576)")
      ->check(CLI::Range(Index{1}, Index{1} << 40).description(""))
      ->type_name("N");
  app.add_option("--seed", s.seed, "for all random data (0)")
      ->check(CLI::NonNegativeNumber.description(""));
  app.add_option("--threads", s.threads, "per process or job; by default its share of the cores")
      ->check(CLI::Range(1, 1024));
  app.add_option("--jobs", s.jobs,
                 "run this many cases side by side, on teams of processes or on threads")
      ->check(CLI::Range(1, 4096).description(""))
      ->type_name("N");
  app.add_option("--timeout", s.timeout, "the limit per case (600); for test, per pass (30)")
      ->check(CLI::Range(1e-3, 1e9).description(""))
      ->type_name("SECONDS");
  app.add_option("--inject", s.inject, "plant a fault, to see the checks catch it")
      ->transform(one_of(words_of(fault_names)));
  app.add_flag("--tf32", s.tf32, "let the GPU multiply float32 as TF32; widens the tolerance");
  app.add_flag("--no-cudnn", s.no_cudnn, "convolve on distop's own slow GPU kernel");
  app.add_flag("--device-messages", s.device_messages,
               "send straight from GPU memory; needs a CUDA-aware MPI");
  app.add_flag("--no-fold", s.no_fold, "refuse cases with more ranks than processes");
  app.add_flag("--strict", s.strict, "fail a case whose pass is inconclusive");
  app.add_flag("--bench", s.bench, "also time each case");
  app.option_defaults()->group("For one command");
  app.add_option("--against", s.against, "check: the --dump folder that holds the results")
      ->type_name("DIR");
  app.add_option("--cases", s.cases, "fuzz: how many (1000); test: per subject (100)")
      ->check(CLI::Range(Index{1}, Index{100000000}).description(""));
  app.add_option("--ranks", s.ranks, "test: the largest mesh (4)")
      ->check(CLI::Range(Index{1}, Index{1024}).description(""));
  add_list(app, "--sizes", s.sizes, "test: fix sizes and params", "b=1,tp=2");
  app.add_option("--python", s.python, "test: by default the active environment's")
      ->type_name("EXE");
  app.add_option("--out", s.out, "fuzz: where the shrunk case goes")->type_name("FILE");
  const CLI::Validator positive = CLI::Range(1e-9, 1e15).description("");
  app.add_option("--latency", s.latency_us, "plan: microseconds per message (2)")
      ->check(CLI::Range(0.0, 1e9).description(""));
  app.add_option("--bandwidth", s.bandwidth_gb, "plan: GB/s between ranks (10)")->check(positive);
  app.add_option("--gflops", s.gflops, "plan: GFLOP/s per rank (100)")->check(positive);
  app.add_option("--memory-bandwidth", s.memory_gb, "plan: GB/s per rank (20)")->check(positive);
}

void add_output_flags(CLI::App& app, Settings& s, Index& rank) {
  app.option_defaults()->group("Output");
  app.add_option("--json", s.json, "the report; - is stdout")->type_name("FILE");
  app.add_option("--junit", s.junit, "JUnit XML, for CI")->type_name("FILE");
  app.add_option("--html", s.html, "one page with pictures")->type_name("FILE");
  app.add_option("--trace", s.trace, "stages and waits, for Perfetto")->type_name("FILE");
  app.add_option("--dump", s.dump, "write every tensor as .npy files")->type_name("DIR");
  app.add_flag("--print", s.print, "print each rank's blocks");
  app.add_option("--rank", rank, "list only this rank's blocks")
      ->check(CLI::Range(Index{0}, max_ranks - 1).description(""));
  app.add_option("--color", s.color, "auto honours NO_COLOR")
      ->transform(one_of({"auto", "always", "never"}));
  app.add_flag("--brief", s.brief, "detail only for cases that do not pass");
  app.add_flag("-v,--verbose", s.verbosity, "log to stderr");
  app.add_flag("-q,--quiet", s.quiet, "print only what does not pass");
  app.add_flag("--version", s.version, "print the version, libraries and backends");
}

// Every flag belongs to the program, and a command passes them on. So each may stand before or
// after any command.
void add_commands(CLI::App& app, Settings& s) {
  app.require_subcommand(0, 1);
  app.fallthrough();
  const auto add = [&](const char* name, const char* help) {
    CLI::App* command = app.add_subcommand(name, help)->group("Commands");
    command->set_help_flag();
    return command;
  };
  add("run", "run each case across the processes and check it (the default)");
  add("plan", "show shapes, blocks, halos and traffic, with no data and no MPI");
  add("check", "judge another program's per-rank results (--against)");
  add("fuzz", "run random valid cases, and shrink a failure");
  add("test", "search the sharded functions of Python files, PATH[::NAME]..., for a failing case")
      ->add_option("PATH", s.paths)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  add("ops", "list the ops, or explain one")->add_option("NAME", s.topic);
  add("schema", "print a JSON Schema for scenario files");
}

Words flag_names(CLI::App& app, const std::string& prefix) {
  Words names;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back(prefix + name);
  }
  return names;
}

void refuse_extras(CLI::App& app) {
  for (const std::string& extra : app.remaining(/*recurse=*/true)) {
    // A script's unset variable may leave an empty word after the command.
    if (extra.empty() && !app.get_subcommands().empty()) continue;
    if (extra.starts_with('-')) {
      fail(Code::bad_value, "", "unknown argument \"{}\". {}", extra,
           suggestion(extra, flag_names(app, "--")));
    }
    if (!app.get_subcommands().empty())
      fail(Code::bad_value, "", "unexpected argument \"{}\". A file goes after --scenario.", extra);
    Words commands;
    for (const CLI::App* command : app.get_subcommands(nullptr))
      commands.push_back(command->get_name());
    fail(Code::bad_value, "", "unknown command \"{}\". {} A file goes after --scenario.", extra,
         suggestion(extra, commands));
  }
}

// A config file may serve several commands, so this is asked of the command line alone.
void refuse_misplaced(CLI::App& app, bool is_test) {
  const Words only_test = {"--ranks", "--sizes", "--python"};
  const Words not_test = {"--scenario", "--op",     "--shape",   "--partition", "--to",
                          "--set",      "--inject", "--against", "--out",       "--dump",
                          "--print",    "--bench",  "--trace",   "--hard",      "--reference",
                          "--tile",     "--no-fold"};
  for (const std::string& flag : is_test ? not_test : only_test) {
    if (app.count(flag) > 0)
      fail(Code::bad_value, "", "{} is {} for distop test.", flag, is_test ? "not" : "only");
  }
}

// The flags that no list has suit every command.
Words idle_flags(CLI::App& app, const std::string& command) {
  const std::vector<std::pair<Words, Words>> flags_by_commands = {
      {{"run", "plan", "check", "fuzz", "test"},
       {"--filter", "--exclude", "--case", "--shard", "--list", "--fail-fast", "--jobs",
        "--timeout", "--json", "--junit", "--html", "--color", "--brief", "--quiet"}},
      {{"run", "plan", "check", "fuzz"}, {"--op", "--set", "--hard", "--rank"}},
      {{"run", "plan", "check"}, {"--scenario", "--shape", "--partition", "--to"}},
      {{"run", "check", "fuzz", "test"},
       {"--backend", "--seed", "--threads", "--tf32", "--strict"}},
      {{"run", "check", "fuzz"}, {"--reference", "--no-cudnn"}},
      {{"run", "fuzz"},
       {"--tile", "--inject", "--device-messages", "--no-fold", "--bench", "--trace", "--dump",
        "--print"}},
      {{"fuzz", "test"}, {"--cases"}},
      {{"fuzz"}, {"--out"}},
      {{"check"}, {"--against"}},
      {{"plan"}, {"--latency", "--bandwidth", "--gflops", "--memory-bandwidth"}}};
  Words idle;
  for (const auto& [commands, flags] : flags_by_commands) {
    if (std::ranges::count(commands, command) > 0) continue;
    std::ranges::copy_if(flags, std::back_inserter(idle),
                         [&](const std::string& flag) { return app.count(flag) > 0; });
  }
  return idle;
}

void apply_config(CLI::App& app, const std::string& file, const ConfigValues& config) {
  for (const auto& [key, values, is_boolean] : config) {
    const std::string name = join(split(key, '_'), "-");
    CLI::Option* option = app.get_option_no_throw((name.size() == 1 ? "-" : "--") + name);
    if (option == nullptr || name == "config" || name == "help") {
      fail(Code::unknown_key, "", "{}: unknown key \"{}\". {}", file, key,
           suggestion(key, flag_names(app, "")));
    }
    if (option->count() > 0 || values.empty()) continue;
    if (is_boolean && option->get_expected_min() > 0) {
      if (values[0] == "false") continue;
      fail(Code::bad_value, "", "{}: {}: needs a value, as --{} does, or false for none.", file,
           key, name);
    }
    try {
      option->add_result(values)->run_callback();
    } catch (const CLI::Error& error) {
      fail(Code::bad_value, "", "{}: {}: {}", file, key, error.what());
    }
  }
}

void read_shard(const std::string& text, Settings& settings) {
  char slash = 0;
  std::istringstream stream(text);
  stream >> settings.shard >> slash >> settings.shards;
  if (!stream || !stream.eof() || slash != '/' || settings.shard < 1 ||
      settings.shard > settings.shards) {
    fail(Code::bad_value, "", "--shard takes I/N with I from 1 to N, not \"{}\".", text);
  }
}

}  // namespace

Settings parse_flags(const Words& arguments, const ConfigValues& config) {
  Settings settings;
  settings.program = arguments.at(0);
  CLI::App app("Runs a tensor op across MPI ranks, and checks it against its sequential reference.",
               "distop");
  app.footer(exit_statuses);
  app.allow_extras();
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  add_commands(app, settings);
  std::string shard = "1/1";
  Index rank = -1;
  add_case_flags(app, settings, shard);
  add_run_flags(app, settings);
  add_output_flags(app, settings, rank);
  try {
    app.parse(Words(arguments.rbegin(), arguments.rend() - 1));
  } catch (const CLI::CallForHelp&) {
    // App::help() would show a chosen command's own flags, and it has none.
    settings.help =
        app.get_formatter()->make_help(&app, app.get_name(), CLI::AppFormatMode::Normal);
    return settings;
  } catch (const CLI::Error& error) {
    fail(Code::bad_value, "", "{}. See distop --help.", error.what());
  }
  refuse_extras(app);
  for (const CLI::App* chosen : app.get_subcommands()) settings.command = chosen->get_name();
  refuse_misplaced(app, settings.command == "test");
  settings.idle_flags = idle_flags(app, settings.command);
  apply_config(app, settings.config, config);
  if (settings.command == "test") {
    const SearchOptions usual;
    if (app.count("--cases") == 0) settings.cases = usual.cases;
    if (app.count("--timeout") == 0) settings.timeout = usual.timeout;
  }
  if (std::isnan(settings.timeout + settings.latency_us + settings.bandwidth_gb + settings.gflops +
                 settings.memory_gb)) {
    fail(Code::bad_value, "", "--timeout and the rates must be numbers.");
  }
  read_shard(shard, settings);
  if (rank >= 0) settings.rank = rank;
  return settings;
}

}  // namespace distop
